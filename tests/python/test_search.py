"""The bank search against a float64 matched filter written out in NumPy."""

import logging
import pickle

import numpy as np
import pytest

import kiln
from kiln import search

N, RATE, COUNT = 4096, 512.0, 7
F = np.fft.rfftfreq(N, 1 / RATE)
SMALL = 3 * 8 * N // 2  # bytes for batches of three templates


class Case:
    """Raw strain in three segments with two noise spectra, and a bank in each of its forms."""

    def __init__(self, rng, n=N):
        self.n, self.f = n, np.fft.rfftfreq(n, 1 / RATE)
        masses = rng.uniform(1.2, 8, (2, COUNT))
        spins = rng.uniform(-0.9, 0.9, (2, COUNT))
        self.band = {
            "f_lower": rng.uniform(15, 30, COUNT),
            "f_final": rng.uniform(150, 300, COUNT),
        }
        chirps = search.TaylorF2.from_masses(*masses, *spins, **self.band)
        inside = (self.f >= chirps.f_lower[:, None]) & (self.f < chirps.f_final[:, None])
        inside &= self.f < RATE / 2
        curves = [np.sort(rng.uniform(10, 280, rng.integers(20, 90))) for _ in range(COUNT)]
        pairs = [self.chirp(chirps, t, f) for t, f in enumerate(curves)]
        amplitudes, phases = zip(*pairs, strict=True)
        lines = [
            np.interp(self.f, f, amplitude, 0, 0) * np.exp(1j * np.interp(self.f, f, phase))
            for f, (amplitude, phase) in zip(curves, pairs, strict=True)
        ]
        exact = [self.chirp(chirps, t, self.f.clip(1)) for t in range(COUNT)]
        exact = np.array([amplitude * np.exp(1j * phase) for amplitude, phase in exact])
        self.banks = {
            "taylorf2": (chirps, inside * exact),
            "knots": (search.Knots(curves, amplitudes, phases, **self.band), inside * lines),
            "arrays": (search.Arrays(exact, **self.band), inside * exact),
            "complex64": (search.Arrays(exact.astype("c8"), **self.band), inside * exact),
        }

        noise = 1e-46 * (1 + (40 / self.f.clip(1)) ** 4)
        self.psd = np.array([noise, 3 * noise + 1e-45, noise])
        self.spectra = np.fft.rfft(rng.normal(size=(3, n))) * np.sqrt(self.psd / (2 * RATE))
        self.psd[1, 400:410] = [0] * 5 + [np.inf] * 5
        self.window = {"start": [100, 0, 700], "stop": [n - 50, n, 2000]}

    @staticmethod
    def chirp(bank, t, f):
        c, x = bank.coefficients[t], np.cbrt(f)
        phase = sum(c[j] * x ** (j - 5) for j in range(8)) + (c[8] + c[9] * x) * np.log(f)
        return bank.amplitude[t] * f ** (-7 / 6), -phase

    def segments(self):
        return search.Segments(self.spectra, self.psd, n=self.n, sample_rate=RATE, **self.window)

    def filtered(self, h, s):
        """The terms of the normalised sum, the power in each bin, and sigmasq."""
        weight = 4 * RATE / self.n / np.where(self.psd[s] > 0, self.psd[s], np.inf)
        power = abs(h) ** 2 * weight
        return h.conj() * self.spectra[s] * weight / np.sqrt(power.sum()), power, power.sum()

    def check(self, triggers, templates, threshold, cluster=None, bands=16):
        assert triggers.dtype == search.TRIGGER
        places = triggers[["template", "segment", "index"]].tolist()
        assert places == sorted(places)
        threshold, bands = np.broadcast_to(threshold, COUNT), np.broadcast_to(bands, COUNT)
        for t, s in np.ndindex(COUNT, 3):
            own = triggers[(triggers["template"] == t) & (triggers["segment"] == s)]
            terms, power, sigmasq = self.filtered(templates[t], s)
            z = np.fft.ifft(terms, self.n, norm="forward")
            window = np.arange(self.window["start"][s], self.window["stop"][s])
            above = window[abs(z[window]) > threshold[t]]
            wanted = loudest_within(above, abs(z), cluster) if cluster else above
            # Rounding decides between a sample and the threshold, or a neighbour, that it equals.
            differing = np.setxor1d(own["index"], wanted).astype(int)
            for j in differing:
                rivals = [threshold[t], *abs(z[differing[differing != j]])]
                assert np.isclose(abs(z[j]), rivals, rtol=1e-5).any(), (t, s, j)
            found = own["snr"] * np.exp(1j * own["phase"])
            np.testing.assert_allclose(found, z[own["index"]], rtol=1e-4)
            np.testing.assert_allclose(own["sigmasq"], sigmasq, rtol=1e-5)
            assert (own["bands"] == bands[t]).all()
            for trigger in own:
                choices = list(chisq_choices(terms, power, trigger["index"] / self.n, bands[t]))
                assert np.isclose(trigger["chisq"], choices, rtol=1e-3, atol=1e-3).any()


