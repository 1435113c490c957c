"""kiln correlate against float64."""

import csv
import json
import os
import pty
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import scipy.signal
from shell import Shell, kiln_fixture, noise  # noqa: F401

N = 100
FILES = ("correlate", "h.npy", "s.npy")
SEARCH = (*FILES, "--n", N)


@pytest.fixture
def z(kiln: Shell, rng: np.random.Generator) -> Any:
    """Saves five templates and five segments, and gives every pair's series."""
    h, s = noise(rng, 5, N), noise(rng, 5, N)
    kiln.save(h=h, s=s)
    return np.fft.ifft(h.conj()[:, None] * s) * N


def positions(peaks: Any) -> list[tuple[int, ...]]:
    return [tuple(int(peak[key]) for key in ("template", "segment", "index")) for peak in peaks]


def gap_threshold(z: Any, above: int) -> tuple[float, int]:
    """A threshold that about `above` samples pass and none is close to, and how many do."""
    loudest = np.sort(abs(z).ravel())[::-1]
    count = above + int(np.argmax(-np.diff(loudest[above - 1 : above + 5])))
    return float(loudest[count - 1] + loudest[count]) / 2, count


def test_gw150914_gives_both_detections(kiln: Shell, gw150914: Path) -> None:
    expected = json.loads((gw150914 / "expected.json").read_text())
    files = ("correlate", gw150914 / "template.npy", gw150914 / "segments.npy", "-n", expected["n"])
    table = kiln(*files)
    assert [row.split()[2] for row in table.stdout.splitlines()] == ["INDEX", "67336", "67307"]
    assert table.stderr == ""
    keys = ("kmin", "kmax", "start", "stop", "threshold", "cluster")
    scales = ",".join(str(segment["scale"]) for segment in expected["segments"])
    peaks = kiln.json(*files, "--scale", scales, *(f"--{key}={expected[key]}" for key in keys))
    for index, segment in enumerate(expected["segments"]):
        own = [peak for peak in peaks["peaks"] if peak["segment"] == index]
        assert [peak["index"] for peak in own] == segment["peak_indices"]
        assert max(peak["abs"] for peak in own) == pytest.approx(segment["max"]["snr"], abs=1e-3)


def test_every_format_holds_the_same_peaks(kiln: Shell, z: Any) -> None:
    threshold, _ = gap_threshold(z, 20)
    search = (*SEARCH, "--threshold", threshold, "--batch", 2)
    kiln(*search, "--out", "peaks.npy")
    table = [row.split() for row in kiln(*search).stdout.lower().splitlines()]
    for peaks in (
        kiln.json(*search)["peaks"],
        list(csv.DictReader(kiln(*search, "--csv").stdout.splitlines())),
        [dict(zip(table[0], row, strict=True)) for row in table[1:]],
        kiln.load("peaks"),
    ):
        assert positions(peaks) == [tuple(at) for at in np.argwhere(abs(z) > threshold)]
        values = [float(peak["re"]) + 1j * float(peak["im"]) for peak in peaks]
        np.testing.assert_allclose(values, z[abs(z) > threshold], rtol=1e-4)


def test_the_loudest_peaks_of_all_batches_are_kept(kiln: Shell, z: Any) -> None:
    low, total = gap_threshold(z, 60)
    high, kept = gap_threshold(z, 8)
    done = kiln(*SEARCH, "--json", "-t", low, "--max-peaks", kept, "--batch", 2)
    result = json.loads(done.stdout)
    assert positions(result["peaks"]) == [tuple(at) for at in np.argwhere(abs(z) > high)]
    assert result["total"] == total
    assert f"{kept} loudest of {total}" in done.stderr


@pytest.mark.parametrize("zipped", [False, True])
def test_per_row_values_follow_their_rows_through_batches(
    kiln: Shell, rng: np.random.Generator, zipped: bool
) -> None:
    h, s = noise(rng, 5, 60), noise(rng, 5, 60)
    kmin, start = rng.integers(30, size=5), rng.integers(N, size=5)
    scale = rng.uniform(1, 2, size=(5, 5))
    kiln.save(h=h, s=s, kmin=kmin, scale=scale.diagonal() if zipped else scale)
    per_row = ("--kmin", "kmin.npy", "--start", ",".join(map(str, start)), "--scale", "scale.npy")
    pairing = ["--zip"] if zipped else []
    kiln(*SEARCH, *per_row, *pairing, "--batch", 2, "--output", "complex", "-o", "z.npy")
    banded = h * (np.arange(60) >= kmin[:, None])
    z = np.fft.ifft(banded.conj()[:, None] * s, N) * N * scale[..., None]
    z *= np.arange(N) >= start[:, None]
    expected = z[range(5), range(5)] if zipped else z
    np.testing.assert_allclose(kiln.load("z"), expected, atol=1e-5 * abs(z).max())


