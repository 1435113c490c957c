"""Makes templates on the device, and measures them there."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._memory import Buffer
from ._narrow import Side
from ._rows import (
    Band,
    Data,
    Fields,
    RowsSession,
    checked,
    intake,
    intake_list,
    matrix,
    per_row,
    wire_list,
    wire_rows,
)
from .errors import BadArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack

KNOT = np.dtype([("frequency", "<f8"), ("amplitude", "<f8"), ("phase", "<f8")])


class Norms(NamedTuple):
    """What `norms` leaves on the device, for each template and row of weights."""

    norm: Buffer
    """factor · Σ|h|²w, as float64."""
    scale: Buffer
    """factor / √norm, or 0 where the norm is 0, as float32 for `correlate`."""
    edges: Buffer | None
    """The edges of the bands, as uint32 for `band_sums`."""


def _band(options: Band, count: int) -> tuple[Fields, list[Any]]:
    fields: Fields = {**options}
    bounds = [per_row(name, fields.get(name), (count,), np.uint32) for name in ("kmin", "kmax")]
    for name, bound in zip(("kmin", "kmax"), bounds, strict=True):
        fields[name] = wire_list(name, bound, np.uint32)
    return fields, bounds


class TemplateSession(RowsSession):
    """A connection's ways to prepare templates."""

    def from_knots(
        self,
        knots: Data,
        starts: Data,
        length: int,
        *,
        spacing: float = 1.0,
        out: Buffer | None = None,
        **options: Unpack[Band],
    ) -> Buffer:
        """Templates of `length` bins, with amplitude and phase linear between their knots.

        `knots` holds KNOT records, of which template t has `knots[starts[t]:starts[t + 1]]`. Bin k
        lies at the frequency k · spacing.
        """
        records = knots if isinstance(knots, Buffer) else np.asarray(knots)
        if records.dtype != KNOT:
            raise BadArgumentError(f"knots must hold kiln.KNOT records, not {records.dtype}")
        if isinstance(knots, np.ma.MaskedArray) and any(np.ma.getmaskarray(knots).tobytes()):
            raise BadArgumentError("knots must not be masked; leave out those that are missing")
        bounds = intake_list("starts", starts)
        if len(bounds.shape) != 1 or not bounds.size:
            raise BadArgumentError("starts must be a list with one more value than the templates")
        if isinstance(bounds, Buffer):
            checked("starts", bounds, np.uint32)
        fields, _ = _band(options, bounds.size - 1)
        staged = self._stage("knots", records, KNOT, fields.get("stream"))
        shape = (bounds.size - 1, length)
        out = self._destination(out, shape, np.complex64)
        self._post(
            "from_knots",
            **fields,
            knots={**staged._wire(), "count": staged.size},
            starts=wire_list("starts", bounds, np.uint32),
            spacing=spacing,
            out=wire_rows(out.view(np.complex64, shape)),
        )
        return out

    def norms(
        self,
        templates: Data,
        weights: Data | None = None,
        *,
        factor: float = 1.0,
        bands: ArrayLike | None = None,
        out: Norms | None = None,
        **options: Unpack[Band],
    ) -> Norms:
        """Each template's weighted norm, and with `bands` its edges of equal power.

        `weights` is one row or several, such as the inverse noise spectrum of each segment. The
        results have the shape (templates, weights), without the axes that the inputs lack. `bands`
        is one count, or one for each template; shorter rows of edges repeat their last.
        """
        given = intake("templates", templates)
        bank, shape = matrix("templates", given), given.shape[:-1]
        fields, (kmin, kmax) = _band(options, len(bank))
        stream = fields.get("stream")
        partner = None
        if weights is not None:
            rows = intake("weights", weights)
            shape += rows.shape[:-1]
            if rows.dtype.kind == "c":
                raise BadArgumentError(f"weights must be real, not {rows.dtype}")
            if isinstance(rows, np.ndarray) and rows.dtype.kind != "f":
                rows = rows.astype(np.float64)
            partner = matrix("weights", rows)
            fields["weights"] = self._samples("weights", partner, stream)
        edges = None
        if bands is not None:
            counts: Any = per_row(
                "bands", np.asarray(intake_list("bands", bands)), (len(bank),), np.uint32
            )
            row = (int(np.max(counts, initial=1)) + 1,)
            edges = self._destination(out.edges if out else None, shape + row, np.uint32)
            fields["bands"] = wire_list("bands", counts, np.uint32)
        found = Norms(
            self._destination(out.norm if out else None, shape, np.float64),
            self._destination(out.scale if out else None, shape, np.float32),
            edges,
        )
        fields["templates"] = self._spectra(bank, Side("templates", kmin, kmax, partner), stream)
        self._post("norms", **fields, **found._asdict(), factor=factor)
        return found
