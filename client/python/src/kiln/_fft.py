"""FFTs, and the memory of which length each spectrum came from."""

from __future__ import annotations

import math
import weakref
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ._arguments import Callback
from ._memory import Allocation, Buffer, Shape, dimensions
from ._rows import Data, Fields, Queued, Rows, RowsSession, intake
from .errors import BadArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Transform(Queued, total=False):
    load: Callback | None
    store: Callback | None
    path: Literal["auto", "separate"]


class _Spectra(NamedTuple):
    """The bytes of an allocation that hold rows of `bins`, transformed from `n` samples."""

    start: int
    stop: int
    bins: int
    n: int


_SPECTRA: weakref.WeakKeyDictionary[Allocation, list[_Spectra]] = weakref.WeakKeyDictionary()


def _remember(out: Buffer, bins: int, n: int | None) -> None:
    start, stop = out._offset, out._offset + out.nbytes
    known = [old for old in _SPECTRA.get(out._memory, []) if old.stop <= start or stop <= old.start]
    if n is not None:
        # Rows that were transformed one after another count as one matrix.
        for old in [old for old in known if (old.bins, old.n) == (bins, n)]:
            if old.stop == start or old.start == stop:
                known.remove(old)
                start, stop = min(start, old.start), max(stop, old.stop)
        known.append(_Spectra(start, stop, bins, n))
    _SPECTRA[out._memory] = known


def remembered_length(rows: Rows) -> int | None:
    """The length of the `fft` or `rfft` that made these rows, if one did."""
    if not isinstance(rows, Buffer):
        return None
    for known in _SPECTRA.get(rows._memory, []):
        row_starts = range(known.start, known.stop, known.bins * rows.dtype.itemsize)
        inside = rows._offset in row_starts and rows._offset + rows.nbytes <= known.stop
        if inside and rows.shape[-1] == known.bins:
            return known.n
    return None


class FftSession(RowsSession):
    """A connection's transforms. As in NumPy, only float16, float32 and complex64 stay single."""

    def _transform(
        self, kind: str, data: Data, rank: int, out: Buffer | None, fields: Fields
    ) -> Buffer:
        rows = intake("data", data)
        if not 1 <= rank <= len(rows.shape):
            raise BadArgumentError(f"cannot transform {rank} dimensions of the shape {rows.shape}")
        # A masked array's NaNs must not decide the precision.
        given = np.asarray(data).dtype if isinstance(data, np.ma.MaskedArray) else rows.dtype
        double = given.type not in (np.float16, np.float32, np.complex64)
        reals, complexes = ("f8", "c16") if double else ("f4", "c8")
        batch, last = rows.shape[:-rank], rows.shape[-rank:]
        shape = fields.setdefault("shape", last)
        halved = (*shape[:-1], shape[-1] // 2 + 1)
        if kind == "c2r" and last != halved:
            raise BadArgumentError(f"{shape} real samples come from {halved} bins, not {last}")
        source = self._stage(
            "data", rows, reals if kind == "r2c" else complexes, fields.get("stream")
        )
        made = batch + (halved if kind == "r2c" else shape)
        out = self._destination(out, made, reals if kind == "c2r" else complexes)
        fields.update(type=kind, precision="double" if double else "single", batch=math.prod(batch))
        self._post("fft", **fields, input=source, out=out)
        forward = kind != "c2r" and not fields.get("inverse")
        _remember(out, made[-1], shape[0] if forward and rank == 1 and shape[0] else None)
        return out

    def fft(
        self, data: Data, *, rank: int = 1, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """Transforms the last `rank` dimensions, in the precision that NumPy would choose."""
        return self._transform("c2c", data, rank, out, {**options})

    def ifft(
        self, data: Data, *, rank: int = 1, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """The inverse of `fft` without the 1/n: NumPy's norm="forward"."""
        return self._transform("c2c", data, rank, out, {**options, "inverse": True})

    def rfft(
        self, data: Data, *, rank: int = 1, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """`fft` of real samples, with n // 2 + 1 bins in the last dimension."""
        return self._transform("r2c", data, rank, out, {**options})

    def irfft(
        self, data: Data, shape: Shape, *, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """The inverse of `rfft` without the 1/n. `shape` is that of one real transform."""
        shape = dimensions(shape)
        return self._transform("c2r", data, len(shape), out, {**options, "shape": shape})
