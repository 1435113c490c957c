"""Builds PTX from a program; docs/ptx.md has the rules. Misuse raises PtxError where it happens."""

from __future__ import annotations

import ctypes
import functools
import numbers
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ._library import Signatures, c_string, load, unsigned
from .errors import PtxError

__all__ = ["Builder", "Operand", "Space", "Type", "Value"]

# In the order of the enums of kiln_ptx.h.
Type = Literal[
    "void", "pred", "b8", "b16", "b32", "b64", "u8", "u16", "u32", "u64",
    "s8", "s16", "s32", "s64", "f16", "f32", "f64",
]  # fmt: skip
Space = Literal["global", "const", "shared", "local", "param"]


class _Raw(ctypes.Structure):
    _fields_ = (
        ("owner", c_void_p),
        ("kind", ctypes.c_uint32),
        ("symbol", ctypes.c_uint32),
        ("bits", ctypes.c_uint64),
    )


@functools.cache
def _lib() -> ctypes.CDLL:
    act, make, several = (None, c_void_p), (_Raw, c_void_p), (POINTER(_Raw), c_size_t)
    signatures: Signatures = {
        "new": (c_void_p,),
        "error": (c_char_p, c_void_p),
        "render": (c_char_p, c_void_p, c_char_p),
        "require_version": (*act, c_uint, c_uint),
        "kernel": (*act, c_char_p),
        "function": (*make, c_char_p, c_int),
        "extern": (*make, c_char_p, c_int, POINTER(c_int), c_size_t),
        "param": (*make, c_int, c_char_p),
        "call": (*act, _Raw, _Raw, *several),
        "none": (_Raw,),
        "int": (_Raw, ctypes.c_int64),
        "uint": (_Raw, ctypes.c_uint64),
        "float": (_Raw, ctypes.c_double),
        "register": (*make, c_int),
        "register_with": (*make, c_int, _Raw),
        "vector": (*make, c_int, c_uint, POINTER(_Raw)),
        "special": (*make, c_char_p),
        "variable": (*make, c_int, c_int, c_char_p, c_size_t, c_char_p),
        "type_of": (c_int, c_void_p, _Raw),
        "lane": (_Raw, _Raw, c_uint),
        "not": (_Raw, _Raw),
        "at": (_Raw, _Raw, ctypes.c_int64),
        "emit": (*act, _Raw, c_char_p, *several),
        "format": (c_char_p, c_void_p, _Raw, c_char_p, *several),
        "raw": (*act, c_char_p, *several),
        "label": (*make, c_char_p),
        "loop": (*make, c_int, _Raw, _Raw, _Raw),
        **dict.fromkeys(["free", "end", "else"], act),
        **dict.fromkeys(["return", "release", "place", "if", "break", "continue"], (*act, _Raw)),
    }
    return load("kiln_ptx", signatures)


@dataclass(frozen=True, eq=False)
class Value:
    """A register, variable, address, label or function. `~predicate` negates; `v[i]` is a lane."""

    _raw: _Raw = field(repr=False)
    _builder: Builder = field(repr=False)  # alive, so that no later one takes its address

    def at(self, offset: int = 0) -> Value:
        """The memory `offset` bytes past this variable, or past this register's value."""
        if abs(offset) >= 2**63:
            raise PtxError(f"the offset {offset} does not fit 64 bits")
        return Value(_lib().kiln_ptx_at(self._raw, offset), self._builder)

    def __invert__(self) -> Value:
        return Value(_lib().kiln_ptx_not(self._raw), self._builder)

    def __getitem__(self, lane: int) -> Value:
        if not 0 <= lane < 4:
            raise IndexError(f"no vector has a lane {lane}")
        return Value(_lib().kiln_ptx_lane(self._raw, lane), self._builder)

    def __bool__(self) -> bool:
        raise PtxError("a value is known only on the device; use `with builder.if_(...)`")


Operand = Value | float


def _raw(operand: Operand | None) -> Any:
    if isinstance(operand, Value):
        return operand._raw
    if operand is None:
        return _lib().kiln_ptx_none()
    if not isinstance(operand, numbers.Real):
        raise PtxError(f"a {type(operand).__name__} is not an operand")
    if not isinstance(operand, numbers.Integral):
        return _lib().kiln_ptx_float(operand)
    whole = int(operand)
    if not -(2**63) <= whole < 2**64:
        raise PtxError(f"{whole} does not fit 64 bits")
    return _lib().kiln_ptx_int(whole) if whole < 0 else _lib().kiln_ptx_uint(whole)


def _several(operands: Sequence[Operand]) -> tuple[Any, int]:
    return (_Raw * len(operands))(*map(_raw, operands)), len(operands)


def _enum(name: str, among: Any = Type) -> int:
    if name not in get_args(among):
        raise PtxError(f"{name!r} is not one of {', '.join(get_args(among))}")
    return get_args(among).index(name)


