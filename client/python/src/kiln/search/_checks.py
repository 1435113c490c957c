"""Turns what a caller passed into arrays, or says what is wrong with it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._values import has_mask
from ..errors import BadArgumentError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def numbers(name: str, values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Converts without dropping a mask, a fraction or an imaginary part."""
    if has_mask(values):
        raise BadArgumentError(f"{name} has masked values")
    array = np.asarray(values)
    if array.size and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise BadArgumentError(f"{name} must convert to {np.dtype(dtype)}, not be {array.dtype}")
    return array.astype(dtype, copy=False)


def one_each(
    name: str, values: ArrayLike, count: int, dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """One value stands for `count` equal ones."""
    array = numbers(name, values, dtype)
    if array.shape not in ((), (1,), (count,)):
        raise BadArgumentError(f"{name} must be one value or {count}, not the shape {array.shape}")
    return np.broadcast_to(array, (count,))


def require(good: NDArray[np.bool_] | np.bool_, problem: str, first: int = 0) -> None:
    """Raises `problem`, with `{}` replaced by the number of the first row that is not all good."""
    if not good.all():
        raise BadArgumentError(problem.format(first + int(np.argwhere(~good)[0, 0])))
