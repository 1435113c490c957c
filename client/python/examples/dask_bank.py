"""Shards a template bank over Dask workers, each of which uses its own node's kilnd.

python dask_bank.py tcp://scheduler:8786 bank.npy segments.npy --n 1048576 --threshold 6
"""

import argparse
from typing import Any

import numpy as np
from distributed import Client
from numpy.typing import NDArray

import kiln


def search_shard(
    first: int, bank: NDArray[Any], segments: NDArray[Any], options: dict[str, Any]
) -> tuple[NDArray[Any], int, int]:
    """Runs on a worker. Connecting is cheap, since the daemon keeps the GPU warm."""
    with kiln.connect(name="dask") as gpu:
        peaks: kiln.Peaks = gpu.correlate(bank, segments, **options)
    peaks["template"] += first
    return peaks, peaks.total, peaks.nonfinite  # Dask carries an array without its attributes


def shard_options(options: dict[str, Any], rows: slice, pairs: tuple[int, int]) -> dict[str, Any]:
    """Cuts the options that have a value for each template."""
    shapes = {"kmin": pairs[:1], "kmax": pairs[:1], "scale": pairs}
    return {
        name: np.broadcast_to(value, shapes[name])[rows] if name in shapes else value
        for name, value in options.items()
    }


def search(
    client: Client, bank: NDArray[Any], segments: NDArray[Any], **options: Any
) -> kiln.Peaks:
    """`Connection.correlate` of every template with every segment, a shard to a worker.

    Both are matrices. `max_peaks` holds for each shard, so compare `total` with the length.
    """
    workers = sorted(client.nthreads())[: len(bank)]
    cuts = np.linspace(0, len(bank), len(workers) + 1).astype(int).tolist()
    shared = client.scatter(segments, broadcast=True, hash=False)
    futures = []
    for worker, first, stop in zip(workers, cuts, cuts[1:], strict=False):
        rows = slice(first, stop)
        shard = client.scatter(bank[rows], workers=[worker], hash=False)
        own = shard_options(options, rows, (len(bank), len(segments)))
        futures.append(client.submit(search_shard, first, shard, shared, own, workers=[worker]))
    records, totals, nonfinite = zip(*client.gather(futures), strict=True)
    peaks: kiln.Peaks = np.concatenate(records).view(kiln.Peaks)
    peaks.total, peaks.nonfinite = sum(totals), sum(nonfinite)
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser(description="Search a template bank on a Dask cluster.")
    for name in ("scheduler", "bank", "segments"):
        parser.add_argument(name)
    parser.add_argument("--n", type=int, required=True)
    parser.add_argument("--threshold", type=float)
    args = parser.parse_args()
    bank, segments = (np.atleast_2d(np.load(path)) for path in (args.bank, args.segments))
    with Client(args.scheduler) as client:
        for template, segment, index, z in search(
            client, bank, segments, n=args.n, threshold=args.threshold
        ):
            print(template, segment, index, abs(z))


if __name__ == "__main__":
    main()
