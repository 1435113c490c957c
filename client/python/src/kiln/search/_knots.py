"""Templates given as knots of amplitude and phase, which the daemon expands."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._memory import Buffer
from .._templates import KNOT
from .._values import has_mask
from ..errors import BadArgumentError
from ._checks import Floats, Integers, numbers, require
from ._segments import Workspace
from ._templates import Made, Rows, Templates, units_for

_CURVE = np.dtype([("first", "u4"), ("stop", "u4"), ("kmin", "u4"), ("kmax", "u4")])


class Knots(Templates):
    """Templates h = amplitude * exp(i * phase), both linear between rising frequencies in hertz.

    Each argument has a row for each template, and rows may differ in length from one template to
    the next. A template is zero outside its knots.
    """

    def __init__(
        self,
        frequency: Rows,
        amplitude: Rows,
        phase: Rows,
        *,
        f_lower: ArrayLike = 0.0,
        f_final: ArrayLike = np.inf,
    ) -> None:
        if not len(frequency) == len(amplitude) == len(phase):
            raise BadArgumentError("frequency, amplitude and phase must have as many rows each")
        super().__init__(len(frequency), f_lower, f_final)
        self.frequency, self.amplitude, self.phase = frequency, amplitude, phase

    def __getitem__(self, rows: slice) -> Knots:
        curves = self.frequency[rows], self.amplitude[rows], self.phase[rows]
        return Knots(*curves, f_lower=self.f_lower[rows], f_final=self.f_final[rows])

    def _make(self, work: Workspace, rows: Buffer, first: int) -> Made:
        segments, (kmin, kmax) = work.segments, self._bins(work.segments)
        frequency, counts = _joined("frequency", self.frequency)
        amplitude, amplitudes = _joined("amplitude", self.amplitude)
        phase, phases = _joined("phase", self.phase)
        require(
            (counts == amplitudes) & (counts == phases),
            "template {} does not have as many frequencies as amplitudes and phases",
            first,
        )
        knots = upload_knots(work, [frequency, amplitude, phase], counts, first)

        # The daemon's `norms` would read every bin again, which takes longer than making it.
        curves = np.empty(len(self), _CURVE)
        curves["first"], curves["stop"] = knots.starts[:-1], knots.starts[1:]
        curves["kmin"], curves["kmax"] = kmin, kmax
        noises, total = len(segments.weights), len(knots.records)
        shared = (
            *(knots.records, total, work.put("curves", curves), segments.delta_f),
            *(work.weights, work.moments, segments.length, segments.padded),
            work.room("sums", (noises, total), np.float64),
        )
        stored = work.room("power", (len(self), noises), np.float64)
        work.kernel("knots.cu", "knot_power")((len(self), noises), (64,), (*shared, stored))
        power = stored.read()

        knots.expand(work, rows, kmin, kmax)
        return Made(rows, kmin, kmax, knots.unit, power, shared)

    def _edges(
        self, work: Workspace, made: Made, template: Integers, noise: Integers, bands: Integers
    ) -> Integers:
        wanted = work.put("wanted", np.stack([template, noise, bands], axis=1).astype(np.uint32))
        width = int(bands.max()) + 1
        edges = work.room("knot edges", (len(wanted), width), np.uint32)
        kernel = work.kernel("knots.cu", "knot_edges")
        kernel((len(wanted),), (32,), (*made.kept, wanted, width, edges))
        return edges.read().astype(np.int64)


class Uploaded(NamedTuple):
    """A batch's knots on the device. Template t has those from starts[t] to starts[t + 1]."""

    records: Buffer
    starts: Integers
    unit: Floats

    def expand(self, work: Workspace, rows: Buffer, kmin: Integers, kmax: Integers) -> None:
        length, spacing = work.segments.length, work.segments.delta_f
        work.gpu.from_knots(
            self.records, self.starts, length, spacing=spacing, kmin=kmin, kmax=kmax, out=rows
        )


def upload_knots(work: Workspace, curves: list[Floats], counts: Integers, first: int) -> Uploaded:
    """Takes all templates' frequencies, amplitudes and phases, each end to end.

    The daemon checks them too, but it cannot name a bad template by its place in the bank.
    """
    frequency, amplitude, phase = curves
    starts = np.concatenate([[0], np.cumsum(counts)])
    heads = starts[:-1][counts > 0]
    rising = np.ones(len(frequency), bool)
    np.greater(frequency[1:], frequency[:-1], out=rising[1:])
    rising[heads] = True
    finite = np.isfinite(frequency) & np.isfinite(amplitude) & np.isfinite(phase)
    for good, problem in (
        (finite, "a knot that is not finite"),
        (rising, "knots that do not rise"),
    ):
        if not good.all():
            template = starts.searchsorted(good.argmin(), "right") - 1
            raise BadArgumentError(f"template {first + template} has {problem}")

    largest = np.zeros(len(counts))
    largest[counts > 0] = np.maximum.reduceat(abs(amplitude), heads)
    unit = units_for(largest)
    records = np.empty(len(frequency), KNOT)
    records["frequency"], records["phase"] = frequency, phase
    np.multiply(amplitude, np.repeat(1 / unit, counts), out=records["amplitude"])
    return Uploaded(work.put("knots", records), starts, unit)


def _joined(name: str, curve: Rows) -> tuple[Floats, Integers]:
    """All the rows end to end, and the length of each."""
    rows = curve[:]
    if getattr(rows, "ndim", None) == 2:
        return numbers(name, rows).ravel(), np.full(len(rows), rows.shape[1])
    try:
        counts, joined = np.array([len(row) for row in rows]), np.concatenate(rows)
    except (TypeError, ValueError) as error:
        raise BadArgumentError(f"{name} must have a row of knots for each template") from error
    if isinstance(joined, np.ma.MaskedArray) and has_mask(list(rows)):
        raise BadArgumentError(f"{name} has masked values")
    if joined.ndim != 1:
        raise BadArgumentError(f"{name} must have one number for each knot")
    return numbers(name, joined), counts
