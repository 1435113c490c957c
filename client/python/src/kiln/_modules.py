"""Modules and their kernels."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arguments import NUMBER_TYPES, Arguments, argument_tuple, simplify
from ._conversion import same_numbers
from ._device_arrays import is_device_array
from ._memory import MemorySession
from ._session import Attributes, Handle
from ._streams import Stream
from ._values import Shape, as_array, dimensions
from .errors import BadArgumentError

# The protocol's words for numbers. NumPy has no bfloat16, so its bits come as integers.
_SCALAR_TYPES: dict[str, np.dtype[Any]] = {
    f"{dtype.kind}{8 * dtype.itemsize}": dtype for dtype in map(np.dtype, "bBhHiIlLefd")
} | {"bool": np.dtype(np.bool_), "bf16": np.dtype(np.uint16)}


class _Found:
    """What a module remembers of a kernel. A `Kernel` would keep the module alive in a cycle."""

    def __init__(self, info: dict[str, Any]) -> None:
        self.info = info
        self.packed = _native.pack(info, repr)
        # The most dynamic shared memory, and the latest size of a packed block, that the daemon
        # has accepted in a launch; -1 before the first.
        self.shared_accepted = self.packed_accepted = -1


class Module(Handle):
    """Compiled code with globals of its own. `module[name]` is a kernel."""

    _session: MemorySession

    def __init__(self, session: MemorySession, result: Mapping[str, Any]) -> None:
        super().__init__(session, result["module"])
        self.cached: bool = result["cached"]
        self.log: str = result["log"]
        self.wall_ms: float = result["wall_ms"]
        self._bound: object = None  # keeps alive the buffers that its symbols are bound to
        self._found: dict[str, _Found] = {}

    def __getitem__(self, name: str) -> Kernel:
        """By symbol, by a name expression given to the compile, or by an unambiguous C++ name."""
        if name not in self._found:
            self._found[name] = _Found(self._session.call("kernel", module=self, kernel=name))
        return Kernel(self, self._found[name])

    def describe(self) -> dict[str, Any]:
        """Its `kernels` and `globals`."""
        return self._session.call("describe", module=self)

    def fetch(self, format: Literal["ptx", "cubin", "ltoir"]) -> bytes:
        return bytes(self._session.call("fetch", module=self, format=format)["data"])

    @functools.cached_property
    def _global_types(self) -> dict[str, np.dtype[Any]]:
        """The numbers that each global is made of, where that is known, by name and by symbol."""
        return {
            entry[key]: _SCALAR_TYPES[entry["scalar"]]
            for entry in self.describe()["globals"]
            if entry.get("scalar") in _SCALAR_TYPES
            for key in ("name", "symbol")
        }

    def _check_global(self, name: str, dtype: np.dtype[Any]) -> None:
        held = self._global_types.get(name)
        if held is not None and not same_numbers(held, dtype):
            raise BadArgumentError(
                f"{name} holds {held}, not {dtype}; give that dtype, or uint8 for plain bytes"
            )

    def read_global(self, name: str, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """A global or constant as a flat array, after all earlier work."""
        self._check_global(name, np.dtype(dtype))
        data = self._session.call("read_global", module=self, name=name)["data"]
        return np.frombuffer(bytearray(data), dtype)

    def write_global(
        self, name: str, data: ArrayLike, dtype: DTypeLike | None = None, *, offset: int = 0
    ) -> None:
        """`offset` is in bytes. Plain numbers and lists need a `dtype`."""
        if dtype is None and type(data) in (int, float, complex, list, tuple):
            raise BadArgumentError(f"the type of {name} is unknown; give a dtype")
        if is_device_array(data):  # a global is written from the bytes of a request
            data = self._session.upload(data).read()
        array = as_array(data, dtype)
        self._check_global(name, array.dtype)
        raw = array.tobytes()
        self._session.call("write_global", module=self, name=name, offset=offset, data=raw)


class Kernel(_native.Launcher):
    """Called like CuPy's RawKernel. It keeps its module alive."""

    module: Module

    def __init__(self, module: Module, found: _Found) -> None:
        info, limits = found.info, module._session._hello["limits"]
        bounds = limits["grid"], limits["block"]
        super().__init__(module, found.packed, *bounds, NUMBER_TYPES, simplify)
        self._found = found
        self._shared_accepted, self._packed_accepted = found.shared_accepted, found.packed_accepted
        self.params: list[dict[str, Any]] = info["params"]
        self.registers: int = info["registers"]
        self.shared: int = info["shared"]
        self.local: int = info["local"]
        self.max_threads: int = info["max_threads"]
        self._session = module._session
        self._which = {"module": module, "kernel": info["index"]}

    def __repr__(self) -> str:
        return f"<kiln.Kernel {self.name}>"

    def __reduce__(self) -> Any:
        return self._session.__reduce__()

    def _wire(self) -> int:
        return int(self._found.info["index"])

    def _arguments(self, args: Arguments) -> list[Any] | bytes:
        return args if isinstance(args, bytes) else self._encode(argument_tuple(self.name, args))

    def _launch(
        self,
        grid: Shape,
        block: Shape,
        args: Arguments = (),
        *,
        shared_mem: int | None = None,
        stream: Stream | None = None,
        timeout_ms: int | None = None,
        cooperative: bool = False,
        cluster: Shape | None = None,
    ) -> None:
        """Queues a launch. The arguments are copied before it returns.

        The extension's `__call__` posts the launches that it can vouch for, and passes the others
        to this method, which waits until the daemon has accepted them.
        """
        self._session._post(
            "launch",
            module=self.module,
            kernel=self,
            grid=dimensions(grid),
            block=dimensions(block),
            args=self._arguments(args),
            shared=shared_mem,
            stream=stream,
            timeout_ms=timeout_ms,
            cooperative=cooperative or None,
            cluster=None if cluster is None else dimensions(cluster),
        )
        if self._session._recorded is None:
            found = self._found
            found.shared_accepted = max(found.shared_accepted, operator.index(shared_mem or 0))
            if isinstance(args, bytes):
                found.packed_accepted = len(args)
            self._shared_accepted = found.shared_accepted
            self._packed_accepted = found.packed_accepted

    if TYPE_CHECKING:
        __call__ = _launch

    def suggest_block(self, shared_mem: int = 0) -> tuple[int, int]:
        """The block size that fills the device best, and the smallest grid that then fills it."""
        info = self._session.call("kernel", **self._which, shared=shared_mem)
        return info["block_size"], info["min_grid"]

    def attributes(self) -> Attributes:
        return Attributes(self._session, object="function", **self._which)
