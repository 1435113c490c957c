"""Runs the `kiln` command in a test's own folder."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest


class Shell:
    def __init__(self, build: Path, env: dict[str, str], folder: Path) -> None:
        self.program = build / "bin/kiln"
        self.env = env
        self.folder = folder

    def __call__(self, *words: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in (self.program, *words)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def script(self, text: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        """Runs bash, in which `kiln` is the command."""
        env = {**self.env, "PATH": f"{self.program.parent}:{self.env['PATH']}"}
        done = subprocess.run(
            ["bash", "-c", text],
            cwd=self.folder,
            env=env,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *words: object, status: int = 0) -> Any:
        return json.loads(self("--json", *words, status=status).stdout)

    def refuses(self, *words: object, status: int = 2) -> str:
        """The message of a command that fails and prints nothing else."""
        done = self(*words, status=status)
        assert done.stdout == ""
        return done.stderr

    def save(self, **arrays: Any) -> None:
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)

    def load(self, name: str) -> Any:
        return np.load(self.folder / f"{name}.npy")

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)


def noise(rng: np.random.Generator, *shape: int) -> Any:
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


@pytest.fixture(name="kiln")
def kiln_fixture(build: Path, daemon: Any, tmp_path: Path) -> Shell:
    """A test file takes it with `from shell import kiln_fixture`."""
    return Shell(build, daemon.env, tmp_path)
