"""Modules, launches and their arguments, streams and graphs."""

import array
import ctypes
import enum
import gc
import io
import struct

import numpy as np
import pytest
from support import compile_kernels

import kiln

SCALARS = np.dtype("?,i1,u2,i4,i8,u8,f4,f8", align=True)
JOB = np.dtype([("tag", "i1"), ("gain", "f8"), ("target", "u8")], align=True)


class Job(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_byte), ("gain", ctypes.c_double), ("target", ctypes.c_void_p))


class Colour(enum.Enum):
    GREEN = 7


@pytest.fixture
def module(gpu):
    return compile_kernels(gpu)


@pytest.mark.parametrize(
    "convert",
    [
        lambda v: v,
        np.generic.item,
        np.asarray,
        lambda v: np.ctypeslib.as_ctypes_type(v.dtype)(v.item()),
    ],
    ids=["numpy", "plain", "0-d", "ctypes"],
)
def test_scalars_arrive_bit_for_bit(gpu, module, rng, convert):
    ranges = [np.iinfo(SCALARS[i]) for i in range(1, 6)]
    drawn = [rng.integers(r.min, r.max, dtype=r.dtype.type, endpoint=True) for r in ranges]
    out = gpu.alloc((), SCALARS)
    for integers in (drawn, [r.min for r in ranges], [r.max for r in ranges]):
        sent = np.array((True, *integers, *rng.normal(size=2)), SCALARS)[()]
        module["scalars"]((1,), (1,), (out, *map(convert, sent)))
        assert out.read()[()] == sent


def cffi_job(*members):
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef("struct Job { signed char tag; double gain; uintptr_t target; };")
    return ffi.new("struct Job *", members)


@pytest.mark.parametrize(
    "make",
    [
        lambda *m: np.array(m, JOB)[()],
        lambda *m: np.array([m], JOB),
        Job,
        lambda *m: bytearray(struct.pack("bdP", *m)),
        cffi_job,
        lambda *m: cffi_job(*m)[0],
    ],
    ids=["numpy", "array", "ctypes", "bytearray", "cffi pointer", "cffi struct"],
)
def test_structs_pass_by_value(gpu, module, make):
    out = gpu.alloc(3, np.int32)
    module["job"](1, 1, (make(-6, 7.0, out[1].address),))
    assert out.read().tolist() == [0, -42, 0]


@pytest.mark.parametrize("pair", [np.complex64(2 - 3j), array.array("f", [2, -3])])
def test_enum_half_vector_and_null(gpu, module, pair):
    out = gpu.alloc(5, np.float32)
    module["others"](1, 1, (out, Colour.GREEN, np.float16(0.5), pair, None))
    assert out.read().tolist() == [7, 0.5, 2, -3, 1]


def test_packed_arguments_and_a_plain_int_as_float(gpu, module):
    out = gpu.alloc((), SCALARS)
    module["scalars"](1, 1, struct.pack("P?bHiqQfd", out.address, 1, 2, 3, 4, 5, 6, 7, 8))
    assert out.read().item() == (1, 2, 3, 4, 5, 6, 7, 8)
    module["scalars"](1, 1, (out, *range(8)))
    assert out.read().item() == tuple(range(8))


@pytest.mark.parametrize(
    ("amount", "message"),
    [
        (1.5, "add, argument 1: expected an integer"),
        (2**32, "is out of range"),
        (-(2**31) - 1, "is out of range"),
        ("7", "a str cannot be passed"),
        (np.zeros(1, np.int32), "upload"),
        (np.int64(1), "add"),
        (np.float32(1), "add"),
        (ctypes.c_float(1), "add"),
    ],
)
def test_wrong_arguments_are_refused_and_nothing_runs(gpu, module, amount, message):
    data = gpu.alloc(1, np.int32)
    with pytest.raises(kiln.BadArgumentError, match=message):
        module["add"](1, 1, (data, amount))
    assert data.read() == 0


def test_wrong_calls_are_refused(gpu, module):
    data = gpu.alloc(1, np.int32)
    with pytest.raises(kiln.BadArgumentError, match="expected a struct"):
        module["job"](1, 1, (3,))
    with pytest.raises(kiln.BadArgumentError, match="takes 2 arguments, not 1"):
        module["add"](1, 1, (data,))
    with pytest.raises(kiln.BadArgumentError, match="must be a tuple"):
        module["add"](1, 1, data)
    with pytest.raises(kiln.Error, match="block"):
        module["add"](1, 4096, (data, 1))
    with pytest.raises(kiln.BadArgumentError, match="absent"):
        module["absent"]


def test_grids_and_dynamic_shared_memory(gpu, module, rng):
    values = rng.integers(1000, size=96, dtype=np.int32)
    data = gpu.upload(values)
    module["add"]((2, np.int64(3)), (16,), (data, -4))
    module["reverse"](1, 96, (data,), shared_mem=data.nbytes)
    assert np.array_equal(data.read(), values[::-1] - 4)


