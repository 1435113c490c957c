"""Correlation and FFTs. Inputs are buffers, or arrays that are uploaded for the one call."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._arguments import Callback
from ._memory import Buffer, MemorySession, Shape, dimensions
from ._streams import Stream
from .errors import BadArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack

PEAK = np.dtype([("template", "<u4"), ("segment", "<u4"), ("index", "<u4"), ("z", "<c8")])

Data = Buffer | ArrayLike
Records = Literal["max", "peaks"]
Dense = Literal["complex", "power", "half", "real"]
# Each dense output's type, and the shape of one sample.
_DENSE: dict[str, tuple[DTypeLike, tuple[int, ...]]] = {
    "complex": (np.complex64, ()),
    "power": (np.float32, ()),
    "half": (np.float16, (2,)),
    "real": (np.float32, ()),
}
_DEFAULT_MAX_PEAKS = 2**20
_INLINE_VALUES = 4096  # longer lists of scales travel in a buffer
_SQUARE_SAFE = 1e19  # beyond this, or its inverse, a product of two leaves float32's range


class Peaks(np.ndarray[Any, np.dtype[np.void]]):
    """An array of PEAK records. The counts describe the request, so slices keep them."""

    total = 0
    """The peaks found, before the cut to `max_peaks`."""
    nonfinite = 0
    """The pairs with a NaN or infinity in the window, which give no records."""

    def __array_finalize__(self, source: object) -> None:
        vars(self).update(getattr(source, "__dict__", {}))

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return np.asarray(item) if isinstance(key, str) else item

    def __reduce__(self) -> tuple[Any, ...]:
        return make_peaks, (np.asarray(self), self.total, self.nonfinite)


def make_peaks(records: NDArray[np.void], total: int, nonfinite: int) -> Peaks:
    peaks = records.view(Peaks)
    peaks.total, peaks.nonfinite = total, nonfinite
    return peaks


class StoredPeaks(Buffer):
    """The part of `out` that received PEAK records, with the counts that Peaks has."""

    total = 0
    nonfinite = 0


class _Queued(TypedDict, total=False):
    stream: Stream | None
    timeout_ms: int | None


class _Pairs(_Queued, total=False):
    n: int
    pairing: Literal["all", "zip"]
    kmin: Data | None
    kmax: Data | None
    scale: Data | None


class _Search(_Queued, total=False):
    threshold: float | None
    cluster: int | None
    max_peaks: int | None
    path: Literal["auto", "fused", "cufft"]


class _Spectra(_Pairs, _Search, total=False):
    start: Data | None
    stop: Data | None
    load: Callback | None
    store: Callback | None


class _Series(_Search, total=False):
    mode: Literal["valid", "full"]
    scale: Data | None


class _Transform(_Queued, total=False):
    load: Callback | None
    store: Callback | None
    path: Literal["auto", "separate"]


def _array_or_buffer(data: Data) -> Buffer | NDArray[Any]:
    return data if isinstance(data, Buffer) else np.asarray(data)


def _checked(name: str, buffer: Buffer, dtype: DTypeLike, count: int | None = None) -> Buffer:
    """The daemon knows neither a buffer's type nor where a view ends."""
    if buffer.dtype != dtype:
        raise BadArgumentError(f"{name} must hold {np.dtype(dtype)}, not {buffer.dtype}")
    if count is not None and buffer.size != count:
        raise BadArgumentError(f"{name} must hold {count} values, not {buffer.size}")
    return buffer


def _rows(name: str, buffer: Buffer) -> dict[str, Any]:
    if len(buffer.shape) not in (1, 2):
        raise BadArgumentError(f"{name} must have 1 or 2 dimensions, not the shape {buffer.shape}")
    return {**buffer._wire(), "count": math.prod(buffer.shape[:-1]), "length": buffer.shape[-1]}


