"""Arrays that another library, such as CuPy or PyTorch, keeps on a GPU in this process."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import BadArgumentError

# DLPack's numbers for devices, and for the kinds of NumPy's types.
DLPACK_CPU, DLPACK_CUDA, DLPACK_CUDA_MANAGED = 1, 2, 13
DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_KINDS = {code: kind for kind, code in DLPACK_CODES.items()}
_NO_STREAM = -1  # kiln waits for the whole context instead


def _speaks_dlpack(data: Any) -> bool:
    return hasattr(data, "__dlpack_device__")


def is_device_array(data: Any) -> bool:
    if isinstance(data, np.ndarray | _native.View):
        return False
    if _speaks_dlpack(data):
        return data.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)
    return hasattr(data, "__cuda_array_interface__")


class DeviceArray:
    """Such an array's place and layout. It keeps the array's memory alive."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, array: Any) -> None:
        # PyTorch lends no tensor that has a gradient, or a conjugation or negation still to do.
        self.is_writable = True
        if hasattr(array, "resolve_conj"):
            self.is_writable = not (array.is_conj() or array.is_neg())  # or this is now a copy
            array = array.detach().resolve_conj().resolve_neg()
        self.array = array
        strides = self._read_dlpack() if _speaks_dlpack(array) else self._read_interface()
        self.size = math.prod(self.shape)
        self.ndim = len(self.shape)
        self.is_contiguous = strides is None or all(
            length == 1 or stride == math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize
            for axis, (length, stride) in enumerate(zip(self.shape, strides, strict=True))
        )

    def _read_dlpack(self) -> list[int] | None:
        self._capsule = self.array.__dlpack__(stream=_NO_STREAM)
        self.address, (code, bits, lanes), self.shape, steps = _native.describe_tensor(
            self._capsule
        )
        if code not in _KINDS or lanes != 1 or (_KINDS[code], bits) == ("c", 32):
            raise BadArgumentError(f"NumPy has no type for {self.array.dtype}; convert the array")
        self.dtype = np.dtype(f"{_KINDS[code]}{bits // 8}")
        return None if steps is None else [step * self.dtype.itemsize for step in steps]

    def _read_interface(self) -> list[int] | None:
        interface = self.array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise BadArgumentError("a device array with a mask cannot be copied")
        self.address, self.shape = interface["data"][0], tuple(interface["shape"])
        self.is_writable = not interface["data"][1]
        self.dtype = np.dtype(interface["typestr"])
        strides = interface.get("strides")
        return None if strides is None else list(strides)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> DeviceArray:
        return DeviceArray(self.array[rows])

    def reshape(self, shape: tuple[int, ...]) -> DeviceArray:
        return DeviceArray(self.array.reshape(shape))

    def to_host(self) -> NDArray[Any]:
        """For short lists of settings, which travel inside a request."""
        return np.array(self.array.tolist(), self.dtype).reshape(self.shape)

    def matches(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
        """Whether its bytes are those of a C-contiguous array of that shape and type."""
        return self.is_contiguous and (self.shape, self.dtype) == (shape, dtype)

    @property
    def library(self) -> Any:
        """The package that made the array, which kiln leaves to compute with it."""
        for family in type(self.array).__mro__:
            package = sys.modules.get(family.__module__.partition(".")[0])
            if hasattr(package, "from_dlpack"):
                return package
        raise BadArgumentError(
            f"a {type(self.array).__name__} must be contiguous, with the buffer's type and shape"
        )
