"""The search itself: batch after batch of templates is made, filtered and tested."""

from __future__ import annotations

import logging
import operator
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import errors
from .._connection import Connection
from .._peaks import Peaks
from ._checks import Floats, Integers, one_each, require
from ._segments import FAULTS, Segments, Workspace
from ._templates import Bank, Made, Templates

TRIGGER = np.dtype(
    [
        ("template", "i8"),
        ("segment", "i4"),
        ("index", "i4"),
        ("snr", "f4"),
        ("phase", "f4"),
        ("chisq", "f4"),
        ("bands", "i4"),
        ("sigmasq", "f8"),
    ]
)

MAX_BANDS = 4096
_MAX_BATCH = 8192  # short templates would otherwise make batches that seldom report progress
_MAX_SUMS = 2**20  # for each answer of band_sums
_ATTEMPTS = 5

_TOO_LARGE = (errors.OutOfMemoryError, errors.QuotaError, errors.LimitError)

_log = logging.getLogger("kiln.search")

Progress = Callable[[int, int], object]
BandCounts = Callable[[Integers], ArrayLike]


class Batch(NamedTuple):
    """The triggers of the templates `first` to `stop` of a bank."""

    first: int
    stop: int
    triggers: NDArray[np.void]


@dataclass(frozen=True)
class _Settings:
    thresholds: Floats
    clustering: dict[str, Any]
    bands: BandCounts
    chisq_threshold: float


def run(gpu: Connection, bank: Bank, segments: Segments, **options: Any) -> NDArray[np.void]:
    """Gives all TRIGGER records, ordered by template, segment and index. See `batches`."""
    found = [batch.triggers for batch in batches(gpu, bank, segments, **options)]
    return np.concatenate([np.empty(0, TRIGGER), *found])


def batches(
    gpu: Connection,
    bank: Bank,
    segments: Segments,
    *,
    threshold: ArrayLike,
    cluster: int | None = None,
    clustering: Literal["distance", "blocks"] = "distance",
    bands: ArrayLike | BandCounts = 16,
    chisq_threshold: float = 0,
    first: int = 0,
    memory: int = 2**32,
    progress: Progress | bool = True,
) -> Generator[Batch, None, None]:
    """Searches every segment for every template from number `first` on, a batch at a time.

    A trigger is a sample whose signal-to-noise ratio is above `threshold` and that survives
    clustering over `cluster` samples. Those above `chisq_threshold` are given a chi-squared over
    `bands` bands of equal power. `memory` bounds the bytes of templates on the device.
    """
    total = len(bank)
    thresholds = one_each("threshold", threshold, total)
    require(thresholds >= 0, "the threshold of template {} is negative or NaN")
    if not 0 <= first <= total:
        raise errors.BadArgumentError(f"first is {first}, but the bank has {total} templates")
    if clustering not in ("distance", "blocks"):
        raise errors.BadArgumentError(f"clustering is 'distance' or 'blocks', not {clustering!r}")
    counts = bands if callable(bands) else one_each("bands", bands, total, np.int64).__getitem__
    rule = {"cluster": cluster, "clustering": clustering} if cluster else {}
    settings = _Settings(thresholds, rule, counts, chisq_threshold)
    report = _ProgressLine(first) if progress is True else progress
    fitting = operator.index(memory) // (8 * segments.length)
    work = Workspace(gpu, segments, max(1, min(fitting, total - first, _MAX_BATCH)))
    faults = 0
    try:
        while first < total:
            stop = min(first + work.capacity, total)
            try:
                triggers = _search(work, bank[first:stop], first, settings)
            except FAULTS as error:
                faults += 1
                if faults == _ATTEMPTS:
                    raise
                _log.warning("repeating templates %d to %d: %s", first, stop - 1, error)
                # An upload may have been among the lost work, so everything is sent again.
                work.free()
            except _TOO_LARGE as error:
                if stop - first == 1:
                    raise
                _log.info("halving the batch of %d templates: %s", stop - first, error)
                work.free()
                work.capacity = (stop - first) // 2
            else:
                if report:
                    report(stop, total)
                yield Batch(first, stop, triggers)
                first, faults = stop, 0
    finally:
        work.free()


