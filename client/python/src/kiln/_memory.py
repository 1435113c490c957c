"""Buffers: the daemon's memory, seen as C-contiguous arrays."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native, _sharing
from ._conversion import check_kind, convert, same_numbers
from ._device_arrays import DLPACK_CPU, DeviceArray, is_device_array
from ._indexing import Index, select
from ._session import Attributes, Handle, Session
from ._values import Shape as Shape
from ._values import as_array as as_array
from ._values import c_string, device_dtype, element_of, unsigned
from ._values import dimensions as dimensions
from .errors import BadArgumentError

if TYPE_CHECKING:
    from ._streams import Stream

Kind = Literal["device", "host", "pool", "managed"]
Location = Literal["device", "host"]
_Out = TypeVar("_Out")
_KINDS: tuple[Kind, ...] = get_args(Kind)
_NAMED_TYPES: dict[np.dtype[Any], str] = {
    dtype: "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
    for dtype in map(np.dtype, "?bBhHiIlLefdFD")
}
"""The element types that the daemon keeps with a named buffer, and its words for them."""
_MAPPABLE = ("device", "pool")  # the kinds that CUDA in this process can reach


class Allocation(Handle):
    """What a buffer shares with its views."""

    def __init__(self, session: Session, number: int, address: int, size: int, kind: int) -> None:
        super().__init__(session, number)
        self.address = address
        self.size = size
        self.kind = _KINDS[kind]
        self.mapping: mmap.mmap | None = None
        # The slab that holds it, once that is mapped into this process, and its offset there.
        self.window: tuple[_sharing.Window, int] | None = None
        self._loans = 0  # the arrays of other libraries that share it
        if self.kind in ("pool", "managed"):
            session._perishable.add(self)

    def _is_lent(self) -> bool:
        return self._loans > 0

    def lend(self) -> None:
        self._loans += 1
        self._careful = True

    def end_loan(self) -> None:
        """The collector may call this in the middle of a call, so it sends nothing."""
        self._loans -= 1
        self._careful = self._is_lent()
        if self._freed and not self._is_lent():
            self.window = None
            self._drop()

    def free(self) -> None:
        """Memory that another library still holds is given back when that lets go of it."""
        with self._session._lock:
            self.mapping = None
            if self._is_lent():
                self._freed = True
            else:
                self.window = None
                super().free()


class Buffer(_native.View):
    """Freed by `free`, by `with`, or once it and its views are garbage."""

    _memory: Allocation

    def __init__(
        self, memory: Allocation, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        super().__init__(memory, offset, dtype, element_of(dtype))
        self._session = memory._session
        self.shape = shape
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    @property
    def kind(self) -> Kind:
        return self._memory.kind

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def address(self) -> int:
        """As kernels see it, for a struct's member. It does not keep the buffer alive."""
        return self._memory.address + self._offset

    def __repr__(self) -> str:
        return f"<kiln.Buffer {self.dtype} {self.shape} in {self.kind} memory>"

    def __eq__(self, other: object) -> bool:
        """Without this, `buffer[0] == 0` would be false whatever the buffer held."""
        if isinstance(other, int | float | complex | np.generic | np.ndarray):
            raise TypeError("a buffer's elements are in the daemon; read() them to compare them")
        return NotImplemented

    __hash__ = object.__hash__

    def __reduce__(self) -> Any:
        return self._session.__reduce__()

    def _wire(self) -> dict[str, Any]:
        return {"buffer": self._memory, "offset": self._offset or None}

    def _range(self) -> dict[str, Any]:
        return {**self._wire(), "size": self.nbytes}

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a buffer without dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Buffer]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Index) -> Buffer:
        """A view of what NumPy would select, which must be one contiguous run."""
        start, shape = select(self.shape, index)
        return Buffer(self._memory, self._offset + start * self.dtype.itemsize, shape, self.dtype)

    def __setitem__(self, index: Index, data: Data) -> None:
        self[index].write(data)

    def reshape(self, shape: Shape, *more: int) -> Buffer:
        """A view of the same elements. One length may be -1."""
        return self.view(self.dtype, (*dimensions(shape), *more))

    def view(self, dtype: DTypeLike, shape: Shape = -1) -> Buffer:
        """The same bytes as another type and shape. One length may be -1."""
        dtype, wanted = device_dtype(dtype), dimensions(shape)
        known = math.prod(length for length in wanted if length != -1) * dtype.itemsize
        full = tuple(self.nbytes // max(known, 1) if n == -1 else n for n in wanted)
        if min(full, default=0) < 0 or math.prod(full) * dtype.itemsize != self.nbytes:
            raise BadArgumentError(f"{self.nbytes} bytes are not {dtype} of shape {wanted}")
        return Buffer(self._memory, self._offset, full, dtype)

    def _transfer(
        self, write: bool, array: NDArray[Any], stream: Stream | None, timeout_ms: int
    ) -> None:
        session = self._session
        queue = stream._number_in(session) if stream else 0
        where = (self._memory._number_in(session), self._offset)
        timeout_ms = unsigned("timeout_ms", timeout_ms, 32)
        address = array.__array_interface__["data"][0]
        lent = session._await_borrowers([self._memory])
        session._transfer(write, *where, address, self.nbytes, queue, timeout_ms)
        if lent and write:
            session._sync(queue)

    def _exchange(
        self, write: bool, array: DeviceArray, stream: Stream | None, timeout_ms: int
    ) -> None:
        """As `_transfer`, for an array on a GPU."""
        if not self.size:
            return
        if self.kind in _MAPPABLE:
            self._session.call("sync", stream=stream, timeout_ms=timeout_ms or None)
            _sharing.exchange(self, array, into_buffer=write)
            return
        # Host and managed buffers are reached by way of device memory.
        with _allocate(self._session, self.shape, self.dtype, "device", False) as staged:
            if not write:
                staged.copy_from(self, stream=stream)
            staged._exchange(write, array, stream, timeout_ms)
            if write:
                self.copy_from(staged, stream=stream)

    def write(self, data: Data, *, stream: Stream | None = None, timeout_ms: int = 0) -> None:
        """Broadcasts `data`, and converts it if its values fit. It is free again on return."""
        if isinstance(data, Buffer) and data.kind != "host":
            if (data.dtype, data.shape) != (self.dtype, self.shape):
                raise BadArgumentError(f"{data} must have the type and shape of {self}")
            self.copy_from(data, stream=stream)
        elif isinstance(data, DeviceArray) or is_device_array(data):
            source = data if isinstance(data, DeviceArray) else DeviceArray(data)
            check_kind(source.dtype, self.dtype)
            if np.broadcast_shapes(source.shape, self.shape) != self.shape:
                raise BadArgumentError(f"cannot broadcast {source.shape} to {self.shape}")
            self._exchange(True, source, stream, timeout_ms)
        else:
            data = data.read(stream=stream) if isinstance(data, Buffer) else data
            if isinstance(data, np.ndarray):
                check_kind(data.dtype, self.dtype)
            array = convert(data, self.dtype)
            if array.shape != self.shape:
                given, array = array, np.empty(self.shape, self.dtype)
                np.copyto(array, given)
            self._transfer(True, array, stream, timeout_ms)

    # fmt: off
    @overload
    def read(self, out: None = None, *, stream: Stream | None = None,
             timeout_ms: int = 0) -> NDArray[Any]: ...
    @overload
    def read(self, out: _Out, *, stream: Stream | None = None, timeout_ms: int = 0) -> _Out: ...
    # fmt: on
    def read(self, out: Any = None, *, stream: Stream | None = None, timeout_ms: int = 0) -> Any:
        """A copy, taken after all earlier work, or after that of `stream`."""
        if out is None:
            out = np.empty(self.shape, self.dtype)
        target = DeviceArray(out) if is_device_array(out) else out
        usable = (
            target.flags.carray
            if isinstance(target, np.ndarray)
            else isinstance(target, DeviceArray) and target.is_contiguous and target.is_writable
        )
        if not usable or (target.dtype, target.shape) != (self.dtype, self.shape):
            raise BadArgumentError(f"out must be writable, contiguous {self.dtype} {self.shape}")
        if isinstance(target, DeviceArray):
            self._exchange(False, target, stream, timeout_ms)
        else:
            self._transfer(False, target, stream, timeout_ms)
        return out

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.kind == "host":
            return DLPACK_CPU, 0
        return _sharing.local_device(self._session).dlpack_device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """For `from_dlpack`. It waits for queued work, so every `stream` is in order."""
        version: dict[str, Any] = {"max_version": max_version} if max_version else {}
        moves = dl_device is not None and tuple(dl_device) != self.__dlpack_device__()
        if moves and (copy is False or dl_device != (DLPACK_CPU, 0)):
            raise BufferError(f"the buffer cannot be shared with DLPack's device {dl_device}")
        if moves or (copy and self.kind == "host"):
            return self.read().__dlpack__(**version)
        if self.kind == "host":
            self._session._sync()
            return self.array.__dlpack__(**version)
        if not copy and self.kind not in _MAPPABLE:
            raise BufferError(f"{self.kind} memory cannot leave the daemon; use a device buffer")
        shared = self
        if copy:
            self._session._sync()
            shared = _allocate(self._session, self.shape, self.dtype, "device", False)
            shared.copy_from(self)
        return _sharing.lend(shared, versioned=max_version is not None and max_version[0] >= 1)

    @property
    def array(self) -> NDArray[Any]:
        """A host buffer's own bytes, without a copy; sync before reading what a kernel wrote.

        The array has a mapping of its own, so it stays valid after the buffer is freed.
        """
        if self.kind != "host":
            raise BadArgumentError(f"only host memory is mapped, not {self.kind}; use read()")
        if self._memory.mapping is None:
            fd, size = self.export()
            try:
                self._memory.mapping = mmap.mmap(fd, size)
            finally:
                os.close(fd)
        flat = np.frombuffer(self._memory.mapping, self.dtype, self.size, self._offset)
        return flat.reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.array.astype(dtype or self.dtype, copy=bool(copy))

    def fill(self, value: ArrayLike = 0, *, stream: Stream | None = None) -> None:
        """Sets every element, on the device if its bytes repeat every 4 or fewer."""
        element = convert(value, self.dtype).reshape(()).tobytes()
        for size in (1, 2, 4):
            if element == element[:size] * (len(element) // size):
                self._session._post("fill", **self._range(), pattern=element[:size], stream=stream)
                return
        self.write(value, stream=stream)

    def copy_from(self, source: Buffer, *, stream: Stream | None = None) -> None:
        """Copies the bytes of a buffer of the same size and type, which must not overlap it."""
        if not same_numbers(source.dtype, self.dtype):
            raise BadArgumentError(
                f"cannot copy {source.dtype} into {self.dtype}, as a copy converts nothing;"
                " use view() if its bytes are meant to be read as another type"
            )
        if source.nbytes != self.nbytes:
            raise BadArgumentError(f"cannot copy {source.nbytes} bytes into {self.nbytes}")
        self._session._post("copy", to=self, **{"from": source}, size=self.nbytes, stream=stream)

    def export(self) -> tuple[int, int]:
        """The whole allocation's descriptor, which the caller closes, and the bytes to map."""
        return self._session._export(self._memory._number_in(self._session))

    def advise(self, advice: str, location: Location = "device") -> None:
        self._session.call("advise", **self._range(), advice=advice, location=location)

    def prefetch(self, location: Location = "device", *, stream: Stream | None = None) -> None:
        self._session.call("prefetch", **self._range(), location=location, stream=stream)

    def publish(self, name: str) -> None:
        """Keeps the buffer for this user's later clients. Its address may change."""
        session, memory = self._session, self._memory
        if self.nbytes != memory.size:
            raise BadArgumentError("a part of a buffer cannot be published")
        with session._lock:
            if memory._is_lent():
                raise BadArgumentError("publishing may move a buffer, so do it before sharing one")
            stored = _NAMED_TYPES.get(self.dtype)
            result = session.call("publish", buffer=memory, name=c_string(name), type=stored)
            memory.address = result["address"]
            memory.window = None

    def attributes(self, of: Literal["pointer", "range"] = "pointer") -> Attributes:
        return Attributes(
            self._session, object=of, **(self._range() if of == "range" else self._wire())
        )

    def free(self) -> None:
        """Frees the whole allocation, other views of it too. Queued work is not disturbed."""
        self._memory.free()

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()


Data = Buffer | DeviceArray | ArrayLike
"""What kiln can copy from. Any array of CuPy, PyTorch or their like is accepted as well."""


def _allocate(
    session: Session, shape: tuple[int, ...], dtype: np.dtype[Any], kind: Kind, exportable: bool
) -> Buffer:
    size = unsigned("the size", math.prod(shape) * dtype.itemsize)
    # The daemon has no empty buffers, but NumPy has empty arrays.
    extent = session._alloc(max(size, 1), _KINDS.index(kind), exportable)
    return Buffer(Allocation(session, *extent), 0, shape, dtype)


class MemorySession(Session):
    """A connection's ways to get a buffer."""

    def alloc(
        self,
        shape: Shape,
        dtype: DTypeLike = np.uint8,
        *,
        kind: Kind = "device",
        exportable: bool = False,
    ) -> Buffer:
        """Zeroed memory."""
        if kind not in _KINDS:
            raise BadArgumentError(f"kind must be one of {_KINDS}, not {kind!r}")
        shape = tuple(unsigned("a length", length) for length in dimensions(shape))
        return _allocate(self, shape, device_dtype(dtype), kind, exportable)

    def upload(
        self, data: Data, dtype: DTypeLike | None = None, *, kind: Kind = "device"
    ) -> Buffer:
        """A new buffer with a copy of an array, or of anything that NumPy makes one from."""
        source: Buffer | DeviceArray | NDArray[Any]
        if isinstance(data, Buffer | DeviceArray):
            source = data
        else:
            source = DeviceArray(data) if is_device_array(data) else as_array(data, dtype)
        buffer = self.alloc(source.shape, source.dtype if dtype is None else dtype, kind=kind)
        if isinstance(source, DeviceArray):
            buffer._exchange(True, source, None, 0)  # any cast is allowed, as in numpy.asarray
        else:
            buffer.write(source)
        return buffer

    def open(self, name: str, dtype: DTypeLike = np.uint8, shape: Shape = -1) -> Buffer:
        """A published buffer. Only uint8, on either side, may stand for another element type."""
        found, wanted = self.call("open", name=c_string(name)), device_dtype(dtype)
        extent = found["address"], found["size"], _KINDS.index(found["kind"])
        memory = Allocation(self, found["buffer"], *extent)
        held = next((key for key, word in _NAMED_TYPES.items() if word == found.get("type")), None)
        if held is not None and held != wanted and np.dtype(np.uint8) not in (held, wanted):
            memory.free()
            raise BadArgumentError(
                f"'{name}' holds {held}, not {wanted}; open it as that, and use view() if its"
                " bytes are meant to be read as another type"
            )
        return Buffer(memory, 0, (memory.size,), np.dtype(np.uint8)).view(wanted, shape)

    def names(self) -> dict[str, dict[str, Any]]:
        """This user's published buffers, each with its `kind`, `size`, `type` and `clients`."""
        return {entry["name"]: entry for entry in self.call("list")["names"]}

    def remove(self, name: str) -> None:
        """Withdraws a name. The buffer lives until its last holder frees it."""
        self.call("remove", name=name)