def test_power_and_half_have_their_own_types(kiln: Shell, z: Any) -> None:
    kiln(*SEARCH, "--output", "power", "-o", "power.npy")
    kiln(*SEARCH, "--output", "half", "-o", "half.npy")
    np.testing.assert_allclose(kiln.load("power"), abs(z) ** 2, atol=1e-5 * abs(z).max() ** 2)
    assert kiln.load("half").dtype == np.float16
    np.testing.assert_allclose(kiln.load("half") @ [1, 1j], z, atol=1e-3 * abs(z).max())


def test_a_named_bank_serves_as_a_file_does(kiln: Shell, z: Any) -> None:
    kiln("buffers", "put", "five", "h.npy", "--type", "c64")
    peaks = kiln.json("correlate", "@five", "s.npy", "-n", N, "--batch", 3)["peaks"]
    assert "--length" in kiln.refuses("correlate", "@five", "s.npy", "--length", 7)
    kiln("buffers", "remove", "five")
    np.testing.assert_allclose([peak["abs"] for peak in peaks], abs(z).max(2).ravel(), rtol=1e-5)


@pytest.mark.parametrize("mode", ["valid", "full"])
def test_time_series_equal_scipy(kiln: Shell, rng: np.random.Generator, mode: str) -> None:
    h, s = rng.normal(size=(3, 40)), rng.normal(size=1000)
    kiln.save(h=h, s=s)
    full = ["--full"] if mode == "full" else []
    kiln(*FILES, "--time", *full, "--batch", 2, "--output", "real", "-o", "z.npy")
    expected = [scipy.signal.correlate(s, row, mode) for row in h]
    np.testing.assert_allclose(kiln.load("z"), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.usefixtures("z")
@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--kmin 1,2", "--kmin has 2 values"),
        ("--start 1.5", "not an index"),
        ("--scale 1,2", "--scale has 2 values"),
        ("--clustering near", "distance"),
        ("--n 50", "100 bins"),
        ("--cluster 4", "--threshold"),
        ("--threshold high", "'high'"),
        ("--output power", "--out"),
        ("--output loud", "complex"),
        ("--out missing/z.npy", "missing/z.npy"),
        ("--time", "--time takes none of"),
    ],
)
def test_a_bad_option_is_named(kiln: Shell, options: str, complaint: str) -> None:
    assert complaint in kiln.refuses(*SEARCH, *options.split())


@pytest.mark.usefixtures("z")
def test_a_failure_leaves_the_old_output(kiln: Shell) -> None:
    kiln.save(z=[1, 2])
    options = ("--kmin", 9, "--kmax", 3, "--output", "power", "-o", "z.npy")
    assert "kmin" in kiln.refuses(*SEARCH, *options, status=1)
    assert list(kiln.load("z")) == [1, 2]
    assert sorted(os.listdir(kiln.folder)) == ["h.npy", "s.npy", "z.npy"]


