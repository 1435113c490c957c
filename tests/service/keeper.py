"""A stand-in for systemd's descriptor store, and a client that speaks the protocol itself."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import msgpack
from conftest import DEVICE

from .harness import KILND, PATIENCE, Service, Word, wait_until

# Puts the descriptors that its first argument lists at 3 and up, as systemd does.
LAUNCHER = """
import fcntl, os, sys
given = [int(fd) for fd in sys.argv[1].split()]
moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(given)) for fd in given]
for fd in given:
    os.close(fd)
for place, fd in enumerate(moved):
    os.dup2(fd, 3 + place)
if given:
    os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(given)))
os.execv(sys.argv[2], sys.argv[2:])
"""


class Keeper(Service):
    """A service whose manager keeps descriptors from one start to the next."""

    def __init__(self, folder: Path, cache: Path) -> None:
        super().__init__(folder, cache)
        self.store: dict[str, int] = {}
        self.capacity = 1000
        self.starts = 0
        self.settled = threading.Event()
        self.listening = threading.Thread(target=self.listen, daemon=True)
        self.listening.start()

    def listen(self) -> None:
        self.notifications.settimeout(None)
        while True:
            text, fds, _, _ = socket.recv_fds(self.notifications, 4096, 1)
            fields = dict(line.split("=", 1) for line in text.decode().splitlines())
            if "END" in fields:
                return
            if "FDSTORE" in fields:
                assert fields["FDNAME"] not in self.store
                assert len(self.store) < self.capacity
                self.store[fields["FDNAME"]] = fds[0]
            if "FDSTOREREMOVE" in fields:
                os.close(self.store.pop(fields["FDNAME"]))
            self.starts += "READY" in fields
            if "SETTLE" in fields:
                self.settled.set()

    def say(self, text: bytes) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(text, str(self.folder / "notify"))

    def settle(self) -> None:
        """Waits until all that the daemon has said has been heard."""
        self.settled.clear()
        self.say(b"SETTLE=1")
        assert self.settled.wait(PATIENCE)

    def launch(self, *flags: Word) -> None:
        self.settle()
        starts = self.starts
        fds = list(self.store.values())
        names = {"FDSTORE": str(self.capacity), "LISTEN_FDNAMES": ":".join(self.store)}
        launcher = [sys.executable, "-c", LAUNCHER, " ".join(map(str, fds))]
        where: list[Word] = ["--socket", self.socket, "--cache-dir", self.cache, "--device", DEVICE]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*launcher, KILND, *where, *flags],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env={**self.environment(), **names},
                pass_fds=fds,
            )
        wait_until(lambda: self.starts > starts or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def crash(self) -> None:
        """Like systemd, it waits for the workers, which die with the supervisor."""
        workers = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(is_running(pid) for pid in workers))
        self.settle()

    def kinds(self) -> str:
        self.settle()
        return "".join(sorted(name[0] for name in self.store))

    def journal(self) -> int:
        self.settle()
        (fd,) = (fd for name, fd in self.store.items() if name[0] == "J")
        return fd

    def empty(self) -> None:
        self.settle()
        while self.store:
            os.close(self.store.popitem()[1])

    def close(self) -> None:
        status = self.stop() if self.process and self.process.returncode is None else 0
        self.empty()
        self.say(b"END=1")
        self.listening.join()
        super().close()
        assert status == 0


def is_running(pid: str) -> bool:
    """A process has ended once it has no thread left but a zombie."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return state != "Z" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except (FileNotFoundError, ProcessLookupError):
        return False


class Raw:
    """It never resumes by itself, so it works only for as long as its connection does."""

    def __init__(self, path: Path, **hello: Any) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(PATIENCE)
        self.replies = msgpack.Unpacker(self.socket.makefile("rb", buffering=0))
        self.hello = self.call("hello", version=1, **hello)

    def call(self, method: str, **fields: Any) -> Any:
        self.socket.sendall(msgpack.packb([0, 1, method, [fields]]))
        _, _, error, result = next(self.replies)
        assert not error, error
        return result

    def close(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
