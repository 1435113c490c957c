"""Every engine against float64: over all of float32's range, and with each way to reduce z."""

import numpy as np
import pytest
from support import assert_close, noise

import kiln

# A length and a path for each kind of kernel. The CPU device takes the first four.
ROUTES = [(1000, "cufft"), (2048, "fused"), (1001, "fused"), (683, "fused")]
ROUTES += [(n, "fused") for n in (16, 1 << 15, 1 << 16, 30375, 43691)]


@pytest.fixture(params=ROUTES, ids=str)
def route(request, daemon):
    if request.param not in ROUTES[:4] and not daemon.on_gpu:
        pytest.skip("this length is slow without a GPU")
    return dict(zip(("n", "path"), request.param, strict=True))


def reference(bank, data, n, scale=1.0):
    product = bank.astype(complex).conj()[:, None] * data.astype(complex)
    return np.fft.ifft(product, n, norm="forward") * np.asarray(scale)[..., None]


def check_maxima(peaks, z):
    rows = z.reshape(-1, z.shape[-1])
    assert len(peaks) == len(rows)
    for peak, row in zip(peaks, rows, strict=True):
        largest = abs(row).max()
        assert abs(row[peak["index"]]) >= largest * (1 - 1e-5)
        assert abs(complex(peak["z"]) - row[peak["index"]]) <= 1e-5 * largest


def check_peaks(peaks, z, thresholds, by="magnitude"):
    """Samples within rounding of their threshold may fall on either side."""
    height = z.real if by == "real" else abs(z)
    slack = 1e-5 * abs(z).max(axis=-1, keepdims=True)
    excess = height - np.reshape(thresholds, (-1, 1, 1))
    where = peaks["template"], peaks["segment"], peaks["index"]
    found = np.zeros(z.shape, bool)
    found[where] = True
    assert found.sum() == len(peaks) == peaks.total > 0
    assert found[excess > slack].all()
    assert not found[excess < -slack].any()
    assert (abs(peaks["z"] - z[where]) <= np.broadcast_to(slack, z.shape)[where]).all()


