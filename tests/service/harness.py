"""Runs kilnd as a service manager would, with the `kiln` command as its client."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest
from conftest import BUILD, DEVICE

KILND = BUILD / "bin" / "kilnd"
KILN = BUILD / "bin" / "kiln"
PATIENCE = 60

Word = str | Path


def need(program: str) -> str:
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def run(*command: Word, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
        env={**os.environ, **(env or {})},
    )


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "this never came true"
        time.sleep(0.02)


class Service:
    """One daemon, with its own folder, settings file and notification socket."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = folder
        self.cache = cache
        self.socket = folder / "kiln.sock"
        self.config = folder / "kilnd.conf"
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(str(folder / "notify"))
        self.notifications.settimeout(0.1)
        self.heard: list[str] = []
        self.process: subprocess.Popen[bytes] | None = None
        self.configure("")

    def configure(self, text: str) -> None:
        self.config.write_text(text)

    def environment(self) -> dict[str, str]:
        return {**os.environ, "NOTIFY_SOCKET": str(self.folder / "notify")}

    def spawn(self, *flags: Word, through: Sequence[Word] = (), program: Path = KILND) -> None:
        settings: list[Word] = ["--config", self.config, "--cache-dir", self.cache]
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*through, program, *settings, "--device", DEVICE, *flags],
                stdin=subprocess.DEVNULL,
                stderr=log,
                cwd=self.folder,
                env=self.environment(),
            )

    def start(self, *flags: Word, through: Sequence[Word] = (), program: Path = KILND) -> None:
        self.spawn("--socket", self.socket, *flags, through=through, program=program)
        self.expect("READY=1")

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def hear(self) -> bool:
        try:
            self.heard += self.notifications.recv(4096).decode().splitlines()
        except TimeoutError:
            return False
        return True

    def expect(self, state: str) -> None:
        """Waits for a notification, and forgets it and all before it."""
        assert self.process
        deadline = time.monotonic() + PATIENCE
        while state not in self.heard:
            running = self.process.poll() is None
            assert self.hear() or running, f"the daemon ended before {state}"
            assert time.monotonic() < deadline, f"no {state} among {self.heard}"
        del self.heard[: self.heard.index(state) + 1]

    def reload(self, text: str) -> None:
        self.configure(text)
        os.kill(self.pid, signal.SIGHUP)
        self.expect("RELOADING=1")
        self.expect("READY=1")

    def stop(self) -> int:
        assert self.process
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def close(self) -> None:
        """Stops it if need be. The log is printed, which pytest shows after a failure."""
        self.notifications.close()
        if self.process:
            status = self.stop() if self.process.returncode is None else 0
            print(self.log)
            assert status == 0
            assert "Sanitizer" not in self.log
            assert "runtime error" not in self.log

    def kiln(self, *words: Word) -> subprocess.CompletedProcess[str]:
        return run(KILN, *words, env={"KILN_SOCKET": str(self.socket)})

    def ask(self, *words: Word) -> Any:
        done = self.kiln(*words, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def allocate(self, size: int) -> subprocess.CompletedProcess[str]:
        """Checked work that needs no compile."""
        return self.kiln("load", "-c", "1", "-t", "20ms", "--mix", "alloc", "--size", str(size))

    def user(self) -> Any:
        """This user's statistics."""
        users = self.ask("status")["users"]
        return next((user for user in users if user["uid"] == os.getuid()), None)
