"""What kiln run passes to a kernel, how many threads it starts, and how it writes its files."""

import os

import numpy as np
import pytest
from shell import Shell, kiln_fixture  # noqa: F401

SOURCE = r"""
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
struct Point { float x, y; };
extern "C" {
__global__ void twice(float *x) { x[INDEX] *= 2; }
__global__ void both(float *x, float *y) { x[INDEX] += 1, y[INDEX] += 2; }
__global__ void copy(const float *x, float *y) { y[INDEX] = x[INDEX]; }
__global__ void widen(const int *x, long long *y) { y[INDEX] = x[INDEX]; }
__global__ void swap(float2 *z) { z[INDEX] = make_float2(z[INDEX].y, z[INDEX].x); }
__global__ void refer(float &out, const int &in) { out = in; }
__global__ void store(float2 *out, float2 value) { *out = value; }
__global__ void points(Point *p, void *, const char *) { p[INDEX].y = p[INDEX].x; }
__global__ void total(const float *x, float *sum, int n) {
    __shared__ float part[256];
    part[threadIdx.x] = INDEX < n ? x[INDEX] : 0;
    for (int half = blockDim.x / 2; __syncthreads(), half; half /= 2)
        if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
    if (threadIdx.x == 0) atomicAdd(sum, part[0]);
}
}
"""
RUN = ("run", "k.cu", "-k")


@pytest.fixture(autouse=True)
def _source(kiln: Shell) -> None:
    kiln.write("k.cu", SOURCE)


@pytest.mark.parametrize("dtype", ["f8", "i4", "f2", "c16", "u1"])
def test_an_array_of_another_type_is_refused(kiln: Shell, dtype: str) -> None:
    kiln.save(x=np.ones(8, dtype))
    assert "'float*' points to f32" in kiln.refuses(*RUN, "twice", "inout:x.npy")
    assert kiln.load("x").tolist() == [1] * 8


def test_the_refusal_offers_a_conversion_and_a_view(kiln: Shell) -> None:
    kiln.save(x=np.array([1.5, -2.0]), bits=np.float32([1.5, -2]).view(np.int32))
    assert "f32:x.npy converts it" in kiln.refuses(*RUN, "copy", "x.npy", "out:y.npy:f32:2")
    assert "holds f64" in kiln.refuses(*RUN, "copy", "f32:x.npy", "out:y.npy:f64:2")
    for source in ("f32:x.npy", "view:bits.npy"):
        kiln(*RUN, "copy", source, "out:y.npy:f32:2")
        assert kiln.load("y").tolist() == [1.5, -2]
    assert "f32:x.npy converts it" in kiln.refuses(*RUN, "twice", "inout:x.npy:y.npy")
    kiln(*RUN, "twice", "inout:f32:x.npy:y.npy")
    assert kiln.load("y").tolist() == [3, -4]


def test_signs_vectors_structs_and_bytes_pass(kiln: Shell) -> None:
    kiln.save(u=np.uint32([1, 2]), z=np.complex64([1 + 2j, 3j]), f=np.float32([[1, 2], [3, 4]]))
    kiln(*RUN, "widen", "u.npy", "out:y.npy:u64:2")
    kiln(*RUN, "swap", "inout:z.npy")
    kiln(*RUN, "swap", "inout:f.npy")
    kiln(*RUN, "points", "-g", 1, "-b", 2, "inout:f.npy:p.npy", "u.npy", "z.npy")
    assert kiln.load("y").tolist() == [1, 2]
    assert kiln.load("z").tolist() == [2 + 1j, 3]
    assert kiln.load("f").tolist() == [[2, 1], [4, 3]]
    assert kiln.load("p").tolist() == [[2, 2], [4, 4]]


@pytest.mark.parametrize(
    ("values", "kind", "complaint"),
    [
        ([1, 2**31], "i32", "element 1: 2147483648 is out of range"),
        ([0.5], "i32", "element 0"),
        ([np.nan], "i32", "element 0"),
        ([1e39], "f32", "1e+39 is out of range"),
        ([[1.0], [1e-50]], "f32", "too small for float32"),
        ([1j], "f32", "complex"),
    ],
)
def test_a_conversion_loses_no_value(kiln: Shell, values: list, kind: str, complaint: str) -> None:
    kiln.save(x=values)
    assert complaint in kiln.refuses(*RUN, "copy", f"{kind}:x.npy", "out:y.npy:f32:2")


def test_a_reference_takes_an_array_as_a_pointer_does(kiln: Shell) -> None:
    kiln.save(x=np.int32([7]))
    kiln(*RUN, "refer", "out:y.npy:f32:1", "x.npy")
    assert kiln.load("y").tolist() == [7]
    assert "points to f32" in kiln.refuses(*RUN, "refer", "out:y.npy:f64:1", "x.npy")


def test_integers_convert_exactly(kiln: Shell) -> None:
    kiln.save(x=np.array([-(2**31), 2**31 - 1, 0]))
    kiln(*RUN, "widen", "i32:x.npy", "out:y.npy:i64:3")
    assert kiln.load("y").tolist() == kiln.load("x").tolist()


def test_a_complex_scalar_converts_and_no_other_passes_for_it(kiln: Shell) -> None:
    kiln.save(pair=np.float32([5, 6]), double=np.float64([3]))
    for word, value in [
        ("1-2j", 1 - 2j),
        ("-.5j", -0.5j),
        ("c64:3", 3),
        ("bytes:pair.npy", 5 + 6j),
    ]:
        kiln(*RUN, "store", "out:z.npy:c64:1", word)
        assert kiln.load("z").tolist() == [value]
    for word in ("f64:3", "i64:3", "3", "c128:1j", "bytes:double.npy", "pair.npy"):
        assert "float2" in kiln.refuses(*RUN, "store", "out:z.npy:c64:1", word)


