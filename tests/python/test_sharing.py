"""Buffers lent through DLPack. The borrower is CuPy on a GPU, and NumPy on the CPU device."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from support import compile_kernels

import kiln


@pytest.fixture
def xp(daemon):
    return pytest.importorskip("cupy") if daemon.on_gpu else np


def exists(gpu, number):
    try:
        gpu.call("read", buffer=number, size=1)
    except kiln.BadHandleError:
        return False
    return True


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"])
def test_types_and_views_are_shared(gpu, xp, rng, dtype):
    neighbour = gpu.upload(np.full(100, 7, np.int32))
    values = rng.integers(0, 100, (3, 4, 5)).astype(dtype)
    buffer = gpu.upload(values)
    for index in (..., 1, np.s_[1:], np.s_[2, 1:3], np.s_[1, 2, 3, ...], np.s_[:0]):
        shared = xp.from_dlpack(buffer[index])
        assert (shared.dtype, shared.shape) == (values.dtype, values[index].shape)
        assert shared.tolist() == values[index].tolist()
    assert xp.from_dlpack(neighbour).tolist() == [7] * 100


@pytest.mark.parametrize("size", [64, 9 << 20], ids=["in a slab with others", "in its own"])
def test_both_sides_take_turns_without_a_sync(gpu, xp, size):
    add, buffer = compile_kernels(gpu)["add"], gpu.alloc(size, np.int32)
    address = buffer.address
    for _ in range(200):
        add(1, 64, (buffer, 1))
    shared = xp.from_dlpack(buffer)
    assert shared[:64].tolist() == [200] * 64
    with gpu.graph() as graph:
        add(1, 64, (buffer, 100))
    for turn in range(1, 6):
        shared += 1000
        add(1, 64, (buffer, 1))
        graph.replay()
        assert int(shared[63]) == 200 + 1101 * turn
    shared *= 0
    buffer[1] = 5
    assert shared[:3].tolist() == [0, 5, 0]
    shared[2] = 6
    assert buffer[:3].read().tolist() == [0, 5, 6]
    assert buffer.address == address


@pytest.mark.parametrize("ending", ["free", "garbage"])
def test_memory_lasts_as_long_as_either_side_holds_it(gpu, xp, ending):
    buffer = gpu.upload(np.arange(256, dtype=np.int32))
    number, shared = buffer._memory._number, xp.from_dlpack(buffer)
    if ending == "free":
        buffer.free()
        with pytest.raises(kiln.BadHandleError, match="freed"):
            buffer.read()
    else:
        del buffer
    others = [gpu.upload(np.full(256, -1, np.int32)) for _ in range(8)]
    assert shared.tolist() == list(range(256))
    assert exists(gpu, number)
    del shared
    gc.collect()
    assert not exists(gpu, number)

    xp.from_dlpack(others[0])[0] = 3
    assert others[0][:2].read().tolist() == [3, -1]


@pytest.mark.parametrize("fault", [False, True])
def test_no_later_client_gets_a_slab_that_was_lent(start_daemon, xp, fault):
    daemon = start_daemon()
    with kiln.connect(daemon.socket) as keeper:
        with kiln.connect(daemon.socket) as first:
            buffer = first.upload(np.full(1000, 7, np.int32))
            shared = xp.from_dlpack(buffer)
            if fault:
                compile_kernels(first)["insist"](1, 1, (0,))
                with pytest.raises(kiln.DeviceFaultError):
                    first.sync()
                assert buffer[0].read() == 7
            first.call("free", handle=buffer._memory._number)  # as closing does, but on time
        mine = keeper.upload(np.full(1000, 9, np.int32))
        keeper.sync()
        assert shared.tolist() == [7] * 1000
        shared[:] = 1
        assert int(shared.sum()) == 1000
        assert mine.read().tolist() == [9] * 1000


def test_named_exportable_and_pool_buffers(gpu, xp):
    named = gpu.upload(np.arange(4.0))
    assert xp.from_dlpack(named).tolist() == [0, 1, 2, 3]
    shared = xp.from_dlpack(named)
    with pytest.raises(kiln.BadArgumentError, match="before sharing"):
        named.publish("lent")
    del shared
    named.publish("lent")
    opened = gpu.open("lent", np.float64)
    gpu.remove("lent")
    xp.from_dlpack(named)[0] = 8
    assert xp.from_dlpack(opened).tolist() == [8, 1, 2, 3]
    assert xp.from_dlpack(gpu.alloc(2, np.int8, exportable=True)).tolist() == [0, 0]
    assert xp.from_dlpack(gpu.upload([4, 5], kind="pool")).tolist() == [4, 5]


def test_host_buffers_and_copies_go_to_numpy(gpu):
    host, device = gpu.alloc(8, np.int32, kind="host"), gpu.upload(np.int32([1, 2]))
    compile_kernels(gpu)["add"](1, 8, (host, 4))
    assert np.from_dlpack(host).tolist() == [4] * 8
    assert np.shares_memory(np.from_dlpack(host), host.array)
    np.from_dlpack(device, device="cpu", copy=True)[0] = 0
    assert np.from_dlpack(device, device="cpu").tolist() == [1, 2]


def test_what_cannot_be_shared_says_why(gpu, xp):
    with pytest.raises(BufferError, match="view"):
        xp.from_dlpack(gpu.alloc(2, kiln.PEAK))
    with pytest.raises(BufferError, match="managed memory"):
        xp.from_dlpack(gpu.alloc(2, kind="managed"))
    buffer = gpu.alloc(2)
    number = buffer._memory._number
    buffer.__dlpack__()  # a capsule that nobody takes
    buffer.free()
    assert not exists(gpu, number)
    with pytest.raises(kiln.BadHandleError, match="freed"):
        xp.from_dlpack(buffer)


def test_nothing_else_loads_cuda(daemon):
    program = """
import numpy as np, kiln
gpu = kiln.connect()
x = gpu.upload(np.ones(64, np.float32))
gpu.kernel("__global__ void twice(float *x) { x[threadIdx.x] *= 2; }", "twice")(1, 64, (x,))
assert gpu.rfft(x).read()[0] == 128
assert "libcuda" not in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", program], env=daemon.env, check=True)
