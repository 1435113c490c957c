"""Correlation in the time domain."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from ._memory import Buffer
from ._output import DENSE, Dense, OutputSession, Records, choose_output
from ._peaks import Peaks, StoredPeaks
from ._rows import Data, Fields, Reduction, Rows, intake, per_row, wire_list
from .errors import BadArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Series(Reduction, total=False):
    mode: Literal["valid", "full"]
    normalize: bool
    shifts: Data | None
    weights: Data | None


def _bank_shape(signal: Rows, bank: Rows) -> tuple[int, ...]:
    """The templates' own dimension, which one template lacks."""
    if len(signal.shape) not in (1, 2):
        raise BadArgumentError(f"signal must have 1 or 2 dimensions, not the shape {signal.shape}")
    channels, extra = signal.shape[:-1], len(bank.shape) - len(signal.shape)
    if extra not in (0, 1) or bank.shape[extra:-1] != channels:
        one = ", ".join([*map(str, channels), "samples"])
        raise BadArgumentError(
            f"a signal of the shape {signal.shape} needs templates of ({one})"
            f" or (templates, {one}), not {bank.shape}"
        )
    return bank.shape[:extra]


def _row_length(samples: int, taps: int, fields: Fields) -> int:
    lags = max(samples + taps - 1, 0) if fields.get("mode") == "full" else abs(samples - taps) + 1
    if not fields.get("crop"):
        return lags
    start, stop = fields.get("start") or 0, fields.get("stop")
    return len(range(lags)[operator.index(start) : stop])


class SeriesSession(OutputSession):
    """A connection's correlation of series."""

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
        """`scipy.signal.correlate(signal, template, mode)` for each template; mode is "valid".

        `normalize` gives Pearson's coefficient instead. A NaN or a masked sample is a gap. A signal
        of (channels, samples) takes templates of (templates, channels, samples), and the channels
        are summed with `shifts` and `weights`, which broadcast against (templates, channels).
        """
        series, bank = intake("signal", signal), intake("templates", templates)
        shape = _bank_shape(series, bank)
        traces = (math.prod(shape), *series.shape[:-1])
        for name, each, held, sent in (
            ("scale", traces[:1], np.float32, np.float64),
            ("threshold", traces[:1], np.float32, np.float64),
            ("shifts", traces, np.int32, np.int32),
            ("weights", traces, np.float32, np.float64),
        ):
            options[name] = wire_list(name, per_row(name, options.get(name), each, held), sent)
        options["signal"] = self._samples("signal", series, options.get("stream"))
        options["templates"] = self._samples("templates", bank, options.get("stream"))
        if len(series.shape) == 1:
            del options["signal"]["count"]
        options["output"] = output = choose_output(output, options)
        if output in DENSE:
            length = _row_length(series.shape[-1], bank.shape[-1], options)
            out = self._dense_destination(output, out, (*shape, length))
        if output in DENSE or output == "none":
            self._post("correlate_time", **options, out=out)
            return out
        if out is None:
            return self._fetch_records("correlate_time", options, traces[0])
        return self._store_records("correlate_time", options, out)
