"""The two examples that end in a plot, and what they rest on, against ObsPy and LALSuite."""

import importlib
import re
import subprocess
import sys

import numpy as np
import pytest

from kiln import search


def run_example(root, daemon, folder, name, *arguments):
    command = [sys.executable, root / f"client/python/examples/{name}.py", *arguments]
    done = subprocess.run(
        command, env=daemon.env, cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return done.stdout


def test_gw150914_from_raw_strain(root, daemon, gw150914, tmp_path):
    pytest.importorskip("h5py")
    strain = gw150914 / "H-H1_LOSC_4_V2-1126259446-32.hdf5"
    printed = run_example(root, daemon, tmp_path, "gw150914", strain, "--steps", "12")
    snr, time = map(float, re.search(r"SNR (\S+) at GPS (\S+)\.\n", printed).groups())
    assert 17 < snr < 20
    assert time == pytest.approx(1126259462.43, abs=0.05)


def test_the_earthquakes_are_those_that_obspy_finds(root, daemon, gpu, tmp_path, monkeypatch):
    obspy = pytest.importorskip("obspy")
    from obspy.signal.cross_correlation import correlation_detector

    monkeypatch.syspath_prepend(root / "client/python/examples")
    example = importlib.import_module("earthquakes")
    stream = example.load()
    began, rate = stream[0].stats.starttime, stream[0].stats.sampling_rate
    template = obspy.Stream()
    for trace, onset in zip(stream, example.ONSETS.values(), strict=True):
        trace.stats.starttime = began  # the example counts samples, and the clocks differ by less
        template += trace.slice(began + onset, began + onset + example.TEMPLATE_SECONDS - 1 / rate)
    wanted, (series,) = correlation_detector(
        stream, template, example.THRESHOLD, example.APART_SECONDS
    )

    detections, similarity = example.detect(gpu, np.array([trace.data for trace in stream]), rate)
    assert len(wanted) >= 3
    assert detections["index"].tolist() == [round((each["time"] - began) * rate) for each in wanted]
    np.testing.assert_allclose(detections["z"], [each["similarity"] for each in wanted], atol=1e-4)
    np.testing.assert_allclose(similarity[: len(series)], series.data, atol=1e-4)

    printed = run_example(root, daemon, tmp_path, "earthquakes").splitlines()
    assert [line.split()[0] for line in printed[:-1]] == [str(each["time"]) for each in wanted]


def test_taylorf2_from_masses_is_lalsuites(rng):
    waveform = pytest.importorskip("pycbc.waveform")
    masses, spins = rng.uniform(1, 20, (2, 10)), rng.uniform(-1, 1, (2, 10))
    bank = search.TaylorF2.from_masses(*masses, *spins, f_lower=20)
    for t, c in enumerate(bank.coefficients):
        binary = dict(
            zip(("mass1", "mass2", "spin1z", "spin2z"), [*masses[:, t], *spins[:, t]], strict=True)
        )
        wanted, _ = waveform.get_fd_waveform(
            approximant="TaylorF2", delta_f=0.5, f_lower=20, **binary
        )
        bins = np.flatnonzero(wanted.numpy())
        f, x = bins / 2, np.cbrt(bins / 2)
        phase = np.polyval(c[7::-1], x) / x**5 + (c[8] + c[9] * x) * np.log(f)
        h = bank.amplitude[t] * f ** (-7 / 6) * np.exp(-1j * phase)
        np.testing.assert_allclose(h, wanted.numpy()[bins], rtol=1e-6)
        assert f[-1] == pytest.approx(bank.f_final[t], abs=0.5)
