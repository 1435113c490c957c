"""correlate_time against float64: gaps, range, Pearson's coefficient and stacks of channels."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support import assert_close

import kiln


def channel_reference(series, template, normalize=False, mode="valid"):
    """By the definition, lag by lag. A lag that covers a NaN is NaN."""
    wide = np.result_type(series, template, float)
    series, template = np.asarray(series, wide), np.asarray(template, wide)
    if mode == "full":
        series = np.pad(series, len(template) - 1)
    windows = sliding_window_view(series, len(template))
    if not normalize:
        return (windows * template.conj()).sum(axis=1)
    windows = windows - windows[:, :1]
    windows = windows - windows.mean(axis=1, keepdims=True)
    template = template - template[0]
    template = template - template.mean()
    for rows in (windows, template):
        size = abs(rows).max(axis=-1, keepdims=True)
        rows /= np.where(size > 0, size, 1)
    norms = np.linalg.norm(windows, axis=1) * np.linalg.norm(template)
    return (windows * template.conj()).sum(axis=1) / np.where(norms > 0, norms, 1)


def stack_reference(signal, bank, shifts, weights, **options):
    rows = []
    for traces, own_shifts, own_weights in zip(bank, shifts, weights, strict=True):
        total = 0
        for series, trace, shift, weight in zip(
            signal, traces, own_shifts, own_weights, strict=True
        ):
            z = np.nan_to_num(channel_reference(series, trace, **options))
            lags = np.arange(len(z)) + shift
            total = total + weight * np.where((lags >= 0) & (lags < len(z)), z[lags % len(z)], 0)
        rows.append(total)
    return np.array(rows)


def assert_rows(got, expected, tolerance):
    """NaN in the same places, and elsewhere within each row's tolerance."""
    np.testing.assert_array_equal(np.isnan(got), np.isnan(expected))
    assert (np.nan_to_num(abs(got - expected)) <= tolerance).all(), np.nanmax(abs(got - expected))


@pytest.mark.parametrize("kind", ["nan", "masked", "masked counts"])
def test_a_gap_hides_only_the_lags_that_cover_it(gpu, rng, kind):
    template = rng.integers(-99, 99, 200).astype(float)
    clean = rng.integers(-50, 50, 50_000).astype(float)
    clean[30_000:30_200] += template
    gappy = np.where(np.arange(50_000) == 100, np.nan, clean)
    filled = np.nan_to_num(gappy, nan=1e9).astype(np.int32 if "counts" in kind else float)
    series = gappy if kind == "nan" else np.ma.array(filled, mask=np.isnan(gappy))
    expected = channel_reference(gappy, template)
    assert np.isnan(expected).sum() == 101

    assert gpu.correlate_time(series, template)["index"].tolist() == [30_000]
    dense = gpu.correlate_time(series, template, output="real").read()
    assert_rows(dense, expected, 1e-5 * np.nanmax(expected))
    everything = gpu.correlate_time(series, template, threshold=-1)
    assert everything["index"].tolist() == np.flatnonzero(~np.isnan(expected)).tolist()


def test_a_template_with_a_gap_is_named_or_skipped(gpu, rng):
    series, bank = rng.normal(size=3000), rng.normal(size=(3, 50))
    bank[1, 7] = np.nan
    for normalize in (False, True):
        with pytest.raises(kiln.BadArgumentError, match="template 1 has a NaN"):
            gpu.correlate_time(series, bank, normalize=normalize)
        peaks = gpu.correlate_time(series, bank, normalize=normalize, nonfinite="skip")
        assert (peaks["template"].tolist(), peaks.nonfinite) == ([0, 2], 1)


def test_a_result_beyond_float32_is_an_error(gpu, rng):
    series, bank = rng.normal(size=3000) * 1e-23, rng.normal(size=(2, 50)) * [[1], [1e-26]]
    for gap in (0, np.nan):
        series[5] = gap
        with pytest.raises(kiln.BadArgumentError, match="template 1"):
            gpu.correlate_time(series, bank)
        peaks = gpu.correlate_time(series, bank, scale=[1e23, 1e49])
        expected = [np.nanmax(abs(channel_reference(series, row))) for row in bank]
        assert_close(abs(peaks["z"]), np.multiply(expected, [1e23, 1e49]))