def test_templates_options_and_descriptions(gpu, module):
    out = gpu.alloc((), np.float64)
    module["store<double>"](1, 1, (out,))
    assert out.read() == 24
    assert compile_kernels(gpu).cached
    assert [param["size"] for param in module["add"].params] == [8, 4]
    assert 0 < module["add"].suggest_block()[0] <= module["add"].max_threads
    assert {"counter", "weights"} <= {entry["name"] for entry in module.describe()["globals"]}


def test_globals_belong_to_one_module(gpu, module):
    module.write_global("weights", 10, np.float32, offset=8)
    module["count"](1, 1)
    assert module.read_global("counter", np.int32) == [15]
    assert compile_kernels(gpu).read_global("counter", np.int32) == [5]
    with pytest.raises(kiln.BadArgumentError, match="give a dtype"):
        module.write_global("counter", 1)


def test_compile_error_carries_the_log(gpu):
    with pytest.raises(kiln.CompileError, match="undeclared_name") as raised:
        gpu.compile('#include "mine.h"', headers={"mine.h": "int x = undeclared_name;"})
    assert "mine.h" in raised.value.log


def test_printf_reaches_the_output(gpu, module):
    gpu.output = io.StringIO()
    module["greet"](1, 1, (42,))
    gpu.sync()
    assert gpu.output.getvalue() == "hello 42\n"


def linker_inputs():
    p = kiln.ptx.Builder()
    with p.function("triple", "s32"):
        x = p.param("s32", "x")
        p.op("mul.lo", x, x, 3)
        p.return_(x)
    source = (
        'extern "C" __device__ int triple(int); __global__ void use(int *x) { *x = triple(*x); }'
    )
    return [kiln.Input("source", source), kiln.Input("ptx", p.render())]


def test_link_without_loading(gpu):
    assert gpu.link(linker_inputs(), load=False).fetch("cubin").startswith(b"\x7fELF")
    with pytest.raises(kiln.CompileError, match="triple"):
        gpu.link(linker_inputs()[:1], load=False)


@pytest.mark.usefixtures("real_gpu")
def test_linked_code_runs_and_loads_again(gpu):
    x, linked = gpu.upload(np.int32(-5)), gpu.link(linker_inputs())
    linked["use"](1, 1, (x,))
    gpu.load(linked.fetch("cubin"))["use"](1, 1, (x,))
    assert x.read() == -45


def test_an_event_orders_two_streams(gpu, module):
    add, hold = module["add"], module["hold"]
    flags, data = gpu.alloc(2, np.int32, kind="host"), gpu.alloc(1, np.int32)
    first, second, start, held = gpu.stream(), gpu.stream(priority=-1), gpu.event(), gpu.event()
    release = flags.array
    start.record(first)
    try:
        hold(1, 1, (flags,), stream=first)
        data.fill(10, stream=first)
        second.wait(held.record(first))
        add(1, 1, (data, 1), stream=second)
        with pytest.raises(kiln.DeadlineError):
            second.sync(timeout_ms=50)
        assert (held.done, second.done, gpu.done) == (False, False, False)
    finally:
        release[1] = 1
    assert data.read(stream=second) == 11
    held.sync()
    assert held.done
    assert held.ms_since(start) > 0


def test_graph_replays_with_new_arguments(gpu, module):
    out, source = gpu.alloc(2, np.int32), gpu.upload(np.int32(100))
    with gpu.graph() as graph:
        out[0].copy_from(source)
        module["add"](1, 2, (out, 1))
    del source
    gc.collect()
    assert out.read().tolist() == [0, 0]
    graph.replay({1: (out, 20)})
    assert out.read().tolist() == [120, 20]
    graph.replay()
    assert out.read().tolist() == [101, 21]
    with pytest.raises(kiln.BadArgumentError, match="step 0 of the graph is not a launch"):
        graph.replay({0: ()})


def test_a_failed_recording_is_dropped(gpu, module):
    out = gpu.alloc(1, np.int32)

    def record():
        with gpu.graph():
            module["add"](1, 1, (out, 1))
            out.read()

    with pytest.raises(kiln.BadArgumentError, match="graph"):
        record()
    module["add"](1, 1, (out, 5))
    assert out.read() == 5


def test_attributes(gpu):
    attributes = gpu.attributes()
    assert attributes["warp_size"] == 32
    assert "warp_size" in list(attributes)
    assert "absent" not in attributes
    with pytest.raises(kiln.Error, match="warp_size"):
        attributes["warp_size"] = 64


@pytest.mark.usefixtures("real_gpu")
def test_attributes_of_kernels_and_buffers(daemon, gpu, module):
    with pytest.raises(kiln.DeniedError, match="isolated"):
        module["reverse"].attributes()["max_dynamic_shared_size_bytes"] = 64 * 1024
    with kiln.connect(daemon.socket, isolated=True) as alone:
        attributes = compile_kernels(alone)["reverse"].attributes()
        attributes["max_dynamic_shared_size_bytes"] = 64 * 1024
        assert attributes["max_dynamic_shared_size_bytes"] == 64 * 1024
    assert gpu.alloc(1000)[10:].attributes()["range_size"] == 1000
