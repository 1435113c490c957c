"""Measures how kiln-inspiral's own processor time grows with the bank.

The daemon's time is not counted, and the rest does not depend on the length of a segment. So the
segments are short, and the CPU device serves as well as a GPU.
"""

import argparse
import os
import tempfile

import h5py
import numpy as np
from private_daemon import private_daemon
from pycbc.waveform.compress import CompressedWaveform

from kiln import inspiral

KNOTS = 100

# At this threshold about a third of the templates have a trigger, as in a search at 5.5.
COMMAND = """
    --fake-strain aLIGOZeroDetHighPower --fake-strain-seed 1 --fake-strain-flow 10
    --fake-strain-sample-rate 256 --fake-strain-filter-duration 16 --channel-name H1:STRAIN
    --gps-start-time 1000000000 --gps-end-time 1000000016 --pad-data 4 --sample-rate 256
    --strain-high-pass 15 --low-frequency-cutoff 30 --segment-length 16 --segment-start-pad 8
    --segment-end-pad 2 --psd-model aLIGOZeroDetHighPower --psd-inverse-length 2
    --snr-threshold 4.05 --cluster-window 1 --newsnr-threshold 3 --chisq-bins
    0.72*get_freq('fSEOBNRv2Peak',params.mass1,params.mass2,params.spin1z,params.spin2z)**0.4
"""
KINDS = {
    "SPAtmplt": "--approximant SPAtmplt",
    "compressed": "--approximant IMRPhenomD --use-compressed-waveforms",
}


def write_bank(path, count):
    """The knots are those of a Newtonian chirp. Only their number matters here."""
    rng = np.random.default_rng(1)
    mass1, mass2 = rng.uniform(1.2, 6, (2, count))
    f = np.geomspace(30, 128, KNOTS)
    columns = {"mass1": mass1, "mass2": mass2, "template_hash": rng.integers(2**63, size=count)}
    columns |= {"spin1z": np.zeros(count), "spin2z": np.zeros(count)}
    columns["template_duration"] = np.ones(count)
    with h5py.File(path, "w") as file:
        file.update(columns)
        file.attrs["parameters"] = list(columns)
        for mass, name in zip(mass1, columns["template_hash"], strict=True):
            curves = f, f ** (-7 / 6), -2e6 * (mass * f) ** (-5 / 3)
            knots = CompressedWaveform(*curves, "inline_linear", 0, 0, compression_factor=1)
            knots.write_to_hdf(file, name, precision="single")


def processor_seconds(options, bank, output):
    """The time of the process itself, and that with the processes that it started."""
    began = np.array(os.times()[:4])
    status = inspiral.main(f"{COMMAND} {options} --bank-file {bank} --output {output}".split())
    if status:
        raise SystemExit(status)
    return np.cumsum(os.times()[:4] - began)[[1, 3]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--templates", type=int, default=10_000)
    parser.add_argument("--device", default="cuda:0")
    args = parser.parse_args()
    few, many = args.templates // 10, args.templates

    with tempfile.TemporaryDirectory() as folder, private_daemon(args.device) as socket:
        os.environ["KILN_SOCKET"] = str(socket)
        banks, output = [f"{folder}/{count}.hdf" for count in (few, many)], f"{folder}/out.hdf"
        for bank, count in zip(banks, (few, many), strict=True):
            write_bank(bank, count)
        print(f"Processor time for each template beyond {few:,}, up to {many:,}:\n")
        print("| bank | in kiln-inspiral | with the processes that read knots | triggers |")
        print("| --- | --- | --- | --- |")
        for kind, options in KINDS.items():
            processor_seconds(options, banks[0], output)  # imports, and fills caches
            small, large = (processor_seconds(options, bank, output) for bank in banks)
            with h5py.File(output) as file:
                triggers = len(file["H1/snr"])
            own, whole = (large - small) / (many - few) * 1e3
            print(f"| {kind} | {own:.3f} ms | {whole:.3f} ms | {triggers:,} |")


if __name__ == "__main__":
    main()
