"""TaylorF2, the post-Newtonian waveform of an inspiralling binary, made on the device."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._memory import Buffer
from ..errors import BadArgumentError
from ._checks import Floats, Integers, numbers, one_each, require
from ._segments import Segments, Workspace
from ._templates import Made, Templates, measure

SOLAR_MASS = 4.925490947641267e-6  # in seconds
MEGAPARSEC = 3.085677581491367e22 / 299792458  # in seconds

TERMS = 10
CHIRP = np.dtype(
    {"names": ["terms", "kmin", "kmax"], "formats": [("f8", TERMS), "u4", "u4"], "itemsize": 96}
)
_TABLE_RANGE = 1e4  # with more power above a band than this times its own, rounding would show
_THREADS = 256
_BINS, _RUN = 4, 64  # bins and templates for each thread


class TaylorF2(Templates):
    """Templates h(f) = amplitude * f^(-7/6) * exp(-i * phase(f)), for f_lower <= f < f_final.

    A row c of `coefficients` has ten numbers. With x = f^(1/3) and f in hertz, the phase in
    radians is c[0]/x^5 + c[1]/x^4 + ... + c[7]*x^2 + (c[8] + c[9]*x) * ln(f).
    """

    def __init__(
        self,
        coefficients: ArrayLike,
        *,
        f_lower: ArrayLike,
        f_final: ArrayLike = np.inf,
        amplitude: ArrayLike = 1.0,
    ) -> None:
        self.coefficients: Floats = np.atleast_2d(numbers("coefficients", coefficients))
        if self.coefficients.shape[1:] != (TERMS,):
            raise BadArgumentError(
                f"coefficients must be rows of {TERMS}, not the shape {self.coefficients.shape}"
            )
        super().__init__(len(self.coefficients), f_lower, f_final)
        self.amplitude: Floats = one_each("amplitude", amplitude, len(self))
        require(np.isfinite(self.coefficients), "a coefficient of template {} is not finite")
        require(self.f_lower > 0, "f_lower of template {} is not above zero")
        require(
            (self.amplitude > 0) & (self.amplitude < np.inf),
            "the amplitude of template {} is not a finite number above zero",
        )

    @classmethod
    def from_masses(
        cls,
        mass1: ArrayLike,
        mass2: ArrayLike,
        spin1z: ArrayLike = 0.0,
        spin2z: ArrayLike = 0.0,
        *,
        f_lower: ArrayLike,
        f_final: ArrayLike | None = None,
    ) -> TaylorF2:
        """Binaries of black holes with aligned spins, to 3.5PN order, face-on at 1 Mpc.

        Masses are in solar masses. `f_final` is by default the frequency of the innermost stable
        circular orbit.
        """
        given = {"mass1": mass1, "mass2": mass2, "spin1z": spin1z, "spin2z": spin2z}
        count = max(np.size(values) for values in given.values()) if np.size(mass1) else 0
        m1, m2, chi1, chi2 = (one_each(name, values, count) for name, values in given.items())
        require((m1 > 0) & (m2 > 0), "a mass of template {} is not above zero")
        require((abs(chi1) <= 1) & (abs(chi2) <= 1), "a spin of template {} is not within -1 to 1")
        total, eta = m1 + m2, m1 * m2 / (m1 + m2) ** 2
        series, logarithmic = _phasing(m1 / total, m2 / total, chi1, chi2)
        chirp_time = total * eta**0.6 * SOLAR_MASS
        if f_final is None:
            f_final = 6**-1.5 / (np.pi * total * SOLAR_MASS)
            require(
                one_each("f_lower", f_lower, count) < f_final,
                "template {} reaches its innermost stable orbit below f_lower; give an f_final",
            )
        return cls(
            coefficients_in_hertz(series, logarithmic, total),
            f_lower=f_lower,
            f_final=f_final,
            amplitude=np.sqrt(5 / 24) * np.pi ** (-2 / 3) * chirp_time ** (5 / 6) / MEGAPARSEC,
        )

    def __getitem__(self, rows: slice) -> TaylorF2:
        return TaylorF2(
            self.coefficients[rows],
            f_lower=self.f_lower[rows],
            f_final=self.f_final[rows],
            amplitude=self.amplitude[rows],
        )

    def _bins(self, segments: Segments) -> tuple[Integers, Integers]:
        kmin, kmax = super()._bins(segments)
        return np.maximum(kmin, 1), kmax

    def _make(self, work: Workspace, rows: Buffer, first: int) -> Made:
        kmin, kmax = self._bins(work.segments)
        make_chirps(work, rows, self.coefficients, kmin, kmax)
        # The amplitude has the same shape in every template, so one table holds all the norms.
        table = work.segments.chirp_power
        power, above = (table[:, kmax] - table[:, kmin]).T, -table[:, kmax].T
        if (above > _TABLE_RANGE * power).any():
            return Made(rows, kmin, kmax, self.amplitude, measure(work, rows, kmin, kmax))
        return Made(rows, kmin, kmax, self.amplitude, power, (table,))

    def _edges(
        self, work: Workspace, made: Made, template: Integers, noise: Integers, bands: Integers
    ) -> Integers:
        if not made.kept:
            return super()._edges(work, made, template, noise, bands)
        (table,) = made.kept
        kmin, kmax = made.kmin[template, None], made.kmax[template, None]
        shares = np.arange(bands.max() + 1) / bands[:, None]
        levels = table[noise[:, None], kmin] + shares * made.power[template, noise, None]
        edges = np.empty(levels.shape, np.int64)
        for row, power in enumerate(table):
            edges[noise == row] = power.searchsorted(levels[noise == row], "right") - 1
        return np.where(shares < 1, edges, kmax)


def make_chirps(
    work: Workspace,
    rows: Buffer,
    coefficients: Floats,
    kmin: Integers,
    kmax: Integers,
    amplitude_shift: int = 0,
) -> None:
    """Queues the kernel that fills each row's band with a template of amplitude 1."""
    chirps = np.zeros(len(rows), CHIRP)
    chirps["terms"], chirps["kmin"], chirps["kmax"] = coefficients / (2 * np.pi), kmin, kmax
    grid = (int(kmax.max()) // (_THREADS * _BINS) + 1, -(-len(rows) // _RUN))
    table, segments = work.put("chirps", chirps), work.segments
    arguments = (rows, segments.length, table, len(rows), _RUN, segments.delta_f, amplitude_shift)
    work.kernel("taylorf2.cu", "make_chirps")(grid, (_THREADS,), arguments)


def coefficients_in_hertz(series: Floats, logarithmic: Floats, total_mass: Floats) -> Floats:
    """Rewrites a phase in the orbital speed v = (pi M f)^(1/3) as coefficients of TaylorF2.

    The phase given is the sum over j < 8 of (series[j] + logarithmic[j] ln v) v^(j - 5), where only
    terms 5 and 6 have a logarithm. A constant is added so that h has LALSuite's sign and phase.
    """
    speed = np.cbrt(np.pi * SOLAR_MASS * total_mass)[:, None]
    powers = speed ** np.arange(-5, 3)
    plain = (series + logarithmic * np.log(speed)) * powers
    plain[:, 5] += 3 * np.pi / 4
    return np.hstack([plain, (logarithmic * powers)[:, 5:7] / 3])


def _phasing(x1: Floats, x2: Floats, chi1: Floats, chi2: Floats) -> tuple[Floats, Floats]:
    """The post-Newtonian series of the phase, for bodies with shares x1 and x2 of the mass."""
    eta, pi = x1 * x2, np.pi
    terms, logs = np.zeros((2, 8, len(eta)))
    terms[0] = 1
    terms[2] = 3715 / 756 + 55 / 9 * eta
    terms[3] = -16 * pi
    terms[4] = 15293365 / 508032 + 27145 / 504 * eta + 3085 / 72 * eta**2
    terms[5] = pi * (38645 / 756 - 65 / 9 * eta)
    terms[6] = (
        11583231236531 / 4694215680
        - 640 / 3 * pi**2
        - 6848 / 21 * (np.euler_gamma + np.log(4))
        + (2255 / 12 * pi**2 - 15737765635 / 3048192) * eta
        + 76055 / 1728 * eta**2
        - 127825 / 1296 * eta**3
    )
    terms[7] = pi * (77096675 / 254016 + 378515 / 1512 * eta - 74045 / 756 * eta**2)

    # Each spin couples to the orbit and to itself, and the two couple to each other.
    for x, chi in ((x1, chi1), (x2, chi2)):
        spin = x * chi
        terms[3] += spin * (25 + 38 / 3 * x)
        terms[4] -= spin**2 * 405 / 8
        terms[5] -= spin * (13915 / 84 - 10 / 3 * eta + x * (12760 / 81 + 170 / 9 * eta))
        terms[6] += spin * pi * (1490 / 3 + 260 * x)
        terms[6] += spin**2 * (-1645 / 32 + 1595 / 4 * x - 3065 / 36 * x**2)
        terms[7] += spin * (-170978035 / 48384 + 2876425 / 672 * eta + 4735 / 144 * eta**2)
        terms[7] += spin * x * (-7189233785 / 1524096 + 458555 / 3024 * eta - 5345 / 72 * eta**2)
    terms[4] -= eta * chi1 * chi2 * 395 / 4
    terms[6] += eta * chi1 * chi2 * (32675 / 112 + 5575 / 18 * eta)

    logs[5], logs[6] = 3 * terms[5], -6848 / 21
    leading = 3 / (128 * eta)
    return (leading * terms).T, (leading * logs).T
