"""A container with a real systemd, and kiln's units in it as an operator or a user meets them."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PATIENCE = 60
INSTALL = "dpkg --install /mnt/dist/*.deb"


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "this never came true"
        time.sleep(0.05)


def own_cgroup() -> Path:
    """Where this process is in the cgroup v2 tree."""
    unified = Path("/sys/fs/cgroup/unified")
    tree = unified if unified.is_dir() else unified.parent
    return tree / Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()


class Container:
    """Runs for as long as the `with` block lasts. `binds` maps its folders to the host's."""

    def __init__(self, image: Path, binds: dict[str, Path]) -> None:
        self.cgroup = own_cgroup() / f"kiln-test-{os.getpid()}"
        self.cgroup.mkdir()
        options = [f"--bind-ro={outside}:{inside}" for inside, outside in binds.items()]
        boot = Path(__file__).with_name("boot.sh")
        self.nspawn = subprocess.Popen(
            ["unshare", "--mount", boot, image, self.cgroup, *options],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self.init = 0

    def __enter__(self) -> "Container":
        try:
            wait_until(self._has_booted)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _has_booted(self) -> bool:
        assert self.nspawn.poll() is None, "systemd-nspawn has ended"
        for members in self.cgroup.rglob("init.scope/cgroup.procs"):
            self.init = int(members.read_text().partition("\n")[0] or 0)
        state = self.init and self.run("systemctl is-system-running --wait").stdout.strip()
        return state in ("running", "degraded")

    def __exit__(self, *_: object) -> None:
        # The end of a namespace's first process takes all the others with it.
        if self.nspawn.poll() is None:
            os.kill(self.init or self.nspawn.pid, signal.SIGKILL)
        self.nspawn.wait(PATIENCE)
        wait_until(lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self.cgroup, topdown=False):
            os.rmdir(folder)

    def spawn(self, script: str, user: str = "root") -> subprocess.Popen[str]:
        enter = ["nsenter", f"--target={self.init}", "--all", "env", "-i", "-C", "/"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "--reset-env"]
        script = f"export XDG_RUNTIME_DIR=/run/user/$(id -u); {script}"
        return subprocess.Popen(
            [*enter, *become, "sh", "-ec", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, script: str, user: str = "root") -> subprocess.CompletedProcess[str]:
        process = self.spawn(script, user)
        output, errors = process.communicate(timeout=2 * PATIENCE)
        return subprocess.CompletedProcess(script, process.returncode, output, errors)

    def sh(self, script: str, user: str = "root") -> str:
        """The output of a script that must succeed."""
        done = self.run(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self.init}/root{inside}")


class Unit:
    """kiln.service of the system's manager, or of the manager of the user `owner`."""

    def __init__(self, container: Container, owner: str = "root") -> None:
        self.container = container
        self.owner = owner
        self.is_system = owner == "root"
        # The CPU device serves only the account that the daemon runs as.
        self.client = "kiln" if self.is_system else owner
        home = f"/home/{owner}/.config"
        self.settings = "/etc/kiln/kilnd.conf" if self.is_system else f"{home}/kiln/kilnd.conf"
        self.units = "/etc/systemd/system" if self.is_system else f"{home}/systemd/user"
        self.since = time.time()

    def systemctl(self, words: str) -> str:
        manager = "--system" if self.is_system else "--user"
        return self.container.sh(f"systemctl {manager} {words}", self.owner)

    def show(self, name: str) -> str:
        return self.systemctl(f"show --value --property={name} kiln.service")

    @property
    def pid(self) -> int:
        return int(self.show("MainPID"))

    def _write(self, path: str, text: str) -> None:
        self.container.sh(f"mkdir -p {Path(path).parent}; touch {path}", self.owner)
        self.container.path(path).write_text(text)

    def configure(self, more: str = "", device: str = "cpu") -> None:
        self._write(self.settings, f"[daemon]\ndevice = {device}\n{more}")

    def override(self, text: str) -> None:
        self._write(f"{self.units}/kiln.service.d/test.conf", f"[Service]\n{text}\n")
        self.systemctl("daemon-reload")

    def kiln(self, words: str, user: str | None = None) -> Any:
        return json.loads(self.container.sh(f"kiln {words} --json", user or self.client))

    def await_successor(self, pid: int) -> None:
        wait_until(lambda: self.pid not in (0, pid) and self.show("ActiveState") == "active")

    def journal(self) -> str:
        return self.container.sh(
            f"journalctl --sync; journalctl -o short-unix --no-hostname --since=@{self.since:.6f}"
        )
