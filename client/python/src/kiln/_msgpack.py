"""Just enough MessagePack for `kiln_call`, so that NumPy stays the package's only need."""

import struct
from collections.abc import Callable
from typing import Any

from .errors import BadArgumentError

_HEAD = struct.Struct(">BI").pack
_UNSIGNED = struct.Struct(">BQ").pack
_SIGNED = struct.Struct(">Bq").pack
_FLOAT = struct.Struct(">Bd").pack


def _head(short: int, long: int, count: int, short_limit: int = 16) -> bytes:
    return bytes((short | count,)) if count < short_limit else _HEAD(long, count)


def _integer(value: int) -> bytes:
    if 0 <= value < 128:
        return bytes((value,))
    if not -(2**63) <= value < 2**64:
        raise BadArgumentError(f"{value} does not fit 64 bits")
    return _SIGNED(0xD3, value) if value < 0 else _UNSIGNED(0xCF, value)


def pack(value: Any, convert: Callable[[Any], Any]) -> bytes:
    """Leaves out map entries that are None. `convert` translates what has no MessagePack type."""
    if isinstance(value, str):
        text = value.encode()
        return _head(0xA0, 0xDB, len(text), 32) + text
    if isinstance(value, bool):
        return b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        return _integer(value)
    if isinstance(value, dict):
        entries = [pack(k, convert) + pack(v, convert) for k, v in value.items() if v is not None]
        return _head(0x80, 0xDF, len(entries)) + b"".join(entries)
    if isinstance(value, list | tuple):
        return _head(0x90, 0xDD, len(value)) + b"".join([pack(item, convert) for item in value])
    if isinstance(value, float):
        return _FLOAT(0xCB, value)
    if isinstance(value, bytes):
        return _HEAD(0xC6, len(value)) + value
    return b"\xc0" if value is None else pack(convert(value), convert)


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
