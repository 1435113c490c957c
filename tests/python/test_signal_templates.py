"""Templates from knots, their norms and their edges, against float64."""

import numpy as np
import pytest
from support import assert_close, noise

import kiln


def random_knots(rng, counts, highest):
    starts = np.cumsum([0, *counts])
    knots = np.zeros(starts[-1], kiln.KNOT)
    for own in np.split(knots, starts[1:-1]):
        own["frequency"] = np.sort(rng.uniform(0, highest, len(own)))
        own["amplitude"] = 1e-23 * rng.uniform(0.5, 1, len(own))
        own["phase"] = np.cumsum(rng.uniform(0, 1e7 / max(len(own), 1), len(own)))
    return knots, starts


def interpolated(knots, frequencies):
    if not len(knots):
        return np.zeros(len(frequencies))
    amplitude = np.interp(frequencies, knots["frequency"], knots["amplitude"], left=0, right=0)
    return amplitude * np.exp(1j * np.interp(frequencies, knots["frequency"], knots["phase"]))


def test_templates_follow_their_knots(gpu, rng):
    length, spacing = 20_001, 0.25
    knots, starts = random_knots(rng, [50, 2, 0, 1, 30_000, 7], 6000)
    knots["frequency"][50:52] = 10, 20  # both ends lie on a bin
    kmin, bins = np.array([100, 0, 0, 0, 0, 9000]), np.arange(length)
    expected = [interpolated(own, bins * spacing) for own in np.split(knots, starts[1:-1])]
    expected = np.array(expected) * (bins >= kmin[:, None]) * (bins < 19_000)
    assert np.flatnonzero(expected[1]).tolist() == list(range(40, 81))

    out = gpu.upload(np.ones((6, length)), np.complex64)
    gpu.from_knots(knots, starts, length, spacing=spacing, kmin=kmin, kmax=19_000, out=out)
    assert_close(out.read(), expected, 2e-6)
    resident = gpu.upload(knots), gpu.upload(starts, np.uint32)[1:3]
    assert_close(gpu.from_knots(*resident, length, spacing=spacing).read(), expected[1:2], 2e-6)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("frequency", -1, "do not rise"),
        ("phase", np.nan, "NaN"),
        ("amplitude", 1e39, "do not fit float32"),
    ],
)
def test_bad_knots_name_their_template(gpu, rng, field, value, message):
    knots, starts = random_knots(rng, [5, 5, 5], 100)
    knots[field][7] = value
    with pytest.raises(kiln.BadArgumentError, match=f"template 1: .*{message}"):
        gpu.from_knots(knots, starts, 100)


def test_masked_knots_are_refused(gpu, rng):
    knots, starts = random_knots(rng, [5], 100)
    with pytest.raises(kiln.BadArgumentError, match="masked"):
        gpu.from_knots(np.ma.array(knots, mask=np.arange(5) == 2), starts, 100)


def test_starts_stay_within_the_knots(gpu, rng):
    knots, _ = random_knots(rng, [5], 100)
    for starts in ([0, 6], gpu.upload([0, 6], np.uint32), [4, 2]):
        with pytest.raises(kiln.BadArgumentError, match="starts"):
            gpu.from_knots(knots, starts, 100)


@pytest.mark.parametrize(("rows", "dtype"), [(1, "f4"), (3, "f8"), (11, "f8")])
def test_norms_and_edges(gpu, rng, rows, dtype):
    bank = noise(rng, 6, 5000) * np.float32(1e-23)
    bank[4] = 0
    weights = (rng.uniform(0, 1, (rows, 5000)) * (1e46 if dtype == "f8" else 1e30)).astype(dtype)
    weights[:, :3] = np.inf
    kmin, kmax, bands = (
        [3, 600, 1024, 10, 3, 40],
        [5000, 4000, 1536, 10, 99, 45],
        [16, 1, 5, 3, 2, 9],
    )
    found = gpu.norms(bank, weights, kmin=kmin, kmax=kmax, factor=0.5, bands=bands)
    norm, scale, edges = (buffer.read() for buffer in found)
    assert edges.shape == (6, rows, 17)
    for t, w in np.ndindex(6, rows):
        band = slice(kmin[t], kmax[t])
        totals = np.cumsum(abs(bank[t, band].astype(complex)) ** 2 * weights[w, band])
        total = totals[-1] if len(totals) else 0
        assert norm[t, w] == pytest.approx(total / 2, rel=1e-12, abs=0)
        assert scale[t, w] == pytest.approx(total and 0.5 / np.sqrt(total / 2), rel=1e-6, abs=0)
        first = kmin[t] + np.searchsorted(totals, np.arange(bands[t]) * total / bands[t], "right")
        assert edges[t, w].tolist() == [*first, *[kmax[t]] * (17 - bands[t])]


def test_norms_serve_correlate_and_band_sums(gpu, rng):
    """A template that is its own segment has a height of √norm, spread evenly over its bands."""
    knots, starts = random_knots(rng, [20, 40], 4000)
    bank = gpu.from_knots(knots, starts, 4097)
    norm, scale, edges = gpu.norms(bank, bands=[4, 8])
    pairs = {"n": 8192, "pairing": "zip", "scale": scale}
    peaks = gpu.correlate(bank, bank, **pairs)
    assert_close(peaks["z"], np.sqrt(norm.read()))
    shares = gpu.band_sums(bank, bank, peaks, edges, **pairs) / peaks["z"][:, None]
    assert_close(shares, [[1 / 4] * 4 + [0] * 4, [1 / 8] * 8], 2e-2)


def test_norms_of_float64_rows_beyond_float32(gpu, rng):
    bank = noise(rng, 2, 100).astype(complex) * [[1e-60], [1e70]]
    np.testing.assert_allclose(gpu.norms(bank).norm.read(), (abs(bank) ** 2).sum(axis=1), 1e-6)
