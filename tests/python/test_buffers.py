"""Buffers, their views and their lives."""

import gc
import os

import numpy as np
import pytest
from support import compile_kernels

import kiln


@pytest.mark.parametrize("shape", [(), (0,), (3, 5), (5_000_001,)])
def test_round_trip(gpu, rng, shape):
    values = rng.normal(size=shape)
    got = gpu.upload(values).read()
    assert (got.shape, got.dtype) == (shape, np.float64)
    assert np.array_equal(got, values)


def test_any_layout_arrives_native_and_in_c_order(gpu, rng):
    values = rng.integers(1000, size=(4, 6)).astype(">i4", order="F")[:, ::-2]
    assert gpu.upload(values).read().tobytes() == values.astype("=i4").tobytes("C")
    assert gpu.upload(b"a\0c").read().tolist() == [97, 0, 99]


def test_views_write_fill_and_copy(gpu):
    buffer = gpu.alloc((4, 2), np.float64)
    buffer[0].write([1, 2])
    buffer[1:3].fill(0.1)
    buffer[2].fill()
    buffer[-1].copy_from(buffer[0])
    buffer.view(np.float64)[7].write(np.float32(9))
    out = np.empty((4, 2))
    assert buffer.read(out) is out
    assert out.tolist() == [[1, 2], [0.1, 0.1], [0, 0], [1, 9]]
    assert [row.address - buffer.address for row in buffer] == [0, 16, 32, 48]


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda gpu, b: b.write(np.zeros(5, np.int32)), ValueError),
        (lambda gpu, b: b.write(np.zeros(4)), TypeError),
        (lambda gpu, b: b.read(np.zeros(3, np.int32)), kiln.BadArgumentError),
        (lambda gpu, b: b.read(np.zeros(8, np.int32)[::2]), kiln.BadArgumentError),
        (lambda gpu, b: b.copy_from(gpu.alloc(3)), kiln.BadArgumentError),
        (lambda gpu, b: b.view(np.int32, (3, -1)), kiln.BadArgumentError),
        (lambda gpu, b: b[::2], IndexError),
        (lambda gpu, b: b[4], IndexError),
        (lambda gpu, b: b[1:].publish("part"), kiln.BadArgumentError),
        (lambda gpu, b: np.asarray(b), kiln.BadArgumentError),
        (lambda gpu, b: gpu.alloc(-1), kiln.BadArgumentError),
        (lambda gpu, b: gpu.alloc(2**64), kiln.BadArgumentError),
        (lambda gpu, b: gpu.alloc(1, kind="other"), kiln.BadArgumentError),
        (lambda gpu, b: gpu.upload([object()]), kiln.BadArgumentError),
        (
            lambda gpu, b: gpu.alloc(2**46),
            (kiln.OutOfMemoryError, kiln.QuotaError, kiln.LimitError),
        ),
    ],
)
def test_misuse_is_refused_and_changes_nothing(gpu, misuse, error):
    buffer = gpu.upload([1, 2, 3, 4], np.int32)
    with pytest.raises(error):
        misuse(gpu, buffer)
    assert buffer.read().tolist() == [1, 2, 3, 4]


def test_host_array_is_the_buffer_and_outlives_it(gpu):
    buffer = gpu.alloc((2, 8), np.int32, kind="host")
    array = buffer.array
    assert np.shares_memory(array, np.asarray(buffer[1]))
    array[:] = 5
    compile_kernels(gpu)["add"](1, 8, (buffer[1], 2))
    gpu.sync()
    buffer.free()
    gpu.close()
    assert array.sum(axis=1).tolist() == [40, 56]


def test_garbage_is_freed_once_its_views_are(gpu):
    buffer = gpu.alloc(16)
    number, view = buffer._memory._number, buffer[8:]
    del buffer
    assert gpu.call("read", buffer=number, size=1)["data"] == b"\0"
    del view
    gc.collect()
    with pytest.raises(kiln.BadHandleError):
        gpu.call("read", buffer=number, size=1)


def test_freed_and_foreign_handles_are_refused(gpu, daemon):
    with gpu.alloc(4) as freed:
        pass
    freed.free()
    with pytest.raises(kiln.BadHandleError, match="freed"):
        freed.read()
    with kiln.connect(daemon.socket) as other, pytest.raises(kiln.BadHandleError, match="another"):
        other.alloc(4).copy_from(gpu.alloc(4))


