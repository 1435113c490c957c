"""The examples of docs/c-api.md, docs/command.md and client/examples really run."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

PAGES = Path(__file__).resolve().parents[2] / "docs"


def blocks(page: str, language: str) -> list[tuple[str, str]]:
    """Each code block, and the `text` block with its output if one follows at once."""
    body = r"((?:(?!```).*\n)*)```\n"
    return re.findall(rf"```{language}\n{body}(?:\n```text\n{body})?", (PAGES / page).read_text())


def output_of(command: list[Any], **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return str(done.stdout)


def c_build(root: Path, build: Path, source: str, program: Path, *compiler: str) -> None:
    cache = (build / "CMakeCache.txt").read_text()
    sanitizers = [f"-fsanitize={name}" for name in re.findall(r"KILN_SANITIZE:\w+=(.+)", cache)]
    flags = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-pedantic", "-Werror"]
    paths = [f"-I{root}/client/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib"]
    command = [*compiler, *flags, *sanitizers, *paths, "-", "-lkiln", "-o", program]
    output_of(command, input=source)


def test_the_c_page(root: Path, build: Path, daemon: Any, tmp_path: Path) -> None:
    """The first block is a program. The others run in order, in one function, after it."""
    (program, printed), *fragments = blocks("c-api.md", "c")
    assert program in (root / "client/examples/saxpy.c").read_text()
    assert output_of([build / "examples/example-saxpy"], env=daemon.env) == printed
    source = (
        "#include <kiln.h>\n#include <stdio.h>\n#include <stdlib.h>\nint main(void) {\n"
        + "".join(code for code, _ in fragments)
        + "}\n"
    )
    c_build(root, build, source, tmp_path / "page", "cc", "-std=c99", "-xc")
    assert output_of([tmp_path / "page"], env=daemon.env) == "".join(text for _, text in fragments)


def test_the_header_serves_cpp(root: Path, build: Path, daemon: Any, tmp_path: Path) -> None:
    source = (root / "client/examples/saxpy.c").read_text()
    c_build(root, build, source, tmp_path / "saxpy", "c++", "-std=c++11", "-xc++")
    assert output_of([tmp_path / "saxpy"], env=daemon.env) == "12 24 36\n"


def test_the_library_exports_only_its_header(root: Path, build: Path) -> None:
    headers = "".join(header.read_text() for header in (root / "client/include").glob("*.h"))
    declared = set(re.findall(r"^KILN_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    symbols = output_of(["nm", "-D", "--defined-only", build / "lib/libkiln.so"])
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared


def test_the_command_page(build: Path, daemon: Any, tmp_path: Path) -> None:
    path = os.pathsep.join(
        [str(build / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]
    )
    scripts = blocks("command.md", "sh")
    assert scripts
    for script, printed in scripts:
        output = output_of(["sh", "-ec", script], env={**daemon.env, "PATH": path}, cwd=tmp_path)
        assert not printed or words_of(output) == pytest.approx(words_of(printed), abs=1e-3)


def words_of(text: str) -> list[Any]:
    return [float(word) if word[-1].isdigit() else word for word in text.split()]


def test_the_demo_finds_its_chirp(build: Path, daemon: Any) -> None:
    output = output_of([build / "bin/kiln-demo"], env=daemon.env)
    buried, found = re.findall(r"chirp (\d+) of 64 at sample (\d+)", output)
    assert buried == found
    assert ("(cuda)" if daemon.on_gpu else "(cpu)") in output