def _indices(fields: dict[str, Any], names: tuple[str, str], count: int) -> None:
    for name in names:
        if isinstance(fields.get(name), Buffer):
            _checked(name, fields[name], np.uint32, count)


def _default_output(fields: dict[str, Any]) -> Records:
    return "max" if fields.get("threshold") is None else "peaks"


def _warn_of_narrowing(name: str, array: NDArray[Any]) -> None:
    largest = float(np.abs(array).max(initial=0))
    if 0 < largest < 1 / _SQUARE_SAFE or _SQUARE_SAFE < largest < math.inf:
        message = f"{name}: values up to {largest:.1e} leave float32's range once multiplied"
        warnings.warn(f"{message}; rescale them", RuntimeWarning, stacklevel=2)


class SignalSession(MemorySession):
    """A connection's signal processing. docs/correlate.md defines every option."""

    def _stage(self, name: str, data: Data, dtype: DTypeLike, stream: Stream | None) -> Buffer:
        array = _array_or_buffer(data)
        if isinstance(array, Buffer):
            return _checked(name, array, dtype)
        if not np.can_cast(array.dtype, dtype, "same_kind"):
            raise BadArgumentError(
                f"{name} must convert to {np.dtype(dtype)}, not be {array.dtype}"
            )
        if array.dtype.kind in "fc" and not np.can_cast(array.dtype, dtype):
            _warn_of_narrowing(name, array)
        buffer = self.alloc(array.shape, dtype)
        buffer.write(array, stream=stream)
        return buffer

    def _scales(self, fields: dict[str, Any], shape: tuple[int, ...]) -> None:
        scale, count = fields.get("scale"), math.prod(shape)
        if isinstance(scale, Buffer):
            _checked("scale", scale, np.float32, count)
        elif scale is not None and np.ndim(scale):
            scale = np.asarray(scale, np.float64)
            try:
                flat = scale if scale.shape == (count,) else np.broadcast_to(scale, shape).ravel()
            except ValueError:
                raise BadArgumentError(f"a scale of {scale.shape} does not suit {shape}") from None
            fields["scale"] = flat
            if count > _INLINE_VALUES:
                fields["scale"] = self._stage(
                    "scale", flat.astype("f4"), "f4", fields.get("stream")
                )

    def _pairs(self, templates: Data, segments: Data, fields: dict[str, Any]) -> tuple[int, ...]:
        """Completes the fields that describe the pairs, and gives the pairs' shape."""
        stream = fields.get("stream")
        bank = self._stage("templates", templates, np.complex64, stream)
        data = self._stage("segments", segments, np.complex64, stream)
        fields.update(templates=_rows("templates", bank), segments=_rows("segments", data))
        if "n" not in fields and bank.shape[-1] != data.shape[-1]:
            raise BadArgumentError("n is needed where templates and segments differ in length")
        fields.setdefault("n", data.shape[-1])
        shape = bank.shape[:-1] + (() if fields.get("pairing") == "zip" else data.shape[:-1])
        _indices(fields, ("kmin", "kmax"), fields["templates"]["count"])
        _indices(fields, ("start", "stop"), fields["segments"]["count"])
        self._scales(fields, shape)
        return shape

    def _destination(self, out: Buffer | None, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        if out is None:
            return self.alloc(shape, dtype)
        return _checked("out", out, dtype, math.prod(shape))

    def _search(
        self, method: str, fields: dict[str, Any], out: Buffer | None, shape: tuple[int, ...]
    ) -> Peaks | Buffer | None:
        output = fields["output"]
        if output in _DENSE:
            dtype, sample = _DENSE[output]
            out = self._destination(out, shape + sample, dtype)
        if output in _DENSE or output == "none":
            self._post(method, **fields, out=out)
            return out
        if out is None:
            result = self.call(method, **fields)
            records = np.frombuffer(bytearray(result["peaks"]), PEAK)
            return make_peaks(records, result["total"], result["nonfinite"])
        room, asked = _checked("out", out, PEAK).size, fields.get("max_peaks")
        if asked is not None and asked > room:
            raise BadArgumentError(f"out holds {room} records, but max_peaks is {asked}")
        fields["max_peaks"] = min(room, _DEFAULT_MAX_PEAKS) if asked is None else asked
        result = self.call(method, **fields, out=out)
        stored = StoredPeaks(out._memory, out._offset, (result["count"],), PEAK)
        stored.total, stored.nonfinite = result["total"], result["nonfinite"]
        return stored

    # fmt: off
    @overload
    def correlate(self, templates: Data, segments: Data, *, output: Records | None = None,
                  out: None = None, **options: Unpack[_Spectra]) -> Peaks: ...
    @overload
    def correlate(self, templates: Data, segments: Data, *, output: Records | None = None,
                  out: Buffer, **options: Unpack[_Spectra]) -> StoredPeaks: ...
    @overload
    def correlate(self, templates: Data, segments: Data, *, output: Dense,
                  out: Buffer | None = None, **options: Unpack[_Spectra]) -> Buffer: ...
    @overload
    def correlate(self, templates: Data, segments: Data, *, output: Literal["none"],
                  **options: Unpack[_Spectra]) -> None: ...
    # fmt: on
    def correlate(
        self,
        templates: Data,
        segments: Data,
        *,
        output: str | None = None,
        out: Buffer | None = None,
        **options: Any,
    ) -> Peaks | Buffer | None:
        """Matched-filters complex64 spectra: one row each, or a matrix of rows.

        `output` is "peaks" with a threshold and otherwise "max". `n` is by default the rows'
        length, so one-sided spectra need it. `scale` broadcasts against (templates, segments).
        """
        shape = self._pairs(templates, segments, options)
        options["output"] = output or _default_output(options)
        return self._search("correlate", options, out, (*shape, options["n"]))

    # fmt: off
    @overload
    def correlate_time(self, signal: Data, templates: Data, *, output: Records | None = None,
                       out: None = None, **options: Unpack[_Series]) -> Peaks: ...
    @overload
    def correlate_time(self, signal: Data, templates: Data, *, output: Records | None = None,
                       out: Buffer, **options: Unpack[_Series]) -> StoredPeaks: ...
    @overload
    def correlate_time(self, signal: Data, templates: Data, *, output: Dense,
                       out: Buffer | None = None, **options: Unpack[_Series]) -> Buffer: ...
    # fmt: on
    def correlate_time(
        self,
        signal: Data,
        templates: Data,
        *,
        output: str | None = None,
        out: Buffer | None = None,
        **options: Any,
    ) -> Peaks | Buffer | None:
        """`scipy.signal.correlate(signal, template, mode)` for each template; mode is "valid"."""
        signal, templates = _array_or_buffer(signal), _array_or_buffer(templates)
        real = "c" not in (signal.dtype.kind, templates.dtype.kind)
        dtype, stream = np.float32 if real else np.complex64, options.get("stream")
        if len(signal.shape) != 1:
            raise BadArgumentError(f"signal must have 1 dimension, not the shape {signal.shape}")
        series = self._stage("signal", signal, dtype, stream)
        bank = self._stage("templates", templates, dtype, stream)
        options.update(signal={**series._wire(), "length": len(series)}, real=real)
        options.update(
            templates=_rows("templates", bank), output=output or _default_output(options)
        )
        self._scales(options, bank.shape[:-1])
        taps, full = bank.shape[-1], options.get("mode") == "full"
        length = max(len(series) + taps - 1, 0) if full else abs(len(series) - taps) + 1
        return self._search("correlate_time", options, out, (*bank.shape[:-1], length))

    # fmt: off
    @overload
    def band_sums(self, templates: Data, segments: Data, peaks: Data, edges: Data, *,
                  out: None = None, **options: Unpack[_Pairs]) -> NDArray[np.complex64]: ...
    @overload
    def band_sums(self, templates: Data, segments: Data, peaks: Data, edges: Data, *,
                  out: Buffer, **options: Unpack[_Pairs]) -> Buffer: ...
    # fmt: on
    def band_sums(
        self,
        templates: Data,
        segments: Data,
        peaks: Data,
        edges: Data,
        *,
        out: Buffer | None = None,
        **options: Any,
    ) -> NDArray[np.complex64] | Buffer:
        """Each peak's z split by band, as (peaks, bands).

        `edges` is one row of bins, or a row for each template, or a row for each pair.
        """
        pairs = math.prod(self._pairs(templates, segments, options))
        peaks, edges = _array_or_buffer(peaks), _array_or_buffer(edges)
        if peaks.dtype != PEAK:
            raise BadArgumentError(f"peaks must hold kiln.PEAK records, not {peaks.dtype}")
        per = {pairs: "pair", options["templates"]["count"]: "template", 1: "request"}
        if not edges.shape or math.prod(edges.shape[:-1]) not in per:
            raise BadArgumentError(
                f"edges {edges.shape} are not one row, or one per template or pair"
            )
        shape = (peaks.size, edges.shape[-1] - 1)
        options.update(
            peaks={**peaks._wire(), "count": peaks.size}
            if isinstance(peaks, Buffer)
            else peaks.tobytes(),
            edges=_checked("edges", edges, np.uint32)
            if isinstance(edges, Buffer)
            else edges.ravel(),
            edges_per=per[math.prod(edges.shape[:-1])],
            bands=shape[1],
        )
        if out is not None:
            self._post("band_sums", **options, out=self._destination(out, shape, np.complex64))
            return out
        sums = self.call("band_sums", **options)["sums"]
        return np.frombuffer(bytearray(sums), np.complex64).reshape(shape)

    def _transform(
        self, kind: str, data: Data, rank: int, out: Buffer | None, fields: dict[str, Any]
    ) -> Buffer:
        data = _array_or_buffer(data)
        if not 1 <= rank <= len(data.shape):
            raise BadArgumentError(f"cannot transform {rank} dimensions of the shape {data.shape}")
        double = data.dtype.type in (np.float64, np.complex128)
        reals, complexes = ("f8", "c16") if double else ("f4", "c8")
        batch, given = data.shape[:-rank], data.shape[-rank:]
        shape = fields.setdefault("shape", given)
        halved = (*shape[:-1], shape[-1] // 2 + 1)
        if kind == "c2r" and given != halved:
            raise BadArgumentError(f"{shape} real samples come from {halved} bins, not {given}")
        source = self._stage(
            "data", data, reals if kind == "r2c" else complexes, fields.get("stream")
        )
        made = batch + (halved if kind == "r2c" else shape)
        out = self._destination(out, made, reals if kind == "c2r" else complexes)
        fields.update(type=kind, precision="double" if double else "single", batch=math.prod(batch))
        self._post("fft", **fields, input=source, out=out)
        return out

    def fft(
        self, data: Data, *, rank: int = 1, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """Transforms the last `rank` dimensions, in double precision if the data has it."""
        return self._transform("c2c", data, rank, out, {**options})

    def ifft(
        self, data: Data, *, rank: int = 1, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """The inverse of `fft` without the 1/n: NumPy's norm="forward"."""
        return self._transform("c2c", data, rank, out, {**options, "inverse": True})

    def rfft(
        self, data: Data, *, rank: int = 1, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """`fft` of real samples, with n // 2 + 1 bins in the last dimension."""
        return self._transform("r2c", data, rank, out, {**options})

    def irfft(
        self, data: Data, shape: Shape, *, out: Buffer | None = None, **options: Unpack[_Transform]
    ) -> Buffer:
        """The inverse of `rfft` without the 1/n. `shape` is that of one real transform."""
        shape = dimensions(shape)
        return self._transform("c2r", data, len(shape), out, {**options, "shape": shape})
