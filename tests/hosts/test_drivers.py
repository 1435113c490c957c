"""Hosts that the mock driver stands in for. Each works, or is refused with its cause and remedy."""

import errno
import shutil
import subprocess
import time

import numpy as np
import pytest
from conftest import BUILD

from .account import KILND, PATIENCE, Account, listener

MOCKS = BUILD / "tests/hosts"


def mock(account: Account, host: str) -> None:
    account.env |= {"KILN_MOCK_HOST": host, "KILN_DEVICE": "cuda", "LD_LIBRARY_PATH": str(MOCKS)}


def check_buffers_work(account: Account, rng: np.random.Generator) -> None:
    values = rng.random(1000, np.float32)
    np.save(account.folder / "in.npy", values)
    account.ask("buffers", "put", "x", "in.npy")
    account.ask("buffers", "get", "x", "out.npy", "--type", "f32")
    assert np.array_equal(np.load(account.folder / "out.npy"), values)


@pytest.mark.parametrize(
    ("host", "cause", "remedy"),
    [
        ("old", "supports CUDA 12.8", "install release 580"),
        ("no-gpu", "does not start", "in a container pass the GPU in"),
        ("upgraded", "does not start", "reboot"),
        ("pascal", "compute capability 6.0", "Turing"),
        ("exclusive", "exclusive-process mode", "stop any MPS server and run 'sudo nvidia-smi -c"),
        ("wsl", "WSL2", "run kiln on Linux itself"),
        ("wsl-unannounced", "WSL2", "run kiln on Linux itself"),
    ],
)
def test_it_is_refused_at_start_and_by_doctor(
    account: Account, host: str, cause: str, remedy: str
) -> None:
    mock(account, host)
    done = account.run(KILND, "--socket", "kiln.sock")
    assert done.returncode == 1
    assert cause in done.stderr
    assert remedy in done.stderr
    for socket in ("", "absent.sock"):
        failed = account.findings("failed", KILN_SOCKET=socket)
        assert [line for line in failed if cause in line and remedy in line], failed


def test_a_driver_outside_usr_finds_its_ptx_compiler(
    account: Account, rng: np.random.Generator
) -> None:
    mock(account, "container")
    libraries = account.folder / "libs"
    libraries.mkdir()
    shutil.copy(MOCKS / "libcuda.so.1", libraries)
    compiler = shutil.copy(BUILD / "lib/libkiln_ptx.so.0", account.folder / "any-library")
    (libraries / "libnvidia-ptxjitcompiler.so.1").symlink_to(compiler)
    account.env["LD_LIBRARY_PATH"] = str(libraries)
    check_buffers_work(account, rng)


def test_a_running_mps_server_is_passed_by(account: Account, rng: np.random.Generator) -> None:
    mock(account, "mps")
    account.env["CUDA_MPS_PIPE_DIRECTORY"] = str(account.folder)
    check_buffers_work(account, rng)


@pytest.mark.parametrize("answer", [errno.EPERM, errno.ENOSYS])
def test_a_filter_that_refuses_landlock_is_named(account: Account, answer: int) -> None:
    socket = account.folder / "kiln.sock"
    flags = ["--socket", socket, "--device", account.env["KILN_DEVICE"]]
    command = [MOCKS / "without-landlock", str(answer), KILND, *flags]
    with subprocess.Popen(command, env=account.env, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            while daemon.poll() is None and not listener(socket):
                time.sleep(0.02)
            warnings = account.findings("warning")
        finally:
            daemon.terminate()
        log = daemon.communicate(timeout=PATIENCE)[1]
    for text in (log, "\n".join(warnings)):
        assert "a seccomp filter" in text
        assert "allow landlock_create_ruleset" in text
