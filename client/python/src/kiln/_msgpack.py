"""Just enough MessagePack for `kiln_call`, so that NumPy stays the package's only need."""

import functools
import struct
from collections.abc import Callable
from typing import Any

from .errors import BadArgumentError

_BYTES = [bytes([byte]) for byte in range(256)]
_HEAD = struct.Struct(">BI").pack
_UNSIGNED = struct.Struct(">BQ").pack
_SIGNED = struct.Struct(">Bq").pack
_FLOAT = struct.Struct(">Bd").pack


def _head(short: int, long: int, count: int, short_limit: int = 16) -> bytes:
    return _BYTES[short | count] if count < short_limit else _HEAD(long, count)


def _integer(value: int) -> bytes:
    if not -(2**63) <= value < 2**64:
        raise BadArgumentError(f"{value} does not fit 64 bits")
    return _SIGNED(0xD3, value) if value < 0 else _UNSIGNED(0xCF, value)


def _text(value: str) -> bytes:
    text = value.encode()
    return _head(0xA0, 0xDB, len(text), 32) + text


@functools.lru_cache(1024)
def _key(key: object) -> bytes:
    if not isinstance(key, str):
        raise BadArgumentError(f"a name must be text, not {key!r}")
    return _text(key)


def pack(value: Any, convert: Callable[[Any], Any]) -> bytes:
    """Leaves out map entries that are None. `convert` translates every other type, subclasses too.

    Most of a launch's time goes here, hence the exact types, commonest first.
    """
    kind = type(value)
    if kind is int:
        return _BYTES[value] if 0 <= value < 128 else _integer(value)
    if kind is dict:
        entries = [_key(k) + pack(v, convert) for k, v in value.items() if v is not None]
        return _head(0x80, 0xDF, len(entries)) + b"".join(entries)
    if kind is list or kind is tuple:
        return _head(0x90, 0xDD, len(value)) + b"".join([pack(item, convert) for item in value])
    if scalar := _SCALARS.get(kind):
        return scalar(value)
    return pack(convert(value), convert)


_SCALARS: dict[type, Callable[[Any], bytes]] = {
    str: _text,
    float: lambda value: _FLOAT(0xCB, value),
    bytes: lambda value: _HEAD(0xC6, len(value)) + value,
    bool: lambda value: _BYTES[0xC2 + value],
    type(None): lambda _: _BYTES[0xC0],
}

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
# What follows each other first byte: a number, or a container's length.
_FOLLOWS = {
    first + step: (kind, struct.Struct(">" + code))
    for first, kind, codes in [
        (0xC4, "bin", "BHI"),
        (0xCA, "number", "fdBHIQbhiq"),
        (0xD9, "str", "BHI"),
        (0xDC, "array", "HI"),
        (0xDE, "map", "HI"),
    ]
    for step, code in enumerate(codes)
}


def _read(data: bytes, at: int) -> tuple[Any, int]:
    first = data[at]
    at += 1
    if first < 0x80 or first >= 0xE0:
        return first - (first >> 7 << 8), at
    if first in _CONSTANTS:
        return _CONSTANTS[first], at
    if first >= 0xC0:
        kind, layout = _FOLLOWS[first]
        (count,), at = layout.unpack_from(data, at), at + layout.size
    elif first >= 0xA0:
        kind, count = "str", first & 31
    else:
        kind, count = "array" if first >= 0x90 else "map", first & 15

    if kind == "number":
        return count, at
    if kind in ("bin", "str"):
        body = data[at : at + count]
        return body if kind == "bin" else body.decode(errors="replace"), at + count
    items = []
    for _ in range(count if kind == "array" else 2 * count):
        item, at = _read(data, at)
        items.append(item)
    return items if kind == "array" else dict(zip(items[::2], items[1::2], strict=True)), at


def unpack(data: bytes) -> Any:
    """`data` has been through the C library's checks."""
    return _read(data, 0)[0]
