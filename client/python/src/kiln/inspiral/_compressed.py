"""Reads the knots of a compressed bank.

Every template is a group of three small data sets, and opening those costs ten times what the
device spends on the template. This uses h5py's low-level interface, which is the quickest.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from h5py import h5a, h5d, h5g, h5s, h5t
from numpy.typing import NDArray

_PARTS = (b"sample_points", b"amplitude", b"phase")


class Stored(NamedTuple):
    """What a bank stores for some templates."""

    compressed: NDArray[np.bool_]
    counts: NDArray[np.int64]
    """How many knots each has, or 0 unless they are to be joined by straight lines."""
    knots: NDArray[np.float32]
    """Rows of a frequency, an amplitude and a phase, for one template after another."""


def nothing_stored(count: int) -> Stored:
    return Stored(np.zeros(count, bool), np.zeros(count, np.int64), np.zeros((0, 3), np.float32))


def read_knots(bank_file: Any, hashes: Sequence[int], method: str | None) -> Stored:
    """`method` is the interpolation that overrides each template's own."""
    templates = bank_file["compressed_waveforms"].id
    compressed, counts, none = nothing_stored(len(hashes))
    knots = [none]
    for t, template_hash in enumerate(hashes):
        name = b"%d" % template_hash
        if not templates.links.exists(name):
            continue
        compressed[t], group = True, h5g.open(templates, name)
        if (method or _interpolation(group)) == "inline_linear":
            knots.append(np.array([_values(group, part) for part in _PARTS]).T)
            counts[t] = len(knots[-1])
    return Stored(compressed, counts, np.concatenate(knots))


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
