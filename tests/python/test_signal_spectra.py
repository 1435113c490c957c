"""correlate against float64: range, n, missing data, whole lists, stacks and banks on the host."""

import numpy as np
import pytest
from support import assert_close, noise

import kiln
from kiln import _signal


def reference(templates, segments, n):
    products = templates.astype(complex).conj()[:, None] * segments.astype(complex)
    return np.fft.ifft(products, n, norm="forward")


def assert_maxima(peaks, z):
    """Every pair has a record, which is its largest sample to within rounding."""
    assert peaks[["template", "segment"]].tolist() == list(np.ndindex(z.shape[:2]))
    largest = abs(z).max(axis=2).ravel()
    expected = z[peaks["template"], peaks["segment"], peaks["index"]]
    assert (abs(peaks["z"] - expected) <= 1e-5 * largest).all()
    assert (abs(expected) >= (1 - 2e-5) * largest).all()


@pytest.mark.parametrize(
    ("size", "scale", "dtype"),
    [
        (1e-14, 1, "c8"),
        (1e15, 1, "c8"),
        (1e20, 1e-46, "c8"),
        (1e-23, 1e46, "c16"),
        (1e-150, 1e300, "c16"),
    ],
)
def test_a_lag_is_found_at_any_size(gpu, size, scale, dtype):
    template = np.full(64, size, dtype)
    segment = (size * np.exp(-2j * np.pi * 5 * np.arange(64) / 64)).astype(dtype)
    height = 64 * size * (size * scale)
    peaks = gpu.correlate(template, segment, n=64, scale=scale)
    loud = gpu.correlate(template, segment, n=64, scale=scale, threshold=height / 2)
    assert peaks["index"].tolist() == loud["index"].tolist() == [5]
    assert_close(peaks["z"], [height])
    sums = gpu.band_sums(template, segment, peaks, [0, 16, 64], n=64, scale=scale)
    assert_close(sums, [[height / 4, 3 * height / 4]])


@pytest.mark.parametrize("size", [1e-25, 1e-23, 1e25])
def test_a_result_beyond_float32_names_its_pair(gpu, rng, size):
    bank, data = noise(rng, 3, 64), noise(rng, 2, 64)
    peaks = gpu.correlate(bank, data, n=64)
    bank[2] *= size
    data[1] *= size
    for call in (
        lambda: gpu.correlate(bank, data, n=64),
        lambda: gpu.correlate(bank, data, n=64, output="complex"),
        lambda: gpu.band_sums(bank, data, peaks, [0, 32, 64], n=64),
    ):
        with pytest.raises(kiln.BadArgumentError, match="template 2 with segment 1"):
            call()


def test_loud_bins_outside_the_band_cost_no_digits(gpu, rng):
    bank, data = noise(rng, 1, 64), noise(rng, 1, 64).astype(complex) * 1e-60
    expected = reference(bank * (np.arange(64) >= 4), data, 64) * 1e60
    data[0, :4] = 1
    assert_maxima(gpu.correlate(bank, data, n=64, kmin=4, scale=1e60), expected)


def test_faint_bins_of_a_row_are_kept_or_refused(gpu, rng):
    bank, data = noise(rng, 2, 64).astype(complex) * 1e-50, noise(rng, 1, 64).astype(complex) * 1e30
    expected = reference(bank * (np.arange(64) >= [[0], [8]]), data, 64)
    bank[1, :8] = 1
    assert_maxima(gpu.correlate(bank, data, n=64, kmin=[0, 8]), expected)
    bell = np.exp(-((np.arange(64.0) - 30) ** 2) / 2)[None]
    assert_maxima(gpu.correlate(bell, gpu.upload(data, "c8"), n=64), reference(bell, data, 64))
    data[0, 5:56] = 0
    with pytest.raises(kiln.BadArgumentError, match="templates span more than float32's range"):
        gpu.correlate(bell, data, n=64, scale=1e100)


def test_spectra_of_float64_strain_may_stay_in_their_buffers(gpu, rng):
    strain = rng.normal(size=1000) * 1e-23
    peaks = gpu.correlate(gpu.fft(strain), gpu.fft(np.roll(strain, 77)), scale=1e43)
    assert peaks["index"].tolist() == [77]
    assert_close(peaks["z"], [1e46 * strain @ strain])


