"""The one way into libkiln: locking, errors, Ctrl-C and the lives of handles."""

from __future__ import annotations

import ctypes
import itertools
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from . import _library, _msgpack, errors

if TYPE_CHECKING:
    from typing_extensions import Self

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


def _signal_watcher(caught: list[BaseException]) -> Generator[bool, object, None]:
    """libkiln's `interrupt` callback: lets signal handlers run, and keeps what they raise.

    They run the moment Python code is entered. A generator is entered inside its `try`; a function
    would raise before reaching it, and ctypes would drop the exception.
    """
    while True:
        try:
            while True:
                yield bool(caught)
        except (Exception, KeyboardInterrupt, SystemExit) as raised:
            caught.append(raised)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


class Session:
    """Threads may share one; their calls take turns."""

    def __init__(self, options: _library.Options) -> None:
        self.output: TextIO | None = None
        """Where what kernels print goes; None stands for sys.stdout."""
        self._lib = _library.libkiln()
        self._lock = threading.RLock()
        self._busy = False
        self._dropped: deque[int] = deque()
        self._recorded: list[dict[str, Any]] | None = None
        self._caught: list[BaseException] = []
        watcher = _signal_watcher(self._caught)
        next(watcher)
        options.size = ctypes.sizeof(options)
        options.interrupt = self._interrupt = _library.Interrupt(watcher.send)
        self._pointer = ctypes.c_void_p()
        self._closer = weakref.finalize(self, self._lib.kiln_close, self._pointer)
        self._closer.atexit = False  # a daemon thread may still be inside a call
        try:
            self._check(self._lib.kiln_connect(self._pointer, options))
        except BaseException:
            self._closer()
            raise
        size = ctypes.c_size_t()
        hello = self._lib.kiln_hello(self._pointer, size)
        self._hello: dict[str, Any] = _msgpack.unpack(ctypes.string_at(hello, size.value))

    def close(self) -> None:
        """Frees every handle, without waiting for queued work."""
        with self._lock:
            self._refuse_reentry()
            self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a connection and its handles stay in their process; connect again there")

    def call(self, method: str, /, **fields: Any) -> dict[str, Any]:
        """Any request of the protocol. kiln's objects may stand for their handles."""
        packed = _msgpack.pack(fields, self._convert)
        name = _library.c_string(method)
        result, size = ctypes.c_void_p(), ctypes.c_size_t()
        with self._lock:
            self._invoke(self._lib.kiln_call, name, packed, len(packed), result, size)
            data = ctypes.string_at(result, size.value)
        answer: dict[str, Any] = _msgpack.unpack(data)
        return answer

    def _post(self, method: str, /, **fields: Any) -> None:
        packed = _msgpack.pack(fields, self._convert)
        with self._lock:
            self._invoke(self._lib.kiln_post, method.encode(), packed, len(packed))
            if self._recorded is not None:
                self._recorded.append(fields)

    def _convert(self, value: object) -> Any:
        """Objects become numbers only here, so none is collected before its request is sent."""
        if isinstance(value, Handle):
            return value._number_in(self)
        if hasattr(value, "_wire"):
            return value._wire()
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        for family, plain in _PLAIN:
            if isinstance(value, family):
                return plain(value)
        raise errors.BadArgumentError(f"a {type(value).__name__} cannot be part of a request")

    def _refuse_reentry(self) -> None:
        if self._busy:
            raise RuntimeError("a signal handler cannot use the connection that it interrupted")

    def _invoke(self, function: Any, *arguments: object) -> None:
        """Calls a function of libkiln that takes the connection and gives a kiln_code."""
        with self._lock:
            self._refuse_reentry()
            if not self._closer.alive:
                raise errors.DisconnectedError("the connection is closed")
            try:
                self._busy = True
                if self._dropped and self._recorded is None:
                    self._free_dropped()
                self._check(function(self._pointer, *arguments))
            finally:
                self._busy = False

    def _free_dropped(self) -> None:
        # An earlier call's refusal would come back in place of a free, and leak that handle.
        self._check(self._lib.kiln_ping(self._pointer))
        while self._dropped:
            self._check(self._lib.kiln_free(self._pointer, self._dropped.popleft()))

    def _check(self, code: int) -> None:
        if printed := self._lib.kiln_output(self._pointer):
            print(_text(printed), end="", file=self.output or sys.stdout)
        if self._caught:
            raise self._caught.pop()
        if code:
            raise self._error(code)

    def _error(self, code: int) -> errors.Error:
        lib, pointer = self._lib, self._pointer
        kind = errors.BY_CODE.get(_text(lib.kiln_code_name(code)), errors.Error)
        error = kind(_text(lib.kiln_error(pointer)))
        lost = lib.kiln_lost(pointer)
        error.lost = frozenset(name for bit, name in enumerate(_LOST) if lost >> bit & 1)
        error.kernels = tuple(map(_text, itertools.takewhile(bool, lib.kiln_suspects(pointer))))
        if isinstance(error, errors.CompileError):
            error.log = _text(lib.kiln_log(pointer))
        return error


class Handle:
    """Something the daemon holds. It is freed by `free`, by `with`, or once it is garbage."""

    def __init__(self, session: Session, number: int) -> None:
        self._session = session
        self._number = number
        # The collector can run in the middle of a call, so it only leaves word for the next one.
        self._drop = weakref.finalize(self, session._dropped.append, number)

    def _number_in(self, session: Session) -> int:
        if session is not self._session:
            raise errors.BadHandleError("the handle belongs to another connection")
        if not self._drop.alive:
            raise errors.BadHandleError("the handle has been freed")
        return self._number

    def free(self) -> None:
        """Work already queued is not disturbed."""
        session = self._session
        with session._lock:
            if self._drop.alive:
                self._drop()
                if session._closer.alive and session._recorded is None:
                    session._invoke(lambda _: 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()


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