def _search(
    work: Workspace, templates: Templates, first: int, settings: _Settings
) -> NDArray[np.void]:
    if not isinstance(templates, Templates):
        raise errors.BadArgumentError(
            f"a bank is a TaylorF2, Knots or Arrays, not a {type(templates).__name__};"
            " search.Arrays takes spectra"
        )
    segments, count = work.segments, len(templates)
    rows = work.room("rows", (count, segments.length), np.complex64)
    made = templates._make(work, rows, first)
    segments.require_sound(made.kmin, made.kmax, first)
    require(
        (made.power > 0) & (made.kmin < made.kmax)[:, None],
        "template {} has no power at the frequencies that are searched",
        first,
    )
    power = 4 * segments.delta_f * made.power[:, segments.noise]
    scale = 4 * segments.delta_f / np.sqrt(power)
    pairs: dict[str, Any] = {"n": segments.n, "kmin": made.kmin, "kmax": made.kmax, "scale": scale}

    thresholds = settings.thresholds[first : first + count]
    peaks: Peaks = work.gpu.correlate(
        made.rows,
        work.weighted,
        **pairs,
        start=segments.start,
        stop=segments.stop,
        threshold=thresholds[0] if (thresholds == thresholds[0]).all() else thresholds,
        **settings.clustering,
    )

    template, segment = peaks["template"], peaks["segment"]
    triggers = np.zeros(len(peaks), TRIGGER)
    triggers["template"] = template.astype(np.int64) + first
    triggers["segment"], triggers["index"] = segment, peaks["index"]
    triggers["snr"], triggers["phase"] = np.abs(peaks["z"]), np.angle(peaks["z"])
    unit = made.unit[template] / np.sqrt(segments.level[segments.noise[segment]])
    triggers["sigmasq"] = power[template, segment] * unit**2

    loud = triggers["snr"] > settings.chisq_threshold
    triggers["bands"][loud] = _band_counts(settings.bands, triggers["template"][loud])
    triggers["chisq"] = np.nan
    if (tested := triggers["bands"] > 0).any():
        bands = triggers["bands"][tested].astype(np.int64)
        triggers["chisq"][tested] = _chisq(work, templates, made, peaks[tested], bands, pairs)
    return triggers


def _band_counts(bands: BandCounts, template: Integers) -> Integers:
    """Asks once for each template that has a trigger, since the answer may be costly."""
    if not len(template):
        return template
    distinct, place = np.unique(template, return_inverse=True)
    counts = one_each("bands", bands(distinct), len(distinct), np.int64)
    for number in distinct[(counts < 0) | (counts > MAX_BANDS)]:
        raise errors.BadArgumentError(f"template {number} does not have 0 to {MAX_BANDS} bands")
    return counts[place]


def _chisq(
    work: Workspace,
    templates: Templates,
    made: Made,
    peaks: NDArray[np.void],
    bands: Integers,
    pairs: dict[str, Any],
) -> Floats:
    """p * sum(|b|^2) - |sum(b)|^2 for each peak, where b are its parts in p bands."""
    segments, widest = work.segments, int(bands.max())
    template, segment = peaks["template"].astype(np.int64), peaks["segment"]
    distinct, one = np.unique(template * len(segments) + segment, return_index=True)
    edges = np.zeros((len(templates) * len(segments), widest + 1), np.uint32)
    edges[distinct] = templates._edges(
        work, made, template[one], segments.noise[segment[one]], bands[one]
    )
    stored = work.put("edges", edges)
    chisq, step = np.empty(len(peaks)), _MAX_SUMS // widest
    for at in range(0, len(peaks), step):
        part = slice(at, at + step)
        sums = work.gpu.band_sums(made.rows, work.weighted, peaks[part], stored, **pairs)
        b = sums.astype(np.complex128)
        chisq[part] = bands[part] * (b.real**2 + b.imag**2).sum(axis=1) - abs(b.sum(axis=1)) ** 2
    return chisq


class _ProgressLine:
    """Keeps one line current on a terminal. A log gets a line every half minute."""

    def __init__(self, first: int) -> None:
        self._first = first
        self._began = self._shown = monotonic()
        self._terminal = sys.stderr.isatty()

    def __call__(self, done: int, total: int) -> None:
        now = monotonic()
        closing = done == total and self._shown > self._began
        if not closing and now - self._shown < (0.5 if self._terminal else 30):
            return
        self._shown = now
        rate = (done - self._first) / (now - self._began)
        line = f"{done:,} of {total:,} templates, {rate:,.0f} a second"
        line += f", {(total - done) / rate:.0f} s left" if done < total else ""
        if self._terminal:
            print(f"\r{line}\033[K", end="\n" if closing else "", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)
