"""The records that a search gives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._memory import Buffer

PEAK = np.dtype([("template", "<u4"), ("segment", "<u4"), ("index", "<u4"), ("z", "<c8")])
# NumPy copies records field by field, but opaque bytes at the speed of memory.
_OPAQUE = np.dtype((np.void, PEAK.itemsize))


class Peaks(np.ndarray[Any, np.dtype[np.void]]):
    """An array of PEAK records. The counts describe the request, so slices keep them."""

    total = 0
    """The peaks found, before the cut to `max_peaks`."""
    nonfinite = 0
    """The pairs that `nonfinite="skip"` left out."""

    def __array_finalize__(self, source: object) -> None:
        vars(self).update(getattr(source, "__dict__", {}))

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return np.asarray(item) if isinstance(key, str) else item

    def __reduce__(self) -> tuple[Any, ...]:
        return make_peaks, (np.asarray(self), self.total, self.nonfinite)


class StoredPeaks(Buffer):
    """The part of `out` that received PEAK records, with the counts that Peaks has."""

    total = 0
    nonfinite = 0


def make_peaks(records: NDArray[np.void], total: int, nonfinite: int) -> Peaks:
    peaks = records.view(Peaks)
    peaks.total, peaks.nonfinite = total, nonfinite
    return peaks


def stored_peaks(out: Buffer, count: int, total: int, nonfinite: int) -> StoredPeaks:
    stored = StoredPeaks(out._memory, out._offset, (count,), PEAK)
    stored.total, stored.nonfinite = total, nonfinite
    return stored


def _loudest(records: NDArray[np.void], most: int, by_real: bool) -> NDArray[np.void]:
    """As the daemon cuts a list: in double precision, and keeping the earliest on a tie."""
    z = records.view(PEAK)["z"].astype(np.complex128)
    kept = np.argsort(-(z.real if by_real else abs(z)), kind="stable")[:most]
    return records[np.sort(kept)]


def join_peaks(parts: Iterable[Peaks], most: int | None, by_real: bool) -> Peaks:
    """The lists of consecutive batches as one, of at most `most` records."""
    lists, total, nonfinite = [], 0, 0
    for part in parts:
        lists.append(np.asarray(part).view(_OPAQUE))
        total, nonfinite = total + part.total, nonfinite + part.nonfinite
        if most is not None and sum(map(len, lists)) > most:
            lists = [_loudest(np.concatenate(lists), most, by_real)]
    joined = lists[0] if len(lists) == 1 else np.concatenate(lists)
    return make_peaks(joined.view(PEAK), total, nonfinite)
