"""Toolkits as package managers lay them out."""

import os
import shutil
from pathlib import Path

import pytest

from .account import KILN, Account

SOURCE = """
#include <cuda_fp16.h>
#include <cuda/std/cstdint>
extern "C" __global__ void one(float *x) { *x = __half2float(__float2half(cuda::std::int8_t(1))); }
"""


@pytest.fixture
def linked(account: Account, build: Path) -> Path:
    """A toolkit in which every file is a symbolic link, as conda, Spack and uv make them."""
    lines = (build / "CMakeCache.txt").read_text().splitlines()
    cached = {line.split(":")[0]: line.split("=")[-1] for line in lines}
    root = account.folder / "toolkit"
    shutil.copytree(cached["KILN_CUDA_INCLUDE"], root / "include", copy_function=os.symlink)
    (root / "lib").mkdir()
    for library in Path(cached["KILN_CUDA_LIB"]).glob("lib*.so.*"):
        (root / "lib" / library.name).symlink_to(library)
    (account.folder / "one.cu").write_text(SOURCE)
    account.env["CUDA_HOME"] = str(root)
    return root


def test_a_toolkit_of_links_compiles(account: Account, linked: Path) -> None:
    done = account.run(KILN, "compile", "one.cu")
    assert done.returncode == 0, done.stderr
    assert "one" in done.stdout


def test_no_library_is_taken_from_another_toolkit(account: Account, linked: Path) -> None:
    (builtins,) = linked.glob("lib/libnvrtc-builtins.so.*")
    elsewhere = builtins.resolve().parent
    builtins.unlink()
    done = account.run(KILN, "compile", "one.cu", LD_LIBRARY_PATH=str(elsewhere))
    assert done.returncode != 0
    assert str(builtins) in done.stderr


def test_a_named_folder_that_is_no_toolkit_is_refused(account: Account) -> None:
    done = account.run(KILN, "buffers", CUDA_HOME=str(account.folder))
    assert done.returncode == 3
    assert f"{account.folder}, which cuda_home or $CUDA_HOME names, is no CUDA 13" in done.stderr
