"""The connection as its user sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

from ._memory import Buffer
from ._modules import Kernel, Module
from ._session import Attributes, Session, Socket
from ._signal import SignalSession
from ._sources import Code, Folders, Input, OpenInput, contents
from ._streams import Event, Graph, Stream
from ._textures import TextureSession
from ._values import unsigned


class Connection(TextureSession, SignalSession):
    """A session with kilnd on one device; see `connect`."""

    @property
    def device(self) -> dict[str, Any]:
        """Its `index`, `name`, `kind` ("cuda" or "cpu"), `target`, `memory` and more."""
        return dict(self._hello["device"])

    @property
    def limits(self) -> dict[str, Any]:
        return dict(self._hello["limits"])

    def _build(self, inputs: Sequence[OpenInput], request: Callable[[], dict[str, Any]]) -> Module:
        """Repeats the request until the daemon has seen every file that its preprocessor tries."""
        while True:
            result = request()
            module = Module(self, result) if "module" in result else None
            found = [each.finds_any(result.get("missing", [])) for each in inputs]
            if module is not None and not any(found):
                return module

    def compile(
        self,
        source: Code,
        options: Sequence[str] | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        names: Sequence[str] | None = None,
        include_folders: Folders = (),
        load: bool = True,
        timeout_ms: int | None = None,
    ) -> Module:
        """Compiles CUDA C++, given as text or as a `pathlib.Path`.

        `names` are C++ name expressions, such as "scale<float>". Includes are found as g++ finds
        them: beside the including file, and in `include_folders` and the folders of -I options.
        """
        given = OpenInput(Input("source", source, None, options, headers, names, include_folders))
        fields = {"source": given.data, "load": load, "timeout_ms": timeout_ms}
        return self._build([given], lambda: self.call("compile", **fields, **given.fields()))

    def kernel(
        self,
        source: Code,
        name: str,
        options: Sequence[str] | None = None,
        *,
        include_folders: Folders = (),
    ) -> Kernel:
        """One kernel of a source, as CuPy's `RawKernel(source, name, options)`."""
        names = [name] if "<" in name else None
        return self.compile(source, options, names=names, include_folders=include_folders)[name]

    def link(
        self,
        inputs: Sequence[Input],
        *,
        jit: Mapping[str, Any] | None = None,
        symbols: Mapping[str, Buffer] | None = None,
        load: bool = True,
        timeout_ms: int | None = None,
    ) -> Module:
        """`symbols` binds undefined variables to buffers, which the module then keeps alive."""
        bound = dict(symbols) if symbols else None
        opened = [OpenInput(each) for each in inputs]

        def request() -> dict[str, Any]:
            sent = [
                {"kind": given.kind, "name": given.name, "data": each.data, **each.fields()}
                for given, each in zip(inputs, opened, strict=True)
            ]
            return self.call(
                "link", inputs=sent, jit=jit, symbols=bound, load=load, timeout_ms=timeout_ms
            )

        module = self._build(opened, request)
        module._bound = bound
        return module

    def load(
        self,
        data: Code,
        *,
        jit: Mapping[str, Any] | None = None,
        timeout_ms: int | None = None,
    ) -> Module:
        """Loads PTX, a cubin or a fatbin."""
        return Module(self, self.call("load", data=contents(data), jit=jit, timeout_ms=timeout_ms))

    def sync(self, timeout_ms: int | None = None) -> None:
        """Waits for all earlier work, which then counts as kept whatever faults later."""
        if timeout_ms is None:
            self._sync()
        else:
            self.call("sync", timeout_ms=timeout_ms)

    @property
    def done(self) -> bool:
        """Whether all earlier work has ended."""
        return bool(self.call("query")["done"])

    def stream(self, priority: int = 0) -> Stream:
        """A further stream; a negative priority is more urgent."""
        return Stream(self, priority)

    def event(self) -> Event:
        return Event(self)

    def wait(self, event: Event) -> None:
        """Makes the first stream's later work wait for the event."""
        self._post("wait", event=event)

    def graph(self) -> AbstractContextManager[Graph]:
        """Inside the `with` block, launches, copies and fills are recorded instead of run."""
        return Graph(self)._recording()

    def attributes(
        self, of: Literal["device", "pool", "graph_memory", "coredump"] = "device"
    ) -> Attributes:
        return Attributes(self, object=of)

    def stats(self) -> dict[str, Any]:
        return self.call("stats")

    def jobs(self) -> list[dict[str, Any]]:
        """What this user's clients are running."""
        return list(self.stats()["jobs"])

    def clear_cache(self) -> dict[str, Any]:
        """Empties this user's compile cache; gives the `entries` and `bytes` removed."""
        return self.call("clear_cache")


def connect(
    socket: Socket = None,
    *,
    name: str | None = None,
    device: int | None = None,
    isolated: bool = False,
    checked: bool = True,
    coredump: bool = False,
) -> Connection:
    """Connects to `socket`, $KILN_SOCKET, $XDG_RUNTIME_DIR/kiln.sock or /run/kiln/kiln.sock.

    If no socket is named and no daemon is found, it starts a private one.

    `isolated` asks for a worker of one's own, and `coredump` for one that writes a GPU core dump
    when it faults. With `checked=False` no queued work waits to be accepted, and a refusal by the
    daemon is raised by the next call that waits.
    """
    return Connection(
        socket, name=name, device=device, isolated=isolated, checked=checked, coredump=coredump
    )


def stats(socket: Socket = None) -> dict[str, Any]:
    """The daemon's statistics, without opening a session."""
    with Session(socket, stats_only=True) as session:
        return dict(session._hello["stats"])


def jobs(socket: Socket = None) -> list[dict[str, Any]]:
    """What this user's clients are running, without opening a session."""
    return list(stats(socket)["jobs"])


def cancel(job: int, socket: Socket = None) -> None:
    """Stops the job that has this `id` in `jobs`. Its client gets a CancelledError."""
    with Session(socket, stats_only=True) as session:
        session._cancel_job(unsigned("job", job))
