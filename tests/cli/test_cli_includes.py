"""An #include means the file that it would mean to g++."""

import re
import subprocess
from pathlib import Path

import pytest
from shell import Shell, kiln_fixture  # noqa: F401

KERNEL = "\n__global__ void k(int *x) { *x = RESULT; }\n"
ONCE = "#pragma once\n"
# Defines RESULT as how many times it has been included.
COUNTER = "#ifdef RESULT\n#undef RESULT\n#define RESULT 2\n#else\n#define RESULT 1\n#endif\n"


def value(number: int) -> str:
    return f"#define RESULT {number}\n"


# Each case has files, options and the result. A Path stands for a symbolic link.
CASES: dict[str, tuple[dict[str, str | Path], str, int]] = {
    "same name in two folders": (
        {
            "k.cu": '#include "config.h"\n#include "lib/a.h"\n#define RESULT (A + B)',
            "config.h": "#define A 100",
            "lib/a.h": '#include "config.h"',
            "lib/config.h": "#define B 20",
        },
        "-I.",
        120,
    ),
    "macro beside a file of its name": (
        {
            "k.cu": '#include "c.h"\n#include "lib/a.h"',
            "c.h": "#define RESULT 1",
            "lib/a.h": '#undef RESULT\n#define NAME "c.h"\n#include NAME',
            "lib/c.h": value(2),
        },
        "-I.",
        2,
    ),
    "macros in a chain": (
        {
            "k.cu": "#include FIRST",
            "inc/a.h": "#define S(x) #x\n#include S(b.h)",
            "inc/b.h": value(3),
        },
        "-Iinc/ -DFIRST=<a.h>",
        3,
    ),
    "odd spellings": (
        {
            "k.cu": '/* c */ # /* c */ inc\\\nlude "a.h"\n%:include "./sub//b.h"',
            "a.h": "#define A 4",
            "sub/b.h": "#define RESULT A",
        },
        "",
        4,
    ),
    "angle brackets skip the source's folder": (
        {"k.cu": "#include <a.h>", "a.h": value(1), "x/a.h": value(2), "y/a.h": value(3)},
        "-Inowhere -Ix -Iy",
        2,
    ),
    "include_next": (
        {"k.cu": "#include <a.h>", "x/a.h": "#include_next <a.h>", "y/a.h": value(5)},
        "-Ix -Iy",
        5,
    ),
    "has_include": (
        {
            "k.cu": '#if __has_include("yes.h") && !__has_include("no.h")\n'
            f"{value(6)}#else\n{value(0)}#endif",
            "yes.h": "",
        },
        "",
        6,
    ),
    "files that are not needed": (
        {
            "k.cu": f'#if 0\n#include "binary.h"\n#include "no.h"\n#endif\n{value(7)}',
            "binary.h": "\0",
        },
        "",
        7,
    ),
    "one file by several paths": (
        {
            "k.cu": '#include "a.h"\n#include "sub/../a.h"\n#include "link.h"\n#include <a.h>',
            "a.h": ONCE + COUNTER,
            "sub/other": "",
            "link.h": Path("a.h"),
        },
        "-I.",
        1,
    ),
    "parent of a linked folder": (
        {
            "k.cu": '#include "near/a.h"',
            "near": Path("far/deep"),
            "far/deep/a.h": '#include "../b.h"',
            "far/b.h": value(8),
            "b.h": value(0),
        },
        "",
        8,
    ),
    "a cycle through parents": (
        {
            "k.cu": '#include "x/a.h"',
            "x/a.h": ONCE + '#include "../y/b.h"',
            "y/b.h": '#ifndef RESULT\n#define RESULT 9\n#include "../x/a.h"\n#endif',
        },
        "",
        9,
    ),
    "a standard header's name": ({"k.cu": '#include "math.h"', "math.h": value(10)}, "", 10),
    "a folder of the header's name": (
        {"k.cu": '#include "a.h"', "a.h/other": "", "x/a.h": value(11)},
        "-Ix",
        11,
    ),
    "saved on Windows": (
        {"k.cu": '\ufeff#include "é b.h"\r\n', "é b.h": "\ufeff#define RESULT \\\r\n 12\r\n"},
        "",
        12,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_includes_resolve_as_for_gxx(kiln: Shell, case: str) -> None:
    files, options, expected = CASES[case]
    for name, content in files.items():
        if isinstance(content, Path):
            (kiln.folder / name).symlink_to(content)
        else:
            kiln.write(name, content + (KERNEL if name == "k.cu" else "\n"))
    command = ["g++", "-E", "-P", "-xc++", *options.split(), "k.cu"]
    text = subprocess.run(command, cwd=kiln.folder, capture_output=True, text=True).stdout
    assert sum(map(int, re.findall(r"\d+", text.split("*x =")[1]))) == expected
    kiln("run", "k.cu", *options.split(), "out:x.npy:i32:1")
    assert kiln.load("x").tolist() == [expected]
    kiln("compile", "k.cu", *options.split(), "-o", "k.ptx")
    assert f", {expected};" in (kiln.folder / "k.ptx").read_text()


def test_a_file_that_appears_or_changes_is_noticed(kiln: Shell) -> None:
    kiln.write("k.cu", '#define NAME "a.h"\n#include NAME' + KERNEL)
    for name, number in [("inc/a.h", 1), ("inc/a.h", 2), ("a.h", 3)]:
        kiln.write(name, value(number))
        kiln("run", "k.cu", "-Iinc", "out:x.npy:i32:1")
        assert kiln.load("x").tolist() == [number]
    misses = kiln.json("status")["users"][0]["cache"]["misses"]
    assert kiln.json("compile", "k.cu", "-Iinc")["cached"]
    assert kiln.json("status")["users"][0]["cache"]["misses"] == misses


def test_a_header_that_cannot_serve_is_named(kiln: Shell) -> None:
    kiln.write("k.cu", '\n#include "a.h"')
    assert 'k.cu(2): catastrophic error: cannot open source file "a.h"' in kiln.refuses(
        "compile", "k.cu", status=4
    )
    (kiln.folder / "a.h").write_text("int x;", encoding="utf-16")
    assert "a.h holds NUL bytes" in kiln.refuses("compile", "k.cu", status=1)
    kiln.write("a.h", "\n\noops")
    assert f"{kiln.folder}/a.h(3)" in kiln.refuses("compile", "k.cu", status=4)


def test_linked_sources_each_have_their_headers(kiln: Shell) -> None:
    for name, number in [("a", 1234), ("b", 5678)]:
        kiln.write(f"{name}/c.h", value(number))
        kiln.write(
            f"{name}/k.cu", '#define C "c.h"\n#include C' + KERNEL.replace(" k(", f" {name}(")
        )
    kiln("compile", "a/k.cu", "b/k.cu", "-X", "-dlto", "-o", "k.ptx")
    assert re.findall(r", (1234|5678);", (kiln.folder / "k.ptx").read_text()) == ["1234", "5678"]


def test_line_information_names_the_real_files(kiln: Shell) -> None:
    kiln.write("my src/a.h", "__device__ __noinline__ int f(int x) { return x * x; }")
    kiln.write("my src/k.cu", '#include "a.h"\n__global__ void k(int *x) { *x = f(*x); }')
    kiln("compile", "my src/k.cu", "-X", "-lineinfo", "-o", "k.ptx")
    named = re.findall(r'\.file\s+\d+ "(.*?)"', (kiln.folder / "k.ptx").read_text())
    assert sorted(named) == [str(kiln.folder / "my src" / name) for name in ("a.h", "k.cu")]
