"""Times template matching on a day of seismic channels, through kiln and as CuPy would do it.

Every side starts from float32 samples on the device, computes Pearson's coefficient of each
template on each channel, averages the channels with the template's shifts, and ends with clustered
peaks on the host. It starts a private daemon from the build in $KILN_BUILD (default: build/).
"""

import argparse
import statistics
import time

import cupy as cp
import numpy as np
from private_daemon import private_daemon

import kiln

RATE = 50
THRESHOLD, DISTANCE = 0.3, 4 * RATE

GATHER = cp.ElementwiseKernel(
    "raw float32 z, raw float32 factors, raw int32 shifts, int32 channels, int32 lags,"
    " int32 blocks, int32 n, int32 hop",
    "float32 total",
    """
    total = 0;
    for (int c = 0; c < channels; c++) {
        unsigned lag = i + shifts[c], block = lag / hop;
        if (lag < lags)
            total += z[((size_t)c * blocks + block) * n + lag - block * hop] *
                     factors[(size_t)c * blocks * hop + lag];
    }
    """,
    "gather",
)


def make_day(options):
    """Noise with one repeat of every template. Gives the signal, the bank and the shifts."""
    rng = np.random.default_rng(options.seed)
    samples, taps = int(options.hours * 3600 * RATE), 8 * RATE
    signal = 100 * rng.standard_normal((options.channels, samples), np.float32)
    bank = 100 * rng.standard_normal((options.templates, options.channels, taps), np.float32)
    shifts = rng.integers(int(options.moveout * RATE) + 1, size=bank.shape[:2], dtype=np.int32)
    for t, start in enumerate(rng.integers(samples - taps - shifts.max(), size=len(bank))):
        for c, shift in enumerate(shifts[t]):
            signal[c, start + shift :][:taps] += bank[t, c]
    return signal, bank, shifts


def cluster(template, indices, values):
    """The loudest within DISTANCE, as kiln's rule has it."""
    peaks = []
    for index, value in zip(indices.tolist(), values.tolist(), strict=True):
        if not peaks or index - peaks[-1][1] > DISTANCE:
            peaks.append((template, index, value))
        elif value > peaks[-1][2]:
            peaks[-1] = (template, index, value)
    return peaks


def cupy_search(signal, bank, shifts, n, gather):
    """Overlap-save in real transforms of n. The signal's spectra and norms serve every template."""
    channels, taps = bank.shape[1:]
    lags, hop = signal.shape[1] - taps + 1, n - taps + 1
    blocks = -(-lags // hop)
    padded = cp.zeros((channels, blocks * hop + taps - 1), cp.float32)
    padded[:, : signal.shape[1]] = signal
    strides = (padded.strides[0], 4 * hop, 4)
    spectra = cp.fft.rfft(cp.lib.stride_tricks.as_strided(padded, (channels, blocks, n), strides))
    factors = cp.empty((channels, blocks * hop), cp.float32)
    for c in range(channels):
        wide = cp.concatenate([cp.zeros(1), padded[c].astype(cp.float64)])
        sums, squares = wide.cumsum(), (wide * wide).cumsum()
        energy = squares[taps:] - squares[:-taps] - (sums[taps:] - sums[:-taps]) ** 2 / taps
        factors[c] = cp.where(energy > 0, energy**-0.5, 0)
    centred = bank - bank.mean(axis=2, keepdims=True)
    centred /= cp.linalg.norm(centred, axis=2, keepdims=True) * channels * n
    filters = cp.fft.rfft(centred, n).conj()
    device_shifts, peaks = cp.asarray(shifts), []
    for t in range(len(bank)):
        z = cp.fft.irfft(spectra * filters[t, :, None], n, norm="forward")
        stack = cp.zeros(lags, cp.float32)
        if gather:
            GATHER(z, factors, device_shifts[t], channels, lags, blocks, n, hop, stack)
        else:
            rows = (z[:, :, :hop] * factors.reshape(channels, blocks, hop)).reshape(channels, -1)
            for row, shift in zip(rows, shifts[t].tolist(), strict=True):
                stack[: lags - shift] += row[shift:lags]
        indices = cp.flatnonzero(stack > THRESHOLD)
        peaks += cluster(t, indices.get(), stack[indices].get())
    return peaks


def kiln_search(gpu, signal, bank, shifts):
    peaks = gpu.correlate_time(
        signal,
        bank,
        normalize=True,
        shifts=shifts,
        weights=1 / bank.shape[1],
        by="real",
        threshold=THRESHOLD,
        cluster=DISTANCE,
        clustering="distance",
    )
    return [(t, index, z.real) for t, _, index, z in peaks.tolist()]


def timed(search, repeats):
    """The median time of a warm search, and its peaks."""
    peaks, times = search(), []
    for _ in range(repeats):
        start = time.perf_counter()
        search()
        times.append(time.perf_counter() - start)
    return statistics.median(times), peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--channels", type=int, default=30)
    parser.add_argument("--templates", type=int, default=100)
    parser.add_argument("--moveout", type=float, default=8, help="the largest shift, in seconds")
    parser.add_argument("--blocks", type=int, nargs="+", default=[2048, 4096, 8192], help="CuPy's")
    parser.add_argument(
        "--repeats", type=int, default=3, help="of CuPy; kiln gets ten times as many"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal, bank, shifts = make_day(options)

    with private_daemon() as socket, kiln.connect(socket) as gpu:
        resident = gpu.upload(signal), gpu.upload(bank)
        own, found = timed(lambda: kiln_search(gpu, *resident, shifts), 10 * options.repeats)
        print(f"{gpu.device['name']}: {len(found)} peaks of {len(bank)} templates\n")
    print("| way | ms | over kiln | largest difference |\n| --- | --- | --- | --- |")
    print(f"| kiln | {own * 1e3:.1f} | | |")
    arrays = cp.asarray(signal), cp.asarray(bank), shifts
    for name, gather in (("array operations", False), ("a custom kernel to stack", True)):
        seconds, peaks, n = min(
            (*timed(lambda n=n, g=gather: cupy_search(*arrays, n, g), options.repeats), n)
            for n in options.blocks
        )
        if [peak[:2] for peak in peaks] != [peak[:2] for peak in found]:
            raise SystemExit(f"CuPy with {name} finds other peaks than kiln")
        difference = max((abs(a[2] - b[2]) for a, b in zip(peaks, found, strict=True)), default=0)
        print(
            f"| CuPy with {name}, in its best blocks ({n}) | {seconds * 1e3:.1f}"
            f" | {seconds / own:.1f}x | {difference:.1e} |"
        )


if __name__ == "__main__":
    main()
