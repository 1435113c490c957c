"""Times a bank search, from coefficients or knots to triggers, against bare `correlate`."""

import argparse
import itertools
import os
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from private_daemon import private_daemon

import kiln
from kiln import search
from kiln.search._segments import Workspace

RATE, F_LOWER, SEGMENTS, KNOTS = 2048, 20.0, 6, 128
SETTINGS = {"threshold": 5.5, "cluster": RATE, "clustering": "distance", "bands": 16}
PLANTED_SNR = 20
RESIDENT = 2048


def phases(coefficients, f):
    x = np.cbrt(f)
    return coefficients @ np.vstack([x ** np.arange(-5, 3)[:, None], np.log(f), x * np.log(f)])


def make_banks(rng, count):
    """Neutron star binaries, which fill every bin, so that they are the dearest to make."""
    chirps = search.TaylorF2.from_masses(
        *rng.uniform(1.1, 2.1, (2, count)), *rng.uniform(-0.05, 0.05, (2, count)), f_lower=F_LOWER
    )
    f = np.geomspace(F_LOWER, RATE / 2, KNOTS)
    shape = (count, KNOTS)
    knots = search.Knots(
        np.broadcast_to(f, shape),
        np.broadcast_to(f ** (-7 / 6), shape),
        -phases(chirps.coefficients, f),
        f_lower=F_LOWER,
    )
    return {"TaylorF2": chirps, "knots": knots}


def first_templates(banks, f):
    """The first template of each bank, in float64."""
    knots, inside = banks["knots"], f >= F_LOWER
    amplitude, phase = (
        np.interp(f, knots.frequency[0], curve[0]) for curve in (knots.amplitude, knots.phase)
    )
    f = f.clip(F_LOWER)
    chirp = f ** (-7 / 6) * np.exp(-1j * phases(banks["TaylorF2"].coefficients[0], f))
    return {"TaylorF2": inside * chirp, "knots": inside * amplitude * np.exp(1j * phase)}


def make_segments(rng, n, planted):
    """Coloured noise with a spectrum for each segment, and a signal in the middle of the first."""
    f = np.fft.rfftfreq(n, 1 / RATE).clip(1)
    psd = 1e-47 * ((f / 45) ** -8 + 1 + (f / 300) ** 2) * rng.uniform(0.9, 1.1, (SEGMENTS, 1))
    white = np.fft.rfft(rng.normal(size=(SEGMENTS, n)))
    spectra = white * np.sqrt(psd / (2 * RATE))
    sigma = np.sqrt(4 * RATE / n * np.sum(abs(planted) ** 2 / psd[0]))
    spectra[0] += planted * PLANTED_SNR / sigma * (-1) ** np.arange(len(f))
    return search.Segments(spectra, psd, n=n, sample_rate=RATE, start=n // 4, stop=n - n // 32)


def median_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def bare_seconds(gpu, bank, segments, repeats):
    """As many pairs to clustered peaks, from the bank's last templates, which stay resident.

    Real templates matter, since samples near the threshold cost `correlate` more than others.
    """
    resident = min(len(bank), RESIDENT)
    work = Workspace(gpu, segments, resident)
    rows = work.room("rows", (resident, segments.length), np.complex64)
    made = bank[-resident:]._make(work, rows, 0)
    scale = work.put("scale", np.sqrt(4 * segments.delta_f / made.power).astype(np.float32))
    request = {"n": segments.n, "kmin": int(made.kmin[0]), "kmax": int(made.kmax.max())}
    request |= {"start": int(segments.start[0]), "stop": int(segments.stop[0])}
    request |= {name: SETTINGS[name] for name in ("threshold", "cluster", "clustering")}

    def correlate(total):
        for first in range(0, total, resident):
            part = slice(min(resident, total - first))
            gpu.correlate(rows[part], work.weighted, scale=scale[part], **request)

    correlate(resident)
    seconds = median_seconds(lambda: correlate(len(bank)), repeats)
    work.free()
    return seconds


def check(triggers, segments):
    best = triggers[triggers["template"] == 0]
    best = best[best["snr"].argmax()]
    found = best["segment"] == 0 and abs(best["index"] - segments.n // 2) < 10
    if not (found and abs(best["snr"] - PLANTED_SNR) < 5 and best["chisq"] < 100):
        raise SystemExit(f"the planted signal was not found; the loudest trigger is {best}")


def speed_rows(gpu, cases, args):
    count = args.templates
    yield "bank", "bare `correlate`", "search", "ratio", "a template", "triggers"
    for name, (whole, segments) in cases.items():
        work = partial(search.run, gpu, whole[:count], segments, **SETTINGS, progress=False)
        triggers = work()
        check(triggers, segments)
        seconds = median_seconds(work, args.repeats)
        bare = bare_seconds(gpu, whole[:count], segments, args.repeats)
        times = f"{bare:.3f} s", f"{seconds:.3f} s", f"{seconds / bare:.2f}x"
        yield name, *times, f"{seconds / count * 1e6:.1f} µs", f"{len(triggers):,}"


def memory_rows(gpu, cases, args):
    """The most that is held between two batches. The process holds the larger bank throughout."""
    yield "bank", "templates", "device memory", "this process, resident"
    for name, (whole, segments) in cases.items():
        for count in (args.templates, len(whole)):
            device = resident = 0
            for _ in search.batches(gpu, whole[:count], segments, **SETTINGS, progress=False):
                (user,) = gpu.stats()["users"]
                device = max(device, user["usage"]["device_memory"]["used"])
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                resident = max(resident, pages * os.sysconf("SC_PAGE_SIZE"))
            yield name, f"{count:,}", f"{device / 2**20:.0f} MiB", f"{resident / 2**20:.0f} MiB"


TABLES = {"speed": speed_rows, "memory": memory_rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TABLES)
    parser.add_argument("--templates", type=int, default=20_000)
    parser.add_argument("--length", type=int, default=2**20, help="samples in a segment")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cuda:0")
    args = parser.parse_args()

    rng = np.random.default_rng()
    banks = make_banks(rng, 10 * args.templates)
    planted = first_templates(banks, np.fft.rfftfreq(args.length, 1 / RATE))
    cases = {
        name: (bank, make_segments(rng, args.length, planted[name])) for name, bank in banks.items()
    }
    with private_daemon(args.device) as socket, kiln.connect(socket) as gpu:
        sizes = f"{args.templates:,} templates, {SEGMENTS} segments of {args.length:,} samples"
        print(f"{gpu.device['name']}: {sizes}")
        for table in [args.only] if args.only else TABLES:
            rows = TABLES[table](gpu, cases, args)
            heads = next(rows)
            print()
            for row in itertools.chain([heads, ["---"] * len(heads)], rows):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
