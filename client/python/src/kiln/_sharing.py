"""Maps device buffers into this process, so that other libraries' arrays can share or fill them.

Nothing else in the package loads CUDA. The daemon's work and this process's run in different
contexts, between which only the host can keep order: each side is waited for before the other runs.
"""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import weakref
from typing import TYPE_CHECKING

import numpy as np

from . import _native
from ._device_arrays import DLPACK_CODES, DLPACK_CPU, DLPACK_CUDA, DeviceArray
from .errors import UnsupportedError

if TYPE_CHECKING:
    from ._memory import Allocation, Buffer
    from ._session import Session

# One for each device, which lasts as long as the process: starting a context takes 100 ms or more.
cuda_context = functools.cache(_native.CudaContext)


class Window:
    """One of the daemon's slabs, mapped into this process."""

    def __init__(self, context: _native.CudaContext | None, fd: int, size: int) -> None:
        self._mapping: object
        if context is None:
            self._mapping = memory = np.frombuffer(mmap.mmap(fd, size), np.uint8)
            self.address: int = memory.__array_interface__["data"][0]
        else:
            self._mapping = mapping = _native.CudaMapping(context, fd, size)
            self.address = mapping.address


class LocalDevice:
    """A session's device as this process sees it. The CPU device's memory is plain host memory."""

    def __init__(self, session: Session) -> None:
        self.context: _native.CudaContext | None = None
        self.dlpack_device = DLPACK_CPU, 0
        self._windows: weakref.WeakValueDictionary[int, Window] = weakref.WeakValueDictionary()
        if session._hello["device"]["kind"] == "cuda":
            domain, bus, slot = (
                session.call("get_attribute", object="device", name=f"pci_{part}_id")["value"]
                for part in ("domain", "bus", "device")
            )
            ordinal = _native.device_at_bus(f"{domain:04x}:{bus:02x}:{slot:02x}.0")
            self.context = cuda_context(ordinal)
            self.dlpack_device = DLPACK_CUDA, ordinal

    def synchronize(self) -> None:
        """Waits for all that this process has queued on the device, on whichever stream."""
        if self.context is not None:
            self.context.synchronize()

    def address_of(self, buffer: Buffer) -> int:
        """The buffer's address in this process, which is valid until the buffer is freed."""
        memory, session = buffer._memory, buffer._session
        with session._lock:
            number = memory._number_in(session)
            if memory.window is None:
                fd, size, offset, slab = session._export_slab(number)
                try:
                    window = self._windows.get(slab) or Window(self.context, fd, size)
                finally:
                    os.close(fd)
                self._windows[slab] = window
                memory.window = window, offset
            window, offset = memory.window
            return window.address + offset + buffer._offset


def local_device(session: Session) -> LocalDevice:
    with session._lock:
        if session._local_device is None:
            session._local_device = LocalDevice(session)
        return session._local_device


class Loan:
    """Lives as long as another library's array does, and keeps that array's memory from reuse."""

    def __init__(self, memory: Allocation, device: LocalDevice) -> None:
        self._memory, self._device = memory, device
        self._process = os.getpid()
        memory.lend()

    def __del__(self) -> None:
        if os.getpid() != self._process:
            return
        # The array's last work may still be running. If it faulted, its own library reports that.
        with contextlib.suppress(UnsupportedError):
            self._device.synchronize()
        self._memory.end_loan()


def lend(buffer: Buffer, versioned: bool) -> object:
    """A DLPack capsule of a device buffer, once the work that is queued has finished."""
    dtype, session = buffer.dtype, buffer._session
    if dtype.kind not in DLPACK_CODES or dtype.char in "gG":
        raise BufferError(f"DLPack has no type for {dtype}; share a view() of another type")
    with session._lock:
        device = local_device(session)
        address = device.address_of(buffer)
        session._sync()
        loan = Loan(buffer._memory, device)
    element = DLPACK_CODES[dtype.kind], 8 * dtype.itemsize
    return _native.lend_tensor(
        loan, address, device.dlpack_device, element, buffer.shape, versioned
    )


def exchange(buffer: Buffer, array: DeviceArray, *, into_buffer: bool) -> None:
    """Copies between an idle device buffer and a device array, and waits until that is done.

    Only an array that is copied into the buffer may differ from it in type or layout.
    """
    device = local_device(buffer._session)
    if device.context is None:
        raise UnsupportedError("the daemon's device is the CPU, which cannot reach a GPU's arrays")
    home = cuda_context(_native.device_of_address(array.address))
    if array.matches(buffer.shape, buffer.dtype):
        ends = device.address_of(buffer), array.address
        for context in {home, device.context}:
            context.synchronize()
        device.context.copy(*(ends if into_buffer else ends[::-1]), buffer.nbytes)
    else:
        shared = array.library.from_dlpack(buffer)
        home.synchronize()
        shared[...] = array.array
    for context in {home, device.context}:
        context.synchronize()
