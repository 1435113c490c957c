"""kiln-inspiral against PyCBC's own pycbc_inspiral, given the same command line.

The noise has a fixed seed. With fresh noise, two nearly equal peaks would now and then change
places and shift a whole chain of clusters, and that is no fault of either program.
"""

import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("pycbc")

import h5py
from igwn_ligolw import ligolw, lsctables
from igwn_ligolw import utils as ligolw_utils
from programs import (
    assert_same_triggers,
    compress_bank,
    kiln_inspiral,
    pycbc_inspiral,
    read,
    stock_help,
)
from pycbc.inject import InjectionSet
from pycbc.io import FieldArray
from pycbc.io.ligolw import return_empty_sngl

START = 1126259446
GW150914 = 1126259462.42
THRESHOLD, WINDOW = 4.2, 0.25

# The masses, spin and time of each injection, and its distance in megaparsecs.
INJECTIONS = [(9.0, 6.0, 0.2, 21.3, 300), (30.0, 24.0, 0.0, 44.0, 700), (6.0, 5.0, 0.0, 70.6, 200)]

COMMON = f"""
    --channel-name H1:STRAIN --sample-rate 1024 --strain-high-pass 15 --low-frequency-cutoff 30
    --segment-start-pad 8 --segment-end-pad 2 --psd-estimation median --psd-segment-length 2
    --psd-segment-stride 1 --psd-inverse-length 2 --snr-threshold {THRESHOLD}
    --cluster-window {WINDOW}
    --chisq-bins 0.72*get_freq('fSEOBNRv2Peak',params.mass1,params.mass2,0,0)**0.45
"""

KINDS = {
    "SPAtmplt": "--bank-file {plain} --approximant SPAtmplt",
    "compressed": "--bank-file {compressed} --approximant IMRPhenomD --use-compressed-waveforms",
    "host": "--bank-file {plain} --approximant IMRPhenomD",
}


def write_bank(path, **columns):
    with h5py.File(path, "w") as file:
        file.update(columns)
        file.attrs["parameters"] = list(columns)


def write_xml_bank(path, *binaries):
    """Every other template has an f_final. The rest have zero there, as is common."""
    table = lsctables.SnglInspiralTable.new()
    for number, binary in enumerate(np.transpose(binaries).tolist()):
        row = return_empty_sngl()
        row.mass1, row.mass2, row.spin1z, row.spin2z = binary
        row.f_final = 200.0 * (number % 2)
        table.append(row)
    document = ligolw.Document()
    document.appendChild(ligolw.LIGO_LW()).appendChild(table)
    ligolw_utils.write_filename(document, str(path))


def write_injections(path):
    mass1, mass2, spin, time, distance = np.transpose(INJECTIONS)
    table = FieldArray.from_kwargs(
        mass1=mass1, mass2=mass2, spin1z=spin, spin2z=spin, tc=START + time, distance=distance
    )
    fixed = {"approximant": "IMRPhenomDpseudoFourPN", "f_lower": 25.0, "taper": "TAPER_START"}
    fixed |= {"ra": 1.0, "dec": 0.8, "polarization": 0.0, "inclination": 0.0, "coa_phase": 0.0}
    fixed |= dict.fromkeys(("spin1x", "spin1y", "spin2x", "spin2y", "f_final"), 0.0)
    fixed["amp_order"] = 0
    InjectionSet.write(str(path), table, static_args=fixed)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    paths = {name: folder / f"{name}.hdf" for name in ("plain", "compressed", "partly")}
    paths["injections"] = folder / "injections.xml"
    rng = np.random.default_rng(1)
    mass1 = np.array([9, 30, 6, 36, *rng.uniform(6, 30, 12)], np.float32)
    mass2 = np.array([6, 24, 5, 29, *rng.uniform(4, 6, 12)], np.float32)
    spins = np.hstack([[[0.2, 0, 0, 0]] * 2, rng.uniform(-0.7, 0.7, (2, 12))]).astype(np.float32)
    f_lower = rng.uniform(30, 40, 16).astype(np.float32)
    write_bank(
        paths["plain"], mass1=mass1, mass2=mass2, spin1z=spins[0], spin2z=spins[1], f_lower=f_lower
    )
    compression = """--sample-rate 1024 --segment-length 16 --compression-algorithm mchirp
        --psd-model aLIGOZeroDetHighPower --low-frequency-cutoff 30 --tolerance 0.01"""
    compress_bank(paths["plain"], paths["compressed"], f"{compression} --approximant IMRPhenomD")
    mixed = "--approximant SPAtmplt:mtotal<14 TaylorF2:mtotal<22 IMRPhenomD:else"
    compress_bank(
        paths["plain"],
        paths["partly"],
        f"{compression} {mixed} --do-not-compress SPAtmplt TaylorF2",
    )

    write_injections(paths["injections"])
    paths["xml"] = folder / "bank.xml"
    write_xml_bank(paths["xml"], mass1, mass2, *spins)
    return paths


