"""A daemon for one benchmark, from the build in $KILN_BUILD (default: build/)."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD") or ROOT / "build").resolve()


@contextmanager
def private_daemon(device="cuda:0"):
    """Gives its socket."""
    with tempfile.TemporaryDirectory(prefix="kiln-bench-") as folder:
        socket, log = Path(folder, "kiln.sock"), Path(folder, "log")
        flags = ["--socket", socket, "--cache-dir", Path(folder, "cache"), "--device", device]
        with (
            log.open("w") as stderr,
            subprocess.Popen([BUILD / "bin/kilnd", *flags], stderr=stderr) as daemon,
        ):
            try:
                while not socket.exists():
                    if daemon.poll() is not None:
                        raise SystemExit(f"kilnd did not start:\n{log.read_text()}")
                    time.sleep(0.02)
                yield socket
            finally:
                daemon.terminate()
