"""What the search asks of a bank, and the bank of plain arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._memory import Buffer
from ._checks import Floats, Integers, numbers, one_each, require
from ._segments import Segments, Workspace

_UPLOAD_BYTES = 2**24


class Bank(Protocol):
    """Anything with a length whose slices are templates. It may read or make them on demand."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Templates: ...


class Rows(Protocol):
    """A matrix or a list of rows. It is read a batch at a time, so it may stay in a file."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


class Made(NamedTuple):
    """A batch of templates on the device."""

    rows: Buffer
    kmin: Integers
    kmax: Integers
    unit: Floats
    """A template is `unit` times its row, which keeps the row within float32's range."""
    power: Floats
    """For each row and noise spectrum, the sum of |row|^2 * weight."""
    kept: tuple[Any, ...] = ()
    """Whatever the templates need later to find their edges."""


class Templates(ABC):
    """The base of TaylorF2, Knots and Arrays. Each template spans f_lower <= f < f_final."""

    def __init__(self, count: int, f_lower: ArrayLike, f_final: ArrayLike, first: int = 0) -> None:
        self.f_lower: Floats = one_each("f_lower", f_lower, count)
        self.f_final: Floats = one_each("f_final", f_final, count)
        ordered = (self.f_lower >= 0) & (self.f_lower < self.f_final)
        require(ordered, "template {} does not have 0 <= f_lower < f_final", first)

    def __len__(self) -> int:
        return len(self.f_lower)

    @abstractmethod
    def __getitem__(self, rows: slice, /) -> Templates: ...

    def _bins(self, segments: Segments) -> tuple[Integers, Integers]:
        return segments.first_bin_from(self.f_lower), segments.first_bin_from(self.f_final)

    @abstractmethod
    def _make(self, work: Workspace, rows: Buffer, first: int) -> Made:
        """Fills `rows`. `first` is the number that messages give the first template."""

    def _edges(
        self, work: Workspace, made: Made, template: Integers, noise: Integers, bands: Integers
    ) -> Integers:
        """Edges of equal power for some pairs of a template and a noise spectrum.

        A row with fewer bands than the widest repeats its last edge.
        """
        return measure_edges(work, made.rows, made.kmin, made.kmax, template, noise, bands)


class Arrays(Templates):
    """Templates given as rows of n // 2 + 1 bins, at the frequencies of the segments' own."""

    def __init__(
        self, spectra: Rows, *, f_lower: ArrayLike = 0.0, f_final: ArrayLike = np.inf
    ) -> None:
        super().__init__(len(spectra), f_lower, f_final)
        self.spectra = spectra

    def __getitem__(self, rows: slice) -> Arrays:
        return Arrays(self.spectra[rows], f_lower=self.f_lower[rows], f_final=self.f_final[rows])

    def _make(self, work: Workspace, rows: Buffer, first: int) -> Made:
        bins = work.segments.n // 2 + 1
        require(
            np.array([np.shape(row) == (bins,) for row in self.spectra[:]]),
            f"template {{}} is not a row of n // 2 + 1 = {bins} bins",
            first,
        )
        step = max(1, _UPLOAD_BYTES // (8 * bins))
        units = [
            write_rows(rows[at : at + step], self.spectra[at : at + step], first + at)
            for at in range(0, len(self), step)
        ]
        kmin, kmax = self._bins(work.segments)
        return Made(rows, kmin, kmax, np.concatenate(units), measure(work, rows, kmin, kmax))


def units_for(largest: Floats) -> Floats:
    """Powers of two, so that dividing by them changes no digit."""
    return np.ldexp(1.0, np.frexp(largest)[1])


def write_rows(rows: Buffer, spectra: ArrayLike, first: int) -> Floats:
    """Uploads spectra, and gives the unit of each."""
    narrow = getattr(spectra, "dtype", None) == np.complex64
    given = numbers("spectra", spectra, np.complex64 if narrow else np.complex128)
    parts = np.ascontiguousarray(given[:, : rows.shape[1]]).view(given.real.dtype)
    largest = np.maximum(parts.max(axis=1), -parts.min(axis=1)).astype(np.float64)
    require(np.isfinite(largest), "template {} is not finite", first)
    unit = units_for(largest)
    scaled = parts / unit.astype(parts.dtype)[:, None]
    rows.write(scaled.astype(np.float32, copy=False).view(np.complex64))
    return unit


def measure(work: Workspace, rows: Buffer, kmin: Integers, kmax: Integers) -> Floats:
    """The power of each row against each noise spectrum."""
    return work.gpu.norms(rows, work.weights, kmin=kmin, kmax=kmax).norm.read()


def measure_edges(
    work: Workspace,
    rows: Buffer,
    kmin: Integers,
    kmax: Integers,
    template: Integers,
    noise: Integers,
    bands: Integers,
) -> Integers:
    """As `Templates._edges`. Rows that no pair names get an empty band, and so cost nothing."""
    counts, named = np.ones(len(rows), np.int64), np.zeros(len(rows), bool)
    counts[template], named[template] = bands, True
    stop = np.where(named, kmax, kmin)
    edges = work.gpu.norms(rows, work.weights, bands=counts, kmin=kmin, kmax=stop).edges
    assert edges is not None
    found: Integers = edges.read()[template, noise].astype(np.int64)
    return found
