"""What a launch accepts for each type of parameter, on its first call and on later ones."""

import array
import ctypes
import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import kiln

SOURCE = """
#include <cuda/std/complex>
#include <cuda_fp16.h>
struct Pair { int key; float value; };

#define TAKES(name, Type)                                                      \\
    extern "C" __global__ void to_##name(Type *pointer) {}                     \\
    extern "C" __global__ void copy_##name(Type *out, Type value) { *out = value; }
TAKES(float, float)
TAKES(double, double)
TAKES(int, int)
TAKES(unsigned, unsigned)
TAKES(long, long long)
TAKES(char, char)
TAKES(half, __half)
TAKES(float2, float2)
TAKES(double2, double2)
TAKES(int2, int2)
TAKES(complex, cuda::std::complex<float>)
TAKES(pair, Pair)
__global__ void to_void(void *pointer) {}
__global__ void to_const(const float *__restrict__ pointer) {}

__global__ void shape(unsigned *out) {
    if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z) return;
    unsigned sizes[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
    for (int i = 0; i < 6; i++) out[i] = sizes[i];
}
"""
PAIR = np.dtype([("key", "i4"), ("value", "f4")])
POINT = np.dtype([("x", "f4"), ("y", "f4")])


@pytest.fixture
def module(gpu):
    return gpu.compile(SOURCE)


@pytest.mark.parametrize(
    ("pointee", "accepted", "refused"),
    [
        ("float", ["f4", "c8", POINT], ["f8", "i4", "f2", "u1", "c16", PAIR]),
        ("const", ["f4"], ["f8"]),
        ("double", ["f8", "c16"], ["f4", "c8", "i8"]),
        ("int", ["i4", "u4"], ["i8", "f4", "?"]),
        ("half", ["f2"], ["f4", "i2"]),
        ("float2", ["f4", "c8", POINT], ["f8", "c16"]),
        ("complex", ["f4", "c8"], ["f8", "c16"]),
        ("void", ["f8", "u1", PAIR], []),
        ("char", ["f8", "u1", "S3"], []),
        ("pair", [PAIR, "f8"], []),
    ],
)
def test_a_buffer_holds_what_its_pointer_points_to(gpu, module, pointee, accepted, refused):
    kernel = module[f"to_{pointee}"]
    for dtype in [*refused, *accepted, *refused]:
        buffer = gpu.alloc(16, dtype)
        if any(dtype is good for good in accepted):
            kernel(1, 1, (buffer,))
            continue
        with pytest.raises(kiln.BadArgumentError, match=r"argument 0: .*points to.*view\(\)"):
            kernel(1, 1, (buffer,))
        kernel(1, 1, (buffer.view(accepted[0]),))
    gpu.sync()


@pytest.mark.parametrize(
    ("name", "dtype", "value"),
    [
        ("float2", "c8", 2 - 3j),
        ("float2", "c8", np.complex64(2 - 3j)),
        ("double2", "c16", 0.1 + 1e300j),
        ("double2", "c16", np.complex128(0.1j)),
        ("complex", "c8", 0.5j),
        ("half", "f2", 0.25),
        ("half", "f2", np.float16(-7)),
        ("float", "f4", 3),
        ("double", "f8", 2**70),
        ("unsigned", "u4", 2**32 - 1),
        ("long", "i8", -(2**63)),
        ("int", "i4", True),
    ],
)
def test_numbers_convert_to_their_parameter(gpu, module, name, dtype, value):
    kernel = module[f"copy_{name}"]
    for _ in range(2):
        out = gpu.alloc((), dtype)
        kernel(1, 1, (out, value))
        assert out.read().item() == value


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("float2", np.float64(3)),
        ("float2", np.int64(3)),
        ("float2", ctypes.c_double(3)),
        ("float2", np.zeros(1, np.float64)),
        ("float2", array.array("i", [1, 2])),
        ("float2", 1e39j),
        ("int2", np.complex64(1)),
        ("int2", np.int64(1)),
        ("int2", 1j),
        ("pair", np.float64(1)),
        ("double", np.complex64(1)),
        ("double", np.int64(1)),
        ("double", np.datetime64(1, "s")),
        ("double", None),
        ("double", 1j),
        ("long", np.float64(1)),
        ("long", np.complex64(1)),
        ("long", None),
        ("long", 2**64),
        ("float", np.int32(1)),
        ("float", 1e39),
        ("half", np.int16(1)),
        ("int", 2**31),
        ("unsigned", -1),
    ],
)
def test_no_value_is_reinterpreted(module, name, value):
    with pytest.raises(kiln.BadArgumentError, match=f"copy_{name}, argument 1"):
        module[f"copy_{name}"](1, 1, (None, value))


