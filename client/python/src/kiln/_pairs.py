"""The pairs of spectra in one call, which can be cut into batches of templates."""

from __future__ import annotations

import numpy as np

from ._fft import remembered_length
from ._memory import Buffer
from ._narrow import Side
from ._rows import Data, Fields, Rows, intake, matrix, per_row, wire_list
from .errors import BadArgumentError

# The lists among the fields: their type in a buffer, and as bytes.
_LISTS = dict.fromkeys(("kmin", "kmax", "start", "stop"), ("u4", "u4"))
_LISTS |= dict.fromkeys(("scale", "threshold"), ("f4", "f8"))


def _length(bank: Rows, data: Rows) -> int:
    """The n that `fft` or `rfft` left with the longer rows. Their length alone cannot tell it."""
    first, second = remembered_length(bank), remembered_length(data)
    bins = max(bank.shape[-1], data.shape[-1])
    if first and second and first != second:
        raise BadArgumentError(
            f"the templates are transforms of {first} samples and the segments of {second}"
        )
    for n, rows in ((first, bank), (second, data)):
        if n and rows.shape[-1] == bins:
            return n
    raise BadArgumentError(
        f"n is needed, as rows of {bins} bins may be whole spectra (n={bins}) or one-sided ones"
        f" from rfft (n={2 * bins - 2}, or n={2 * bins - 1} for an odd number of samples)"
    )


class Pairs:
    """The checked inputs and fields of `correlate` or `band_sums`."""

    def __init__(self, templates: Data, segments: Data, fields: Fields) -> None:
        bank, data = intake("templates", templates), intake("segments", segments)
        if "c" not in (bank.dtype.kind, data.dtype.kind):
            raise BadArgumentError(
                "templates and segments are both real, but they must be spectra;"
                " correlate_time takes series in the time domain"
            )
        self.bank, self.data = matrix("templates", bank), matrix("segments", data)
        self.zipped = fields.get("pairing") == "zip"
        if self.zipped and len(self.bank) != len(self.data):
            raise BadArgumentError(
                f"pairing 'zip' needs as many templates as segments, got {len(self.bank)} and"
                f" {len(self.data)}"
            )
        self.per_template = 1 if self.zipped else len(self.data)
        self.bank_shape = bank.shape[:-1]
        self.shape = self.bank_shape + (() if self.zipped else data.shape[:-1])
        self.fields = {**fields}
        if fields.get("n") is None:
            self.fields["n"] = _length(self.bank, self.data)
        for name, (dtype, _) in _LISTS.items():
            rows = self.data if name in ("start", "stop") else self.bank
            shape = self.shape if name == "scale" else (len(rows),)
            self.fields[name] = per_row(name, fields.get(name), shape, dtype)
        if isinstance(scale := self.fields["scale"], Buffer | np.ndarray):
            shape = (len(self.bank), self.per_template)
            self.fields["scale"] = scale.reshape(shape)
        band = self.fields["kmin"], self.fields["kmax"]
        self.bank_side = Side("templates", *band, self.data)
        self.data_side = Side("segments", *band, self.bank)

    def batch_fields(self, batch: slice) -> Fields:
        """The fields for some of the templates, all but the rows themselves."""
        fields = {**self.fields}
        for name, (_, dtype) in _LISTS.items():
            follows = self.zipped or name not in ("start", "stop")
            if follows and isinstance(fields[name], Buffer | np.ndarray):
                fields[name] = fields[name][batch]
            fields[name] = wire_list(name, fields[name], dtype)
        if batch.start:
            fields.update(first_template=batch.start, first_segment=batch.start * self.zipped)
        return fields

    def row_length(self) -> int:
        """The samples in a row of a dense output."""
        n, start, stop = (self.fields[name] for name in ("n", "start", "stop"))
        if not self.fields.get("crop") or isinstance(start, Buffer) or isinstance(stop, Buffer):
            return int(n)
        first, end = 0 if start is None else start, n if stop is None else stop
        return int(np.max(np.subtract(end, first, dtype=np.float64), initial=0))
