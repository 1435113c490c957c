"""Copies between element types keep the numbers or are refused."""

import numpy as np
import pytest
from support import compile_kernels

import kiln


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.int8, np.int64(300)),
        (np.int8, 300),
        (np.int32, np.int64(2**40)),
        (np.uint32, np.int32(-1)),
        (np.int32, 1.5),
        (np.int32, np.nan),
        (np.int64, 2.0**63),
        (np.float32, 1e50),
        (np.float32, 1e-50),
        (np.float16, 70000),
        (np.complex64, 1e50j),
        (np.float32, np.complex64(1j)),
    ],
)
def test_a_value_that_does_not_fit_is_refused(gpu, dtype, value):
    buffer = gpu.upload(np.ones(3, dtype))
    for data in (value, [0, value, 0], np.array([0, value, 0])):
        with pytest.raises((kiln.BadArgumentError, TypeError), match=r"cannot (hold|cast)"):
            buffer.write(data)
    with pytest.raises(kiln.BadArgumentError, match="cannot hold"):
        buffer.fill(value)
    assert buffer.read().tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("dtype", "data"),
    [
        (np.int8, np.array([-128, 127, 7])),
        (np.int32, [1.0, -2.0, 3.0]),
        (np.float32, np.array([0.1, 1e-50, -np.inf])),
        (np.float32, [0.0, 0.0, np.nan]),
        (np.float32, [10**30, 0, 1]),
        (np.complex64, [1, 2.5, 1j]),
    ],
)
def test_values_that_fit_are_converted(gpu, dtype, data):
    buffer = gpu.alloc(3, dtype)
    buffer[:] = data
    np.testing.assert_array_equal(buffer.read(), np.array(data, dtype))


def test_bytes_are_not_taken_for_numbers(gpu):
    with pytest.raises(kiln.BadArgumentError, match="view"):
        gpu.alloc(4, np.float32).write(b"abcd")


def test_a_copy_does_not_reinterpret(gpu):
    floats = gpu.upload(np.float32([1, 2]))
    for other in (gpu.alloc(2, np.int32), gpu.alloc(1, np.float64)):
        with pytest.raises(kiln.BadArgumentError, match="cannot copy float32 into"):
            other.copy_from(floats)
        other.view(np.float32).copy_from(floats)
        assert other.read().tobytes() == floats.read().tobytes()
    for other in (gpu.alloc(8), gpu.alloc(1, np.complex64)):
        other.copy_from(floats)
        assert other.read().tobytes() == floats.read().tobytes()


def test_elements_are_not_compared_without_being_read(gpu):
    buffer = gpu.alloc(2, np.int32)
    with pytest.raises(TypeError, match="read"):
        assert buffer[0] == 0
    assert buffer in {buffer}
    assert buffer != gpu.alloc(2, np.int32)


def test_a_masked_argument_is_not_its_hidden_value(gpu):
    out = gpu.alloc((), np.float64)
    gpu.kernel("__global__ void put(double v, double *o) { *o = v; }", "put")(
        1, 1, (np.ma.masked, out)
    )
    assert np.isnan(out.read())


def test_a_global_keeps_its_type(gpu):
    module = compile_kernels(gpu)
    for wrong in (np.float64([1]), np.int32([1, 2, 3])):
        with pytest.raises(kiln.BadArgumentError, match="weights holds float32"):
            module.write_global("weights", wrong)
    with pytest.raises(kiln.BadArgumentError, match="counter holds int32"):
        module.read_global("counter", np.float32)
    module.write_global("weights", np.float64([1, 2, 3]), np.float32)
    module.write_global("weights", np.float32(5).tobytes())
    assert module.read_global("weights", np.float32).tolist() == [5, 2, 3]
    assert module.read_global("counter", np.uint32) == [5]