@pytest.fixture(scope="module")
def simulated(files):
    """Four segments with two noise spectra between them."""
    return f"""{COMMON} --fake-strain aLIGOZeroDetHighPower --fake-strain-seed 5 --pad-data 4
        --fake-strain-flow 10 --fake-strain-sample-rate 1024 --fake-strain-filter-duration 16
        --gps-start-time {START} --gps-end-time {START + 88} --segment-length 32
        --psd-num-segments 47 --injection-file {files["injections"]}"""


@pytest.fixture(scope="module")
def real(gw150914, tmp_path_factory):
    store = tmp_path_factory.mktemp("strain") / "store.hdf"
    with (
        h5py.File(gw150914 / "H-H1_LOSC_4_V2-1126259446-32.hdf5") as published,
        h5py.File(store, "w") as file,
    ):
        file["H1:STRAIN/0"] = published["strain/Strain"][:]
        file["H1:STRAIN/segments/start"] = [START]
        file["H1:STRAIN/segments/end"] = [START + 32]
    return f"""{COMMON} --hdf-store {store} --pad-data 2 --segment-length 16
        --gps-start-time {START + 2} --gps-end-time {START + 30}"""


@pytest.fixture
def search(files, daemon, tmp_path):
    """Runs kiln-inspiral, and gives its exit status and messages."""
    return lambda line: kiln_inspiral(line.format(**files).split(), tmp_path / "ours.hdf", daemon)


@pytest.fixture
def compare(files, search, tmp_path):
    """Runs both programs, checks that they agree on enough triggers, and gives ours."""

    def run(line, at_least=10, window=WINDOW):
        status, log = search(line)
        assert status == 0, log
        ours = read(tmp_path / "ours.hdf")
        stock = pycbc_inspiral(line.format(**files).split(), tmp_path / "stock.hdf")
        assert assert_same_triggers(ours, stock, THRESHOLD, window) >= at_least
        return ours

    return run


def loudest_near(found, time):
    return found["snr"][abs(found["end_time"] - time) < 0.1].max()


@pytest.mark.parametrize("rule", ["findchirp", "symmetric"])
@pytest.mark.parametrize("kind", KINDS)
def test_simulated_noise_with_injections(compare, simulated, kind, rule):
    found = compare(f"{simulated} {KINDS[kind]} --cluster-function {rule}", at_least=50)
    for *_, time, _ in INJECTIONS:
        assert loudest_near(found, START + time) > 8


@pytest.mark.parametrize("rule", ["findchirp", "symmetric"])
@pytest.mark.parametrize("kind", KINDS)
def test_gw150914(compare, real, kind, rule):
    found = compare(f"{real} {KINDS[kind]} --cluster-function {rule}")
    assert loudest_near(found, GW150914) > (8 if kind == "SPAtmplt" else 17)


def test_a_mixed_bank_with_the_options_of_a_production_search(compare, simulated):
    found = compare(
        f"""{simulated} --bank-file {{partly}} --use-compressed-waveforms --order 7
        --approximant SPAtmplt:mtotal<14 TaylorF2:mtotal<22 IMRPhenomD:else
        --chisq-snr-threshold 4.6 --newsnr-threshold 3.5 --finalize-events-template-rate 4
        --sgchisq-snr-threshold 5 --sgchisq-locations mtotal>12:20-30,20-45
        --autogating-threshold 6 --autogating-width 0.1 --autogating-taper 0.1 --autogating-pad 4
        --psdvar-segment 8 --psdvar-short-segment 0.25 --psdvar-long-segment 64
        --psdvar-psd-duration 4 --psdvar-psd-stride 2 --psdvar-low-freq 30 --psdvar-high-freq 400
        --multiprocessing-nprocesses 2 --cluster-function symmetric --user-tag TEST"""
    )
    assert (found["sg_chisq"] != 1).any()
    assert (found["chisq_dof"] < 0).any()


@pytest.mark.parametrize(
    "options",
    [
        "--bank-file {plain} --approximant SPAtmplt:mtotal<20 IMRPhenomD:else"
        " --enable-bank-start-frequency --order 4",
        "--bank-file {compressed} --approximant IMRPhenomD:mtotal>20 SPAtmplt:else"
        " --use-compressed-waveforms --max-template-length 1.5",
        "--bank-file {compressed} --use-compressed-waveforms"
        " --waveform-decompression-method inline_quadratic",
        "--bank-file {plain} --approximant SEOBNRv2_opt:mtotal>50 SPAtmplt:else"
        " --keep-loudest-interval 4 --keep-loudest-num 2"
        " --keep-loudest-log-chirp-window 0.4 --keep-loudest-stat snr",
        "--bank-file {plain} --approximant SPAtmplt --injection-window 4 --filter-inj-only"
        " --injection-filter-rejector-chirp-time-window 0.5 --chisq-bins 0",
        "--bank-file {xml} --approximant SPAtmplt:f_final>0 TaylorF2:else",
    ],
    ids=["own start", "limited length", "quadratic", "time domain", "near injections", "XML"],
)
def test_other_options(compare, simulated, options):
    compare(f"{simulated} {options}")


