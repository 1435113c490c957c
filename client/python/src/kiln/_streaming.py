"""Feeds a bank in host memory to the device a batch at a time, whatever its size.

Three batches are under way at once. Threads convert one into pinned memory, a stream of its own
copies the one before to the device, and the caller searches the one before that.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._memory import Buffer
from ._narrow import Side, is_wide, narrow
from ._rows import Fields, wire_spectra
from ._streams import Stream

SLOT_BYTES = 32 << 20
"""What a batch takes of pinned and of device memory, in each of two slots."""
_THREADS = min(8, len(os.sched_getaffinity(0)))


def _convert(
    pool: Executor, rows: NDArray[Any], slot: NDArray[np.complex64], side: Side
) -> Callable[[], NDArray[np.int32]]:
    """Starts to fill the slot. The result waits for that, and gives the rows' exponents."""
    count, length = rows.shape
    # A row's exponent depends on all of it, so only rows that need none are shared by threads.
    cuts = 1 if is_wide(rows.dtype) else max(_THREADS // count, 1)
    height, width = -(-count // _THREADS), -(-length // cuts)
    pieces = [
        np.s_[top : min(top + height, count), left : left + width]
        for top in range(0, count, height)
        for left in range(0, length, width)
    ]
    futures = [pool.submit(narrow, rows[piece], slot[piece], side.bins) for piece in pieces]

    def finish() -> NDArray[np.int32]:
        exponents = np.zeros(count, np.int32)
        for piece, future in zip(pieces, futures, strict=True):
            exponents[piece[0]], lossy = future.result()
            for row in lossy:
                side.check_loss(row)
        return exponents

    return finish


def stream_bank(
    bank: NDArray[Any], pinned: Buffer, resident: Buffer, copies: Stream, side: Side
) -> Generator[Fields, None, None]:
    """Gives each batch as rows on the device, which last until the next is asked for.

    `pinned` and `resident` each have the shape (2, rows of a batch, bins).
    """
    step, slots = pinned.shape[1], pinned.array
    batches = [bank[first : first + step] for first in range(0, len(bank), step)]
    ready = None
    with ThreadPoolExecutor(_THREADS) as pool:
        converting = _convert(pool, batches[0], slots[0], side)
        for i, batch in enumerate(batches):
            exponents = converting()
            copies.sync()
            arriving = resident[i % 2][: len(batch)]
            arriving.copy_from(pinned[i % 2][: len(batch)], stream=copies)
            if i + 1 < len(batches):
                converting = _convert(pool, batches[i + 1], slots[(i + 1) % 2], side)
            if ready:
                yield ready
            ready = wire_spectra(arriving, exponents)
    copies.sync()
    if ready:
        yield ready
