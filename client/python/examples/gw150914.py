"""Finds the first gravitational wave ever detected in LIGO's raw strain, and plots it.

    pip install h5py matplotlib scipy
    python gw150914.py H-H1_LOSC_4_V2-1126259446-32.hdf5

The strain is the 32-second HDF5 file of GW150914 that the Gravitational Wave Open Science Center
publishes at gwosc.org.
"""

import argparse
from typing import Any

import h5py
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import signal

import kiln
from kiln import search

Array = NDArray[Any]
F_LOWER, F_FINAL = 25.0, 250.0
EDGE = 4  # seconds at each end that the taper and the filters spoil


def condition(strain: Array, rate: float) -> tuple[Array, Array]:
    """Gives the spectrum of the strain, and that of its noise at the same frequencies."""
    # Below 15 Hz the ground shakes a thousand times harder than the signal, and would leak.
    strain = signal.sosfiltfilt(signal.butter(8, 15, "highpass", fs=rate, output="sos"), strain)
    coarse = signal.welch(strain, rate, nperseg=int(EDGE * rate), average="median")
    spectrum = np.fft.rfft(strain * signal.windows.tukey(len(strain), 1 / 8)) / rate
    return spectrum, np.interp(np.fft.rfftfreq(len(strain), 1 / rate), *coarse)


def grid(steps: int) -> tuple[Array, Array]:
    """The mass and the spin of both black holes, for each template."""
    mass, spin = np.meshgrid(np.geomspace(20, 60, steps), np.linspace(-0.8, 0.8, steps))
    return mass.ravel(), spin.ravel()


def whitened(spectrum: Array, psd: Array, rate: float) -> Array:
    """The series with its noise made equally loud at each searched frequency, and of variance 1."""
    f = np.linspace(0, rate / 2, len(psd))
    searched = (f >= F_LOWER) & (f < F_FINAL)
    series: Array = np.fft.irfft(searched * spectrum / np.sqrt(psd * (F_FINAL - F_LOWER))) * rate
    return series


def fitted(bank: search.TaylorF2, best: np.void, n: int, rate: float) -> Array:
    """The spectrum of a trigger's template, at the time, phase and loudness that were found."""
    f = np.fft.rfftfreq(n, 1 / rate).clip(F_LOWER)
    c, x = bank.coefficients[best["template"]], np.cbrt(f)
    phase = np.polyval(c[7::-1], x) / x**5 + (c[8] + c[9] * x) * np.log(f)
    amplitude = bank.amplitude[best["template"]] * best["snr"] / np.sqrt(best["sigmasq"])
    turn = best["phase"] - phase - 2 * np.pi * f * best["index"] / rate
    spectrum: Array = amplitude * f ** (-7 / 6) * np.exp(1j * turn)
    return spectrum


def plot(
    triggers: Array, bank: tuple[Array, Array], data: Array, fit: Array, rate: float
) -> Figure:
    figure = Figure(figsize=(11, 7), layout="constrained")
    axes = figure.subplot_mosaic([["time", "bank"], ["strain", "strain"]])
    best = triggers[triggers["snr"].argmax()]

    reduced = triggers["chisq"] / (2 * triggers["bands"] - 2)
    dots = axes["time"].scatter(triggers["index"] / rate, triggers["snr"], c=reduced, s=8)
    axes["time"].set(title="All triggers", xlabel="time (s)", ylabel="signal-to-noise ratio")
    axes["time"].set_xlim(EDGE, len(data) / rate - EDGE)
    figure.colorbar(dots, label="reduced chi-squared (1 is a good fit)")

    loudest = np.full(len(bank[0]), np.nan)
    np.fmax.at(loudest, triggers["template"], triggers["snr"])
    dots = axes["bank"].scatter(*bank, c=loudest, s=40, cmap="plasma")
    axes["bank"].set(title="Each template's loudest trigger", xlabel="mass (suns)", ylabel="spin")
    figure.colorbar(dots, label="signal-to-noise ratio")

    near = np.arange(-int(0.3 * rate), int(0.1 * rate)) + best["index"]
    axes["strain"].plot(near / rate, data[near], color="0.5", label="whitened strain")
    axes["strain"].plot(near / rate, fit[near], color="C3", label="best template")
    axes["strain"].set(title="The loudest trigger", xlabel="time (s)", ylabel="standard deviations")
    axes["strain"].legend(loc="upper left")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description="Find GW150914 in raw strain.")
    parser.add_argument("strain", help="an HDF5 file of strain from gwosc.org")
    parser.add_argument("--plot", default="gw150914.png")
    parser.add_argument("--steps", type=int, default=24, help="how many masses and spins to try")
    args = parser.parse_args()

    with h5py.File(args.strain) as file:
        stored = file["strain/Strain"]
        strain, rate, began = stored[:], 1 / stored.attrs["Xspacing"], stored.attrs["Xstart"]
    spectrum, psd = condition(strain, rate)
    n, edge = len(strain), int(EDGE * rate)
    segments = search.Segments(spectrum, psd, n=n, sample_rate=rate, start=edge, stop=n - edge)

    # TaylorF2 describes only the inspiral. Carried on through the merger it still finds the
    # signal, but the mass and spin that fit best are no measurement.
    mass, spin = grid(args.steps)
    bank = search.TaylorF2.from_masses(mass, mass, spin, spin, f_lower=F_LOWER, f_final=F_FINAL)
    with kiln.connect() as gpu:
        triggers = search.run(gpu, bank, segments, threshold=4, cluster=int(rate / 4), bands=8)

    best = triggers[triggers["snr"].argmax()]
    print(f"{len(bank)} templates gave {len(triggers)} triggers.")
    print(f"The loudest has SNR {best['snr']:.1f} at GPS {began + best['index'] / rate:.2f}.")
    data, fit = (whitened(each, psd, rate) for each in (spectrum, fitted(bank, best, n, rate)))
    plot(triggers, (mass, spin), data, fit, rate).savefig(args.plot)
    print(f"The plot is in {args.plot}.")


if __name__ == "__main__":
    main()