def test_cffi_numbers_keep_their_type(gpu, module):
    ffi, out = pytest.importorskip("cffi").FFI(), gpu.alloc((), np.int32)
    module["copy_int"](1, 1, (out, ffi.cast("int", -4)))
    assert out.read() == -4
    with pytest.raises(kiln.BadArgumentError, match="got a float"):
        module["copy_int"](1, 1, (out, ffi.cast("float", 1)))


def test_a_graph_checks_its_new_arguments(gpu, module):
    out = gpu.alloc((), np.float32)
    with gpu.graph() as graph:
        module["copy_float"](1, 1, (out, 1))
    with pytest.raises(kiln.BadArgumentError, match="points to"):
        graph.replay({0: (gpu.alloc((), np.float64), 2)})
    graph.replay({0: (out, 2)}, timeout_ms=10_000)
    assert out.read() == 2


def test_every_spelling_of_a_call(gpu, module):
    kernel, out, stream = module["shape"], gpu.alloc(6, np.uint32), gpu.stream()
    calls = [
        (lambda: kernel(2, 3, (out,)), [2, 1, 1, 3, 1, 1]),
        (lambda: kernel((2, 3, 4), (5, 6), [out]), [2, 3, 4, 5, 6, 1]),
        (lambda: kernel([3, 2], np.array([2, 1, 2]), (out,)), [3, 2, 1, 2, 1, 2]),
        (lambda: kernel(args=(out,), block=np.int8(4), grid=(np.int64(7),)), [7, 1, 1, 4, 1, 1]),
        (lambda: kernel(1, 2, (out,), stream=stream, shared_mem=64), [1, 1, 1, 2, 1, 1]),
        (lambda: kernel(1, 5, np.uint64(out.address).tobytes()), [1, 1, 1, 5, 1, 1]),
    ]
    for call, sizes in calls * 2:
        call()
        assert out.read().tolist() == sizes


def test_mistakes_raise_at_their_line_after_the_first_launch(daemon, gpu, module):
    kernel, out = module["shape"], gpu.alloc(6, np.uint32)
    kernel(1, 1, (out,))
    with gpu.alloc(6, np.uint32) as freed, gpu.stream() as gone:
        pass
    with kiln.connect(daemon.socket) as other:
        mistakes = [
            (lambda: kernel(0, 1, (out,)), "grid"),
            (lambda: kernel((1, 0), 1, (out,)), "grid"),
            (lambda: kernel((1, 65536), 1, (out,)), "grid"),
            (lambda: kernel(2**32 + 1, 1, (out,)), "grid"),
            (lambda: kernel((1, 1, 1, 1), 1, (out,)), "grid"),
            (lambda: kernel(1, (64, 32), (out,)), "block"),
            (lambda: kernel(1, 1, (out,), shared_mem=2**20), "shared"),
            (lambda: kernel(1, 1, (out,), shared_mem=-1), "shared"),
            (lambda: kernel(1, 1, (out,), stream=gpu.event()), "stream"),
            (lambda: kernel(1, 1, (out,), stream=gone), "freed"),
            (lambda: kernel(1, 1, (freed,)), "freed"),
            (lambda: kernel(1, 1, (other.alloc(6, np.uint32),)), "another connection"),
            (lambda: kernel(1, 1, b"abc"), "block of 8 bytes"),
            (lambda: kernel(1, 1), "takes 1 argument, not 0"),
        ]
        for mistake, message in mistakes:
            with pytest.raises(kiln.Error, match=message):
                mistake()
    for mistake in (lambda: kernel(1.0, 1, (out,)), lambda: kernel(1, 1, (out,), grid=1)):
        with pytest.raises(TypeError):
            mistake()
    gpu.sync()
    module.free()
    with pytest.raises(kiln.BadHandleError, match="freed"):
        kernel(1, 1, (out,))


@contextmanager
def stopped(pid):
    """Holds a worker still. A call that waits for it lets it go on after a while, and fails."""
    waited = threading.Event()
    rescue = threading.Timer(20, lambda: (waited.set(), os.kill(pid, signal.SIGCONT)))
    os.kill(pid, signal.SIGSTOP)
    rescue.start()
    try:
        yield
    finally:
        rescue.cancel()
        os.kill(pid, signal.SIGCONT)
    assert not waited.is_set()


def test_neither_a_launch_nor_its_refusal_waits_for_the_daemon(daemon):
    with kiln.connect(daemon.socket, isolated=True) as gpu:
        kernel, out = gpu.compile(SOURCE)["copy_float"], gpu.alloc((), np.float32)
        wrong = gpu.alloc((), np.float64)
        for _ in range(20):
            kernel(1, 1, (out, 1))
        with stopped(gpu.stats()["self"]["worker"]):
            kernel(1, 1, (out, np.float32(2)))
            with pytest.raises(kiln.BadArgumentError, match="float64"):
                kernel(1, 1, (wrong, 3))
        assert out.read() == 2