@pytest.mark.parametrize("path", ["cufft", "fused"])
@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_pearson_on_raw_counts_beside_a_full_scale_quake(gpu, rng, path, dtype):
    offset = 4e6 if dtype == np.float32 else 2e9
    counts = offset + np.round(3 * rng.normal(size=12_000))
    counts[5000:5600] += np.round(8e6 * np.sin(np.arange(600) / 3) * np.hanning(600))
    counts[9000:9700] = offset
    bank = np.stack([counts[4700:4950], counts[5100:5350], counts[5620:5870]])
    got = gpu.correlate_time(
        counts.astype(dtype), bank.astype(dtype), normalize=True, output="real", path=path
    ).read()
    assert_rows(got, np.array([channel_reference(counts, row, True) for row in bank]), 2e-4)
    assert not got[:, 9000:9451].any()
    assert got.argmax(axis=1).tolist() == [4700, 5100, 5620]


def test_an_offset_does_not_drown_a_template_without_mean(gpu, rng):
    series, template = 1e7 + rng.normal(size=5000), rng.normal(size=100)
    template -= template.mean()
    got = gpu.correlate_time(series, template, output="real").read()
    assert_close(got, channel_reference(series, template))


@pytest.mark.parametrize("path", ["cufft", "fused"])
def test_a_stack_finds_repeats_with_their_moveouts(gpu, rng, path):
    signal, bank = rng.normal(size=(4, 9000)), rng.normal(size=(3, 4, 120))
    shifts, arrivals = rng.integers(300, size=(3, 4)), [1000, 4000, 7000]
    for t, c in np.ndindex(3, 4):
        signal[c, arrivals[t] + shifts[t, c] :][:120] += 2 * bank[t, c]
        signal[c, arrivals[t] + 500 + shifts[t, c] :][:120] -= 3 * bank[t, c]
    signal[2, 4000:4500] = np.nan
    search = {"normalize": True, "shifts": shifts, "weights": 1 / 4, "path": path}
    expected = stack_reference(signal, bank, shifts, np.full((3, 4), 1 / 4), normalize=True)

    peaks = gpu.correlate_time(
        signal, bank, **search, by="real", threshold=0.5, cluster=100, clustering="distance"
    )
    assert peaks[["template", "index"]].tolist() == list(enumerate(arrivals))
    assert_close(peaks["z"], expected[range(3), arrivals])
    out = gpu.alloc(3, kiln.PEAK)
    late = gpu.correlate_time(signal, bank, **search, start=6000, stop=8000, out=out).read()
    assert late["index"].tolist() == (6000 + abs(expected[:, 6000:8000]).argmax(axis=1)).tolist()


def test_a_missing_channel_of_a_template_needs_a_weight_of_zero(gpu, rng):
    signal, bank = rng.normal(size=(2, 2000)), rng.normal(size=(2, 2, 30))
    bank[1, 0] = np.nan
    with pytest.raises(kiln.BadArgumentError, match=r"template 1 .* on channel 0"):
        gpu.correlate_time(signal, bank)
    weights = np.array([[1, 2], [0, 3]])
    got = gpu.correlate_time(signal, bank, weights=weights, output="real").read()
    assert_close(got, stack_reference(signal, bank, 0 * weights, weights))


