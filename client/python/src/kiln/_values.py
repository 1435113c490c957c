"""Checks and conversions of the numbers, texts, shapes and arrays that users give."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .errors import BadArgumentError

Shape = int | Sequence[int]


def unsigned(name: str, value: SupportsIndex, bits: int = 64) -> int:
    """Checks a number that C would silently wrap around."""
    number = operator.index(value)
    if not 0 <= number < 2**bits:
        raise BadArgumentError(f"{name} must be within 0 and 2^{bits} - 1, not {number}")
    return number


def c_string(text: str | os.PathLike[str]) -> bytes:
    """Checks a text that C would silently cut short."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise BadArgumentError(f"{text!r} holds a NUL")
    return encoded


def dimensions(shape: Shape) -> tuple[int, ...]:
    lengths: Any = shape if hasattr(shape, "__len__") else [shape]
    return tuple(map(operator.index, lengths))


def has_mask(data: object) -> bool:
    if isinstance(data, list | tuple):
        return any(has_mask(row) for row in data if not isinstance(row, int | float))
    # The class is asked first, as np.ma is imported only when it is used.
    return hasattr(data, "_mask") and bool(np.ma.is_masked(data))


def as_array(data: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`data` as the device reads it: contiguous, in the host's byte order, and NaN where masked."""
    if isinstance(data, list | tuple) and has_mask(data):
        data = np.stack([as_array(row, dtype) for row in data])
    elif has_mask(data):
        masked: Any = np.ma.asarray(data, dtype)
        if masked.dtype.kind not in "fc":
            raise BadArgumentError(
                f"masked elements become NaN, which {masked.dtype} cannot hold;"
                " choose a float type, or a value with filled()"
            )
        data = masked.filled(np.nan)
    array = np.asarray(memoryview(data) if isinstance(data, bytes) else data, dtype)
    return np.asarray(array, device_dtype(array.dtype), order="C")


def device_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    found = np.dtype(dtype)
    if found.hasobject or not found.itemsize:
        raise BadArgumentError(f"a buffer cannot hold {found}")
    return found if found.isnative else found.newbyteorder("=")


@functools.lru_cache(256)
def element_of(dtype: np.dtype[Any]) -> bytes:
    """The kind and size of the numbers that `dtype` is made of, as proto/param.h defines them."""
    dtype = dtype.base
    if dtype.names:
        fields = [dtype[name] for name in dtype.names]
        elements = set(map(element_of, fields))
        if len(elements) == 1 and sum(field.itemsize for field in fields) == dtype.itemsize:
            return elements.pop()
    if dtype.kind == "c":
        return bytes([ord("f"), dtype.itemsize // 2])
    return bytes([ord(dtype.kind), dtype.itemsize]) if dtype.kind in "biuf" else b"V\0"