def loudest_within(samples, height, distance):
    kept = []
    for j in samples:
        if not kept or j - kept[-1] > distance:
            kept.append(j)
        elif height[j] > height[kept[-1]]:
            kept[-1] = j
    return kept


def chisq_choices(terms, power, turns, bands):
    """One value, unless an edge lies within rounding of the border between two bins."""
    running = np.cumsum([0, *terms * np.exp(2j * np.pi * turns * np.arange(len(terms)))])
    shares = np.cumsum(power) / power.sum()
    for nudge in (0, -1e-6, 1e-6):
        edges = shares.searchsorted(np.arange(1, bands) / bands + nudge, "right")
        b = np.diff(running[[0, *edges, -1]])
        yield bands * np.sum(abs(b) ** 2) - abs(b.sum()) ** 2


@pytest.fixture
def case(rng):
    return Case(rng)


@pytest.mark.parametrize("kind", ["taylorf2", "knots", "arrays", "complex64"])
def test_each_kind_of_bank(gpu, case, kind):
    bank, templates = case.banks[kind]
    case.spectra[1] += templates[4] * 30 / np.sqrt(case.filtered(templates[4], 1)[2])
    options = {"threshold": 3, "cluster": 40, "bands": np.array([16, 1, 2, 30, 9, 16, 5])}
    triggers = search.run(gpu, bank, case.segments(), memory=SMALL, **options)
    case.check(triggers, templates, **options)
    best = triggers[triggers["snr"].argmax()]
    assert (best["template"], best["segment"]) == (4, 1)
    assert len(triggers) > 30


@pytest.mark.parametrize("n", [3000, 3001])
def test_lengths_that_are_no_power_of_two(gpu, rng, n):
    case = Case(rng, n)
    for bank, templates in case.banks.values():
        triggers = search.run(gpu, bank, case.segments(), threshold=3)
        case.check(triggers, templates, 3)
        assert len(triggers) > 30


def test_long_segments(gpu, rng):
    """Long lines between knots are summed in large blocks."""
    case = Case(rng, 2**18 + 2**12)
    case.window["stop"] = [2000] * 3
    for kind in ("taylorf2", "knots"):
        bank, templates = case.banks[kind]
        options = {"threshold": 2, "cluster": 1000, "bands": 3}
        triggers = search.run(gpu, bank, case.segments(), **options)
        case.check(triggers, templates, **options)
        assert len(triggers) > 10


def test_knots_on_bins_and_steep_lines(gpu, case):
    frequency = F[1500 + 9 * np.arange(COUNT)[:, None] + [0, 1, 2, 40, 41, 300]]
    amplitude = np.tile([5.0, 0, 1, -1, 3, 9], (COUNT, 1))
    templates = [np.interp(F, f, amplitude[0], 0, 0) * np.exp(1j * F) for f in frequency]
    bank = search.Knots(frequency, amplitude, frequency)
    case.check(
        search.run(gpu, bank, case.segments(), threshold=2.5, cluster=99), templates, 2.5, 99
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["taylorf2", "knots", "arrays"])
@pytest.mark.parametrize("quiet", [slice(2, 100), slice(-100, None)], ids=["high-pass", "low-pass"])
def test_bins_outside_the_band_do_not_matter(gpu, case, kind, quiet):
    bank, templates = case.banks[kind]
    bank.f_final, templates = np.minimum(bank.f_final, 200), templates * (F < 200)
    spectra, psd = case.spectra.copy(), case.psd.copy()
    spectra[:, 0], psd[:, 0], psd[:, 1] = np.nan, np.nan, 1e-120
    psd[:, quiet] *= 1e-25
    segments = search.Segments(spectra, psd, n=N, sample_rate=RATE, **case.window)
    case.check(search.run(gpu, bank, segments, threshold=3, cluster=99), templates, 3, 99)


def test_a_phase_of_a_million_radians(gpu, case):
    chirps, _ = case.banks["taylorf2"]
    chirps = search.TaylorF2(chirps.coefficients + 1e8 * np.eye(10)[0], **case.band)
    phase = np.array([case.chirp(chirps, t, F.clip(1))[1] for t in range(COUNT)])
    templates = (case.banks["taylorf2"][1] != 0) * F.clip(1) ** (-7 / 6) * np.exp(1j * phase)
    case.check(search.run(gpu, chirps, case.segments(), threshold=3), templates, 3)


