"""Sends a search, and collects its dense rows or its records."""

from __future__ import annotations

import functools
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from ._memory import Buffer
from ._peaks import PEAK, Peaks, StoredPeaks, make_peaks, stored_peaks
from ._rows import Fields, RowsSession, checked
from .errors import LimitError, OutOfMemoryError, QuotaError

Records = Literal["max", "peaks"]
Dense = Literal["complex", "power", "half", "real"]
# Each dense output's type, and the shape of one sample.
DENSE: dict[str, tuple[DTypeLike, tuple[int, ...]]] = {
    "complex": (np.complex64, ()),
    "power": (np.float32, ()),
    "half": (np.float16, (2,)),
    "real": (np.float32, ()),
}
# Between these many maxima, pinned memory is faster than the reply and worth keeping.
_MAPPED_RECORDS = range(1 << 12, (1 << 21) + 1)


def choose_output(output: str | None, fields: Fields) -> str:
    return output or ("max" if fields.get("threshold") is None else "peaks")


class OutputSession(RowsSession):
    """What `correlate` and `correlate_time` share."""

    @functools.cached_property
    def _pinned_by_use(self) -> dict[str, Buffer]:
        return {}

    def _pinned(self, use: str, size: int) -> Buffer | None:
        """Host memory that is kept, as pinning is slow. Hold the lock. None if there is no room."""
        kept = self._pinned_by_use
        if use not in kept or kept[use].size < size:
            kept.pop(use, None)
            # This also collects an earlier call's refusal, which would pass for a shortage.
            self.call("ping")
            try:
                kept[use] = self.alloc(size, kind="host")
            except (QuotaError, OutOfMemoryError, LimitError):
                return None
        return kept[use][:size]

    def _dense_destination(self, output: str, out: Buffer | None, shape: tuple[int, ...]) -> Buffer:
        dtype, sample = DENSE[output]
        return self._destination(out, shape + sample, dtype)

    def _store_records(self, method: str, fields: Fields, out: Buffer) -> StoredPeaks:
        place = {**out._wire(), "count": min(checked("out", out, PEAK).size, 2**32 - 1)}
        result = self.call(method, **fields, out=place)
        return stored_peaks(out, result["count"], result["total"], result["nonfinite"])

    def _fetch_records(self, method: str, fields: Fields, rows: int) -> Peaks:
        mapped = fields["output"] == "max" and fields.get("max_peaks") is None
        with self._lock:
            room = None
            if mapped and rows in _MAPPED_RECORDS:
                room = self._pinned("records", rows * PEAK.itemsize)
            if room is None:
                result = self.call(method, **fields)
                records = np.frombuffer(bytearray(result["peaks"]), PEAK)
                return make_peaks(records, result["total"], result["nonfinite"])
            stored = self._store_records(method, {**fields, "transient": True}, room.view(PEAK))
            records = room.array[: stored.nbytes].copy().view(PEAK)
        return make_peaks(records, stored.total, stored.nonfinite)
