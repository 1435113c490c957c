"""Reads the knots of a compressed bank."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from h5py import h5a, h5d, h5g, h5s, h5t
from numpy.typing import NDArray


class Curve(NamedTuple):
    frequency: NDArray[np.float32]
    amplitude: NDArray[np.float32]
    phase: NDArray[np.float32]


class KnotReader:
    """Every template is a group of three small data sets, so h5py's own objects would cost
    several times what the device spends on it. This uses h5py's low-level interface instead.
    """

    def __init__(self, bank_file: Any, method: str | None) -> None:
        """`method` is the interpolation that overrides each template's own."""
        self._templates = bank_file["compressed_waveforms"].id
        self._method = method

    def read(self, template_hash: int) -> Curve | bool:
        """Gives the knots if they are to be joined by straight lines, and otherwise whether the
        template has any.
        """
        name = b"%d" % template_hash
        if not self._templates.links.exists(name):
            return False
        group = h5g.open(self._templates, name)
        if (self._method or _interpolation(group)) != "inline_linear":
            return True
        return Curve(*(_values(group, part) for part in (b"sample_points", b"amplitude", b"phase")))


def _interpolation(group: Any) -> str:
    text = np.zeros((), "S32")
    h5a.open(group, b"interpolation").read(text)
    return str(text.item().decode())


def _values(group: Any, name: bytes) -> NDArray[np.float32]:
    """PyCBC decompresses in single precision, whatever the file holds."""
    dataset = h5d.open(group, name)
    values = np.empty(dataset.shape, np.float32)
    dataset.read(h5s.ALL, h5s.ALL, values, h5t.NATIVE_FLOAT)
    return values
