"""Shards a bank search over Dask workers, each of which uses its own node's kilnd.

    python dask_bank.py tcp://scheduler:8786 bank.npz segments.npz triggers.npy

bank.npz holds the arguments of kiln.search.TaylorF2.from_masses, and segments.npz those of
kiln.search.Segments, each under its own name.
"""

import argparse
from typing import Any

import numpy as np
from distributed import Client
from numpy.typing import NDArray

import kiln
import kiln.search


def search_shard(
    first: int, bank: kiln.search.Bank, segments: kiln.search.Segments, options: dict[str, Any]
) -> NDArray[np.void]:
    """Runs on a worker. Connecting is cheap, since the daemon keeps the GPU warm."""
    with kiln.connect(name="dask") as gpu:
        triggers = kiln.search.run(gpu, bank, segments, progress=False, **options)
    triggers["template"] += first
    return triggers


def search(
    client: Client,
    bank: kiln.search.Bank,
    segments: kiln.search.Segments,
    shard_size: int = 20_000,
    **options: Any,
) -> NDArray[np.void]:
    """Gives what `kiln.search.run` would. Dask hands each shard to whichever worker is free."""
    (shared,) = client.scatter([segments], broadcast=True, hash=False)
    futures = []
    for first in range(0, len(bank), shard_size):
        rows = slice(first, first + shard_size)
        own = {name: value[rows] if np.ndim(value) else value for name, value in options.items()}
        futures.append(client.submit(search_shard, first, bank[rows], shared, own, pure=False))
    return np.concatenate([np.empty(0, kiln.search.TRIGGER), *client.gather(futures)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Search a template bank on a Dask cluster.")
    for name in ("scheduler", "bank", "segments", "triggers"):
        parser.add_argument(name)
    parser.add_argument("--threshold", type=float, default=5.5)
    parser.add_argument("--cluster", type=int, default=2048, help="in samples")
    args = parser.parse_args()
    bank = kiln.search.TaylorF2.from_masses(**np.load(args.bank))
    segments = kiln.search.Segments(**np.load(args.segments))
    with Client(args.scheduler) as client:
        triggers = search(client, bank, segments, threshold=args.threshold, cluster=args.cluster)
    np.save(args.triggers, triggers)
    print(f"{len(triggers)} triggers")


if __name__ == "__main__":
    main()
