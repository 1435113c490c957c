"""Correlation and FFTs against NumPy and SciPy in float64."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.signal
from support import assert_close, noise

import kiln

N = 360


def reference(templates, segments, n=N):
    products = templates.astype(complex).conj()[:, None] * segments.astype(complex)
    return np.fft.ifft(products, n, norm="forward")


def test_max_with_bands_windows_and_scales(gpu, rng):
    bank, data, scale = noise(rng, 3, 200), noise(rng, 2, N), rng.uniform(1, 2, (3, 1))
    kmin, start = np.array([0, 10, 20]), gpu.upload([5, 100], np.uint32)
    peaks = gpu.correlate(
        bank, gpu.upload(data), n=N, kmin=kmin, start=start, stop=300, scale=scale
    )

    z = reference(bank * (np.arange(200) >= kmin[:, None]) * scale, data[:, :200])
    z[:, 0, :5] = z[:, 1, :100] = z[:, :, 300:] = 0
    assert peaks.dtype == kiln.PEAK
    assert peaks[["template", "segment"]].tolist() == list(np.ndindex(3, 2))
    assert_close(abs(peaks["z"]), abs(z).max(axis=2).ravel())
    assert_close(peaks["z"], z[peaks["template"], peaks["segment"], peaks["index"]])


def test_peaks_count_what_was_cut_and_what_was_not_finite(gpu, rng):
    bank, data = noise(rng, 3, N), noise(rng, 1, N)
    loudest = np.sort(abs(reference(bank[:2], data)).ravel())[::-1]
    count = 10 + int(np.argmax(-np.diff(loudest[9:30])))  # a threshold in a wide gap
    bank[2, 7] = np.nan
    threshold = loudest[count - 1 : count + 1].mean()
    peaks = gpu.correlate(bank, data, n=N, threshold=threshold, max_peaks=4, nonfinite="skip")
    assert_close(np.sort(abs(peaks["z"]))[::-1], loudest[:4])
    copy = pickle.loads(pickle.dumps(peaks[1:]))
    assert (len(copy), copy.total, copy.nonfinite) == (3, count, 1)
    assert len(gpu.correlate(bank[0], data, n=N, threshold=1e9)) == 0


def test_dense_outputs(gpu, rng):
    bank, data = noise(rng, 2, N), noise(rng, 2, N)
    z = reference(bank, data)
    assert_close(gpu.correlate(bank, data, n=N, output="complex").read(), z)
    assert_close(gpu.correlate(bank[1], data[0], n=N, output="power").read(), abs(z[1, 0]) ** 2)
    half = gpu.correlate(bank, data, n=N, output="half", pairing="zip").read()
    assert_close(half.astype(float) @ [1, 1j], z[[0, 1], [0, 1]], 1e-3)
    out = gpu.alloc((2, 2, N), np.complex64)
    gpu.correlate(bank[0], data, n=N, output="complex", out=out[1])
    assert_close(out.read(), np.stack([0 * z[0], z[0]]))
    assert gpu.correlate(bank, data, n=N, output="none") is None


def test_many_scales_travel_as_bytes(gpu, rng):
    bank, data, scale = noise(rng, 100, 6), noise(rng, 50, 6), rng.uniform(1, 2, 50)
    got = gpu.correlate(bank, data, n=6, scale=scale, output="complex", stream=gpu.stream())
    assert_close(got.read(), reference(bank, data * scale[:, None], 6))


@pytest.mark.parametrize("rows", [(), (3,), (3, 2)], ids=["shared", "per template", "per pair"])
@pytest.mark.parametrize("stored", [False, True])
def test_band_sums(gpu, rng, rows, stored):
    bank, data = noise(rng, 3, N), noise(rng, 2, N)
    edges = np.sort(rng.integers(N, size=(*rows, 5)))
    if stored:
        found = gpu.correlate(bank, data, n=N, out=gpu.alloc(10, kiln.PEAK))
        assert (len(found), found.total) == (6, 6)
        out = gpu.alloc((6, 4), np.complex64)
        sums = gpu.band_sums(bank, data, found, gpu.upload(edges, np.uint32), n=N, out=out).read()
        peaks = found.read()
    else:
        peaks = gpu.correlate(bank, data, n=N)
        sums = gpu.band_sums(bank, data, peaks, edges, n=N)
    expected = []
    for t, s, j, _ in peaks:
        terms = bank[t].astype(complex).conj() * data[s] * np.exp(2j * np.pi * np.arange(N) * j / N)
        expected.append([part.sum() for part in np.split(terms, edges[(t, s)[: len(rows)]])[1:-1]])
    assert_close(sums, np.array(expected))


@pytest.mark.parametrize("mode", ["valid", "full"])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(("length", "taps"), [(20_011, 97), (50, 50), (300, 1), (20, 75)])
def test_time_domain_equals_scipy(gpu, rng, mode, real, length, taps):
    series, bank = (x.real if real else x for x in (noise(rng, length), noise(rng, 3, taps)))
    wide = series.astype(float if real else complex)
    expected = np.array(
        [scipy.signal.correlate(wide, row.astype(wide.dtype), mode) for row in bank]
    )
    dense = gpu.correlate_time(series, bank, mode=mode, output="real" if real else "complex")
    assert_close(dense.read(), expected)
    peaks = gpu.correlate_time(series, bank, mode=mode)
    assert_close(abs(peaks["z"]), abs(expected).max(axis=1))
    assert_close(peaks["z"], expected[peaks["template"], peaks["index"]])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 1e-5), (np.complex128, 1e-13)])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_ffts_equal_numpy(gpu, rng, dtype, tolerance, rank):
    data, axes = noise(rng, 2, 4, 6, 15).astype(dtype), range(-rank, 0)
    wide = data.astype(complex)
    assert_close(gpu.fft(data, rank=rank).read(), np.fft.fftn(wide, axes=axes), tolerance)
    inverse = np.fft.ifftn(wide, axes=axes, norm="forward")
    assert_close(gpu.ifft(data, rank=rank).read(), inverse, tolerance)
    spectrum = gpu.rfft(data.real, rank=rank)
    assert spectrum.dtype == dtype
    assert_close(spectrum.read(), np.fft.rfftn(wide.real, axes=axes), tolerance)
    shape = data.shape[-rank:]
    assert_close(gpu.irfft(spectrum, shape).read(), wide.real * np.prod(shape), tolerance)


WEIGH = """
struct Params { const float *weights; float gain; };
__device__ cufftComplex weigh(void *data, unsigned long long offset, void *params, void *) {
    const Params *p = (const Params *)params;
    cufftComplex x = ((cufftComplex *)data)[offset];
    float factor = p->gain * p->weights[offset];
    return {factor * x.x, factor * x.y};
}
"""


def test_callback_parameters_change_per_call(gpu, rng):
    data, weights = noise(rng, 64), rng.uniform(size=64).astype(np.float32)
    for gain in (2, -3):
        load = kiln.Callback(WEIGH, "weigh", (gpu.upload(weights), np.float32(gain)))
        assert_close(
            gpu.fft(data, load=load).read(), np.fft.fft(data.astype(complex) * weights * gain)
        )
    with pytest.raises(kiln.BadArgumentError, match="weigh, argument 0: the type for 2"):
        gpu.fft(data, load=kiln.Callback(WEIGH, "weigh", (2,)))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda gpu, x: gpu.correlate(x, x[:, :4]), "n is needed"),
        (lambda gpu, x: gpu.correlate(x[None], x), "templates must have 1 or 2 dimensions"),
        (lambda gpu, x: gpu.correlate(x, gpu.upload(x.real), n=8), "segments must hold complex64"),
        (lambda gpu, x: gpu.correlate(x, x, n=8, kmin=5, kmax=2), "kmin"),
        (lambda gpu, x: gpu.correlate(x, x, n=8, kmin=gpu.upload([0, 0])), "kmin must hold uint32"),
        (lambda gpu, x: gpu.correlate(x, x, n=8, scale=[1, 2, 3]), "scale"),
        (lambda gpu, x: gpu.correlate(x, x, n=8, treshold=1), "treshold"),
        (
            lambda gpu, x: gpu.correlate(x, x, n=8, output="power", out=gpu.alloc(99, "f4")[:3]),
            "out must",
        ),
        (
            lambda gpu, x: gpu.correlate(x, x, n=8, out=gpu.alloc(9, kiln.PEAK)[:2], max_peaks=3),
            "holds 2",
        ),
        (lambda gpu, x: gpu.correlate_time(x, x[0]), r"templates of \(2, samples\)"),
        (lambda gpu, x: gpu.band_sums(x, x, [1, 2], [0, 8], n=8), "PEAK"),
        (lambda gpu, x: gpu.rfft(x), "must convert to float32"),
        (lambda gpu, x: gpu.irfft(x, 8), r"\(5,\) bins"),
    ],
)
def test_misuse_is_refused_by_name(gpu, rng, misuse, message):
    with pytest.raises(kiln.BadArgumentError, match=message):
        misuse(gpu, noise(rng, 2, 8))


def test_gw150914_peaks_and_chi_squared(gpu, gw150914):
    expected = json.loads((gw150914 / "expected.json").read_text())
    spectra = [gpu.upload(np.load(gw150914 / name)) for name in ("template.npy", "segments.npy")]
    column = {key: [row[key] for row in expected["segments"]] for key in expected["segments"][0]}
    pairs = {key: expected[key] for key in ("n", "kmin", "kmax")} | {"scale": column["scale"]}
    search = {key: expected[key] for key in ("start", "stop", "threshold", "cluster")}
    peaks = gpu.correlate(*spectra, **pairs, **search)
    assert [peaks["index"][peaks["segment"] == s].tolist() for s in (0, 1)] == column[
        "peak_indices"
    ]
    sums = gpu.band_sums(*spectra, peaks[abs(peaks["z"]) > 10], column["band_edges"], **pairs)
    chi_squared = (16 * (abs(sums) ** 2).sum(axis=1) - abs(sums.sum(axis=1)) ** 2) / 30
    assert chi_squared.tolist() == pytest.approx(column["reduced_chi_squared"], abs=1e-3)


def smooth_length(rng, most):
    """Two small primes beside a wide one always have a kernel."""
    n = int(np.prod(rng.choice([2, 3, 5], 2)) * rng.choice([1, 1, 1, 1, 1, 1, 43, 59, 71, 113]))
    goal = most ** rng.uniform(0.3, 1)
    while n * (prime := int(rng.choice([2, 2, 2, 3, 3, 5, 5, 7, 11, 13, 17, 23, 29]))) <= goal:
        n *= prime
    return n


def test_fused_kernels_for_random_lengths(daemon, rng):
    def check(n, seed):
        rng = np.random.default_rng(seed)
        bins = int(rng.integers(n // 2, n + 1))
        bank, data = noise(rng, 3, bins), noise(rng, 1, bins)
        z = reference(bank, data, n)[:, 0]
        with kiln.connect(daemon.socket) as gpu:
            rows = gpu.correlate(bank, data, n=n, path="fused", output="complex").read()
            peaks = gpu.correlate(bank, data, n=n, path="fused")
        assert_close(rows.reshape(z.shape), z)
        assert_close(abs(peaks["z"]), abs(z).max(axis=1))
        assert_close(peaks["z"], z[peaks["template"], peaks["index"]])

    count, most = (48, 1 << 22) if daemon.on_gpu else (2, 1 << 16)
    lengths = [smooth_length(rng, most) for _ in range(count)]
    lengths += [int(2 * (most / 4) ** rng.uniform(0.2, 1)) for _ in range(count // 2)]
    print(lengths)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, lengths, rng.integers(1 << 32, size=len(lengths))))