def random_case(rng):
    """Samples of any size, type and offset, with gaps and flat stretches."""
    channels, templates = int(rng.integers(1, 4)), int(rng.integers(1, 4))
    taps = int(2 ** rng.uniform(0, 9.5))
    length = taps + int(2 ** rng.uniform(0, 13))
    dtype = np.dtype(rng.choice(["f4", "f8", "f8", "c8", "c16"]))
    decades = 14 if dtype.char in "fF" else 120

    def draw(*shape):
        values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
        return values, 10 ** rng.uniform(-decades, decades, (*shape[:-1], 1))

    (signal, sizes), (bank, bank_sizes) = draw(channels, length), draw(templates, channels, taps)
    for series in signal:
        series += rng.choice([0, 0, 1e4])
        for value in rng.choice([np.nan, series[0]], rng.integers(3)):
            series[rng.integers(length) :][: int(2 ** rng.uniform(0, 10))] = value
    return (
        (signal * sizes).astype(dtype),
        (bank * bank_sizes).astype(dtype),
        sizes.T * bank_sizes[..., 0],
    )


def test_random_magnitudes_gaps_and_shapes(gpu, daemon, rng):
    for case in range(300 if daemon.on_gpu else 30):
        signal, bank, sizes = random_case(rng)
        options = {"normalize": bool(case % 2), "mode": rng.choice(["valid", "full"])}
        if options["normalize"]:
            sizes = np.ones_like(sizes)
        if stacked := case % 4 >= 2:
            reach = int(rng.choice([1, 100, 5000]))
            lists = {"shifts": rng.integers(-reach, reach, sizes.shape)}
            lists["weights"] = (
                rng.normal(size=sizes.shape) * (rng.random(sizes.shape) > 0.2) / sizes
            )
            expected = stack_reference(signal, bank, *lists.values(), **options)
            bounds = abs(lists["weights"]).sum(axis=1, keepdims=True)
        else:
            signal, bank, lists = signal[0], bank[:, 0], {"scale": 1 / sizes[:, 0]}
            expected = np.array([channel_reference(signal, row, **options) for row in bank])
            expected, bounds = expected / sizes[:, :1], 1
        if not options["normalize"]:
            # A transform's rounding follows the loudest samples near a lag, gaps or not.
            loudest = abs(np.nan_to_num(np.atleast_2d(signal))).max(axis=1).astype(float)
            norms = np.linalg.norm(bank.astype(complex), axis=-1).reshape(len(bank), -1)
            factors = abs(lists["weights"]) if stacked else lists["scale"][:, None]
            bounds = (factors * norms * loudest).sum(axis=1, keepdims=True)
        tolerance = bounds * (3e-4 if options["normalize"] else 1e-5)
        start, stop = (
            np.sort(rng.integers(expected.shape[1] + 1, size=2)) if case % 3 else (0, None)
        )
        # The CPU device would compile a fused kernel for most cases.
        path = rng.choice(["auto", "cufft"])
        search = {**options, **lists, "start": start, "stop": stop, "path": path}
        print(case, signal.shape, bank.shape, signal.dtype, search)

        window = expected[:, start:stop]
        rows = gpu.correlate_time(signal, bank, **search, output="complex", crop=True).read()
        assert_rows(rows, window, tolerance)
        peaks = gpu.correlate_time(signal, bank, **search)
        heard = np.flatnonzero(~np.isnan(window).all(axis=1))
        assert peaks["template"].tolist() == heard.tolist()
        slack = np.broadcast_to(tolerance, (len(bank), 1))[heard, 0]
        assert_rows(peaks["z"], expected[heard, peaks["index"]], slack)
        assert_rows(abs(peaks["z"]), np.nanmax(abs(window[heard]), axis=1, initial=0), slack)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shifts": 3}, "need a signal of channels"),
        ({"stop": 92}, "92 is past the 91 lags"),
        ({"start": 5, "stop": 4}, "start 5 is greater"),
        ({"crop": True}, "'crop' does not go with output 'max'"),
        ({"threshold": 1, "clustering": "distance"}, "needs that distance"),
        ({"threshold": [1, 2, 3]}, "threshold of the shape"),
    ],
)
def test_misuse_is_refused_by_name(gpu, options, message):
    with pytest.raises(kiln.BadArgumentError, match=message):
        gpu.correlate_time(np.ones(100), np.ones((2, 10)), **options)