class Builder:
    """One PTX program. Kernels, functions, loops and branches are `with` blocks."""

    def __init__(self) -> None:
        self._pointer = _lib().kiln_ptx_new()
        self._lock = threading.Lock()
        weakref.finalize(self, _lib().kiln_ptx_free, self._pointer)

    def _do(self, name: str, *arguments: object) -> Any:
        with self._lock:
            result = getattr(_lib(), f"kiln_ptx_{name}")(self._pointer, *arguments)
            error = _lib().kiln_ptx_error(self._pointer)
        if error:
            raise PtxError(error.decode(errors="replace"))
        return result

    def _make(self, name: str, *arguments: object) -> Value:
        return Value(self._do(name, *arguments), self)

    @contextmanager
    def _block(self, name: str, *arguments: object) -> Iterator[Any]:
        """After an exception the block stays open, so the half-built program cannot render."""
        made = self._do(name, *arguments)
        yield None if made is None else Value(made, self)
        self._do("end")

    def render(self, target: str | None = None) -> str:
        """The program for a target such as "sm_90"; by default sm_75, which later GPUs run too."""
        return str(self._do("render", c_string(target) if target else None).decode())

    def require_version(self, major: int, minor: int) -> None:
        self._do("require_version", unsigned("major", major, 32), unsigned("minor", minor, 32))

    def kernel(self, name: str) -> AbstractContextManager[None]:
        return self._block("kernel", c_string(name))

    def function(self, name: str, result: Type = "void") -> AbstractContextManager[Value]:
        return self._block("function", c_string(name), _enum(result))

    def extern(self, name: str, result: Type = "void", params: Sequence[Type] = ()) -> Value:
        types = (c_int * len(params))(*map(_enum, params))
        return self._make("extern", c_string(name), _enum(result), types, len(params))

    def param(self, type: Type, name: str) -> Value:
        return self._make("param", _enum(type), c_string(name))

    def call(self, function: Value, *args: Operand, result: Value | None = None) -> None:
        self._do("call", _raw(result), _raw(function), *_several(args))

    def return_(self, value: Operand | None = None) -> None:
        self._do("return", _raw(value))

    def register(self, type: Type, initial: Operand | None = None) -> Value:
        if initial is None:
            return self._make("register", _enum(type))
        return self._make("register_with", _enum(type), _raw(initial))

    def vector(self, type: Type, lanes: int | Sequence[Operand]) -> Value:
        """`lanes` is their number, or their initial values."""
        initial, count = _several(lanes) if isinstance(lanes, Sequence) else (None, lanes)
        return self._make("vector", _enum(type), unsigned("lanes", count, 32), initial)

    def release(self, register: Value) -> None:
        self._do("release", _raw(register))

    def special(self, name: str) -> Value:
        return self._make("special", c_string(name))

    def variable(
        self,
        space: Space,
        type: Type,
        name: str,
        count: int | None = None,
        *,
        initial: ArrayLike | None = None,
    ) -> Value:
        """An array of `count` elements: by default one, or as many as `initial` has."""
        where, data = (_enum(space, Space), _enum(type)), None
        if initial is not None and type not in ("void", "pred"):
            family = {"b": "u", "s": "i"}.get(type[0], type[0])
            values = np.asarray(initial, f"{family}{int(type[1:]) // 8}")
            count = values.size if count is None else count
            data = np.broadcast_to(values.ravel(), count).tobytes()
        count = unsigned("count", 1 if count is None else count)
        return self._make("variable", *where, c_string(name), count, data)

    def op(self, opcode: str, *operands: Operand, when: Value | None = None) -> None:
        """Adds an instruction, which runs where the predicate `when` holds."""
        self._do("emit", _raw(when), c_string(opcode), *_several(operands))

    def format(self, opcode: str, *operands: Operand, when: Value | None = None) -> str:
        """Renders one instruction without adding it."""
        return str(self._do("format", _raw(when), c_string(opcode), *_several(operands)).decode())

    def raw(self, text: str, *operands: Operand) -> None:
        """Adds a line unchecked, with %0, %1... replaced by the operands."""
        self._do("raw", c_string(text), *_several(operands))

    def label(self, hint: str | None = None) -> Value:
        return self._make("label", c_string(hint) if hint else None)

    def place(self, label: Value) -> None:
        self._do("place", _raw(label))

    def if_(self, predicate: Value) -> AbstractContextManager[None]:
        return self._block("if", _raw(predicate))

    def else_(self) -> None:
        """Inside the block of an `if_`, begins its other branch."""
        self._do("else")

    def loop(
        self,
        start: Operand,
        stop: Operand | None = None,
        step: Operand = 1,
        *,
        type: Type | None = None,
    ) -> AbstractContextManager[Value]:
        """Like `range`. The counter's type is by default the first register's, or s32, or f32."""
        bounds = (0, start, step) if stop is None else (start, stop, step)
        registers = [self._do("type_of", _raw(bound)) for bound in bounds]
        whole = all(isinstance(bound, Value | numbers.Integral) for bound in bounds)
        inferred = next(filter(None, registers), _enum("s32" if whole else "f32"))
        return self._block("loop", _enum(type) if type else inferred, *map(_raw, bounds))

    def break_(self, when: Value | None = None) -> None:
        self._do("break", _raw(when))

    def continue_(self, when: Value | None = None) -> None:
        self._do("continue", _raw(when))
