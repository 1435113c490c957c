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
SEARCH = ("correlate", "h.npy", "s.npy")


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
    files = ("correlate", gw150914 / "template.npy", gw150914 / "segments.npy")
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
    kiln(*SEARCH, "-n", N, *per_row, *pairing, "--batch", 2, "--output", "complex", "-o", "z.npy")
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
    peaks = kiln.json("correlate", "@five", "s.npy", "--batch", 3)["peaks"]
    assert "--length" in kiln.refuses("correlate", "@five", "s.npy", "--length", 7)
    kiln("buffers", "remove", "five")
    np.testing.assert_allclose([peak["abs"] for peak in peaks], abs(z).max(2).ravel(), rtol=1e-5)


@pytest.mark.parametrize("mode", ["valid", "full"])
def test_time_series_equal_scipy(kiln: Shell, rng: np.random.Generator, mode: str) -> None:
    h, s = rng.normal(size=(3, 40)), rng.normal(size=1000)
    kiln.save(h=h, s=s)
    full = ["--full"] if mode == "full" else []
    kiln(*SEARCH, "--time", *full, "--batch", 2, "--output", "real", "-o", "z.npy")
    expected = [scipy.signal.correlate(s, row, mode) for row in h]
    np.testing.assert_allclose(kiln.load("z"), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.usefixtures("z")
@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--kmin 1,2", "--kmin has 2 values"),
        ("--start 1.5", "not an index"),
        ("--scale 1,2", "--scale has 2 values"),
        ("--scale 1e46", "float32"),
        ("--n 50", "100 bins"),
        ("--cluster 4", "--threshold"),
        ("--threshold high", "'high'"),
        ("--output power", "--out"),
        ("--output loud", "complex"),
        ("--out missing/z.npy", "missing/z.npy"),
        ("--time", "one series"),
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
    command = [str(kiln.program), *SEARCH, "--batch=1", "-o", "peaks.npy"]
    subprocess.run(command, cwd=kiln.folder, env=kiln.env, stderr=terminal, check=True)
    shown = b""
    while not shown.endswith(b"\r\x1b[K"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b" 40%" in shown
