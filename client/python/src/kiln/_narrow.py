"""Converts float64 spectra to the float32 that the daemon takes, without losing what matters.

A row is divided by a power of two, which the daemon multiplies back, so that all its bins lie
within float32's range. Where they span more than that, as in the tails of a Gaussian filter, the
faintest become zero. That is harmless unless the other side is silent wherever the row is loud, and
then the row is refused.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._device_arrays import DeviceArray
from ._memory import Buffer
from .errors import BadArgumentError

Rows = Buffer | DeviceArray | NDArray[Any]
Exponents = NDArray[np.int32]

_OCTAVES = 124  # float32 keeps all its digits within this many on either side of 1
# A product of bins within these shares of their rows' largest outweighs all that is lost.
_LOUD, _AUDIBLE = 2.0**-100, 2.0**-90


def is_wide(dtype: np.dtype[Any]) -> bool:
    """Whether the type holds values beyond float32's range."""
    return dtype.kind in "fc" and not np.can_cast(dtype, np.complex64)


def _on_host(values: Any) -> NDArray[Any]:
    if isinstance(values, Buffer):
        return values.read()
    return values.to_host() if isinstance(values, DeviceArray) else np.asarray(values)


def _sizes(values: NDArray[Any]) -> NDArray[Any]:
    """Each bin's larger part, or zero where it is not finite."""
    sizes = np.maximum(abs(values.real), abs(values.imag))
    return np.where(np.isfinite(sizes), sizes, 0)


def _bound(value: Any, pick: Any) -> int | None:
    if value is None or isinstance(value, Buffer) or not np.size(value):
        return None
    return max(int(pick(value)), 0) if np.isfinite(pick(value)) else None


class Side:
    """One input's place in a call: the templates' bands, and the rows that it is multiplied by."""

    def __init__(self, name: str, kmin: Any, kmax: Any, partner: Rows | None) -> None:
        self.name = name
        self.bins = slice(_bound(kmin, np.min), _bound(kmax, np.max))
        """Those that some template's band may hold."""
        self._bounds, self._given_partner = (kmin, kmax), partner

    @functools.cached_property
    def _shared_bins(self) -> slice:
        kmin, kmax = (None if bound is None else _on_host(bound) for bound in self._bounds)
        return slice(_bound(kmin, np.max), _bound(kmax, np.min))

    @functools.cached_property
    def _partner(self) -> list[tuple[NDArray[Any], float]]:
        """Its rows, each with the least size of an audible bin."""
        rows: Any = [] if self._given_partner is None else _on_host(self._given_partner)
        return [(row, _AUDIBLE * float(_sizes(row[self.bins]).max(initial=0))) for row in rows]

    def check_loss(self, row: NDArray[Any]) -> None:
        """Refuses a row whose faintest bins are lost, if those may matter."""
        sizes = _sizes(row)
        loud = np.arange(len(row))[self._shared_bins]
        loud = loud[sizes[loud] >= _LOUD * sizes[self.bins].max()]
        # The first bin nearly always settles it.
        if not loud.size or not all(
            any(
                _sizes(other[bins[bins < len(other)]]).max(initial=0) >= audible
                for bins in (loud[:1], loud)
            )
            for other, audible in self._partner
        ):
            raise BadArgumentError(
                f"the bins of a row of {self.name} span more than float32's range, and the faintest"
                " may matter; set those that do not to zero"
            )


def _spans(sizes: NDArray[Any]) -> tuple[int, int]:
    """The octaves of the smallest size above zero and of the largest."""
    audible = sizes[sizes > 0]
    least, most = np.frexp([audible.min(), audible.max()] if audible.size else [1, 1])[1]
    return int(least), int(most)


def narrow(
    rows: NDArray[Any], out: NDArray[np.complex64], bins: slice
) -> tuple[Exponents, list[NDArray[Any]]]:
    """Converts rows into `out`, and may run on any thread.

    Gives the power of two that each row was divided by, and the rows that need `check_loss`.
    """
    exponents = np.zeros(len(rows), np.int32)
    lossy: list[NDArray[Any]] = []
    with np.errstate(all="ignore"):
        np.copyto(out, rows, "same_kind")
        if not is_wide(rows.dtype):
            return exponents, lossy
        parts = abs(out[:, bins].view(np.float32))
        sizes = np.maximum(parts[:, ::2], parts[:, 1::2])
        fits = (sizes >= 2.0**-_OCTAVES) & (sizes <= 2.0**_OCTAVES) | (rows[:, bins] == 0)
        for i in np.flatnonzero(~fits.all(axis=1)):
            least, most = _spans(_sizes(rows[i, bins]))
            exponents[i] = max((least + most) // 2, most - _OCTAVES)
            out[i].real = np.ldexp(rows[i].real, -exponents[i])
            out[i].imag = np.ldexp(rows[i].imag, -exponents[i])
            if most - least > 2 * _OCTAVES:
                lossy.append(rows[i])
    return exponents, lossy
