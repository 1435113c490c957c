"""Real daemons for the Python tests. `daemon` is shared; `start_daemon` gives a test its own.

The build comes from $KILN_BUILD (default: build/), and the device from $KILN_TEST_DEVICE (default:
the first GPU, or else the CPU device). `import kiln` finds the source tree, in child processes too.
"""

import importlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pytest

if TYPE_CHECKING:
    import kiln

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("KILN_BUILD") or ROOT / "build").resolve()
DEVICE = os.environ.get("KILN_TEST_DEVICE") or (
    "cuda:0" if os.path.exists("/dev/nvidiactl") else "cpu"
)
SEED = int(os.environ.get("KILN_TEST_SEED") or time.time_ns())
PACKAGE = str(ROOT / "client/python/src")

# A shell starts a background job with SIGINT ignored, and programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.insert(0, PACKAGE)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE, os.environ.get("PYTHONPATH")]))
os.environ["KILN_LIBRARY_DIR"] = str(BUILD / "lib")


class Daemon:
    """A kilnd on a private socket, which answers for as long as the `with` block lasts."""

    def __init__(self, cache: Path, *flags: str) -> None:
        # Not under pytest's own folder, whose paths can be too long for a socket.
        self._folder = tempfile.TemporaryDirectory(prefix="kiln-test-")
        self.socket = f"{self._folder.name}/kiln.sock"
        self.log = Path(self._folder.name, "log")
        self.cache = cache
        self.on_gpu = not DEVICE.startswith("cpu")
        self.env = {**os.environ, "KILN_SOCKET": self.socket}
        where = ["--socket", self.socket, "--cache-dir", str(cache), "--device", DEVICE]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([BUILD / "bin/kilnd", *where, *flags], stderr=log)

    def __enter__(self) -> "Daemon":
        deadline = time.monotonic() + 60
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                self.process.wait()
                pytest.fail(f"kilnd did not start:\n{self.log.read_text()}")
            time.sleep(0.02)
        return self

    def _answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def __exit__(self, *_: object) -> None:
        with self._folder:
            self.process.terminate()
            try:
                status = self.process.wait(60)
            finally:
                self.process.kill()
            assert status == 0, f"kilnd exited with {status}:\n{self.log.read_text()}"


def pytest_report_header() -> str:
    return f"kiln: {BUILD}, device {DEVICE}, KILN_TEST_SEED={SEED}"


@pytest.fixture(scope="session")
def root() -> Path:
    return ROOT


@pytest.fixture(scope="session")
def build() -> Path:
    return BUILD


@pytest.fixture(scope="session")
def daemon(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    """One for the whole run. Its `env` is the environment for its clients."""
    with Daemon(tmp_path_factory.mktemp("cache")) as running:
        yield running


@pytest.fixture
def start_daemon(tmp_path: Path) -> Iterator[Callable[..., Daemon]]:
    """Starts a daemon with the given flags and an empty cache, until the test ends."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(
            Daemon(Path(tempfile.mkdtemp(dir=tmp_path)), *flags)
        )


@pytest.fixture(scope="session")
def python_client() -> None:
    if b"__asan_init" in (BUILD / "lib/libkiln.so").read_bytes():
        pytest.skip("an uninstrumented Python cannot load an instrumented library")


@pytest.fixture
def gpu(python_client: None, daemon: Daemon) -> Iterator["kiln.Connection"]:
    """A fresh connection to the shared daemon."""
    with importlib.import_module("kiln").connect(daemon.socket) as connection:
        yield connection


@pytest.fixture
def real_gpu(daemon: Daemon) -> None:
    if not daemon.on_gpu:
        pytest.skip("this needs a GPU")


@pytest.fixture
def rng(request: pytest.FixtureRequest) -> np.random.Generator:
    """Fresh for each run, and the same for a test whichever others run with it."""
    print(f"KILN_TEST_SEED={SEED}")
    return np.random.default_rng([SEED, zlib.crc32(request.node.nodeid.encode())])


@pytest.fixture(scope="session")
def gw150914() -> Path:
    folder = os.environ.get("KILN_GW150914")
    if not folder:
        pytest.skip("$KILN_GW150914 does not name the data's folder")
    return Path(folder).resolve()
