"""Streams, events and graphs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ._arguments import Arguments
from ._session import Handle, Session, Step
from .errors import BadArgumentError


class Stream(Handle):
    """A queue of work, ordered against other streams only by events."""

    def __init__(self, session: Session, priority: int) -> None:
        result = session.call("stream", priority=priority)
        super().__init__(session, result["stream"])
        self._is_stream = True
        self.priority: int = result["priority"]

    def sync(self, timeout_ms: int | None = None) -> None:
        if timeout_ms is None:
            self._session._sync(self._number_in(self._session))
        else:
            self._session.call("sync", stream=self, timeout_ms=timeout_ms)

    @property
    def done(self) -> bool:
        return bool(self._session.call("query", stream=self)["done"])

    def wait(self, event: Event) -> None:
        """Makes this stream's later work wait for the event."""
        self._session._post("wait", event=event, stream=self)


class Event(Handle):
    """A point in a stream."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, session.call("event")["event"])

    def record(self, stream: Stream | None = None) -> Event:
        self._session._post("record", event=self, stream=stream)
        return self

    def sync(self, timeout_ms: int | None = None) -> None:
        self._session.call("sync", event=self, timeout_ms=timeout_ms)

    @property
    def done(self) -> bool:
        return bool(self._session.call("query", event=self)["done"])

    def ms_since(self, start: Event) -> float:
        """Waits until both have happened."""
        return float(self._session.call("elapsed", start=start, stop=self)["ms"])


class Graph:
    """Launches, copies and fills that were recorded once. It keeps their buffers alive."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps: list[Step] = []
        self._handle: Handle | None = None

    @contextmanager
    def _recording(self) -> Iterator[Graph]:
        session = self._session
        with session._lock:  # or another thread's launches would be recorded too
            session._begin_graph()
            session._recorded = self._steps
            finished = False
            try:
                yield self
                finished = True
            finally:
                session._recorded = None
                number = session._end_graph(finished)
        self._handle = Handle(session, number)
        self._handle._uses = {handle for step in self._steps for handle in step.handles}

    def __len__(self) -> int:
        return len(self._steps)

    def _update(self, step: int, args: Arguments) -> dict[str, Any]:
        kernel = self._steps[step].fields.get("kernel") if 0 <= step < len(self) else None
        if kernel is None:
            raise BadArgumentError(f"step {step} of the graph is not a launch")
        return {"step": step, "args": kernel._arguments(args)}

    def replay(
        self,
        updates: Mapping[int, Arguments] | None = None,
        *,
        stream: Stream | None = None,
        timeout_ms: int | None = None,
    ) -> None:
        """`updates` gives launches, by their step from 0, other arguments for this replay."""
        if self._handle is None:
            raise BadArgumentError("the graph's recording has not been finished")
        changes = [self._update(*update) for update in updates.items()] if updates else None
        self._session._post(
            "replay", graph=self._handle, updates=changes, stream=stream, timeout_ms=timeout_ms
        )

    def free(self) -> None:
        if self._handle is not None:
            self._handle.free()
            self._handle._uses = ()
        self._steps = []