def test_without_clustering(compare, simulated):
    line = f"{simulated} {KINDS['compressed']} --cluster-window 0 --chisq-snr-threshold 40"
    compare(line, at_least=1000, window=0)


def test_without_triggers(search, simulated, tmp_path):
    progress = tmp_path / "progress"
    line = f"{simulated} {KINDS['SPAtmplt']} --snr-threshold 1000"
    assert search(f"{line} --update-progress 0.1 --update-progress-file {progress}")[0] == 0
    assert {name.split("/")[0] for name in read(tmp_path / "ours.hdf")} == {"search"}
    assert progress.read_text() == "1.0000"


@pytest.mark.parametrize(
    "option",
    [
        "--bank-veto-bank-file other.xml",
        "--autochi-stride 4",
        "--downsample-factor 4",
        "--gpu-callback-method fused",
        "--processing-scheme cuda",
        "--no-such-option",
        "--bank-file missing.hdf",
        "--chisq-bins params.colour",
    ],
)
def test_an_option_that_cannot_be_honoured_is_named(search, simulated, tmp_path, option):
    (tmp_path / "ours.hdf").write_text("an earlier result")
    status, log = search(f"{simulated} {KINDS['SPAtmplt']} {option}")
    assert status != 0
    assert option.split()[0] in log.splitlines()[-1]
    assert "Traceback" not in log
    assert (tmp_path / "ours.hdf").read_text() == "an earlier result"


def test_a_template_that_cannot_be_made_is_named(search, simulated, tmp_path):
    bank = tmp_path / "bank.hdf"
    write_bank(bank, mass1=[10.0, 200.0], mass2=[10.0, 200.0], spin1z=[0.0, 0], spin2z=[0.0, 0])
    for approximant in ("SPAtmplt", "TaylorF2"):
        status, log = search(f"{simulated} --bank-file {bank} --approximant {approximant}")
        assert status == 1
        assert "template 1" in log.splitlines()[-1]


def test_a_checkpoint_is_resumed_only_by_its_own_command(search, simulated, tmp_path):
    count, bank = 8200, tmp_path / "bank.hdf"  # more than one batch
    masses = np.linspace(6, 9, count)
    write_bank(bank, mass1=masses, mass2=masses, spin1z=np.zeros(count), spin2z=np.zeros(count))
    line = f"""{simulated} --bank-file {bank} --approximant SPAtmplt --chisq-bins 0
        --sample-rate 256 --fake-strain-sample-rate 256 --segment-length 8 --segment-start-pad 4
        --gps-start-time {START + 66} --gps-end-time {START + 74} --psd-num-segments 7"""
    checkpoint, output = tmp_path / "ours.hdf.checkpoint", tmp_path / "ours.hdf"
    assert search(line)[0] == 0
    whole = read(output)
    output.unlink()

    assert search(f"{line} --checkpoint-exit-maxtime -1")[0] == 77
    assert (checkpoint.exists(), output.exists()) == (True, False)
    line += " --checkpoint-interval 1000 --require-valid-checkpoint --verbose"
    status, log = search(f"{line} --snr-threshold 9")
    assert (status, "another command line" in log) == (1, True)
    status, log = search(line)
    assert (status, log.count("Searched "), checkpoint.exists()) == (0, 1, False)
    whole["exact_chisq"] = np.zeros((len(whole["snr"]), 2))
    assert assert_same_triggers(read(output), whole, THRESHOLD, WINDOW) > 100
    assert set(read(output)["template_hash"]) == set(whole["template_hash"])


def test_every_option_of_pycbc_inspiral_is_known(tmp_path):
    from kiln.inspiral._options import _parser

    lines = stock_help(tmp_path).splitlines()
    names = {line.split()[0] for line in lines if line.startswith("  --")}
    assert len(names) > 100
    assert {name.rstrip(",") for name in names} <= set(_parser()._option_string_actions)


def test_the_module_runs_as_a_program(files, simulated, daemon, tmp_path):
    output = tmp_path / "new folder" / "triggers.hdf"
    line = f"{simulated} {KINDS['SPAtmplt']}".format(**files).split()
    command = [sys.executable, "-m", "kiln.inspiral", *line, "--output", output]
    subprocess.run(command, env=daemon.env, check=True, timeout=300)
    assert loudest_near(read(output), START + INJECTIONS[0][3]) > 8
    assert list(output.parent.iterdir()) == [output]
