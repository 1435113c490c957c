"""Runs PyCBC's programs and kiln-inspiral, and compares their files of triggers.

Importing PyCBC takes longer than any of these runs, so each is forked from a server that has
imported it already.
"""

import itertools
import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import h5py
import numpy as np

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["kiln.inspiral._job", "kiln.inspiral._options", "pycbc.noise"])

SNR_TOLERANCE = 1e-3


def _child(function, arguments, log):
    with open(log, "w") as errors:
        os.dup2(errors.fileno(), 1)
        os.dup2(errors.fileno(), 2)
    sys.exit(function(*arguments))


def _forked(function, *arguments, log):
    """Gives the exit status and what was printed."""
    process = _SERVER.Process(target=_child, args=(function, arguments, log))
    process.start()
    process.join(300)
    process.kill()
    return process.exitcode, Path(log).read_text()


def _pycbc_program(name, arguments):
    sys.argv = [str(Path(sys.executable).with_name(name)), *arguments]
    return runpy.run_path(sys.argv[0], run_name="__main__")


def _compress(arguments):
    _pycbc_program("pycbc_compress_bank", arguments)


def _stock(arguments, output):
    state = _pycbc_program("pycbc_inspiral", [*arguments, "--output", output])
    with h5py.File(output) as file:
        np.save(f"{output}.npy", _exact_chisq(state, file["H1"]) if "snr" in file["H1"] else [])


def _exact_chisq(state, found):
    """Each trigger's least and greatest chi-squared in float64, from the finished run's data."""
    bank, options = state["bank"], state["opt"]
    samples = np.rint((found["end_time"][:] - options.gps_start_time) * options.sample_rate)
    hashes, bands = found["template_hash"][:], found["chisq_dof"][:].astype(int)
    chisq = np.zeros((len(samples), 2))
    for number, template_hash in enumerate(bank.table["template_hash"]):
        template = bank[number]
        h = template.numpy().astype(complex)
        first, n = int(template.f_lower / template.delta_f), 2 * (len(h) - 1)
        for i in np.flatnonzero((hashes == template_hash) & (found["chisq"][:] != 0)):
            (segment,) = (
                s
                for s in state["segments"]
                if s.analyze.start <= samples[i] - s.seg_slice.start < s.analyze.stop
            )
            norm = 4 * template.delta_f / np.sqrt(template.sigmasq(segment.psd))
            if template.approximant == "SPAtmplt":
                power = segment.psd.sigmasq_vec["SPAtmplt"][first : template.end_idx]
            else:
                power = np.cumsum(abs(h[first:-1]) ** 2 / segment.psd.numpy()[first:-1])
            k = first + np.arange(len(power))
            turn = np.exp(2j * np.pi * k * (samples[i] - segment.seg_slice.start) / n)
            choices = list(_chisqs(norm * h[k].conj() * segment.numpy()[k] * turn, power, bands[i]))
            chisq[i] = min(choices), max(choices)
    return chisq


def _chisqs(terms, power, bands):
    """Usually one value. PyCBC's noise spectrum differs in its last bits from run to run, so an
    edge that lies within rounding of the border between two bins may fall on either side.
    """
    running, levels = np.cumsum([0, *terms]), np.arange(bands) / bands * power[-1]
    low, high = (power.searchsorted(levels * nudge, "right") for nudge in (1 - 1e-5, 1 + 1e-5))
    for edges in itertools.product(*map(range, low, high + 1)):
        b = np.diff(running[[*edges, -1]])
        yield bands * np.sum(abs(b) ** 2) - abs(b.sum()) ** 2


def _kiln(arguments, socket):
    from kiln.inspiral import main

    os.environ["KILN_SOCKET"] = socket
    return main(arguments)


def stock_help(folder):
    return _forked(_pycbc_program, "pycbc_inspiral", ["--help"], log=folder / "help")[1]


def compress_bank(bank, output, options):
    arguments = ["--bank-file", str(bank), "--output", str(output), *options.split()]
    status, log = _forked(_compress, arguments, log=f"{output}.log")
    assert status == 0, log


def pycbc_inspiral(arguments, output):
    """Gives the file's data sets, and `exact_chisq`."""
    status, log = _forked(_stock, arguments, str(output), log=f"{output}.log")
    assert status == 0, log
    return {**read(output), "exact_chisq": np.load(f"{output}.npy")}


def kiln_inspiral(arguments, output, daemon):
    """Gives the exit status and what was printed."""
    arguments = [*arguments, "--output", str(output)]
    return _forked(_kiln, arguments, daemon.socket, log=f"{output}.log")


def read(path):
    found = {}

    def collect(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()]

    with h5py.File(path) as file:
        file["H1"].visititems(collect)
    return found


def _places(found):
    return {
        key: i for i, key in enumerate(zip(found["template_hash"], found["end_time"], strict=True))
    }


def _assert_borderline(found, i, other, threshold, window):
    """A trigger that only one program has must be at the threshold, or tie with the other's."""
    snr = found["snr"][i]
    rivals = (other["template_hash"] == found["template_hash"][i]) & (
        abs(other["end_time"] - found["end_time"][i]) <= 2 * window
    )
    gap = np.min(abs(snr / np.append(other["snr"][rivals], threshold) - 1))
    assert gap < SNR_TOLERANCE, f"SNR {snr} at {found['end_time'][i]:.4f} has no counterpart"


def assert_same_triggers(ours, stock, threshold, window):
    """Gives how many triggers the two have in common."""
    layout = {name: values.dtype for name, values in stock.items() if name != "exact_chisq"}
    assert {name: values.dtype for name, values in ours.items()} == layout
    mine, theirs = _places(ours), _places(stock)
    for key in mine.keys() - theirs.keys():
        _assert_borderline(ours, mine[key], stock, threshold, window)
    for key in theirs.keys() - mine.keys():
        _assert_borderline(stock, theirs[key], ours, threshold, window)
    common = [key for key in theirs if key in mine]
    assert len(common) >= 0.95 * max(len(mine), len(theirs))

    def both(name, reference=None):
        rows = [mine[key] for key in common], [theirs[key] for key in common]
        return ours[name][rows[0]], stock[reference or name][rows[1]]

    np.testing.assert_allclose(*both("snr"), rtol=SNR_TOLERANCE)
    np.testing.assert_allclose(*(np.exp(1j * phase) for phase in both("coa_phase")), atol=3e-3)
    chisq, exact = both("chisq", "exact_chisq")
    np.testing.assert_allclose(chisq, chisq.clip(*exact.T), rtol=3e-3)
    np.testing.assert_allclose(*both("sigmasq"), rtol=1e-4)
    np.testing.assert_allclose(*both("template_duration"), rtol=1e-5)
    for name in ("chisq_dof", "bank_chisq", "bank_chisq_dof", "cont_chisq", "cont_chisq_dof"):
        np.testing.assert_array_equal(*both(name), name)
    # PyCBC computes these two in both programs, and they vary with its rounding from run to run.
    np.testing.assert_allclose(*both("sg_chisq"), rtol=3e-2)
    if "psd_var_val" in stock:
        np.testing.assert_allclose(*both("psd_var_val"), rtol=1e-3)
    for name in stock:
        if name.startswith("gating/") or name in ("search/start_time", "search/end_time"):
            np.testing.assert_array_equal(ours[name], stock[name], name)
    return len(common)
