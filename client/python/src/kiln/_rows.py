"""Turns what users give to the signal-processing calls into rows and lists on the wire."""

from __future__ import annotations

import math
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._device_arrays import DeviceArray, is_device_array
from ._memory import Buffer, MemorySession
from ._narrow import Rows as Rows
from ._narrow import Side, is_wide, narrow
from ._streams import Stream
from ._values import has_mask
from .errors import BadArgumentError

Data = Buffer | ArrayLike
Fields = dict[str, Any]

_INLINE_VALUES = 256  # longer lists travel as bytes
# Bins between these keep all of float32's precision.
_NARROW_LEAST, _NARROW_MOST = 2.0**-124, 2.0**124
_SAMPLE_TYPES = {"float32": "f32", "float64": "f64", "int32": "i32"}
_SAMPLE_TYPES |= {"complex64": "c64", "complex128": "c128"}


class Queued(TypedDict, total=False):
    stream: Stream | None
    timeout_ms: int | None


class Band(Queued, total=False):
    kmin: Data | None
    kmax: Data | None


class Reduction(Queued, total=False):
    """The keywords that `correlate` and `correlate_time` share."""

    scale: Data | None
    start: Data | None
    stop: Data | None
    crop: bool
    by: Literal["magnitude", "real"]
    threshold: Data | None
    cluster: int | None
    clustering: Literal["blocks", "distance"]
    max_peaks: int | None
    nonfinite: Literal["error", "skip"]
    path: Literal["auto", "fused", "cufft", "screen"]


def intake(name: str, data: Data) -> Rows:
    """As `intake_list`, but another library's array on a GPU stays there."""
    return DeviceArray(data) if is_device_array(data) else intake_list(name, data)


def intake_list(name: str, data: Any) -> Buffer | NDArray[Any]:
    """A buffer as it is, and anything else as an array of numbers with NaN where it was masked."""
    if isinstance(data, Buffer):
        return data
    if is_device_array(data):
        return DeviceArray(data).to_host()
    if not has_mask(data):
        array = np.asarray(data)
    elif isinstance(data, list | tuple):
        array = np.stack([np.asarray(intake_list(name, row)) for row in data])
    else:
        array = np.asarray(data)
        array = array.astype(np.result_type(array.dtype, np.float32))
        array[np.ma.getmaskarray(data)] = np.nan
    if array.dtype.kind not in "biufc":
        raise BadArgumentError(f"{name} must hold numbers, not {array.dtype}")
    return array


def checked(name: str, buffer: Buffer, dtype: DTypeLike, count: int | None = None) -> Buffer:
    """The daemon knows neither a buffer's type nor where a view ends."""
    if not isinstance(buffer, Buffer):
        raise BadArgumentError(f"{name} must be a kiln.Buffer, not a {type(buffer).__name__}")
    if buffer.dtype != dtype:
        raise BadArgumentError(f"{name} must hold {np.dtype(dtype)}, not {buffer.dtype}")
    if count is not None and buffer.size != count:
        raise BadArgumentError(f"{name} must hold {count} values, not {buffer.size}")
    return buffer


def matrix(name: str, rows: Rows) -> Rows:
    """One row or several, always with two dimensions."""
    if len(rows.shape) not in (1, 2):
        raise BadArgumentError(f"{name} must have 1 or 2 dimensions, not the shape {rows.shape}")
    shape = (math.prod(rows.shape[:-1]), rows.shape[-1])
    return rows.view(rows.dtype, shape) if isinstance(rows, Buffer) else rows.reshape(shape)


def wire_rows(buffer: Buffer, **more: Any) -> Fields:
    count, length = math.prod(buffer.shape[:-1]), buffer.shape[-1]
    return {**buffer._wire(), "count": count, "length": length, **more}


