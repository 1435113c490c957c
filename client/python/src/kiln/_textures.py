"""Textures and surfaces, pitched copies and tensor maps. Axes are listed in NumPy's order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._device_arrays import is_device_array
from ._memory import Buffer, MemorySession
from ._session import Handle
from ._streams import Stream
from ._values import Shape, device_dtype, dimensions
from .errors import BadArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack

Filter = Literal["point", "linear"]
Address = Literal["clamp", "border", "wrap", "mirror"]
_CUBE_FACES = 6


class _Sampler(TypedDict, total=False):
    filter: Filter
    level_filter: Filter
    address: Address | Sequence[Address]
    border: float | Sequence[float]
    normalized: bool
    unit_range: bool


def _format(dtype: np.dtype[Any]) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}"


def _without_channels(shape: tuple[int, ...], channels: int) -> tuple[int, ...]:
    if channels == 1:
        return shape
    if shape[-1:] != (channels,):
        raise BadArgumentError(f"the last axis of {shape} does not hold {channels} channels")
    return shape[:-1]


class Texture:
    """An argument for a `cudaTextureObject_t`. It keeps its texels through a fault.

    `shape` is that of the array which `read` gives: layers and faces first, and channels last.
    """

    def __init__(
        self,
        session: TextureSession,
        number: int,
        like: Buffer | NDArray[Any],
        channels: int,
    ) -> None:
        self._session = session
        self._handle = Handle(session, number)
        self._stacked = 0  # how many leading axes count layers and faces
        self.shape: tuple[int, ...] = like.shape
        self.dtype: np.dtype[Any] = like.dtype
        self.channels = channels

    def _wire(self) -> dict[str, Any]:
        return {"texture": self._handle}

    def _plain_argument(self) -> tuple[Handle, bool] | None:
        """Lets a launch go without a round trip, unless it has to wait for another library."""
        return None if self._handle._uses and self._handle._is_lent() else (self._handle, False)

    def free(self) -> None:
        """Work already queued is not disturbed."""
        self._handle.free()

    def __enter__(self) -> Texture:
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def __repr__(self) -> str:
        return f"<kiln.Texture {self.dtype} {self.shape}>"

    def level(self, level: int) -> Surface:
        """One mipmap level. Each is half as long as the one before."""
        return Surface(self, level)

    @property
    def surface(self) -> Surface:
        return self.level(0)

    def write(self, data: ArrayLike | Buffer, *, stream: Stream | None = None) -> None:
        self.surface.write(data, stream=stream)

    def read(self, *, stream: Stream | None = None) -> NDArray[Any]:
        return self.surface.read(stream=stream)


@dataclass(frozen=True)
class Surface:
    """One level of a texture, and an argument for a `cudaSurfaceObject_t`."""

    texture: Texture
    level: int

    def _wire(self) -> dict[str, Any]:
        return {"surface": self.texture._handle, "level": self.level}

    def _plain_argument(self) -> tuple[Handle, bool] | None:
        """Only the daemon knows the other levels, and it refuses a view as a surface."""
        handle = self.texture._handle
        return None if self.level or handle._uses else (handle, True)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.texture.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        whole = self.texture
        halved = range(whole._stacked, len(whole.shape) - (whole.channels > 1))
        return tuple(
            max(n >> self.level, 1) if axis in halved else n for axis, n in enumerate(whole.shape)
        )

    def _region(self, origin: Sequence[int] = ()) -> dict[str, Any]:
        return {**self.texture._wire(), "level": self.level, "origin": origin}

    def _size(self) -> list[int]:
        """The bytes of a row, the rows, and the slices, as which layers and faces count."""
        texels = _without_channels(self.shape, self.texture.channels)
        stack, axes = texels[: self.texture._stacked], texels[self.texture._stacked :]
        depth, height, width = (1, 1, *axes)[-3:]
        return [
            width * self.texture.channels * self.dtype.itemsize,
            height,
            depth * math.prod(stack),
        ]

    def write(self, data: ArrayLike | Buffer, *, stream: Stream | None = None) -> None:
        """Copies a buffer of this shape and type, or converts an array as `Buffer.write` does."""
        session = self.texture._session
        if not isinstance(data, Buffer):
            staged = session.alloc(self.shape, self.dtype)
            staged.write(data, stream=stream)
            data = staged
        if (data.shape, data.dtype) != (self.shape, self.dtype):
            raise BadArgumentError(f"expected {self.dtype} {self.shape}, got {data!r}")
        session._copy(self._region(), data, self._size(), stream)

    def read(self, *, stream: Stream | None = None) -> NDArray[Any]:
        """A copy, taken after all earlier work, or after that of `stream`."""
        session = self.texture._session
        if stream is None:
            session.call("sync")
        with session.alloc(self.shape, self.dtype) as staged:
            session._copy(staged, self._region(), self._size(), stream)
            return staged.read(stream=stream)


def _block_in(
    side: Buffer | Texture | Surface, start: Shape | None, shape: tuple[int, ...]
) -> tuple[dict[str, Any], int]:
    """One end of `copy_region` as the protocol has it, and the bytes of an element."""
    origin = (0,) * len(shape) if start is None else dimensions(start)
    axes, rest = side.shape[: len(shape)], side.shape[len(shape) :]
    if not len(origin) == len(axes) == len(shape) or any(
        at < 0 or at + n > length for at, n, length in zip(origin, shape, axes, strict=True)
    ):
        raise BadArgumentError(f"a block of {shape} at {origin} does not fit in {side.shape}")
    element = math.prod(rest) * side.dtype.itemsize
    z, y, x = (0, 0, *origin)[-3:]
    if isinstance(side, Buffer):
        _, rows, width = (1, 1, *axes)[-3:]
        place = side._wire()
        offset = (place["offset"] or 0) + ((z * rows + y) * width + x) * element
        return {**place, "offset": offset, "pitch": width * element, "rows": rows}, element
    surface = side.surface if isinstance(side, Texture) else side
    _, rows, slices = surface._size()
    if (*(1, 1, *axes)[-3:-1], element) != (
        slices,
        rows,
        surface.texture.channels * side.dtype.itemsize,
    ):
        raise BadArgumentError(f"a block of {shape} does not name this texture's rows and slices")
    return surface._region([x * element, y, z]), element


class TextureSession(MemorySession):
    def _texture(
        self, like: Buffer | NDArray[Any], channels: int, texels: dict[str, Any], sampler: _Sampler
    ) -> Texture:
        fields: dict[str, Any] = dict(sampler)
        if "address" in sampler:
            address = sampler["address"]
            fields["address"] = [address] if isinstance(address, str) else list(address)[::-1]
        if "border" in sampler and np.ndim(sampler["border"]) == 0:
            fields["border"] = [sampler["border"]] * 4
        texels |= {"format": _format(like.dtype), "channels": channels}
        number = self.call("texture", texels=texels, sampler=fields)["texture"]
        return Texture(self, number, like, channels)

    def texture(
        self,
        data: ArrayLike | Buffer,
        dtype: DTypeLike | None = None,
        *,
        channels: int = 1,
        layered: bool = False,
        cubemap: bool = False,
        levels: int = 1,
        gather: bool = False,
        **sampler: Unpack[_Sampler],
    ) -> Texture:
        """A texture with a copy of `data`, whose axes are layers, faces, z, y, x and channels.

        Only x is always there. Further mipmap levels start as zero.
        """
        if is_device_array(data):
            data = self.upload(data, dtype)
        elif not isinstance(data, Buffer):
            data = np.asarray(data, dtype)
            data = data.astype(device_dtype(data.dtype), copy=False)
        elif dtype is not None and data.dtype != dtype:
            raise BadArgumentError(f"{data!r} is not converted; give it as {np.dtype(dtype)}")
        axes = _without_channels(data.shape, channels)
        stacked = layered + cubemap
        if cubemap and axes[stacked - 1 : stacked] != (_CUBE_FACES,):
            raise BadArgumentError(f"axis {stacked - 1} of {data.shape} does not hold six faces")
        texels = {
            "shape": axes[stacked:][::-1],
            "layers": axes[0] if layered and axes else None,
            "cubemap": cubemap,
            "levels": levels,
            "gather": gather,
        }
        texture = self._texture(data, channels, texels, sampler)
        texture._stacked = stacked
        texture.write(data)
        return texture

    def texture_view(
        self, buffer: Buffer, *, channels: int = 1, **sampler: Unpack[_Sampler]
    ) -> Texture:
        """A texture that reads a buffer in place, with `tex1Dfetch` or, given rows, `tex2D`."""
        texels = {"shape": _without_channels(buffer.shape, channels)[::-1], "view": buffer}
        texture = self._texture(buffer, channels, texels, sampler)
        texture._handle._uses = (buffer._memory,)
        return texture

    def _copy(self, to: object, source: object, size: list[int], stream: Stream | None) -> None:
        self.call("copy_region", to=to, **{"from": source}, size=size, stream=stream)

    def copy_region(
        self,
        to: Buffer | Texture | Surface,
        source: Buffer | Texture | Surface,
        shape: Shape,
        *,
        to_start: Shape | None = None,
        source_start: Shape | None = None,
        stream: Stream | None = None,
    ) -> None:
        """Copies a block. `shape` and the starts name up to three axes; the rest go whole."""
        shape = dimensions(shape)
        if not 1 <= len(shape) <= 3 or min(shape) < 0:
            raise BadArgumentError(f"a block has one to three lengths, none negative, not {shape}")
        to_region, element = _block_in(to, to_start, shape)
        source_region, _ = _block_in(source, source_start, shape)
        if (to.dtype, to.shape[len(shape) :]) != (source.dtype, source.shape[len(shape) :]):
            raise BadArgumentError(f"cannot copy the elements of {source!r} into {to!r}")
        if min(shape) and element:
            self._copy(to_region, source_region, [shape[-1] * element, *shape[-2::-1]], stream)

    def tensor_map(
        self,
        buffer: Buffer,
        box: Shape,
        *,
        format: str | None = None,
        steps: Shape | None = None,
        interleave: int = 0,
        swizzle: int = 0,
        l2_promotion: int = 0,
        fill_nan: bool = False,
    ) -> bytes:
        """An argument for a `CUtensorMap` of the buffer. It does not keep the buffer alive."""
        # The device only moves these bits, and knows no signed integers of their size.
        own = {"i8": "u8", "i16": "u16"}.get(_format(buffer.dtype), _format(buffer.dtype))
        if format is not None and f"{8 * buffer.dtype.itemsize}" not in format:
            raise BadArgumentError(f"the format {format} does not have the size of {buffer.dtype}")
        data: bytes = self.call(
            "tensor_map",
            **buffer._wire(),
            format=format or own,
            shape=buffer.shape[::-1],
            box=dimensions(box)[::-1],
            steps=None if steps is None else dimensions(steps)[::-1],
            interleave=interleave,
            swizzle=swizzle,
            l2_promotion=l2_promotion,
            fill_nan=fill_nan,
        )["data"]
        return data
