"""Turns Python values into launch arguments."""

from __future__ import annotations

import ctypes
import enum
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._memory import Buffer, as_array
from .errors import BadArgumentError

Arguments = Sequence[Any] | bytes
"""A value for each parameter, or the bytes of them all."""
Param = Mapping[str, Any]
_UNKNOWN: Param = {"kind": "unknown", "size": 0}


def _typed(scalar: np.generic) -> Any:
    """Numbers keep their type on the wire, so that the daemon can check it."""
    kind, size = scalar.dtype.kind, scalar.dtype.itemsize
    if kind == "b":
        return {"bool": bool(scalar)}
    if kind in "iuf" and size <= 8:
        return {f"{kind}{8 * size}": scalar.item()}
    return as_array(scalar).tobytes()


def _plain(value: float, param: Param) -> Any:
    kind, bits = param["kind"], 8 * param["size"]
    if kind == "float":
        return {f"f{bits}": float(value)}
    if kind != "integer":
        raise BadArgumentError(f"the type for {value} is unknown; pass a NumPy or ctypes value")
    if not isinstance(value, int):
        raise BadArgumentError(f"expected an integer, got the float {value}")
    # Compiled code does not say whether an integer is signed, so both ranges are accepted.
    if not -(2 ** (bits - 1)) <= value < 2**bits:
        raise BadArgumentError(f"{value} does not fit {bits} bits")
    return {f"{'i' if value < 0 else 'u'}{bits}": int(value)}


def _cffi_bytes(value: object) -> bytes | None:
    cffi = sys.modules.get("_cffi_backend")  # loaded already if the value is one of its own
    if cffi is None or not isinstance(value, cffi._CDataBase):
        return None
    ctype = cffi.typeof(value)
    if ctype.kind not in ("pointer", "array"):
        value = cffi.newp(cffi.new_pointer_type(ctype), value)
    elif not value:
        raise BadArgumentError("a null cffi pointer has no contents")
    return bytes(cffi.buffer(value))


def _bytes(value: Any, param: Param) -> bytes:
    if (contents := _cffi_bytes(value)) is not None:
        return contents
    if isinstance(value, np.ndarray):
        if param["kind"] == "integer":
            raise BadArgumentError("a kernel cannot reach a NumPy array; upload() it first")
        return as_array(value).tobytes()
    try:
        return memoryview(value).tobytes()
    except TypeError:
        raise BadArgumentError(f"a {type(value).__name__} cannot be passed") from None


def _argument(value: Any, param: Param) -> Any:
    if isinstance(value, Buffer):
        return value
    if type(value) in (int, float):
        return _plain(value, param)
    if isinstance(value, np.generic):
        return _typed(value)
    if isinstance(value, enum.Enum):
        return _argument(value.value, param)
    if isinstance(value, ctypes._SimpleCData) and memoryview(value).format[-1] in "?bBhHiIlLqQfd":
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and not value.shape and not value.dtype.hasobject:
        return _typed(as_array(value).flat[0])
    if isinstance(value, int | float):
        return _plain(value, param)
    return {"u64": 0} if value is None else _bytes(value, param)


def _arguments(owner: str, values: Arguments, params: Sequence[Param] | None) -> list[Any] | bytes:
    if isinstance(values, bytes):
        return values
    if not isinstance(values, tuple) and not isinstance(values, Sequence):
        raise BadArgumentError(f"{owner}: the arguments must be a tuple, not {values!r}")
    if params is not None and len(values) != len(params):
        raise BadArgumentError(f"{owner} takes {len(params)} arguments, not {len(values)}")
    encoded = []
    for index, value in enumerate(values):
        try:
            encoded.append(_argument(value, params[index] if params else _UNKNOWN))
        except BadArgumentError as error:
            raise BadArgumentError(f"{owner}, argument {index}: {error}") from None
    return encoded


class KernelArguments:
    """A launch's arguments, with what a graph needs to convert others in their place."""

    def __init__(self, kernel: str, params: Sequence[Param], values: Arguments) -> None:
        self.kernel = kernel
        self.params = params
        self._encoded = _arguments(kernel, values, params)

    def _wire(self) -> list[Any] | bytes:
        return self._encoded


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
        return {**vars(self), "params": _arguments(self.name, self.params, None) or None}