def check_everything(gpu, bank, data, route, scale):
    z = reference(bank, data, route["n"], scale)
    options = {**route, "scale": scale}
    check_maxima(gpu.correlate(bank, data, **options), z)
    rows = gpu.correlate(bank, data, output="complex", **options).read()
    for got, expected in zip(rows.reshape(-1, route["n"]), z.reshape(-1, route["n"]), strict=True):
        assert_close(got.astype(complex), expected)
    thresholds = 0.8 * abs(z).max(axis=(1, 2))
    check_peaks(gpu.correlate(bank, data, threshold=thresholds, **options), z, thresholds)
    middle = np.sort(thresholds)[len(bank) // 2]
    check_peaks(gpu.correlate(bank, data, threshold=middle, **options), z, middle)


def test_any_magnitudes(gpu, rng, route):
    """The same sizes in all rows, so that no odd row sends the others to the wide kernels."""
    bins = route["n"] // 2 + 1
    sizes = [(-14, -14, -28), (12, 12, 24), (-23, -23, 0), (23, 23, 0), (-20, 0, -20), (0, 0, -25)]
    sizes += [(-22, -1, 0), (-41, 30, 0), (0, 0, 30), (-20, -19, -39)]
    sizes += [(*rng.uniform(-36, 36, 2), rng.uniform(-36, 33)) for _ in range(6)]
    for template_log, segment_log, z_log in sizes:
        bank = (noise(rng, 3, bins).astype(complex) * 10.0**template_log).astype(np.complex64)
        data = (noise(rng, 2, bins).astype(complex) * 10.0**segment_log).astype(np.complex64)
        check_everything(gpu, bank, data, route, 10.0 ** (z_log - template_log - segment_log))


def test_very_different_rows_in_one_request(gpu, rng, route):
    bins = route["n"] // 2 + 1
    sizes = np.array([1e-30, 1, 1e25, 1e-18, 1e12], np.float32)[:, None]
    bank, data = noise(rng, 5, bins) * sizes, noise(rng, 2, bins)
    check_everything(gpu, bank, data, route, 1.0)
    check_everything(
        gpu, bank, data * np.float32(1e30), route, 1e-30 / sizes.astype(float) * [1, 1e9]
    )


def test_bins_whose_sizes_cancel(gpu, rng, route):
    """No one factor for each row could bring both of them into range."""
    bins = route["n"] // 2 + 1
    sizes = 10.0 ** rng.uniform(-35, 10, bins)
    bank = (noise(rng, 2, bins) * sizes).astype(np.complex64)
    data = (noise(rng, 1, bins) / sizes * 1e-25).astype(np.complex64)
    check_everything(gpu, bank, data, route, 1.0)


def test_rows_of_zeros_leave_the_others_alone(gpu, rng, route):
    bank, data = noise(rng, 3, route["n"] // 2), noise(rng, 1, route["n"] // 2)
    before = gpu.correlate(bank, data, **route)
    bank[1] = 0
    after = gpu.correlate(bank, data, **route)
    assert after[[0, 2]].tolist() == before[[0, 2]].tolist()
    assert after[1].tolist() == (1, 0, 0, 0)


def failure(gpu, *rows, **options):
    with pytest.raises(kiln.BadArgumentError) as caught:  # noqa: PT012
        gpu.correlate(*rows, **options)
        gpu.sync()
    return str(caught.value)


def test_a_z_that_does_not_fit_names_its_pair(gpu, rng, route):
    bins = route["n"] // 2 + 1
    for size, word, threshold in (1e25, "large", 1e30), (1e-30, "small", 0), (1e-22, "small", 0):
        bank, data = noise(rng, 3, bins), noise(rng, 2, bins)
        bank[2] *= size
        data[1] *= size
        for options in {}, {"threshold": threshold}, {"output": "complex"}, {"output": "real"}:
            message = failure(gpu, bank, data, **route, **options)
            assert f"template 2 with segment 1: z is too {word} for float32" in message
    bank, data = noise(rng, 1, bins), noise(rng, 1, bins)
    for output, scale, words in (
        ("power", 1e20, "|z|^2 is too large"),
        ("power", 1e-30, "|z|^2 is too small"),
        ("half", 1e5, "too large for float16"),
        ("half", 1e-8, "too small for float16"),
        ("power", 1e-24, "|z|^2 is too small"),
    ):
        assert words in failure(gpu, bank, data, **route, output=output, scale=scale)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_row_that_is_not_finite_is_named_or_skipped(gpu, rng, route, bad):
    bins = route["n"] // 2 + 1
    bank, data = noise(rng, 4, bins), noise(rng, 3, bins)
    z = reference(bank, data, route["n"])
    spoilt_bank, spoilt_data = bank.copy(), data.copy()
    spoilt_bank[2, 5] = spoilt_data[1, bins - 1] = bad
    for options in {}, {"threshold": 1e9}, {"output": "complex"}:
        assert "template 2 has a NaN" in failure(gpu, spoilt_bank, data, **route, **options)
        assert "segment 1 has a NaN" in failure(gpu, bank, spoilt_data, **route, **options)
    for scale in 1, 1e-30:
        options = {**route, "nonfinite": "skip", "scale": scale}
        peaks = gpu.correlate(spoilt_bank, data, **options)
        assert peaks.nonfinite == 3
        check_maxima(peaks, z[[0, 1, 3]] * scale)
        rows = gpu.correlate(spoilt_bank, data, output="complex", **options).read()
        assert np.isnan(rows[2].view(np.float32)).all()
        assert_close(rows[[0, 1, 3]].astype(complex), z[[0, 1, 3]] * scale)


@pytest.mark.parametrize("scale", [1, 1e-30])
def test_real_part(gpu, rng, route, scale):
    n = route["n"]
    bank, data = noise(rng, 3, n // 2), noise(rng, 2, n // 2)
    bank[1, 0], data[:, 0] = -10 * n, 1  # every real part of these pairs is negative
    z = reference(bank, data, n, scale)
    options = {**route, "by": "real", "scale": scale}
    peaks = gpu.correlate(bank, data, start=3, stop=n - 2, **options)
    best = z[..., 3 : n - 2].real.max(axis=-1)
    assert (abs(peaks["z"].real.reshape(3, 2) - best) < 1e-5 * abs(z).max(axis=-1)).all()
    thresholds = np.quantile(z.real, 0.9, axis=(1, 2))
    check_peaks(gpu.correlate(bank, data, threshold=thresholds, **options), z, thresholds, "real")
    check_peaks(
        gpu.correlate(bank, data, threshold=thresholds[1], **options), z, thresholds[1], "real"
    )


def findchirp(peaks, heights, distance):
    kept = []
    for i, (template, segment, index, _) in enumerate(peaks.tolist()):
        held = peaks[kept[-1]].tolist() if kept else None
        if not held or held[:2] != (template, segment) or index - held[2] > distance:
            kept.append(i)
        elif heights[i] > heights[kept[-1]]:
            kept[-1] = i
    return peaks[kept]


@pytest.mark.parametrize("by", ["magnitude", "real"])
def test_clusters_by_distance(gpu, rng, route, by):
    n = route["n"]
    bank, data = noise(rng, 3, n // 2), noise(rng, 2, n // 2)
    options = {**route, "threshold": 1.5 * np.sqrt(n), "by": by}
    every = gpu.correlate(bank, data, **options)
    heights = every["z"].real if by == "real" else abs(every["z"].astype(complex))
    for distance in 1, 7, n:
        peaks = gpu.correlate(bank, data, cluster=distance, clustering="distance", **options)
        expected, place = findchirp(every, heights, distance), ["template", "segment", "index"]
        assert peaks[place].tolist() == expected[place].tolist()
        assert_close(peaks["z"], expected["z"])
        assert peaks.total == len(peaks)


@pytest.mark.parametrize(
    ("distance", "by"), [(300, "magnitude"), (300, "real"), (9000, "magnitude")]
)
def test_crowded_rows_are_clustered_by_the_same_rule(gpu, rng, distance, by):
    """Such rows are clustered on the device. cuFFT gives the same z for either output."""
    n = 1 << 15
    bank, data = noise(rng, 2, n // 2), noise(rng, 2, n // 2)
    series = np.zeros(n, complex)
    series[3000:25000] = np.hanning(22000) * (40 + noise(rng, 22000)) * np.sqrt(n)
    bank[1] = (np.fft.fft(series, norm="forward")[: n // 2] / data[1]).conj() + bank[1]
    thresholds = np.array([3.5, 1.5]) * np.sqrt(n)
    options = {"n": n, "path": "cufft", "by": by, "start": 100, "threshold": thresholds}
    every = gpu.correlate(bank, data, **options)
    assert len(every) > 1 << 14
    heights = every["z"].real if by == "real" else abs(every["z"].astype(complex))
    peaks = gpu.correlate(bank, data, cluster=distance, clustering="distance", **options)
    assert peaks.tolist() == findchirp(every, heights, distance).tolist()
    assert peaks.total == len(peaks)


def test_distance_spans_the_parts_of_a_long_list(gpu):
    """The device lists 2^20 records at a time. Here every sample passes, and all are the same."""
    n, one = 1 << 21, np.ones(1, np.complex64)
    peaks = gpu.correlate(one, one, n=n, threshold=0.5, cluster=100, clustering="distance")
    assert peaks["index"].tolist() == list(range(0, n, 101))


@pytest.mark.parametrize("scale", [1, 1e-30])
def test_dense_rows_of_just_the_window(gpu, rng, route, scale):
    n = route["n"]
    bank, data = noise(rng, 2, n // 2), noise(rng, 2, n // 2)
    z = reference(bank, data, n, scale)
    start = np.array([n // 3, 1])
    options = {"start": start, "stop": start + n // 2, "crop": True, "scale": scale}
    rows = gpu.correlate(bank, data, output="complex", **route, **options).read()
    for s, first in enumerate(start):
        assert_close(rows[:, s].astype(complex), z[:, s, first : first + n // 2])
