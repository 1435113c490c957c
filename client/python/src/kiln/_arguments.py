"""Prepares Python values as arguments. The extension checks them against a kernel's parameters."""

from __future__ import annotations

import enum
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._values import as_array, element_of
from .errors import BadArgumentError

Arguments = Sequence[Any] | bytes
"""A value for each parameter, or the bytes of them all."""

_NUMBER_CODES = "?bBhHiIlLqQefdFD"
NUMBER_TYPES = {
    dtype.type: bytes([ord(dtype.kind), dtype.itemsize]) for dtype in map(np.dtype, _NUMBER_CODES)
}
"""The kind and size of each NumPy scalar that a kernel can take."""


def _cffi_value(value: object) -> Any:
    cffi = sys.modules.get("_cffi_backend")  # loaded already if the value is one of its own
    if cffi is None or not isinstance(value, cffi._CDataBase):
        return None
    ctype = cffi.typeof(value)
    if ctype.kind in ("pointer", "array"):
        if not value:
            raise BadArgumentError("a null cffi pointer has no contents")
        return bytes(cffi.buffer(value))
    contents = bytes(cffi.buffer(cffi.newp(cffi.new_pointer_type(ctype), value)))
    if ctype.kind == "struct" or ctype.kind == "union":
        return contents
    if "complex" in ctype.cname.lower():
        kind = "c"
    elif ctype.cname in ("float", "double", "long double"):
        kind = "f"
    else:
        kind = "i" if int(value) < 0 else "u"
    return simplify(np.frombuffer(contents, f"{kind}{len(contents)}")[0])


def _numpy_value(array: np.ndarray[Any, Any]) -> Any:
    array = as_array(array)
    if not array.shape and array.dtype.type in NUMBER_TYPES:
        return array[()]
    if array.dtype.kind != "V" and array.dtype.type not in NUMBER_TYPES:
        raise BadArgumentError(f"a value of type {array.dtype} cannot be passed")
    return array.tobytes(), element_of(array.dtype)


def simplify(value: Any) -> Any:
    """Reduces a value to a number, to untyped bytes, or to an array's bytes and element type.

    One of kiln's own objects comes back as it is.
    """
    if hasattr(value, "_wire"):
        return value
    if isinstance(value, enum.Enum):
        return simplify(value.value)
    if isinstance(value, np.generic | np.ndarray):
        return _numpy_value(np.asanyarray(value))
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float | complex):
        return float(value) if isinstance(value, float) else complex(value)
    if (contents := _cffi_value(value)) is not None:
        return contents
    if hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__"):
        raise BadArgumentError("a kernel cannot reach an array in this process; upload() it first")
    try:
        view = memoryview(value)
    except TypeError:
        raise BadArgumentError(f"a {type(value).__name__} cannot be passed") from None
    # ctypes and the array module say what numbers they hold. Plain bytes claim to be "B".
    code = view.format.lstrip("@=<>!")
    if len(code) == 1 and code in _NUMBER_CODES and (code != "B" or view.nbytes == 1 > view.ndim):
        return _numpy_value(np.asarray(view))
    return view.tobytes()


def argument_tuple(owner: str, values: Sequence[Any]) -> tuple[Any, ...]:
    if not isinstance(values, Sequence):
        raise BadArgumentError(f"{owner}: the arguments must be a tuple, not {values!r}")
    return tuple(values)


def _member(value: Any) -> Any:
    """One of a callback's params. Numbers keep their type on the wire, which tells their place."""
    simple = np.uint64(0) if value is None else simplify(value)
    if isinstance(simple, int | float | complex) and not isinstance(simple, np.generic):
        raise BadArgumentError(f"the type for {value} is unknown; pass a NumPy or ctypes value")
    if not isinstance(simple, np.generic):
        return simple[0] if isinstance(simple, tuple) else simple
    kind, bits = simple.dtype.kind, 8 * simple.dtype.itemsize
    if kind == "c":
        return {"bytes": simple.tobytes(), "align": simple.dtype.itemsize}
    return {"bool" if kind == "b" else f"{kind}{bits}": simple.item()}


@dataclass(frozen=True)
class Callback:
    """A load or store callback: the `__device__` function `name` in `source`.

    `params` are laid out as a C struct would be. Nothing tells their types, so numbers must be
    NumPy or ctypes values.
    """

    source: str
    name: str
    params: Arguments = ()
    params_global: str | None = None

    def _wire(self) -> dict[str, Any]:
        if isinstance(self.params, bytes):
            return {**vars(self), "params": self.params or None}
        members = []
        for index, value in enumerate(argument_tuple(self.name, self.params)):
            try:
                members.append(_member(value))
            except BadArgumentError as error:
                raise BadArgumentError(f"{self.name}, argument {index}: {error}") from None
        return {**vars(self), "params": members or None}
