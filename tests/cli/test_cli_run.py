"""kiln compile and kiln run."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from shell import Shell, kiln_fixture  # noqa: F401

SOURCE = r"""
struct Pair { int a; float b; };
__device__ int counter;

__global__ void axpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
__global__ void echo(double *out, signed char c, unsigned long long u, double d, bool b, Pair p) {
    out[0] = c, out[1] = u, out[2] = d, out[3] = b, out[4] = p.a, out[5] = p.b;
    out[6] = gridDim.y * 100 + blockDim.x * 10 + blockDim.z;
}
__global__ void say(int n) { printf("n is %d\n", n); }
__global__ void wild(int *pointer) { *pointer = 1; }
__global__ void spin(volatile int *flag) { while (!*flag) {} }
template <class T> __global__ void twice(T *x) { x[threadIdx.x] *= 2; }
"""


@pytest.fixture(autouse=True)
def _source(kiln: Shell) -> None:
    kiln.write("k.cu", SOURCE)


def test_compile_lists_kernels_and_finds_the_cache(kiln: Shell) -> None:
    row = next(row for row in kiln("compile", "k.cu").stdout.splitlines() if "axpy" in row)
    assert row.endswith("float, float const*, float*, int")
    result = kiln.json("compile", "k.cu")
    assert result["cached"]
    assert {kernel["name"] for kernel in result["kernels"]} == {
        "axpy",
        "echo",
        "say",
        "wild",
        "spin",
    }


@pytest.mark.parametrize(
    ("name", "mark"), [("k.ptx", b".entry"), ("k.cubin", b"\x7fELF"), ("k.ltoir", b"\xedCN\x7f")]
)
def test_compile_writes_what_the_ending_asks_for(kiln: Shell, name: str, mark: bytes) -> None:
    kiln("compile", "k.cu", "-o", name)
    assert mark in (kiln.folder / name).read_bytes()


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_may_be_saved_as_any_editor_does(kiln: Shell, newline: str) -> None:
    def save(name: str, text: str) -> None:
        (kiln.folder / name).write_bytes(f"\ufeff// café\n{text}".replace("\n", newline).encode())

    save("a.h", "#define VALUE 1234\n")
    save("a.cu", '#include "a.h"\n__global__ void k(int *x) { *x = VALUE; }')
    kiln("compile", "a.cu", "-o", "A.PTX")
    assert ", 1234;" in (kiln.folder / "A.PTX").read_text()
    save("A.PTX", (kiln.folder / "A.PTX").read_text())
    kiln("compile", "A.PTX", "-o", "a.cubin")
    assert b"_Z1kPi" in (kiln.folder / "a.cubin").read_bytes()


def test_files_are_linked(kiln: Shell) -> None:
    kiln.write("a.cu", "__device__ int seven(); __global__ void a(int *x) { *x = seven(); }")
    kiln.write("b.cu", "__device__ int seven() { return 7; }")
    kiln("compile", "a.cu", "b.cu", "-o", "ab.cubin")
    assert b"seven" in (kiln.folder / "ab.cubin").read_bytes()


def test_a_compile_error_names_the_file_and_line(kiln: Shell) -> None:
    kiln.write("bad.cu", "\n__global__ void k() { nonsense; }\n")
    assert "bad.cu(2)" in kiln.refuses("compile", "bad.cu", status=4)
    error = kiln.json("run", "bad.cu", status=4)["error"]
    assert error["code"] == "compile_failed"
    assert "nonsense" in error["log"]


def test_included_files_and_macros_travel_with_the_source(kiln: Shell) -> None:
    kiln.write("src/k.cu", '#include "a.h"\n__global__ void k(int *x) { *x = A + B + C; }')
    kiln.write("src/a.h", '#pragma once\n# include <b.h>\n#include "a.h"\n#define A 100\n')
    kiln.write("inc/b.h", "#define B 20\n")
    kiln("run", "src/k.cu", "-Iinc", "-DC=3", "out:x.npy:i32:1")
    assert kiln.load("x").tolist() == [123]


def test_arrays_go_in_and_come_out(kiln: Shell, rng: np.random.Generator) -> None:
    x, y = rng.normal(size=(2, 10, 100))
    kiln.save(x=x, y=y.astype(np.float32))
    kiln("run", "k.cu", "-k", "axpy", -1.5, "f32:x.npy", "inout:y.npy:z.npy", 1000)
    np.testing.assert_allclose(kiln.load("z"), y - 1.5 * x, atol=1e-5)
    kiln("buffers", "put", "x", "x.npy", "--type", "f32")
    kiln("run", "k.cu", "-k", "axpy", 2, "@x", "inout:y.npy", "i32:1000")
    kiln("buffers", "remove", "x")
    np.testing.assert_allclose(kiln.load("y"), y + 2 * x, atol=1e-5)


def test_scalars_take_the_parameters_types(kiln: Shell) -> None:
    kiln.save(pair=np.array([7, np.float32(2.5).view(np.int32)], np.int32))
    scalars = (-128, 2**63, "-.1", "true", "bytes:pair.npy")
    kiln("run", "k.cu", "-k", "echo", "-g", "1,3", "-b", "2x1x4", "out:o.npy:f64:7", *scalars)
    assert kiln.load("o").tolist() == [-128, 2**63, -0.1, 1, 7, 2.5, 324]


def test_a_template_is_instantiated_by_its_name(kiln: Shell) -> None:
    kiln.save(x=np.arange(5, dtype=np.int16))
    kiln("run", "k.cu", "--kernel", "twice<short>", "inout:x.npy")
    assert kiln.load("x").tolist() == [0, 2, 4, 6, 8]


def test_what_a_kernel_prints_is_shown(kiln: Shell) -> None:
    assert kiln("run", "k.cu", "-k", "say", "--", "-4").stdout == "n is -4\n"
    assert kiln.json("run", "k.cu", "-k", "say", "0x10")["output"] == "n is 16\n"


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("1", 2, "--kernel"),
        ("-k say", 2, "takes 1 arguments, not 0"),
        ("-k say 1.5", 2, "'1.5'"),
        ("-k say seven", 2, "neither a number nor a file"),
        ("-k say u32:-1", 2, "out of range"),
        ("-k say missing.npy", 2, "missing.npy"),
        ("-k say out:x.npy", 2, "TYPE:SHAPE"),
        ("-k say out:x.npy:quad:4", 2, "quad"),
        ("-k say 1 --block 0", 2, "--block"),
        ("-k say 1 --timeout 5", 2, "500ms"),
        ("-k say f64:1", 2, "(int), got f64"),
        ("-k say 4294967296", 2, "4294967296"),
        ("-k nothing", 1, "nothing"),
        ("-k say @nothing", 1, "nothing"),
        (f"-k wild out:x.npy:i32:{2**30}x1000", 6, "bytes"),
    ],
)
def test_a_mistake_is_named(kiln: Shell, words: str, status: int, complaint: str) -> None:
    assert complaint in kiln.refuses("run", "k.cu", *words.split(), status=status)


def test_faults_and_deadlines_have_their_status(
    kiln: Shell, daemon: Any, start_daemon: Callable[..., Any]
) -> None:
    kiln.env = start_daemon("--cache-dir", str(daemon.cache)).env
    assert "wild" in kiln.refuses("run", "k.cu", "-k", "wild", 8, status=5)
    spin = ("run", "k.cu", "-k", "spin", "--timeout", "100ms", "out:flag.npy:i32:1")
    assert kiln.json(*spin, status=5)["error"]["code"] == "timeout"
    assert not (kiln.folder / "flag.npy").exists()
