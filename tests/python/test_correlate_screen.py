"""The half-precision screen finds the records that the float32 kernels find without it."""

import os

import numpy as np
import pytest
from support import noise

import kiln

THRESHOLD = 5.5


def delays(n, bins, lags):
    return np.exp(-2j * np.pi * (np.outer(lags, np.arange(bins)) % n) / n)


def hard_search(rng, n, bins, templates, segments):
    """Rows whose pairs hold noise, a peak, a glitch beside a peak, or a pure tone.

    It also gives each segment's window, and the narrower one that holds its quiet peak.
    """
    shape = np.exp(2j * np.pi * rng.random(bins))
    bank = shape * (1 + 0.05 * noise(rng, templates, bins))
    data = noise(rng, segments, bins).astype(complex) / np.sqrt(bins)
    width = 2 * n // bins
    lags = rng.integers(2 * width, n - 12 * width, segments)
    window = np.tile([0, n], (segments, 1))
    probe = window.copy()
    for s, kind in enumerate(np.arange(segments) % 5):
        if kind in (1, 2, 3):
            data[s] += shape * delays(n, bins, lags[s : s + 1])[0] * 12 / bins
            probe[s] = lags[s] - width, lags[s] + width
        if kind in (2, 3):
            loudness = rng.uniform(1.05, 2.2) if kind == 2 or s % 4 else rng.uniform(2, 30)
            data[s] += shape * delays(n, bins, [lags[s] + 9 * width])[0] * 12 * loudness / bins
        if kind == 4:
            data[s] = 0
            data[s, rng.integers(bins // 2, bins * 3 // 4, 1 + s % 2)] = 1
            window[s] = probe[s] = lags[s], lags[s] + 6
    return bank.astype(np.complex64), data.astype(np.complex64), window.T, probe.T


def screened_count(gpu):
    users = gpu.call("stats")["users"]
    return next(u for u in users if u["uid"] == os.getuid())["counters"]["screened_correlates"]


def keys(peaks, segments, n):
    return (peaks["template"].astype(np.int64) * segments + peaks["segment"]) * n + peaks["index"]


def compare(gpu, rng, n, bins, templates, segments, path="screen", **options):
    """Half of the pairs get a scale that puts their peak within 0.1% of the threshold."""
    bank, data, window, probe = hard_search(rng, n, bins, templates, segments)
    bank, data = gpu.upload(bank), gpu.upload(data)
    zipped = options.get("pairing") == "zip"
    shape = (templates,) if zipped else (templates, segments)

    def heights(start, stop, by):
        z = gpu.correlate(bank, data, n=n, start=start, stop=stop, **{**options, "by": by})["z"]
        return abs(z.real if by == "real" else z).reshape(shape)

    peak = np.maximum(heights(*probe, options.get("by", "magnitude")), 1e-3)
    share = np.where(rng.random(shape) < 0.5, rng.uniform(0.999, 1.001, shape), 0.4)
    thresholds = THRESHOLD * rng.uniform(1, 2, templates).astype(np.float32)
    scale = (thresholds.reshape(-1, *[1] * (not zipped)) * share / peak).astype(np.float32)
    loudest = heights(None, None, "magnitude") * scale
    options |= {"n": n, "start": window[0], "stop": window[1], "threshold": thresholds}
    options["scale"] = gpu.upload(scale)

    exact = gpu.correlate(bank, data, path="fused", **options)
    before = screened_count(gpu)
    screened = gpu.correlate(bank, data, path=path, **options)
    assert screened_count(gpu) > before
    assert len(exact) > 0
    assert screened.tobytes() == gpu.correlate(bank, data, path=path, **options).tobytes()

    def rounding(peaks):
        return loudest[(peaks["template"], peaks["segment"])[: len(shape)]]

    # Float32 itself may put a sample that lies within its rounding of the threshold on either side.
    exact_keys, screened_keys = keys(exact, segments, n), keys(screened, segments, n)
    assert (np.diff(screened_keys) > 0).all()
    both = []
    for peaks, own, other in (
        (exact, exact_keys, screened_keys),
        (screened, screened_keys, exact_keys),
    ):
        shared = np.isin(own, other)
        alone = peaks[~shared]
        height = alone["z"].real if options.get("by") == "real" else abs(alone["z"])
        assert (height - thresholds[alone["template"]] < 4e-6 * rounding(alone)).all()
        both.append(peaks[shared])
    assert (abs(both[0]["z"] - both[1]["z"]) < 1e-5 * rounding(both[0])).all()
    return exact, screened


@pytest.mark.parametrize(
    ("n", "bins", "templates", "segments"),
    [(1 << 9, 257, 21, 10), (1 << 10, 513, 17, 18), (1 << 15, 1 << 9, 3, 6)],
)
def test_few_pairs(gpu, rng, n, bins, templates, segments):
    compare(gpu, rng, n, bins, templates, segments)


def test_a_million_pairs(gpu, rng, real_gpu):
    exact, screened = compare(gpu, rng, 1 << 12, 2049, 1024, 1024)
    assert len(exact) > 200_000
    assert screened.tobytes() == exact.tobytes()


@pytest.mark.parametrize(
    ("n", "bins", "templates", "segments"),
    [
        (1 << 9, 257, 150, 16),
        (1 << 10, 1 << 10, 99, 101),
        (1 << 11, 1025, 50, 333),
        (1 << 12, 1 << 12, 70, 70),
        (1 << 12, 2049, 1000, 15),
        (1 << 13, 4097, 100, 100),
        (1 << 14, 1 << 9, 200, 50),
        (1 << 15, 16385, 60, 7),
        (1 << 16, 32769, 128, 40),
        (1 << 17, 1 << 17, 31, 15),
        (1 << 18, 1 << 15, 64, 20),
        (1 << 20, 524289, 16, 10),
        (1 << 20, 1 << 15, 100, 30),
        (1 << 22, 1 << 13, 50, 21),
        (1 << 22, 2097153, 3, 5),
    ],
)
def test_every_layout(gpu, rng, real_gpu, n, bins, templates, segments):
    compare(gpu, rng, n, bins, templates, segments)


def test_zipped_pairs_by_real_part(gpu, rng, daemon):
    n, count = (1 << 17, 41) if daemon.on_gpu else (1 << 9, 41)
    compare(gpu, rng, n, n // 2, count, count, pairing="zip", by="real")


@pytest.mark.parametrize("segments", [1, 2])
def test_narrow_bands_in_different_places(gpu, rng, daemon, segments):
    n, width, count = (1 << 18, 1 << 11, 200) if daemon.on_gpu else (1 << 13, 100, 24)
    bank, data = noise(rng, count, n // 2), noise(rng, segments, n // 2)
    kmin = rng.integers(0, n // 2 - width, count)
    kmax = kmin + rng.integers(0, width, count)
    kmax[3], kmax[5] = kmin[3], kmin[5] + width - 1
    options = {"n": n, "kmin": kmin, "kmax": kmax, "threshold": 4.2 * np.sqrt(2 * width)}
    bank[5, kmin[5] : kmax[5]] = data[0, kmin[5] : kmax[5]]
    bank[7, kmin[7] : kmax[7]] = data[0, kmin[7] : kmax[7]] * 4.5 * np.sqrt(0.5 / width)
    bank[:, 0] = np.where(kmin > 0, np.nan, bank[:, 0])
    bank = gpu.upload(bank)
    exact = gpu.correlate(bank, data, path="fused", **options)
    screened = gpu.correlate(bank, data, path="screen", **options)
    assert len(exact) > 0
    alone = np.setxor1d(keys(exact, segments, n), keys(screened, segments, n))
    for peaks in exact, screened:
        heights = abs(peaks["z"][np.isin(keys(peaks, segments, n), alone)])
        assert (heights < options["threshold"] * (1 + 1e-5)).all()


def test_a_large_request_is_screened_unless_it_is_crowded(gpu, rng, real_gpu):
    n, bins = 1 << 14, 8193
    bank, data = gpu.upload(noise(rng, 1024, bins)), gpu.upload(noise(rng, 16, bins))
    for sigmas, screens in (5.5, 1), (4, 0):
        options = {"n": n, "threshold": sigmas * np.sqrt(2 * bins)}
        before = screened_count(gpu)
        peaks = gpu.correlate(bank, data, **options)
        assert screened_count(gpu) == before + screens
        assert peaks.tobytes() == gpu.correlate(bank, data, path="fused", **options).tobytes()


def test_extreme_and_spoilt_pairs(gpu, rng):
    n = 1 << 9
    bank, data = noise(rng, 20, 257), noise(rng, 2, 257)
    scale = np.ones((20, 2), np.float32)
    options = {"n": n, "threshold": 4 * np.sqrt(2 * 257), "scale": scale, "nonfinite": "skip"}
    bank[4, 9] = np.nan
    for extreme in 1, 1e30, 1e-30:
        bank[11], scale[11] = data[0] * extreme, 1 / extreme
        screened = gpu.correlate(bank, data, path="screen", **options)
        assert screened.tobytes() == gpu.correlate(bank, data, path="fused", **options).tobytes()
        assert screened.nonfinite == 2
        assert 11 in screened["template"]


def test_refusals(gpu, rng):
    rows = noise(rng, 2, 100)
    for options in {"n": 1000, "threshold": 1}, {"n": 256, "threshold": 1}, {"n": 1024}:
        with pytest.raises(kiln.UnsupportedError, match="path 'screen' needs"):
            gpu.correlate(rows, rows, path="screen", **options)