@pytest.mark.parametrize("count", [1, 255, 300, 1009, 4096])
def test_there_is_exactly_a_thread_for_each_element(kiln: Shell, count: int) -> None:
    kiln(*RUN, "both", f"out:x.npy:f32:{count}", f"out:y.npy:f32:{count}")
    assert kiln.load("x").tolist() == [1] * count
    assert kiln.load("y").tolist() == [2] * count


def test_a_named_buffer_has_its_threads_too(kiln: Shell) -> None:
    kiln.save(x=np.arange(1000, dtype=np.float32))
    kiln("buffers", "put", "thousand", "x.npy")
    kiln(*RUN, "twice", "@thousand")
    kiln("buffers", "get", "thousand", "y.npy", "--type", "f32")
    kiln("buffers", "remove", "thousand")
    assert kiln.load("y").tolist() == list(range(0, 2000, 2))


def test_a_named_buffer_keeps_its_type(kiln: Shell) -> None:
    kiln.save(x=np.float32([1, 2]).view(np.float64))
    kiln("buffers", "put", "doubles", "x.npy")
    assert " f64 " in kiln("buffers").stdout
    assert "holds f64" in kiln.refuses(*RUN, "twice", "@doubles")
    assert "holds f64" in kiln.refuses("buffers", "get", "doubles", "y.npy", "--type", "f32")
    kiln(*RUN, "twice", "view:@doubles")
    kiln("buffers", "get", "doubles", "y.npy")
    kiln("buffers", "remove", "doubles")
    assert kiln.load("y").view(np.float32).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("both out:x.npy:f32:300 out:y.npy:f32:200", "has 300 elements"),
        ("twice -b 256 out:x.npy:f32:300", "--grid 2 --block 256"),
        ("twice out:x.npy:c64:300", "how many elements"),
        ("twice out:x.npy:f32:0", "no element"),
        ("swap out:x.npy:f32:3", "how many elements"),
        ("points out:x.npy:f32:4 0 0", "how many elements"),
        ("total out:x.npy:f32:1000 out:y.npy:f32:1000 1000", "--grid 4 --block 256"),
        ("copy out:x.npy:f32:300 out:y.npy:f32:1", "has 300 elements"),
        ("twice -g 2 out:x.npy:f32:300", "give --block"),
    ],
)
def test_an_open_number_of_threads_is_asked_for(kiln: Shell, words: str, complaint: str) -> None:
    assert complaint in kiln.refuses(*RUN, *words.split())
    assert not (kiln.folder / "x.npy").exists()


def test_a_given_shape_is_taken_as_it_is(kiln: Shell) -> None:
    kiln.save(x=np.arange(1000, dtype=np.float32))
    kiln(*RUN, "total", "-g", 4, "-b", 256, "x.npy", "out:sum.npy:f32:1", 1000)
    assert kiln.load("sum").tolist() == [999 * 500]


@pytest.mark.parametrize(
    "script",
    [
        "kiln run k.cu -k copy <(cat x.npy) out:y.npy:f32:3",
        "cat x.npy | kiln run k.cu -k copy f32:- out:y.npy:f32:3",
        "cat x.npy | kiln run k.cu -k copy /dev/stdin out:-:f32:3 > y.npy",
        "kiln run k.cu -k copy x.npy inout:<(cat x.npy):y.npy",
        "cp x.npy a:b; kiln run k.cu -k copy a:b inout:a:b:c:d && mv c:d y.npy",
    ],
)
def test_an_array_may_come_through_a_pipe_or_any_name(kiln: Shell, script: str) -> None:
    kiln.save(x=np.float32([1, 2, 3]))
    kiln.script(script)
    assert kiln.load("y").tolist() == [1, 2, 3]


def test_an_output_replaces_what_its_link_leads_to(kiln: Shell) -> None:
    kiln.write("far/old.npy", "old")
    (kiln.folder / "far/old.npy").chmod(0o640)
    (kiln.folder / "x.npy").symlink_to("far/old.npy")
    (kiln.folder / "y.npy").symlink_to("far/new.npy")
    kiln(*RUN, "both", "out:x.npy:f32:2", "out:y.npy:f32:2")
    assert (kiln.folder / "x.npy").is_symlink()
    assert (kiln.load("far/old").tolist(), kiln.load("far/new").tolist()) == ([1, 1], [2, 2])
    assert (kiln.folder / "far/old.npy").stat().st_mode & 0o777 == 0o640
    assert "same file" in kiln.refuses(*RUN, "both", "out:x.npy:f32:2", "out:far/old.npy:f32:2")


def test_no_output_is_replaced_unless_all_are_whole(kiln: Shell) -> None:
    kiln.write("far/x.npy", "old x")
    kiln.write("far/y.npy", "old y")
    (kiln.folder / "y.npy").symlink_to("far/y.npy")
    arrays = "out:far/x.npy:f32:1 out:y.npy:f32:100000"
    done = kiln.script(f"ulimit -f 256; kiln run k.cu -k both -g 1 -b 1 {arrays}", status=1)
    assert "cannot write y.npy" in done.stderr
    assert sorted(os.listdir(kiln.folder / "far")) == ["x.npy", "y.npy"]
    assert [(kiln.folder / f"far/{name}.npy").read_text() for name in "xy"] == ["old x", "old y"]
