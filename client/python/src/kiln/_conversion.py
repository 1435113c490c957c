"""Refuses the copies between element types that would change what the numbers mean."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._values import as_array, element_of, has_mask
from .errors import BadArgumentError


def check_kind(source: np.dtype[Any], target: np.dtype[Any]) -> None:
    """The rule of `numpy.copyto`, for data that has a type of its own."""
    if not np.can_cast(source, target, "same_kind"):
        raise TypeError(f"cannot cast {source} to {target} within its kind")


def convert(data: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`data` as `dtype`. Floats may be rounded, but a value that does not fit is an error."""
    if isinstance(data, bytes) and dtype.itemsize > 1:
        raise BadArgumentError(f"bytes are not {dtype}; write them to the buffer's view(np.uint8)")
    if dtype.kind not in "iufc" or isinstance(data, bytes):
        return as_array(data, dtype)
    # Masked elements become NaN, so they need a float type whatever they held.
    given = as_array(data, np.result_type(dtype, float)) if has_mask(data) else np.asarray(data)
    if given.dtype.kind not in "iufc" or np.can_cast(given.dtype, dtype):
        return as_array(given, dtype)
    if given.dtype.kind == "c" and dtype.kind != "c":
        raise BadArgumentError(f"{dtype} cannot hold complex numbers")
    with np.errstate(all="ignore"):
        array = as_array(given, dtype)
    if dtype.kind in "iu":
        lost = array != given
    elif array.any():
        lost = np.isinf(array) & np.isfinite(given)
    else:
        lost = given != 0  # all that there was has been rounded to zero
    if lost.any():
        raise BadArgumentError(f"{dtype} cannot hold {given[lost][0]}")
    return array


def same_numbers(first: np.dtype[Any], second: np.dtype[Any]) -> bool:
    """Whether one type's bytes can be copied to the other, by the rule for a kernel's pointers.

    uint8 stands for plain bytes, and a structure of mixed members for a C struct, so they suit all.
    """
    elements = {element_of(dtype).replace(b"u", b"i") for dtype in (first, second)}
    return len(elements) == 1 or b"V\0" in elements or np.dtype(np.uint8) in (first, second)
