"""Times calls from Python through kiln against the same calls of CuPy, and prints a table.

It starts a private daemon from the build in $KILN_BUILD (default: build/). Each side runs in a
process of its own, and they take turns, because two busy contexts slow each other.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np
from private_daemon import private_daemon

# One thread folds its arguments into a sum, so that a lost launch is caught.
SOURCE = """
extern "C" __global__ void fold(long long *sum, const float *x, int step, float factor) {
    *sum += step + (long long)(factor * *x);
}"""
ROWS = {
    "call": "one launch call, median, in bursts of 32 onto an idle device",
    "sustained": "one launch of many, mean, until the last has finished",
    "round": "launch + sync, median",
}


def timings(launch, sync, total, buffers, seconds):
    """Microseconds for each of ROWS. Both sides get the same arguments, as CuPy needs them."""
    clock, grid, block = time.perf_counter, (1,), (1,)
    args = (*buffers, np.int32(1), np.float32(2))
    launches = 0

    def samples(count, wait):
        nonlocal launches
        taken, end = [], clock() + seconds
        while clock() < end:
            start = clock()
            for _ in range(count):
                launch(grid, block, args)
            if wait:
                sync()
            taken.append((clock() - start) / count * 1e6)
            if not wait:
                sync()
        launches += count * len(taken)
        return taken

    samples(100, True)  # warms up
    figures = {
        "call": statistics.median(samples(32, False)),
        "sustained": statistics.mean(samples(10_000, True)),
        "round": statistics.median(samples(1, True)),
    }
    if total() != 3 * launches:
        sys.exit(f"{launches} launches summed to {total()}")
    return figures


def time_cupy(seconds):
    import cupy

    total, x = cupy.zeros(1, np.int64), cupy.ones(1, np.float32)
    kernel, stream = cupy.RawKernel(SOURCE, "fold"), cupy.cuda.get_current_stream()
    return timings(kernel, stream.synchronize, total.item, (total, x), seconds)


def time_kiln(seconds):
    import kiln

    with kiln.connect() as gpu:
        total, x = gpu.alloc((), np.int64), gpu.upload(np.float32(1))
        figures = timings(gpu.kernel(SOURCE, "fold"), gpu.sync, total.read, (total, x), seconds)
        return {**figures, "device": gpu.device["name"]}


SIDES = {"cupy": time_cupy, "kiln": time_kiln}


def compare(options, socket):
    env = {**os.environ, "KILN_SOCKET": str(socket)}
    runs = {side: [] for side in SIDES}
    for side in [*SIDES] * options.rounds:
        command = [sys.executable, __file__, "--side", side, f"--seconds={options.seconds}"]
        runs[side].append(json.loads(subprocess.check_output(command, env=env)))
    print(f"{runs['kiln'][0]['device']}; the median of {options.rounds} runs of each side\n")
    print("| measure | CuPy | kiln | kiln / CuPy |\n| --- | --- | --- | --- |")
    for row, title in ROWS.items():
        theirs, ours = (statistics.median(run[row] for run in runs[side]) for side in SIDES)
        print(f"| {title} | {theirs:.2f} µs | {ours:.2f} µs | {ours / theirs:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each measure in a run")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side")
    parser.add_argument("--side", choices=SIDES, help="time only this side, and print JSON")
    options = parser.parse_args()
    if options.side:
        print(json.dumps(SIDES[options.side](options.seconds)))
        return
    with private_daemon() as socket:
        compare(options, socket)


if __name__ == "__main__":
    main()