@pytest.mark.parametrize("kind", ["device", "host"])
def test_named_buffer_outlives_its_client(gpu, daemon, rng, kind):
    values = rng.normal(size=(3, 4))
    with kiln.connect(daemon.socket) as first:
        first.upload(values, kind=kind).publish("table")
    assert gpu.names()["table"]["size"] == values.nbytes
    opened = gpu.open("table", np.float64, (-1, 4))
    gpu.remove("table")
    assert opened.kind == kind
    assert np.array_equal(opened.array if kind == "host" else opened.read(), values)
    with pytest.raises(kiln.BadArgumentError, match="table"):
        gpu.open("table")


@pytest.mark.usefixtures("real_gpu")
def test_pool_managed_and_exportable_memory(gpu):
    managed = gpu.upload([1, 2, 3], np.int32, kind="managed")
    managed.advise("read_mostly")
    managed.prefetch()
    assert managed.attributes("range")["read_mostly"]
    pool = gpu.alloc(3, np.int32, kind="pool")
    pool.copy_from(managed)
    assert pool.read().tolist() == [1, 2, 3]
    fd, size = gpu.alloc(1000, exportable=True).export()
    os.close(fd)
    assert size >= 1000


def test_indexing_equals_numpy_or_says_why_not(gpu, rng):
    values = np.arange(2 * 1 * 3 * 4, dtype=np.int16).reshape(2, 1, 3, 4)
    buffer = gpu.upload(values)
    parts = [0, -1, np.int64(1), 3, ..., None, *np.s_[:, 1:, :1, 1:3, 5:, ::2, ::-1, -2:]]
    for _ in range(500):
        index = tuple(parts[i] for i in rng.integers(len(parts), size=rng.integers(5)))
        if len(index) == 1 and rng.integers(2):
            (index,) = index
        try:
            expected = np.asarray(values[index])
        except IndexError:
            with pytest.raises(IndexError):
                buffer[index]
            continue
        if expected.flags.c_contiguous:
            assert np.array_equal(buffer[index].read(), expected), index
        else:
            with pytest.raises(IndexError, match="contiguous"):
                buffer[index]
    for index, reason in [([0], "copy"), (values > 3, "copy"), (True, "copy"), (0.5, "integer")]:
        with pytest.raises(IndexError, match=reason):
            buffer[index]
    with pytest.raises(IndexError, match="field"):
        gpu.alloc(2, kiln.PEAK)["z"]


def test_assignment_and_reshape(gpu):
    buffer = gpu.alloc(6, np.float32).reshape(2, -1)
    buffer[0, 1:] = 2
    buffer[1] = buffer[0]
    buffer[-1, -1] = gpu.upload(np.int8(5), kind="host")
    assert gpu.upload(buffer).read().tolist() == [[0, 2, 2], [0, 2, 5]]
    with pytest.raises(kiln.BadArgumentError, match="type and shape"):
        buffer[0] = gpu.alloc(3, np.int32)


def test_masked_elements_become_nan_or_are_refused(gpu):
    counts = np.ma.masked_equal([1, -999, 3], -999)
    expected = [1, np.nan, 3]
    np.testing.assert_array_equal(gpu.upload(counts, np.float32).read(), expected)
    np.testing.assert_array_equal(gpu.upload([counts * 1.0] * 2).read(), [expected] * 2)
    buffer = gpu.alloc(3, np.float32)
    buffer.write(counts * 1.0)
    np.testing.assert_array_equal(buffer.read(), expected)
    with pytest.raises(kiln.BadArgumentError, match="masked"):
        gpu.upload(counts)
    assert gpu.upload(counts[::2]).read().tolist() == [1, 3]


def test_a_named_buffer_keeps_its_element_type(gpu, rng):
    values = rng.normal(size=300_000)
    gpu.upload(values).publish("typed")
    gpu.upload(values.tobytes()).publish("raw")
    try:
        assert gpu.names()["typed"]["type"] == "f64"
        with pytest.raises(kiln.BadArgumentError, match="holds float64, not complex64"):
            gpu.open("typed", np.complex64)
        assert np.array_equal(gpu.open("typed", np.float64).read(), values)
        assert np.array_equal(gpu.open("typed").view(np.int64).read(), values.view(np.int64))
        assert np.array_equal(gpu.open("raw", np.float64).read(), values)
    finally:
        gpu.remove("typed")
        gpu.remove("raw")
