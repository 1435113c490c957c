"""A Python client under NVIDIA's profiler and checker."""

import shutil
import sys
from pathlib import Path

import pytest
from conftest import DEVICE

from .account import KILN, Account

pytestmark = pytest.mark.usefixtures("python_client")
AUTHOR = [sys.executable, Path(__file__).with_name("author.py")]


def need(tool: str) -> str:
    if DEVICE.startswith("cpu"):
        pytest.skip("this needs a GPU")
    return shutil.which(tool) or pytest.skip(f"{tool} is not installed")


def test_a_program_works_with_exact_buffers(account: Account) -> None:
    words = ["under", "env", "KILN_EXACT_BUFFERS=1", "--", *AUTHOR, "1001", "0", "1000"]
    done = account.run(KILN, *words)
    assert (done.returncode, done.stdout) == (0, "lag 42\n"), done.stderr


def test_the_sanitizer_passes_a_sound_program(account: Account) -> None:
    tool = [need("compute-sanitizer"), "--error-exitcode", "9"]
    done = account.run(KILN, "under", *tool, "--", *AUTHOR, "1001", "0", "1000")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lag 42" in done.stdout
    assert "ERROR SUMMARY: 0 errors" in done.stdout


@pytest.mark.parametrize("access", ["1001 0 1001", "1024 0 1024", "1024 -1 1023"])
def test_the_sanitizer_names_the_line_of_an_overrun(account: Account, access: str) -> None:
    done = account.run(KILN, "under", need("compute-sanitizer"), "--", *AUTHOR, *access.split())
    assert "Invalid __global__ write of size 4" in done.stdout, done.stdout + done.stderr
    (place,) = (line for line in done.stdout.splitlines() if " at fill" in line)
    assert place.endswith(":3")


def test_ncu_reports_the_kernel(account: Account) -> None:
    tool = [need("ncu"), "--clock-control=none", "-k", "fill", "--metrics=gpu__time_duration.sum"]
    done = account.run(KILN, "under", *tool, "--", *AUTHOR, "1024", "0", "1023")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "fill (1, 1, 1)x(32, 1, 1)" in done.stdout
    assert "gpu__time_duration.sum" in done.stdout
