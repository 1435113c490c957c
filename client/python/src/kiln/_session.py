"""A session's requests and errors, and the lives of its handles."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np

from . import _daemon, _native, errors
from ._values import c_string, unsigned

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._sharing import LocalDevice

Socket = str | os.PathLike[str] | None

_LOST = ("work", "globals", "pool", "managed")
_PLAIN: tuple[tuple[Any, Callable[[Any], Any]], ...] = (
    (bool, bool),
    (int, int),
    (float | np.floating, float),
    (str, str.__str__),
    (bytes | bytearray | memoryview, bytes),
    (Mapping, dict),
    (Sequence, list),
)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


class Step(NamedTuple):
    """A request that was recorded for a graph, and the handles that it uses."""

    fields: dict[str, Any]
    handles: list[Handle]


class Session(_native.Link):
    """Threads may share one; their calls take turns."""

    def __init__(
        self,
        socket: Socket = None,
        *,
        name: str | None = None,
        device: int | None = None,
        isolated: bool = False,
        checked: bool = True,
        coredump: bool = False,
        stats_only: bool = False,
    ) -> None:
        self.output: TextIO | None = None
        """Where what kernels print goes; None stands for sys.stdout."""
        self._recorded: list[Step] | None = None
        # Pool and managed buffers, which a fault destroys.
        self._perishable: weakref.WeakSet[Handle] = weakref.WeakSet()
        self._local_device: LocalDevice | None = None  # once an array has been shared
        self._hello = self._connect(
            None if socket is None else c_string(socket),
            None if name is None else c_string(name),
            None if device is None else unsigned("device", device, 32),
            isolated,
            checked,
            coredump,
            stats_only,
            () if stats_only else tuple(map(c_string, _daemon.command())),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a connection and its handles stay in their process; connect again there")

    def call(self, method: str, /, **fields: Any) -> dict[str, Any]:
        """Any request of the protocol. kiln's objects may stand for their handles."""
        handles: list[Handle] = []
        packed = self._pack(fields, handles)
        lent = self._await_borrowers(handles)
        result = self._request(method, packed)
        if lent and self._recorded is None:
            self._sync()
        return result

    def _post(self, method: str, /, **fields: Any) -> None:
        """Queues work, or records it if a graph is being recorded."""
        handles: list[Handle] = []
        packed = self._pack(fields, handles)
        with self._lock:
            lent = self._await_borrowers(handles)
            self._notify(method, packed)
            if self._recorded is not None:
                self._recorded.append(Step(fields, handles))
            elif lent:
                self._sync()

    def _await_borrowers(self, handles: Iterable[Handle]) -> bool:
        """If another library shares memory that the handles reach, waits for its queued work.

        That library cannot wait for the daemon, so the caller then waits for its own work too.
        """
        if self._local_device is None or not any(handle._is_lent() for handle in handles):
            return False
        self._local_device.synchronize()
        return True

    def _pack(self, fields: dict[str, Any], handles: list[Handle]) -> bytes:
        """Adds the request's handles to `handles`."""
        return _native.pack(fields, functools.partial(self._convert, handles))

    def _convert(self, handles: list[Handle], value: object) -> Any:
        """Objects become numbers only here, so none is collected before its request is sent."""
        if isinstance(value, Handle):
            handles.append(value)
            return value._number_in(self)
        if hasattr(value, "_wire"):
            return value._wire()
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        for family, plain in _PLAIN:
            if isinstance(value, family):
                return plain(value)
        raise errors.BadArgumentError(f"a {type(value).__name__} cannot be part of a request")

    def _print(self, output: bytes) -> None:
        """The extension calls this with what kernels have printed."""
        print(_text(output), end="", file=self.output or sys.stdout)

    def _error(
        self, code: str, message: bytes, lost: int, kernels: list[str], log: bytes
    ) -> errors.Error:
        """The extension raises what this returns when a call has failed."""
        error = errors.BY_CODE.get(code, errors.Error)(_text(message))
        error.lost = frozenset(name for bit, name in enumerate(_LOST) if lost >> bit & 1)
        error.kernels = tuple(kernels)
        if isinstance(error, errors.CompileError):
            error.log = _text(log)
        if error.lost & {"pool", "managed"}:
            # A launch with such a buffer now waits for its refusal, to raise it at its own line.
            for handle in self._perishable:
                handle._careful = True
        return error


class Handle(_native.Handle):
    """Something the daemon holds. It is freed by `free`, by `with`, or once it is garbage."""

    _session: Session
    _uses: Collection[Handle] = ()
    """The handles whose memory this one's work reaches, which it keeps alive."""

    def _is_lent(self) -> bool:
        return any(handle._is_lent() for handle in self._uses)

    def free(self) -> None:
        """Work already queued is not disturbed."""
        session = self._session
        with session._lock:
            if not self._freed:
                self._drop()
                if session._is_open and session._recorded is None:
                    session._free_dropped()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def __reduce__(self) -> Any:
        return self._session.__reduce__()


class Attributes(Mapping[str, Any]):
    """An object's attributes by name. Each look-up and assignment goes to the daemon."""

    def __init__(self, session: Session, **selector: Any) -> None:
        self._session = session
        self._selector = selector

    def _all(self) -> dict[str, Any]:
        values: dict[str, Any] = self._session.call("get_attribute", **self._selector)["values"]
        return values

    def __getitem__(self, name: str) -> Any:
        try:
            return self._session.call("get_attribute", name=name, **self._selector)["value"]
        except errors.BadArgumentError as error:
            if name in self._all() or str(error).startswith("an earlier"):
                raise
            raise KeyError(name) from error

    def __setitem__(self, name: str, value: Any) -> None:
        self._session.call("set_attribute", name=name, value=value, **self._selector)

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return f"Attributes({self._all()})"
