"""Finds the C libraries and declares the parts of kiln.h in use. ctypes releases the GIL."""

import ctypes
import functools
import operator
import os
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, SupportsIndex

from .errors import BadArgumentError

Signatures = dict[str, tuple[Any, ...]]  # the result's type, then the parameters'
Interrupt = ctypes.CFUNCTYPE(c_bool, c_void_p)


def load(name: str, signatures: Signatures) -> ctypes.CDLL:
    """From $KILN_LIBRARY_DIR, or else the wheel's own copy, or else the system's."""
    soname = f"lib{name}.so.0"
    chosen = os.environ.get("KILN_LIBRARY_DIR")
    path = Path(chosen or Path(__file__).parent / "lib", soname).absolute()
    library = ctypes.CDLL(str(path) if chosen or path.exists() else soname)
    for suffix, (result, *parameters) in signatures.items():
        function = getattr(library, f"{name}_{suffix}")
        function.restype, function.argtypes = result, parameters
    return library


def unsigned(name: str, value: SupportsIndex, bits: int = 64) -> int:
    """Checks a number that ctypes would silently wrap around."""
    number = operator.index(value)
    if not 0 <= number < 2**bits:
        raise BadArgumentError(f"{name} must be within 0 and 2^{bits} - 1, not {number}")
    return number


def c_string(text: str) -> bytes:
    """Checks a text that C would silently cut short."""
    if "\0" in text:
        raise BadArgumentError(f"{text!r} holds a NUL")
    return os.fsencode(text)


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("socket", c_char_p),
        ("name", c_char_p),
        ("device", c_uint32),
        ("pick_device", c_bool),
        ("isolated", c_bool),
        ("checked", c_bool),
        ("no_ring", c_bool),
        ("stats_only", c_bool),
        ("interrupt", Interrupt),
        ("interrupt_context", c_void_p),
        ("coredump", c_bool),
    )


class AllocOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("kind", c_int), ("exportable", c_bool))


class Extent(ctypes.Structure):
    _fields_ = (("address", c_uint64), ("size", c_uint64), ("kind", c_int))


@functools.cache
def libkiln() -> ctypes.CDLL:
    call = (c_int, c_void_p)  # gives a kiln_code, takes the connection
    transfer = (*call, c_uint64, c_uint64, c_void_p, c_size_t, c_uint64, c_uint32)
    signatures: Signatures = {
        "connect": (c_int, POINTER(c_void_p), POINTER(Options)),
        "close": (None, c_void_p),
        "hello": (c_void_p, c_void_p, POINTER(c_size_t)),
        "code_name": (c_char_p, c_int),
        "error": (c_char_p, c_void_p),
        "log": (c_char_p, c_void_p),
        "output": (c_char_p, c_void_p),
        "lost": (ctypes.c_uint, c_void_p),
        "suspects": (POINTER(c_char_p), c_void_p),
        "call": (*call, c_char_p, c_char_p, c_size_t, POINTER(c_void_p), POINTER(c_size_t)),
        "post": (*call, c_char_p, c_char_p, c_size_t),
        "ping": call,
        "free": (*call, c_uint64),
        "alloc_with": (*call, c_uint64, POINTER(AllocOptions), POINTER(c_uint64)),
        "open": (*call, c_char_p, POINTER(c_uint64)),
        "publish": (*call, c_uint64, c_char_p),
        "buffer_info": (POINTER(Extent), c_void_p, c_uint64),
        "export": (*call, c_uint64, POINTER(c_int), POINTER(c_uint64)),
        "write_on": transfer,
        "read_on": transfer,
        "begin_graph": call,
        "end_graph": (*call, POINTER(c_uint64)),
    }
    return load("kiln", signatures)
