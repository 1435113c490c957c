"""One exception for each error code of the protocol and of the C library."""


class Error(Exception):
    """The base of kiln's exceptions."""

    code = "unknown"
    lost: frozenset[str] = frozenset()
    """After a recovery: any of "work", "globals", "pool" and "managed"."""
    kernels: tuple[str, ...] = ()
    """After a recovery: the suspects."""


class ProtocolError(Error):
    code = "protocol"


class UnknownMethodError(Error):
    code = "unknown_method"


class BadArgumentError(Error, ValueError):
    code = "bad_argument"


class BadHandleError(Error, ValueError):
    code = "bad_handle"


class CompileError(Error):
    code = "compile_failed"
    log = ""

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.log}".rstrip()


class OutOfMemoryError(Error, MemoryError):
    code = "out_of_memory"


class QuotaError(Error):
    code = "quota"


class LimitError(Error):
    code = "limit"


class DeadlineError(Error, TimeoutError):
    code = "timeout"


class DeviceFaultError(Error):
    """The context ended, and this client's work may have caused it."""

    code = "device_fault"


class WorkInterruptedError(Error):
    """The context ended for another reason."""

    code = "interrupted"


class CancelledError(Error):
    """The work was stopped by `cancel`, in this process or in another."""

    code = "cancelled"


class UnsupportedError(Error):
    code = "unsupported"


class NoDeviceError(Error):
    code = "no_device"


class DeniedError(Error, PermissionError):
    code = "denied"


class InternalError(Error):
    code = "internal"


class DisconnectedError(Error, ConnectionError):
    """There is no daemon, or the session is gone or closed."""

    code = "disconnected"


class ForkedError(Error):
    """The connection belongs to the parent process."""

    code = "forked"


class PtxError(Error):
    """Misuse of the PTX builder."""

    code = "ptx"


BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
