"""Work that only PyCBC can do, one template at a time, spread over processes."""

from __future__ import annotations

import mmap
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error

_adopted: HostMaker


class HostMaker:
    """Makes templates in forked processes, which leave them in memory shared with this one."""

    def __init__(self, bank: Any, processes: int) -> None:
        self._bank = bank
        slots, bins = 2 * processes, bank.filter_length
        shared = mmap.mmap(-1, slots * bins * 8)
        self._slots = np.frombuffer(shared, np.complex64).reshape(slots, bins)
        # The processes start with the first template, so a bank that needs none has none.
        self._pool = ProcessPoolExecutor(
            processes, multiprocessing.get_context("fork"), _adopt, (self,)
        )
        self._pending: deque[tuple[int, Future[float]]] = deque()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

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


def _adopt(maker: HostMaker) -> None:
    global _adopted
    _adopted = maker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool whose parent was killed would otherwise wait for ever, holding its connection."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _make(number: int, slot: int) -> float:
    try:
        template = _adopted._bank[number]
    except Exception as error:  # the models raise all kinds
        raise Error(f"PyCBC cannot make template {number}: {error}") from error
    _adopted._slots[slot] = template.numpy()
    return np.nan if template.chirp_length is None else float(template.chirp_length)
