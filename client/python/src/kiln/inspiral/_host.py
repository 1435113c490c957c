"""The slow work for each template, spread over processes: making it, or reading its knots."""

from __future__ import annotations

import mmap
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from ._compressed import Stored, read_knots

_READ_AT_ONCE = 32  # templates
_adopted: HostPool


class HostPool:
    """Forked processes, which leave the templates they make in memory shared with this one."""

    def __init__(self, bank: Any, processes: int) -> None:
        self._bank = bank
        slots, bins = 2 * processes, bank.filter_length
        shared = mmap.mmap(-1, slots * bins * 8)
        self._slots = np.frombuffer(shared, np.complex64).reshape(slots, bins)
        # The processes start when they are first needed.
        self._pool = ProcessPoolExecutor(
            processes, multiprocessing.get_context("fork"), _adopt, (self,)
        )
        self._pending: deque[tuple[int, Future[float]]] = deque()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def read(self, hashes: Sequence[int]) -> Stored:
        shares = (hashes[at : at + _READ_AT_ONCE] for at in range(0, len(hashes), _READ_AT_ONCE))
        return Stored(*map(np.concatenate, zip(*self._pool.map(_read, shares), strict=True)))

    def make(self, numbers: Iterable[int]) -> Iterator[tuple[NDArray[np.complex64], float]]:
        """Gives each template's spectrum, which is valid until the next, and its duration."""
        # After a fault, what the interrupted batch asked for may still be writing to the slots.
        while self._pending:
            self._finish()
        for order, number in enumerate(numbers):
            if len(self._pending) == len(self._slots):
                yield self._finish()
            slot = order % len(self._slots)
            self._pending.append((slot, self._pool.submit(_make, number, slot)))
        while self._pending:
            yield self._finish()

    def _finish(self) -> tuple[NDArray[np.complex64], float]:
        slot, duration = self._pending.popleft()
        return self._slots[slot], duration.result()


def _adopt(pool: HostPool) -> None:
    global _adopted
    _adopted = pool
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool whose parent was killed would otherwise wait for ever, holding its connection."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _read(hashes: Sequence[int]) -> Stored:
    bank = _adopted._bank
    try:
        return read_knots(bank.filehandler, hashes, bank.waveform_decompression_method)
    except (KeyError, OSError, ValueError) as error:
        raise Error(f"the compressed waveforms of {bank.filename} are damaged: {error}") from error


def _make(number: int, slot: int) -> float:
    try:
        template = _adopted._bank[number]
    except Exception as error:  # the models raise all kinds
        raise Error(f"PyCBC cannot make template {number}: {error}") from error
    _adopted._slots[slot] = template.numpy()
    return np.nan if template.chirp_length is None else float(template.chirp_length)
