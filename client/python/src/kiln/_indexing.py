"""NumPy's indexing, for the selections that are one contiguous run of a buffer."""

from __future__ import annotations

import math
import operator
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np

Part = SupportsIndex | slice | EllipsisType | None
Index = Part | tuple[Part, ...]

_WAY_OUT = "read() the buffer, or share it through from_dlpack, and index that array"


def _basic(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, str):
        raise IndexError(f"a view is contiguous, and a field of each record is not; {_WAY_OUT}")
    if isinstance(part, bool | np.bool_ | list | tuple) or getattr(part, "ndim", 0) > 0:
        raise IndexError(f"a list, array or mask selects a copy, not a view; {_WAY_OUT}")
    try:
        return operator.index(part)
    except TypeError:
        raise IndexError(f"{part!r} is not an integer, a slice, ... or None") from None


def select(shape: tuple[int, ...], index: Index) -> tuple[int, tuple[int, ...]]:
    """The first element that `index` selects from a C-contiguous array, and the shape selected."""
    if shape and type(index) is int and -shape[0] <= index < shape[0]:
        return index % shape[0] * math.prod(shape[1:]), shape[1:]
    if shape and type(index) is slice and index.step is None:
        rows = range(shape[0])[index]
        return rows.start * math.prod(shape[1:]), (len(rows), *shape[1:])
    parts = [_basic(part) for part in (index if isinstance(index, tuple) else (index,))]
    # NumPy does the arithmetic on an array of the same shape, whose elements are never touched.
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    whole = np.lib.stride_tricks.as_strided(np.zeros(1, np.uint8), shape, strides)
    view = whole[tuple(parts if ... in parts else [*parts, ...])]
    if not view.flags.c_contiguous:
        raise IndexError(
            f"a view is contiguous, and this selection has gaps or is reversed; {_WAY_OUT}"
        )
    start = view.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
    return start if view.size else 0, view.shape