def test_a_threshold_for_each_template(gpu, case):
    bank, templates = case.banks["taylorf2"]
    thresholds = np.array([2.5, 3, 100, 2.8, 3.2, 100, 2.6])
    triggers = search.run(gpu, bank, case.segments(), threshold=thresholds, memory=SMALL)
    case.check(triggers, templates, thresholds)


def test_chisq_only_where_it_is_wanted(gpu, case):
    bank, segments, asked = case.banks["knots"][0], case.segments(), []

    def bands(numbers):
        asked.extend(numbers)
        return np.where(numbers == 0, 0, 16)

    every = search.run(gpu, bank, segments, threshold=2.5)
    some = search.run(gpu, bank, segments, threshold=2.5, bands=bands, chisq_threshold=3)
    loud = every["snr"] > 3
    tested = loud & (every["template"] > 0)
    assert asked == sorted(set(every["template"][loud]))
    assert (some["bands"] == 16 * tested).all()
    np.testing.assert_allclose(some["chisq"], np.where(tested, every["chisq"], np.nan), rtol=1e-5)


def test_batches_resume_and_report(gpu, case):
    bank, segments, reports = case.banks["taylorf2"][0], case.segments(), []
    options = {"threshold": 3, "memory": SMALL, "progress": lambda *report: reports.append(report)}
    found = list(search.batches(gpu, bank, segments, first=2, **options))
    assert [batch[:2] for batch in found] == [(2, 5), (5, 7)]
    assert reports == [(5, 7), (7, 7)]
    whole = search.run(gpu, bank, segments, threshold=3)
    assert_same(np.concatenate([batch.triggers for batch in found]), whole[whole["template"] >= 2])


def assert_same(triggers, wanted):
    where = ["template", "segment", "index"]
    assert triggers[where].tolist() == wanted[where].tolist()
    np.testing.assert_allclose(triggers["chisq"], wanted["chisq"], rtol=1e-4)


def test_progress_is_shown_by_default(gpu, case, capsys, monkeypatch):
    clock = iter(range(0, 1000, 40))
    monkeypatch.setattr("kiln.search._run.monotonic", lambda: next(clock))
    search.run(gpu, case.banks["taylorf2"][0], case.segments(), threshold=9, memory=SMALL)
    lines = capsys.readouterr().err.splitlines()
    assert [line.split(",")[0] for line in lines] == [f"{n} of 7 templates" for n in (3, 6, 7)]


def test_an_empty_bank(gpu, case):
    triggers = search.run(gpu, case.banks["taylorf2"][0][:0], case.segments(), threshold=3)
    assert (len(triggers), triggers.dtype) == (0, search.TRIGGER)


def test_a_bank_in_a_file_and_through_pickle(gpu, case, tmp_path):
    bank, templates = case.banks["arrays"]
    np.save(tmp_path / "bank.npy", bank.spectra)
    mapped = search.Arrays(np.load(tmp_path / "bank.npy", mmap_mode="r"), **case.band)
    mapped, segments = pickle.loads(pickle.dumps((mapped, case.segments())))
    case.check(search.run(gpu, mapped, segments, threshold=3), templates, 3)


