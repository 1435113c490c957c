"""A user who has no daemon yet, and whose folders are all temporary."""

import json
import os
import select
import signal
import socket
import struct
import subprocess
from pathlib import Path
from typing import Any

from conftest import BUILD, DEVICE

KILN = BUILD / "bin/kiln"
KILND = BUILD / "bin/kilnd"
PATIENCE = 60


def listener(path: Path) -> int | None:
    """The process that listens on a socket."""
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)):
            return None
        return struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def await_end(pid: int, number: int | None = None) -> None:
    """Waits for a process that is no child of this one, after sending it that signal."""
    try:
        process = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    if number:
        signal.pidfd_send_signal(process, number)
    ended = select.select([process], [], [], PATIENCE)[0]
    os.close(process)
    assert ended, f"process {pid} is still there"


class Account:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runtime = folder / f"kiln-{os.geteuid()}"
        self.env = {
            **{name: value for name, value in os.environ.items() if name != "KILN_SOCKET"},
            "XDG_RUNTIME_DIR": str(folder),
            "KILN_TMPDIR": str(folder),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "KILN_DEVICE": DEVICE,
            "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
        }

    def run(self, *command: str | Path, **env: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
            cwd=self.folder,
            env={**self.env, **env},
        )

    def ask(self, *words: str | Path, **env: str) -> Any:
        """Runs the kiln command, which must succeed, and decodes its JSON."""
        done = self.run(KILN, *words, "--json", **env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def findings(self, status: str, **env: str) -> list[str]:
        """What `kiln doctor` finds with that status, each as "check: detail -> remedy"."""
        checks = json.loads(self.run(KILN, "doctor", "--json", **env).stdout)["checks"]
        return [
            f"{entry['check']}: {entry['detail']} -> {entry.get('remedy')}"
            for entry in checks
            if entry["status"] == status
        ]

    def daemons(self) -> list[int]:
        return list(filter(None, map(listener, self.runtime.glob("*.sock"))))

    def close(self) -> None:
        for pid in self.daemons():
            await_end(pid, signal.SIGTERM)
        logs = "".join(log.read_text() for log in self.runtime.glob("*.log"))
        print(logs)
        assert "Sanitizer" not in logs
        assert "runtime error" not in logs
