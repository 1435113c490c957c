"""A PyCBC bank as a bank of kiln.search.

PyCBC filters a template over one range of bins, normalises it over a second and splits it into
bands over a third. They are nearly the same, but a bin counts in a short segment, so all three
are followed here.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import lal
import lalsimulation
import numpy as np
import pycbc
from pycbc import waveform
from pycbc.vetoes import SingleDetPowerChisq, power_chisq_bins_from_sigmasq_series

from .._memory import Buffer
from ..errors import BadArgumentError
from ..search._checks import Floats, Integers, require
from ..search._knots import upload_knots
from ..search._segments import Workspace
from ..search._taylorf2 import TERMS, coefficients_in_hertz, make_chirps
from ..search._templates import Made, Templates, measure, measure_edges, write_rows
from ._compressed import nothing_stored
from ._host import HostPool

SPA = "SPAtmplt"
Row = dict[str, Any]


class PycbcBank:
    """`psds` has PyCBC's noise spectrum for each row of the segments' weights."""

    def __init__(self, options: argparse.Namespace, psds: Sequence[Any], rejector: Any) -> None:
        self.options = options
        self.psds = psds
        self.delta_f = float(psds[0].delta_f)
        own_start = options.enable_bank_start_frequency
        try:
            self.source = waveform.FilterBank(
                options.bank_file,
                len(psds[0]),
                self.delta_f,
                np.complex64,
                approximant=options.approximant,
                low_frequency_cutoff=None if own_start else options.low_frequency_cutoff,
                max_template_length=options.max_template_length,
                enable_compressed_waveforms=options.use_compressed_waveforms,
                waveform_decompression_method=options.waveform_decompression_method,
                phase_order=options.order,
                taper=options.taper_template,
            )
        except (OSError, KeyError, ValueError) as error:
            raise BadArgumentError(f"cannot read the bank {options.bank_file}: {error}") from error
        if "approximant" not in self.source.table.fieldnames:
            raise BadArgumentError("the bank names no approximant, so --approximant is needed")
        self.source.template_thinning(rejector)
        processes = options.multiprocessing_nprocesses or len(os.sched_getaffinity(0))
        self.host = HostPool(self.source, processes)
        self.latest: PycbcBatch
        """The batch that is being searched."""

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice) -> PycbcBatch:
        self.latest = PycbcBatch(self, range(len(self))[rows])
        return self.latest

    @cached_property
    def spa_power(self) -> Floats:
        """PyCBC's running sum of an SPAtmplt's power, for each noise spectrum."""
        start = self.source.min_f_lower
        return np.array(
            [
                waveform.get_waveform_filter_norm(SPA, psd, len(psd), self.delta_f, start)
                for psd in self.psds
            ]
        )

    @cached_property
    def spa_gain(self) -> float:
        """PyCBC's quick sine and cosine make an SPAtmplt about 0.04% louder than its norm says.

        That goes straight into the SNR, and would use up half of the agreement with PyCBC.
        """
        binary = {"approximant": SPA, "mass1": 1.4, "mass2": 1.4, "f_lower": 30, "delta_f": 1 / 16}
        amplitude = waveform.get_template_amplitude_norm(**binary)
        room = pycbc.types.zeros(8192, np.complex64)
        made = waveform.get_waveform_filter(room, distance=abs(amplitude), **binary).numpy()
        bins = np.flatnonzero(made)
        return float(np.mean(abs(made[bins]) * ((bins + 1) / 16) ** (7 / 6)))

    @cached_property
    def _band_formula(self) -> Any:
        return compile(str(self.options.chisq_bins).strip(), "--chisq-bins", "eval")

    def bands(self, numbers: Integers) -> list[int]:
        """Evaluates --chisq-bins for some templates of the latest batch."""
        try:
            return [
                int(SingleDetPowerChisq.parse_option(self.latest.facts(number), self._band_formula))
                for number in numbers.tolist()
            ]
        except (SyntaxError, ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise BadArgumentError(f"--chisq-bins {self.options.chisq_bins}: {error}") from error


class PycbcBatch(Templates):
    """Consecutive templates. Each is made from its knots, as an SPAtmplt, or on the host."""

    def __init__(self, bank: PycbcBank, numbers: range) -> None:
        self._bank = bank
        self._first = numbers.start
        source = bank.source
        table = np.asarray(source.table)[numbers.start : numbers.stop]
        self._rows: list[Row] = [
            dict(zip(table.dtype.names or (), values, strict=True)) for values in table.tolist()
        ]
        for row in self._rows:
            if isinstance(row["approximant"], bytes):
                row["approximant"] = row["approximant"].decode()
        f_lower = [self._start_frequency(row) for row in self._rows]
        f_final = [self._end_frequency(row) for row in self._rows]
        super().__init__(len(numbers), f_lower, f_final, self._first)

        if source.enable_compressed_waveforms and source.has_compressed_waveforms:
            self._stored = bank.host.read(table["template_hash"].tolist())
        else:
            self._stored = nothing_stored(len(self))
        self._spa = np.array([row["approximant"] == SPA for row in self._rows])
        self._knotted = self._stored.counts > 0
        self._chirps = self._spa & ~self._stored.compressed
        self._host_durations: dict[int, float] = {}

        self._low = (self.f_lower / bank.delta_f).astype(np.int64)
        self._high = (self.f_final / bank.delta_f).astype(np.int64)

    def __getitem__(self, rows: slice) -> PycbcBatch:
        return PycbcBatch(self._bank, range(self._first, self._first + len(self))[rows])

    def _start_frequency(self, row: Row) -> float:
        source = self._bank.source
        if source.f_lower is None:
            return float(row["f_lower"])
        return float(
            waveform.bank.find_variable_start_frequency(
                row["approximant"], row, source.f_lower, source.max_template_length
            )
        )

    def _end_frequency(self, row: Row) -> float:
        """XML banks often have an f_final of zero, which leaves the end to the approximant."""
        source, end, approximant = self._bank.source, row.get("f_final"), row["approximant"]
        if end is None or (end == 0 and approximant == SPA):
            end = waveform.get_waveform_end_frequency(
                row, approximant=approximant, **source.extra_args
            )
        return float(min(end or np.inf, (source.filter_length - 1) * source.delta_f))

    def facts(self, number: int) -> SimpleNamespace:
        """What a formula can ask of a template without its spectrum."""
        t = number - self._first
        return SimpleNamespace(
            params=SimpleNamespace(**self._rows[t]),
            approximant=self._rows[t]["approximant"],
            f_lower=self.f_lower[t],
            end_frequency=self.f_final[t],
            end_idx=self._high[t],
            min_f_lower=self._bank.source.min_f_lower,
        )

    def summary(self, number: int) -> SimpleNamespace:
        """What PyCBC's event manager needs of a template that has triggers."""
        t = number - self._first
        row = self._rows[t]
        length_in_time = waveform.get_waveform_filter_length_in_time
        parameters = {name: value for name, value in row.items() if name != "approximant"}
        if self._knotted[t]:
            duration = row["template_duration"] or length_in_time(row["approximant"], parameters)
        elif self._chirps[t]:
            order = self._bank.options.order
            duration = length_in_time(SPA, parameters, f_lower=self.f_lower[t], phase_order=order)
        else:
            duration = self._host_durations[t]
        return SimpleNamespace(
            template_hash=row["template_hash"],
            template_duration=np.nan if duration is None else duration,
            mass1=row.get("mass1"),
            mass2=row.get("mass2"),
        )

    def _make(self, work: Workspace, rows: Buffer, first: int) -> Made:
        bank, length = self._bank, work.segments.length
        kmin = np.full(len(self), int(bank.options.low_frequency_cutoff / bank.delta_f) or 1)
        kmax = np.full(len(self), length)
        unit = np.ones(len(self))

        # Knots come first, since that request clears the rows of the other kinds.
        if self._knotted.any():
            unit = self._make_knots(work, rows)
        spa_amplitude = np.ones(len(self))
        spa_amplitude[self._spa] = [
            abs(waveform.get_template_amplitude_norm(row, approximant=SPA)) * pycbc.DYN_RANGE_FAC
            for row, spa in zip(self._rows, self._spa, strict=True)
            if spa
        ]
        if (chirps := self._chirps).any():
            kmin[chirps] = np.maximum(kmin, self._low)[chirps]
            kmax[chirps] = np.minimum(kmax, self._high)[chirps]
            unit[chirps] = spa_amplitude[chirps] * bank.spa_gain
            # SPAtmplt takes each bin's amplitude from the bin above.
            make_chirps(work, rows, self._phasing(), kmin, kmax * chirps, amplitude_shift=1)
        on_host = np.flatnonzero(~self._knotted & ~self._chirps).tolist()
        made_there = bank.host.make(first + t for t in on_host)
        for t, (spectrum, duration) in zip(on_host, made_there, strict=True):
            unit[t] = write_rows(rows[t : t + 1], spectrum[None], first + t)[0]
            self._host_durations[t] = duration

        return Made(rows, kmin, kmax, unit, self._power(work, rows, unit, spa_amplitude))

    def _make_knots(self, work: Workspace, rows: Buffer) -> Floats:
        _, counts, stored = self._stored
        ends, start = np.cumsum(counts), self.f_lower.astype(np.float32)
        lowest, highest = (stored[:, 0].take(at, mode="clip") for at in (ends - counts, ends - 1))
        require(
            ~self._knotted | (lowest <= start) & (start < highest),
            "the starting frequency of template {} is outside the range of its knots",
            self._first,
        )
        knots = upload_knots(work, list(stored.T.astype(np.float64)), counts, self._first)
        kmax = np.full(len(self), work.segments.length)
        knots.expand(work, rows, work.segments.first_bin_from(self.f_lower), kmax)
        return knots.unit

    def _phasing(self) -> Floats:
        """The coefficients of the SPAtmplts, from LALSuite as PyCBC has them."""
        settings: dict[int, Any] = {}
        series, logarithmic, masses = [], [], []
        for t in np.flatnonzero(self._chirps).tolist():
            row = self._rows[t]
            spin_order = int(row.get("spin_order", -1))
            if spin_order not in settings:
                settings[spin_order] = orders = lal.CreateDict()
                order = self._bank.options.order
                lalsimulation.SimInspiralWaveformParamsInsertPNPhaseOrder(orders, order)
                lalsimulation.SimInspiralWaveformParamsInsertPNSpinOrder(orders, spin_order)
            binary = (row["mass1"], row["mass2"], row.get("spin1z", 0), row.get("spin2z", 0))
            try:
                phasing = lalsimulation.SimInspiralTaylorF2AlignedPhasing(
                    *binary, settings[spin_order]
                )
            except RuntimeError as error:
                raise BadArgumentError(f"template {self._first + t}: {error}") from error
            series.append(phasing.v[:8].copy())
            logarithmic.append(phasing.vlogv[:8].copy())
            masses.append(row["mass1"] + row["mass2"])
        coefficients = np.zeros((len(self), TERMS))
        coefficients[self._chirps] = coefficients_in_hertz(
            np.array(series), np.array(logarithmic), np.array(masses)
        )
        require(np.isfinite(coefficients), "the phase of template {} is not finite", self._first)
        return coefficients

    def _power(self, work: Workspace, rows: Buffer, unit: Floats, spa_amplitude: Floats) -> Floats:
        bank, segments, spa = self._bank, work.segments, self._spa
        power = np.empty((len(self), len(bank.psds)))
        if not spa.all():
            start = int(bank.source.min_f_lower / bank.delta_f)
            kmin = np.full(len(self), start) if start else self._low
            kmax = np.where(spa, kmin, np.clip(self._high, kmin, segments.length))
            power = measure(work, rows, kmin, kmax)
        if spa.any():
            sums = bank.spa_power[:, self._high[spa] - 1] - bank.spa_power[:, self._low[spa]]
            sigmasq = sums.T * spa_amplitude[spa, None] ** 2
            power[spa] = sigmasq * segments.level / (4 * bank.delta_f * unit[spa, None] ** 2)
        return power

    def _edges(
        self, work: Workspace, made: Made, template: Integers, noise: Integers, bands: Integers
    ) -> Integers:
        spa = self._spa[template]
        edges = np.empty((len(template), bands.max() + 1), np.int64)
        if not spa.all():
            kmax = np.full(len(self), work.segments.length)
            found = measure_edges(
                work, made.rows, self._low, kmax, template[~spa], noise[~spa], bands[~spa]
            )
            edges[~spa] = np.pad(found, ((0, 0), (0, edges.shape[1] - found.shape[1])), "edge")
        for i in np.flatnonzero(spa).tolist():
            low, high = self._low[template[i]], self._high[template[i]]
            edges[i] = high
            edges[i, : bands[i] + 1] = power_chisq_bins_from_sigmasq_series(
                self._bank.spa_power[noise[i]], bands[i], low, high
            )
        return edges