def test_a_bank_larger_than_the_quota(start_daemon, rng, caplog):
    n, count = 2**16, 1100  # 275 MiB of templates
    bank = search.TaylorF2.from_masses(*rng.uniform(1.2, 3, (2, count)), f_lower=30)
    spectrum = np.fft.rfft(rng.normal(size=n)) / np.sqrt(2 * RATE)
    segments = search.Segments(spectrum, np.ones(n // 2 + 1), n=n, sample_rate=RATE)
    caplog.set_level(logging.INFO, "kiln.search")
    with kiln.connect(start_daemon("--quota-device-memory", "256MiB").socket) as gpu:
        triggers = search.run(gpu, bank, segments, threshold=3.5, cluster=n, bands=0)
    assert "halving" in caplog.text
    assert triggers["template"].tolist() == list(range(count))


class Faulty:
    """A bank beside which a neighbour faults whenever one of `troubled` begins a batch."""

    def __init__(self, bank, socket, troubled):
        self.bank, self.socket, self.troubled = bank, socket, troubled

    def __len__(self):
        return len(self.bank)

    def __getitem__(self, rows):
        if rows.start in self.troubled:
            self.troubled.remove(rows.start)
            with kiln.connect(self.socket) as neighbour:
                stray = neighbour.kernel("__global__ void stray(int *p) { *p = 1; }", "stray")
                with pytest.raises(kiln.DeviceFaultError):  # noqa: PT012
                    stray((1,), (1,), (None,))
                    neighbour.sync()
        return self.bank[rows]


@pytest.mark.parametrize("kind", ["taylorf2", "knots"])
def test_a_neighbours_fault_changes_nothing(start_daemon, case, kind):
    daemon, (bank, templates) = start_daemon(), case.banks[kind]
    with kiln.connect(daemon.socket) as gpu:
        faulty = Faulty(bank, daemon.socket, [0, 3])
        triggers = search.run(gpu, faulty, case.segments(), threshold=3, memory=SMALL)
        assert gpu.stats()["users"][0]["faults"]["device_fault"] == 2
    case.check(triggers, templates, 3)


@pytest.mark.parametrize("error", [kiln.WorkInterruptedError, kiln.DeviceFaultError])
def test_an_interrupted_batch_is_repeated_but_not_for_ever(gpu, case, monkeypatch, error):
    (bank, templates), correlate, calls = case.banks["taylorf2"], type(gpu).correlate, []

    def interrupted(self, rows, segments, **options):
        calls.append(len(rows))
        if len(calls) in failing:
            segments.fill(0)  # as if its upload had been among the lost work
            raise error("the worker ended")
        return correlate(self, rows, segments, **options)

    monkeypatch.setattr(type(gpu), "correlate", interrupted)
    failing = {2, 3, 5}
    case.check(search.run(gpu, bank, case.segments(), threshold=3, memory=SMALL), templates, 3)
    assert calls == [3, 3, 3, 3, 1, 1]
    failing = range(100)
    with pytest.raises(error):
        search.run(gpu, bank, case.segments(), threshold=3)


def with_value(array, place, value):
    changed = np.array(array)
    changed[place] = value
    return changed


def test_bad_segments_are_named(gpu, case):
    good = {"spectra": case.spectra, "psd": case.psd, "n": N, "sample_rate": RATE}
    for change, message in [
        ({"n": 2 * N}, "n // 2 \\+ 1 = 4097 bins"),
        ({"spectra": with_value(case.spectra, (2, 800), np.nan)}, "segment 2, the spec"),
        ({"spectra": np.ma.masked_equal(case.spectra, case.spectra[0, 9])}, "masked"),
        ({"spectra": np.zeros((3, N // 2 + 1))}, "complex"),
        ({"psd": with_value(case.psd, (1, 800), -1)}, "segment 1, psd .* at 100 Hz"),
        ({"psd": with_value(case.psd, (2, 800), 1e-120)}, "segment 2, psd"),
        ({"psd": case.psd.astype(np.float32)}, "too small for float32"),
        ({"psd": case.psd[:2]}, "2 rows for 3 segments"),
        ({"stop": [N, N + 1, N]}, "segment 1"),
        ({"start": 0.5}, "start"),
    ]:
        with pytest.raises(kiln.BadArgumentError, match=message):
            search.run(
                gpu, case.banks["taylorf2"][0], search.Segments(**good | change), threshold=9
            )


def test_bad_options_are_named(gpu, case):
    bank, segments = case.banks["arrays"][0], case.segments()
    with pytest.raises(kiln.BadArgumentError, match="Arrays takes spectra"):
        search.run(gpu, bank.spectra, segments, threshold=3)
    for name, value in {"clustering": "findchirp", "bands": 2.5, "first": 8}.items():
        with pytest.raises(kiln.BadArgumentError, match=name):
            search.run(gpu, bank, segments, threshold=3, **{name: value})


def test_bad_templates_are_named(gpu, case):
    spectra, knots = case.banks["arrays"][0].spectra, case.banks["knots"][0]
    curves = [knots.frequency, knots.amplitude, knots.phase]

    def knots_with(curve, row):
        changed = [list(each) for each in curves]
        changed[curve][5] = row
        return search.Knots(*changed)

    masses = with_value(np.full(COUNT, 2.0), 5, 500)
    for make, message in [
        (lambda: search.Arrays(with_value(spectra, (5, 9), np.inf)), "5 is not finite"),
        (lambda: search.Arrays(with_value(spectra, 5, 0)), "5 has no power"),
        (lambda: search.Arrays(spectra[:, :-1]), "0 is not a row of"),
        (lambda: knots_with(0, curves[0][5][::-1]), "5 has knots that do not rise"),
        (lambda: knots_with(2, curves[2][5] * np.nan), "5 has a knot that is not finite"),
        (lambda: knots_with(0, curves[0][5] + 300), "5 has no power"),
        (lambda: knots_with(1, curves[1][5][1:]), "5 does not have as many"),
        (lambda: search.TaylorF2.from_masses(masses, 2, f_lower=20), "5 reaches its innermost"),
        (lambda: search.TaylorF2.from_masses(1, 1, f_lower=300), "0 has no power"),
        (lambda: search.TaylorF2.from_masses([1, -1], 1, f_lower=20), "1 is not above zero"),
    ]:
        with pytest.raises(kiln.BadArgumentError, match=f"template {message}"):
            search.run(gpu, make(), case.segments(), threshold=3, memory=SMALL)