def per_row(name: str, value: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """A field with a value for each of `shape`, ready for slicing along its first dimension.

    An array is flat or broadcasts. A buffer holds `dtype`. One value, or None, stays as it is.
    """
    if value is None or isinstance(value, int | float):
        return value
    values, count = intake_list(name, value), math.prod(shape)
    if isinstance(values, Buffer):
        return checked(name, values, dtype, count).view(dtype, shape)
    if values.dtype.kind == "c":
        raise BadArgumentError(f"{name} must be real, not {values.dtype}")
    if values.size == 1:
        return values.item()
    try:
        return values.reshape(shape) if values.shape == (count,) else np.broadcast_to(values, shape)
    except ValueError:
        raise BadArgumentError(
            f"{name} of the shape {values.shape} does not suit {shape}"
        ) from None


def wire_list(name: str, values: Any, dtype: DTypeLike) -> Any:
    """A result of `per_row` as the daemon reads it. A long array becomes bytes of `dtype`."""
    if not isinstance(values, np.ndarray):
        return values
    if values.size <= _INLINE_VALUES:
        return values.ravel().tolist()
    with np.errstate(invalid="ignore"):
        converted = values.astype(dtype)
    if converted.dtype.kind != "f" and not np.array_equal(converted, values):
        raise BadArgumentError(f"{name} must hold whole numbers that fit {converted.dtype}")
    return converted.tobytes()


def _fits_float32(rows: DeviceArray, bins: slice) -> bool:
    sizes = abs(rows.array[:, bins])
    return bool(((sizes >= _NARROW_LEAST) & (sizes <= _NARROW_MOST) | (sizes == 0)).all())


def wire_spectra(buffer: Buffer, exponents: NDArray[np.int32]) -> Fields:
    return wire_rows(buffer, exponent=exponents.tobytes() if exponents.any() else None)


class RowsSession(MemorySession):
    """Puts a call's arrays on the device for the length of that call."""

    def _stage(self, name: str, rows: Rows, dtype: DTypeLike, stream: Stream | None) -> Buffer:
        if isinstance(rows, Buffer):
            return checked(name, rows, dtype)
        if not np.can_cast(rows.dtype, dtype, "same_kind"):
            raise BadArgumentError(f"{name} must convert to {np.dtype(dtype)}, not be {rows.dtype}")
        buffer = self.alloc(rows.shape, dtype)
        buffer.write(rows, stream=stream)
        return buffer

    def _spectra(self, rows: Rows, side: Side, stream: Stream | None) -> Fields:
        """`rows` has two dimensions."""
        if isinstance(rows, Buffer) and rows.dtype == np.complex128:
            rows = rows.read()
        if isinstance(rows, DeviceArray) and is_wide(rows.dtype):
            fits = _fits_float32(rows, side.bins)
            rows = rows if fits else rows.to_host()
        if not isinstance(rows, np.ndarray) or not is_wide(rows.dtype):
            return wire_rows(self._stage(side.name, rows, np.complex64, stream))
        narrowed = np.empty(rows.shape, np.complex64)
        exponents, lossy = narrow(rows, narrowed, side.bins)
        for row in lossy:
            side.check_loss(row)
        return wire_spectra(self._stage(side.name, narrowed, np.complex64, stream), exponents)

    def _samples(self, name: str, rows: Rows, stream: Stream | None) -> Fields:
        """Rows in the smallest type that the daemon reads and that loses none of their digits."""
        dtype = rows.dtype
        if isinstance(rows, Buffer) and dtype.name not in _SAMPLE_TYPES:
            raise BadArgumentError(f"{name} must hold {', '.join(_SAMPLE_TYPES)}, not {dtype}")
        widest = "complex128" if dtype.kind == "c" else "float64"
        choices = ("float32", "int32", "float64", "complex64")
        chosen = next((choice for choice in choices if np.can_cast(dtype, choice)), widest)
        return wire_rows(self._stage(name, rows, chosen, stream), type=_SAMPLE_TYPES[chosen])

    def _destination(self, out: Buffer | None, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        if out is None:
            return self.alloc(shape, dtype)
        return checked("out", out, dtype, math.prod(shape))