@pytest.mark.usefixtures("z")
def test_a_terminal_gets_a_progress_bar(kiln: Shell) -> None:
    screen, terminal = pty.openpty()
    command = [str(kiln.program), *map(str, SEARCH), "--batch=1", "-o", "peaks.npy"]
    subprocess.run(command, cwd=kiln.folder, env=kiln.env, stderr=terminal, check=True)
    shown = b""
    while not shown.endswith(b"\r\x1b[K"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b" 40%" in shown


def test_n_is_never_guessed(kiln: Shell, rng: np.random.Generator) -> None:
    series = rng.normal(size=4000)
    kiln.save(h=np.fft.rfft(series), s=np.fft.rfft(np.roll(series, 1234)), real=series)
    assert "(--n 2001) or one-sided ones from rfft (--n 4000, or --n 4001" in kiln.refuses(*FILES)
    assert positions(kiln.json(*FILES, "-n", 4000)["peaks"]) == [(0, 0, 1234)]
    assert "--time" in kiln.refuses("correlate", "real.npy", "real.npy", "-n", 4000)


def spectra_cases(rng: np.random.Generator) -> list[tuple[Any, Any, dict[str, Any]]]:
    h, s = noise(rng, 3, 60).astype(complex), noise(rng, 3, 60).astype(complex)
    gappy = np.where(np.arange(3)[:, None] == 1, np.nan, s)
    return [
        (h * 1e-23, s * 1e-23, {"scale": 1e46}),
        (h * [[1e-60], [1], [1e50]], s, {"scale": np.array([[1e60], [2], [3e-50]])}),
        (h.real.astype(np.int16), gappy, {"nonfinite": "skip"}),
        (h, s, {"threshold": [5, 10, 15], "by": "real", "cluster": 4, "clustering": "distance"}),
        (h, s, {"stack": "power", "start": 7, "stop": 70}),
        (h, s, {"output": "real", "start": [1, 5, 9], "stop": 30, "crop": True}),
        (h[:0], s, {}),
        (h * np.where(np.arange(60) < 8, 1, 1e-50), s * 1e30, {"kmin": [0, 8, 8]}),
        (np.exp(-(np.arange(60.0) ** 2) / 8), s, {}),
    ]


def series_cases(rng: np.random.Generator) -> list[tuple[Any, Any, dict[str, Any]]]:
    h, s = rng.normal(size=(3, 2, 40)), (2e9 + 9 * rng.normal(size=(2, 900))).astype(np.int32)
    stack = {"shifts": rng.integers(-20, 20, (3, 2)), "weights": [0.25, 0.75], "normalize": True}
    return [
        (h, s, {**stack, "threshold": 0.2, "by": "real", "start": 100}),
        (h[0], s, {"output": "power", "stop": 50, "crop": True}),
        (h[:, 0] * 1e-23, np.where(np.arange(40) == 3, np.nan, h[0, 1]), {"mode": "full"}),
        (h[:, 0], h[0, 1, :10].astype(np.float16), {"output": "complex"}),
    ]


@pytest.mark.parametrize("time", [False, True])
def test_the_command_equals_python(
    kiln: Shell, gpu: Any, rng: np.random.Generator, time: bool
) -> None:
    for h, s, options in (series_cases if time else spectra_cases)(rng):
        kiln.save(h=h, s=s)
        words: list[Any] = [*FILES, "--time"] if time else [*SEARCH]
        for name, value in options.items():
            if np.ndim(value):
                kiln.save(**{name: value})
            given = [] if value is True else [f"{name}.npy" if np.ndim(value) else value]
            words += ["--full"] if name == "mode" else [f"--{name}", *given]
        done = kiln(*words, "--batch", 2, "--out", "z.npy")
        assert not done.stderr or "nonfinite" in options
        got = kiln.load("z")
        z = gpu.correlate_time(s, h, **options) if time else gpu.correlate(h, s, n=N, **options)
        if "output" in options:
            got, z = got.reshape(z.shape), z.read()
        else:
            assert positions(got) == positions(z)
            got, z = got["re"] + 1j * got["im"], z["z"]
        np.testing.assert_allclose(got, z, atol=1e-5 * abs(z).max(initial=0))


def test_faint_bins_that_may_matter_are_refused(kiln: Shell) -> None:
    kiln.save(h=np.array([1, 1e-100j]), s=np.array([0, 1e100j]))
    assert "row 0 of h.npy span more than float32's range" in kiln.refuses(*FILES, "-n", 2)


def test_a_long_list_of_maxima_is_whole(kiln: Shell, rng: np.random.Generator) -> None:
    h, s = noise(rng, 1100, 1), noise(rng, 1000, 1)
    kiln.save(h=h, s=s)
    assert kiln(*FILES, "-n", 1, "-o", "z.npy").stderr == ""
    peaks = kiln.load("z")
    np.testing.assert_allclose(peaks["re"] + 1j * peaks["im"], (h.conj() * s.T).ravel(), 1e-5)


def test_knots_are_searched_normalised_and_vetoed(kiln: Shell, rng: np.random.Generator) -> None:
    knots = rng.uniform([0, 1e-23, 0], [30, 2e-23, 1e5], (3, 6, 3))
    knots[:, :, 0].sort()
    knots[:, 0, 0], knots[:, -1, 0] = 0, 30
    s, weights, bands = noise(rng, 2, 60) * 1e23, rng.uniform(1e46, 2e46, (2, 60)), [2, 5, 3]
    kiln.save(h=knots.reshape(-1, 3), s=s, w=weights)
    options = ("--knots", "0,6,12,18", "--spacing", 0.5, "--normalize", "--weights", "w.npy")
    peaks = kiln.json(*SEARCH, *options, "--factor", 2, "--bands", "2,5,3", "--batch", 2)["peaks"]
    assert len(peaks) == 6
    for peak in peaks:
        t, segment, bins = peak["template"], peak["segment"], np.arange(60)
        amplitude, phase = (np.interp(bins / 2, knots[t, :, 0], knots[t, :, i]) for i in (1, 2))
        power = np.cumsum(amplitude**2 * weights[segment])
        terms = amplitude * np.exp(-1j * phase) * s[segment] * 2 / np.sqrt(2 * power[-1])
        assert peak["abs"] == pytest.approx(abs(np.fft.ifft(terms, N)).max() * N, rel=1e-4)
        edges = np.searchsorted(power, np.arange(bands[t]) * power[-1] / bands[t], "right")
        sums = np.add.reduceat(terms * np.exp(2j * np.pi * bins * peak["index"] / N), edges)
        spread = bands[t] * (abs(sums) ** 2).sum() - abs(sums.sum()) ** 2
        assert peak["chisq"] == pytest.approx(
            spread / (2 * bands[t] - 2), abs=1e-4 * peak["abs"] ** 2
        )


def test_a_named_buffer_is_read_as_its_own_type(kiln: Shell, rng: np.random.Generator) -> None:
    series = rng.normal(size=500)
    kiln.save(h=series[123:173], s=series, z=np.fft.fft(series))
    kiln("buffers", "put", "series", "s.npy")
    kiln("buffers", "put", "wide", "z.npy")
    peaks = kiln.json("correlate", "--time", "--normalize", "h.npy", "@series")["peaks"]
    assert "holds complex128" in kiln.refuses("correlate", "@wide", "z.npy", "-n", 500)
    kiln("buffers", "remove", "series")
    kiln("buffers", "remove", "wide")
    assert positions(peaks) == [(0, 0, 123)]
