"""The command reads .npy files as NumPy writes them, or says what is wrong."""

import io
from typing import Any

import numpy as np
import pytest
from shell import Shell, kiln_fixture, noise  # noqa: F401


def through_the_device(kiln: Shell, like: Any, *put_options: str) -> Any:
    shape = "x".join(map(str, like.shape)) or "1"
    kiln("buffers", "put", "trip", "in.npy", *put_options)
    try:
        kiln("buffers", "get", "trip", "out.npy", "--type", like.dtype.name, "--shape", shape)
    finally:
        kiln("buffers", "remove", "trip")
    return kiln.load("out").reshape(like.shape)


@pytest.mark.parametrize(
    ("dtype", "order", "version", "shape"),
    [
        ("<f4", "C", 1, (7,)),
        (">f8", "F", 2, (3, 5)),
        (">c8", "F", 3, (2, 3, 4)),
        ("<c16", "F", 1, (4, 1, 3, 2)),
        (">f2", "C", 2, (9, 2)),
        (">i2", "F", 1, (5, 3)),
        ("<i8", "C", 3, ()),
        (">u4", "C", 1, (6,)),
        ("|i1", "C", 1, (6,)),
        ("|b1", "F", 1, (2, 8)),
    ],
)
def test_every_layout_keeps_its_values(
    kiln: Shell, rng: np.random.Generator, dtype: str, order: Any, version: int, shape: Any
) -> None:
    values = np.asarray(noise(rng, *shape) * 20)
    kind = np.dtype(dtype).kind
    values = {"c": values, "u": abs(values), "b": values.real > 0}.get(kind, values.real)
    array = np.asarray(values).astype(dtype, order=order)
    with (kiln.folder / "in.npy").open("wb") as file:
        np.lib.format.write_array(file, array, (version, 0))
    np.testing.assert_array_equal(through_the_device(kiln, array), array)
    narrowed = array.astype(np.complex64)
    np.testing.assert_array_equal(through_the_device(kiln, narrowed, "--type", "c64"), narrowed)


def saved(array: Any, writer: Any = np.save) -> bytes:
    file = io.BytesIO()
    writer(file, array)
    return file.getvalue()


def with_header(text: str) -> bytes:
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + bytes(64)


GOOD = saved(np.ones((4, 4)))
PLAIN = "{'descr': '<f4', 'fortran_order': False, "
BROKEN = {
    "not a .npy": b"1,2,3\n4,5,6\n",
    ".npz": saved(np.ones(3), np.savez),
    "version 4": GOOD[:6] + b"\4" + GOOD[7:],
    "within its header": GOOD[:40],
    "needs 128 bytes, and it holds 127": GOOD[:-1],
    "structured": saved(np.zeros(2, [("a", "f4")])),
    "'|O'": saved(np.array([None])),
    "'<U1'": saved(np.array(["a"])),
    "'<f16'": saved(np.ones(2, np.longdouble)),
    "'<M8[s]'": saved(np.zeros(2, "M8[s]")),
    "lacks 'shape'": with_header(PLAIN + "}"),
    "expected a length": with_header(PLAIN + "'shape': (-1,)}"),
    "smaller length": with_header(PLAIN + f"'shape': ({2**64 + 1},)}}"),
    "is truncated": with_header(PLAIN + f"'shape': ({2**32}, {2**32})}}"),
    "end of a string": with_header("{'descr"),
    "is empty": saved(np.ones((0, 3))),
}


@pytest.mark.parametrize("complaint", BROKEN)
def test_a_bad_file_is_named_with_its_fault(kiln: Shell, complaint: str) -> None:
    (kiln.folder / "bad.npy").write_bytes(BROKEN[complaint])
    message = kiln.refuses("buffers", "put", "bad", "bad.npy")
    assert "bad.npy" in message
    assert complaint in message
