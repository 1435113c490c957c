"""The wheel works by itself, without the source tree or the build's libraries."""

import shutil
import subprocess
import sys

import pytest

PROGRAM = """
import pathlib, kiln
gpu = kiln.connect()
assert gpu.correlate([1, 1, 1, 1], [1, -1j, -1, 1j])["index"] == [1]
assert ".target sm_90" in kiln.ptx.Builder().render("sm_90")
assert pathlib.Path(kiln.__file__).with_name("py.typed").exists()
print(kiln.__file__, *{line.split()[-1] for line in open("/proc/self/maps") if "libkiln" in line})
"""


def test_wheel_is_self_contained(root, daemon, tmp_path):
    backend = "scikit_build_core.build"
    pytest.importorskip(backend)
    build = [sys.executable, "-c", f"import {backend} as b; b.build_wheel({str(tmp_path)!r})"]
    subprocess.run(build, cwd=root / "client/python", check=True)
    (wheel,) = tmp_path.glob("kiln-*-py3-none-linux_*.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")

    env = {**daemon.env, "PYTHONPATH": str(tmp_path / "site"), "KILN_LIBRARY_DIR": ""}
    used = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], env=env, cwd=tmp_path, text=True
    )
    assert [path.startswith(str(tmp_path)) for path in used.split()] == [True] * 3
