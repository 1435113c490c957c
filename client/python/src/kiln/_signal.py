"""Correlation of spectra. Inputs are buffers, or arrays that are uploaded for the one call."""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from ._arguments import Callback
from ._fft import FftSession
from ._memory import Buffer
from ._output import DENSE, Dense, Records, choose_output
from ._pairs import Pairs
from ._peaks import PEAK, Peaks, StoredPeaks, join_peaks, stored_peaks
from ._rows import Band, Data, Fields, Reduction, checked, intake_list, wire_list
from ._series import SeriesSession
from ._streaming import SLOT_BYTES, stream_bank
from ._streams import Stream
from ._templates import KNOT, Norms, TemplateSession
from .errors import BadArgumentError, LimitError

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["KNOT", "PEAK", "Norms", "Peaks", "SignalSession", "StoredPeaks"]

_BATCH_PAIRS = 1 << 21  # whose records, scales or exponents fit one message


class _Pairing(Band, total=False):
    n: int | None
    pairing: Literal["all", "zip"]


class _Spectra(_Pairing, Reduction, total=False):
    stack: Literal["none", "power"]
    load: Callback | None
    store: Callback | None


class _Sums(_Pairing, total=False):
    scale: Data | None
    nonfinite: Literal["error", "skip"]


def _batch_size(pairs: Pairs, maxima: bool) -> int:
    """How many templates go into one request."""
    size, fields = max(len(pairs.bank), 1), pairs.fields
    if fields.get("load") or fields.get("store"):
        return size  # a callback's offsets run on through the whole request
    on_host = isinstance(pairs.bank, np.ndarray)
    if on_host:
        size = min(size, SLOT_BYTES // max(8 * pairs.bank.shape[-1], 1))
    if maxima or on_host or any(isinstance(x, np.ndarray) for x in (fields["scale"], pairs.data)):
        size = min(size, _BATCH_PAIRS // max(pairs.per_template, 1))
    return max(size, 1)


class SignalSession(SeriesSession, TemplateSession, FftSession):
    """A connection's signal processing. docs/correlate.md defines every option."""

    def _bank_batches(self, pairs: Pairs, size: int) -> Generator[Fields, None, None]:
        """The templates on the device, `size` at a time."""
        bank, stream = pairs.bank, pairs.fields.get("stream")
        shape = (2, size, bank.shape[-1])
        if isinstance(bank, np.ndarray) and bank.size * 8 > SLOT_BYTES and size < len(bank):
            pinned = self._pinned("bank", max(2 * SLOT_BYTES, 8 * math.prod(shape)))
            if pinned is not None:
                slots = pinned[: 8 * math.prod(shape)].view(np.complex64, shape)
                with self.alloc(shape, np.complex64) as resident, Stream(self, 0) as copies:
                    yield from stream_bank(bank, slots, resident, copies, pairs.bank_side)
                return
        for first in range(0, max(len(bank), 1), size):
            yield self._spectra(bank[first : first + size], pairs.bank_side, stream)

    def _batches(self, pairs: Pairs, size: int) -> Generator[tuple[slice, Fields], None, None]:
        """Each batch's templates and its request. Hold the lock."""
        stream, segments = pairs.fields.get("stream"), None
        with closing(self._bank_batches(pairs, size)) as batches:
            for i, templates in enumerate(batches):
                batch = slice(i * size, i * size + templates["count"])
                if segments is None or pairs.zipped:
                    rows = pairs.data[batch] if pairs.zipped else pairs.data
                    segments = self._spectra(rows, pairs.data_side, stream)
                fields = pairs.batch_fields(batch)
                yield batch, {**fields, "templates": templates, "segments": segments}

    def _correlate_dense(self, pairs: Pairs, out: Buffer | None) -> None:
        count, size = len(pairs.bank), _batch_size(pairs, maxima=False)
        with closing(self._batches(pairs, size)) as batches:
            for batch, fields in batches:
                if size >= count:
                    self._post("correlate", **fields, out=out)
                    continue
                rows = None if out is None else out.view(out.dtype, (count, -1))[batch]
                self.call("correlate", **fields, out=rows)
                # A later batch takes the place of these templates.
                self.call("sync", stream=fields.get("stream"))

    def _correlate_records(self, pairs: Pairs, rows: int, out: Buffer | None) -> Peaks | Buffer:
        """`rows` is how many each template has."""
        most, by_real = pairs.fields.get("max_peaks"), pairs.fields.get("by") == "real"
        if out is not None and checked("out", out, PEAK).size < (most or 0):
            raise BadArgumentError(f"out holds {out.size} records, but max_peaks is {most}")
        size = _batch_size(pairs, pairs.fields["output"] == "max")
        with closing(self._batches(pairs, size)) as batches:
            if out is not None and size >= len(pairs.bank):
                return self._store_records("correlate", next(batches)[1], out)
            lists = (
                self._fetch_records("correlate", fields, (batch.stop - batch.start) * rows)
                for batch, fields in batches
            )
            peaks = join_peaks(lists, most, by_real)
        if out is None:
            return peaks
        if len(peaks) > out.size:
            raise LimitError(
                f"{len(peaks)} records do not fit out, which holds {out.size};"
                " give max_peaks to keep the loudest"
            )
        stored = stored_peaks(out, len(peaks), peaks.total, peaks.nonfinite)
        stored.write(np.asarray(peaks), stream=pairs.fields.get("stream"))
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
        """Matched-filters spectra: one row each, or a matrix of rows.

        `n` is the transform's length, which only buffers from `fft` and `rfft` know themselves.
        `output` is "peaks" with a threshold and otherwise "max". `scale` broadcasts against
        (templates, segments). A bank in host memory may be larger than the device.
        """
        options["output"] = output = choose_output(output, options)
        pairs = Pairs(templates, segments, options)
        stacked = options.get("stack") == "power"
        with self._lock:
            if output not in DENSE and output != "none":
                return self._correlate_records(pairs, 1 if stacked else pairs.per_template, out)
            if output in DENSE:
                shape = pairs.bank_shape if stacked else pairs.shape
                out = self._dense_destination(output, out, (*shape, pairs.row_length()))
            self._correlate_dense(pairs, out)
        return out

    # fmt: off
    @overload
    def band_sums(self, templates: Data, segments: Data, peaks: Data, edges: Data, *,
                  out: None = None, **options: Unpack[_Sums]) -> NDArray[np.complex64]: ...
    @overload
    def band_sums(self, templates: Data, segments: Data, peaks: Data, edges: Data, *,
                  out: Buffer, **options: Unpack[_Sums]) -> Buffer: ...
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
        pairs = Pairs(templates, segments, options)
        records = peaks if isinstance(peaks, Buffer) else np.asarray(peaks)
        if records.dtype != PEAK:
            raise BadArgumentError(f"peaks must hold kiln.PEAK records, not {records.dtype}")
        bins = intake_list("edges", edges)
        per = {math.prod(pairs.shape): "pair", len(pairs.bank): "template", 1: "request"}
        if not bins.shape or math.prod(bins.shape[:-1]) not in per:
            raise BadArgumentError(
                f"edges {bins.shape} are not one row, or one per template or pair"
            )
        if isinstance(bins, Buffer):
            checked("edges", bins, np.uint32)
        shape, stream = (records.size, bins.shape[-1] - 1), options.get("stream")
        fields = pairs.batch_fields(slice(0, None))
        fields.update(
            templates=self._spectra(pairs.bank, pairs.bank_side, stream),
            segments=self._spectra(pairs.data, pairs.data_side, stream),
            peaks={**records._wire(), "count": records.size}
            if isinstance(records, Buffer)
            else records.tobytes(),
            edges=wire_list("edges", bins, np.uint32),
            edges_per=per[math.prod(bins.shape[:-1])],
            bands=shape[1],
        )
        if out is not None:
            self._post("band_sums", **fields, out=self._destination(out, shape, np.complex64))
            return out
        sums = self.call("band_sums", **fields)["sums"]
        return np.frombuffer(bytearray(sums), np.complex64).reshape(shape)
