"""Builds PTX from a program; docs/ptx.md has the rules. Misuse raises PtxError where it happens."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ._native import Program
from ._values import unsigned
from .errors import PtxError

__all__ = ["Builder", "Operand", "Space", "Type", "Value"]

# In the order of the enums of kiln_ptx.h.
Type = Literal[
    "void", "pred", "b8", "b16", "b32", "b64", "u8", "u16", "u32", "u64",
    "s8", "s16", "s32", "s64", "f16", "f32", "f64",
]  # fmt: skip
Space = Literal["global", "const", "shared", "local", "param"]


@dataclass(frozen=True, eq=False)
class Value:
    """A register, variable, address, label or function. `~predicate` negates; `v[i]` is a lane."""

    _raw: bytes = field(repr=False)
    _program: Program = field(repr=False)  # alive, so that no later one takes its address

    def at(self, offset: int = 0) -> Value:
        """The memory `offset` bytes past this variable, or past this register's value."""
        if abs(offset) >= 2**63:
            raise PtxError(f"the offset {offset} does not fit 64 bits")
        return Value(self._program.at(self._raw, offset), self._program)

    def __invert__(self) -> Value:
        return Value(self._program.not_(self._raw), self._program)

    def __getitem__(self, lane: int) -> Value:
        if not 0 <= lane < 4:
            raise IndexError(f"no vector has a lane {lane}")
        return Value(self._program.lane(self._raw, lane), self._program)

    def __bool__(self) -> bool:
        raise PtxError("a value is known only on the device; use `with builder.if_(...)`")


Operand = Value | float


def _raw(operand: Operand | None) -> bytes | float | None:
    if isinstance(operand, Value):
        return operand._raw
    if operand is None:
        return None
    if not isinstance(operand, numbers.Real):
        raise PtxError(f"a {type(operand).__name__} is not an operand")
    if not isinstance(operand, numbers.Integral):
        return float(operand)
    whole = int(operand)
    if not -(2**63) <= whole < 2**64:
        raise PtxError(f"{whole} does not fit 64 bits")
    return whole


def _several(operands: Sequence[Operand]) -> list[bytes | float | None]:
    return list(map(_raw, operands))


def _enum(name: str, among: Any = Type) -> int:
    if name not in get_args(among):
        raise PtxError(f"{name!r} is not one of {', '.join(get_args(among))}")
    return get_args(among).index(name)


class Builder:
    """One PTX program. Kernels, functions, loops and branches are `with` blocks."""

    def __init__(self) -> None:
        self._program = Program()

    def _value(self, raw: bytes) -> Value:
        return Value(raw, self._program)

    @contextmanager
    def _block(self, begin: Callable[..., bytes | None], *arguments: object) -> Iterator[Any]:
        """After an exception the block stays open, so the half-built program cannot render."""
        made = begin(*arguments)
        yield None if made is None else self._value(made)
        self._program.end()

    def render(self, target: str | None = None) -> str:
        """The program for a target such as "sm_90"; by default sm_75, which later GPUs run too."""
        return self._program.render(target or None)

    def require_version(self, major: int, minor: int) -> None:
        self._program.require_version(unsigned("major", major, 32), unsigned("minor", minor, 32))

    def kernel(self, name: str) -> AbstractContextManager[None]:
        return self._block(self._program.kernel, name)

    def function(self, name: str, result: Type = "void") -> AbstractContextManager[Value]:
        return self._block(self._program.function, name, _enum(result))

    def extern(self, name: str, result: Type = "void", params: Sequence[Type] = ()) -> Value:
        return self._value(self._program.extern(name, _enum(result), bytes(map(_enum, params))))

    def param(self, type: Type, name: str) -> Value:
        return self._value(self._program.param(_enum(type), name))

    def call(self, function: Value, *args: Operand, result: Value | None = None) -> None:
        self._program.call(_raw(result), _raw(function), _several(args))

    def return_(self, value: Operand | None = None) -> None:
        self._program.return_(_raw(value))

    def register(self, type: Type, initial: Operand | None = None) -> Value:
        return self._value(self._program.register(_enum(type), _raw(initial)))

    def vector(self, type: Type, lanes: int | Sequence[Operand]) -> Value:
        """`lanes` is their number, or their initial values."""
        if isinstance(lanes, Sequence):
            return self._value(self._program.vector(_enum(type), len(lanes), _several(lanes)))
        return self._value(self._program.vector(_enum(type), unsigned("lanes", lanes, 32)))

    def release(self, register: Value) -> None:
        self._program.release(_raw(register))

    def special(self, name: str) -> Value:
        return self._value(self._program.special(name))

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
        return self._value(self._program.variable(*where, name, count, data))

    def op(self, opcode: str, *operands: Operand, when: Value | None = None) -> None:
        """Adds an instruction, which runs where the predicate `when` holds."""
        self._program.emit(_raw(when), opcode, _several(operands))

    def format(self, opcode: str, *operands: Operand, when: Value | None = None) -> str:
        """Renders one instruction without adding it."""
        return self._program.format(_raw(when), opcode, _several(operands))

    def raw(self, text: str, *operands: Operand) -> None:
        """Adds a line unchecked, with %0, %1... replaced by the operands."""
        self._program.raw(text, _several(operands))

    def label(self, hint: str | None = None) -> Value:
        return self._value(self._program.label(hint or None))

    def place(self, label: Value) -> None:
        self._program.place(_raw(label))

    def if_(self, predicate: Value) -> AbstractContextManager[None]:
        return self._block(self._program.if_, _raw(predicate))

    def else_(self) -> None:
        """Inside the block of an `if_`, begins its other branch."""
        self._program.else_()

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
        registers = [self._program.type_of(_raw(bound)) for bound in bounds]
        whole = all(isinstance(bound, Value | numbers.Integral) for bound in bounds)
        inferred = next(filter(None, registers), _enum("s32" if whole else "f32"))
        return self._block(
            self._program.loop, _enum(type) if type else inferred, *map(_raw, bounds)
        )

    def break_(self, when: Value | None = None) -> None:
        self._program.break_(_raw(when))

    def continue_(self, when: Value | None = None) -> None:
        self._program.continue_(_raw(when))