def test_random_magnitudes_gaps_and_shapes(gpu, daemon, rng):
    for case in range(200 if daemon.on_gpu else 25):
        n = int(rng.choice([2 ** rng.integers(1, 13), rng.integers(1, 3000)]))
        bins, counts = int(rng.integers(n // 2, n) + 1), rng.integers(1, 5, size=2)
        dtype, decades = ("c8", 30) if case % 2 else ("c16", 140)
        sizes = [10 ** rng.uniform(-decades, decades, (count, 1)) for count in counts]
        bank, data = ((noise(rng, len(size), bins) * size).astype(dtype) for size in sizes)
        scale = 10 ** rng.uniform(-25, 25, counts) / sizes[0] / sizes[1].T
        z = reference(bank, data, n) * scale[..., None]
        search = {"n": n, "scale": scale, "path": rng.choice(["auto", "cufft"])}
        print(case, n, bank.shape, data.shape, dtype, search["path"])

        assert_maxima(peaks := gpu.correlate(bank, data, **search), z)
        sums = gpu.band_sums(bank, data, peaks, [0, n // 3, n], n=n, scale=scale)
        np.testing.assert_allclose(sums.sum(axis=1), peaks["z"], rtol=3e-5)
        gap = int(rng.integers(len(data)))
        masked = np.ma.array(data, mask=False)
        masked[gap, rng.integers(bins)] = np.ma.masked
        with pytest.raises(kiln.BadArgumentError, match=f"segment {gap}"):
            gpu.correlate(bank, masked, **search)
        rows = gpu.correlate(bank, masked, **search, nonfinite="skip", output="complex").read()
        kept = np.arange(len(data)) != gap
        assert np.isnan(rows[:, gap]).all()
        assert (abs(rows - z)[:, kept] <= 1e-5 * abs(z).max(axis=2, keepdims=True)[:, kept]).all()


def test_n_is_never_guessed(gpu, rng):
    series = rng.normal(size=(2, 4000)).astype(np.float32)
    series[1] = np.roll(series[0], 1234)
    with pytest.raises(kiln.BadArgumentError, match=r"n=2001\).*n=4000, or n=4001"):
        gpu.correlate(*np.fft.rfft(series))
    with pytest.raises(kiln.BadArgumentError, match="correlate_time"):
        gpu.correlate(*series, n=4000)
    spectra = gpu.rfft(series)
    for template in (spectra[0], spectra.read()[0]):
        assert gpu.correlate(template, spectra[1])["index"].tolist() == [1234]
    assert gpu.correlate(gpu.fft(series[0]), gpu.fft(series[1]))["index"].tolist() == [1234]
    with pytest.raises(kiln.BadArgumentError, match="of 4000 samples and the segments of 4001"):
        gpu.correlate(spectra, gpu.rfft(np.zeros(4001, np.float32)))
    gpu.ifft(spectra, out=spectra)
    with pytest.raises(kiln.BadArgumentError, match="n is needed"):
        gpu.correlate(spectra, spectra)


def test_a_list_is_whole_or_a_limit(gpu, rng):
    bank, data = noise(rng, 1100, 2), noise(rng, 1000, 2)
    peaks = gpu.correlate(bank, data, n=2)
    assert len(peaks) == peaks.total == 1_100_000
    assert_close(abs(peaks["z"]), abs(reference(bank, data, 2)).max(axis=2).ravel())
    out = gpu.alloc(5, kiln.PEAK)
    for options in ({}, {"threshold": 0}):
        with pytest.raises(kiln.LimitError, match="max_peaks"):
            gpu.correlate(bank[:6], data[0], n=2, out=out, **options)
        assert len(gpu.correlate(bank[:6], data[0], n=2, out=out, max_peaks=5, **options)) == 5


def test_fft_takes_the_precision_that_numpy_takes(gpu):
    assert gpu.fft(np.array([2**24 + 1, 2**24], np.int32)).read()[1] == 1
    for dtype in ("?", "i1", "u8", "f2", "f4", ">f4", "f8", "c8", "c16"):
        double = np.dtype(dtype).char not in "efF"
        assert gpu.fft(np.ones(4, dtype)).dtype == (np.complex128 if double else np.complex64)


def test_reductions(gpu, rng):
    bank, data, n = noise(rng, 3, 500), noise(rng, 2, 500), 500
    z = reference(bank, data, n)
    ranked = np.sort(z.real.reshape(3, -1))
    thresholds = (ranked[range(3), [-3, -5, -9]] + ranked[range(3), [-4, -6, -10]]) / 2
    for given in (thresholds, gpu.upload(thresholds, np.float32)):
        peaks = gpu.correlate(bank, data, n=n, by="real", threshold=given)
        found = np.transpose([peaks[key] for key in ("template", "segment", "index")])
        assert found.tolist() == np.argwhere(z.real > thresholds[:, None, None]).tolist()
    rows = gpu.correlate(bank, data, n=n, start=[10, 200], stop=[60, 230], crop=True, output="real")
    assert_close(rows.read()[:, 0], z.real[:, 0, 10:60])
    assert_close(rows.read()[:, 1], np.pad(z.real[:, 1, 200:230], [(0, 0), (0, 20)]))


@pytest.mark.parametrize(("n", "segments"), [(1023, 10), (4096, 70)])
def test_power_is_summed_over_segments(gpu, rng, n, segments):
    bank, data, scale = noise(rng, 3, n), noise(rng, segments, n), rng.uniform(1, 2, segments)
    powers = abs(reference(bank, data * scale[:, None], n)) ** 2
    search = {"n": n, "stack": "power", "scale": scale, "start": 5, "stop": 900}
    rows = gpu.correlate(bank, data, **search, output="power", crop=True).read()
    assert_close(rows, powers.sum(axis=1)[:, 5:900])
    data[2, 3] = np.nan
    peaks = gpu.correlate(bank, data, **search, nonfinite="skip")
    roots = np.sqrt(np.delete(powers, 2, axis=1).sum(axis=1))
    assert_close(peaks["z"], roots[:, 5:900].max(axis=1))
    assert_close(peaks["z"], roots[range(3), peaks["index"]])
    assert peaks.nonfinite == 3


@pytest.mark.parametrize("dtype", ["c8", "c16", ">c8"])
@pytest.mark.parametrize("pairing", ["all", "zip"])
def test_a_bank_on_the_host_is_streamed_in_batches(gpu, rng, monkeypatch, dtype, pairing):
    monkeypatch.setattr(_signal, "SLOT_BYTES", 3 * 8 * 100)
    bank, data = noise(rng, 11, 200)[:, ::2].astype(dtype), noise(rng, 11, 100)
    scale = rng.uniform(1, 2, (11, 11) if pairing == "all" else 11)
    lists = {"kmin": rng.integers(50, size=11), "start": gpu.upload(np.arange(11), np.uint32)}
    search = {"n": 100, "pairing": pairing, "scale": scale, **lists}
    resident = gpu.upload(bank, np.complex64)
    for options in ({}, {"threshold": np.linspace(20, 40, 11), "max_peaks": 17, "by": "real"}):
        whole = gpu.correlate(resident, gpu.upload(data), **search, **options)
        out = gpu.alloc(121, kiln.PEAK)
        stored = gpu.correlate(bank, data, **search, **options, out=out)
        streamed = gpu.correlate(bank, data, **search, **options)
        assert stored.total == streamed.total == whole.total
        for peaks in (stored.read(), streamed):
            keys = ["template", "segment", "index"]
            assert peaks[keys].tolist() == whole[keys].tolist()
            assert_close(peaks["z"], whole["z"])
    rows = [gpu.correlate(h, data, **search, output="power").read() for h in (bank, resident)]
    assert_close(*rows)
    bank[7, 60] = np.inf
    with pytest.raises(kiln.BadArgumentError, match="template 7"):
        gpu.correlate(bank, data, **search)


def test_a_bank_may_be_larger_than_the_quota(start_daemon, rng):
    bank = np.broadcast_to(noise(rng, 1, 1 << 14), (3000, 1 << 14))
    scale = np.arange(1, 3001)
    with kiln.connect(start_daemon("--quota-device-memory", "256MiB").socket) as gpu:
        with pytest.raises(kiln.QuotaError):
            gpu.alloc(bank.shape, bank.dtype)
        peaks = gpu.correlate(bank, bank[0], n=1 << 14, scale=scale)
    assert peaks["template"].tolist() == list(range(3000))
    assert_close(peaks["z"] / scale, np.full(3000, np.vdot(bank[0], bank[0].astype(complex))))


LAYOUT = """
struct Params { float gain; double2 shift; char flag; float2 turn; };
__device__ double2 fill(void *, unsigned long long offset, void *params, void *) {
    const Params *p = (const Params *)params;
    return offset ? double2{p->turn.x, p->turn.y} : double2{p->gain * p->shift.x, p->shift.y};
}
"""


def test_callback_params_match_the_struct_or_are_refused(gpu):
    members = [np.float32(9), np.complex128(6 + 7j), np.int8(1), np.complex64(1 + 2j)]
    got = gpu.fft(np.zeros(2), load=kiln.Callback(LAYOUT, "fill", members)).read()
    assert got.tolist() == [55 + 9j, 53 + 5j]
    members[1] = members[1].tobytes()
    with pytest.raises(kiln.BadArgumentError, match=r"value 1: 16 bytes .* offset 4"):
        gpu.fft(np.zeros(2), load=kiln.Callback(LAYOUT, "fill", members))
