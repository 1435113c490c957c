"""Run GPU work through kilnd. Start with `kiln.connect()`; the PTX builder is `kiln.ptx`."""

import os

# A build of the extension in this folder is found before the wheel's own.
if _folder := os.environ.get("KILN_LIBRARY_DIR"):
    __path__.insert(0, os.path.abspath(_folder))

from . import _native, ptx
from ._arguments import Callback
from ._connection import Connection, cancel, connect, jobs, stats
from ._memory import Buffer
from ._modules import Kernel, Module
from ._session import Attributes
from ._signal import KNOT, PEAK, Norms, Peaks, StoredPeaks
from ._sources import Input
from ._streams import Event, Graph, Stream
from ._textures import Surface, Texture
from .errors import (
    BadArgumentError,
    BadHandleError,
    CancelledError,
    CompileError,
    DeadlineError,
    DeniedError,
    DeviceFaultError,
    DisconnectedError,
    Error,
    ForkedError,
    InternalError,
    LimitError,
    NoDeviceError,
    OutOfMemoryError,
    ProtocolError,
    PtxError,
    QuotaError,
    UnknownMethodError,
    UnsupportedError,
    WorkInterruptedError,
)

__version__ = _native.VERSION

__all__ = [
    "KNOT",
    "PEAK",
    "Attributes",
    "BadArgumentError",
    "BadHandleError",
    "Buffer",
    "Callback",
    "CancelledError",
    "CompileError",
    "Connection",
    "DeadlineError",
    "DeniedError",
    "DeviceFaultError",
    "DisconnectedError",
    "Error",
    "Event",
    "ForkedError",
    "Graph",
    "Input",
    "InternalError",
    "Kernel",
    "LimitError",
    "Module",
    "NoDeviceError",
    "Norms",
    "OutOfMemoryError",
    "Peaks",
    "ProtocolError",
    "PtxError",
    "QuotaError",
    "StoredPeaks",
    "Stream",
    "Surface",
    "Texture",
    "UnknownMethodError",
    "UnsupportedError",
    "WorkInterruptedError",
    "cancel",
    "connect",
    "jobs",
    "ptx",
    "stats",
]
