"""Turns kiln's triggers into PyCBC's events, which PyCBC then cuts and writes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pycbc.psd
from numpy.typing import NDArray
from pycbc.events import findchirp_cluster_over_window, ranking
from pycbc.vetoes.sgchisq import SingleDetSGChisq

from ._bank import PycbcBank

EVENT = np.dtype(
    [
        ("bank_chisq", "f4"),
        ("bank_chisq_dof", "i8"),
        ("chisq", "f4"),
        ("chisq_dof", "i8"),
        ("cont_chisq", "f4"),
        ("psd_var_val", "f4"),
        ("sg_chisq", "f4"),
        ("sigmasq", "f4"),
        ("snr", "c8"),
        ("time_index", "i8"),
    ]
)
_UNTESTED = -100  # PyCBC's degrees of freedom where a segment has no trigger loud enough to test

Records = NDArray[np.void]


def _runs(*keys: NDArray[Any]) -> Iterator[slice]:
    """The stretches over which all the keys stay the same."""
    changes = np.flatnonzero(np.any([key[1:] != key[:-1] for key in keys], axis=0)) + 1
    bounds = [0, *changes.tolist(), len(keys[0])]
    return map(slice, bounds, bounds[1:])


class EventMaker:
    """`segments` are PyCBC's own, already divided by their noise spectra."""

    def __init__(
        self,
        options: argparse.Namespace,
        strain: Any,
        segments: Sequence[Any],
        bank: PycbcBank,
        rejector: Any,
    ) -> None:
        self._options = options
        self._segments = segments
        self._bank = bank
        self._rejector = rejector
        self.window = int(options.cluster_window * strain.sample_rate)
        """The clustering window in samples."""
        self._offsets = np.array([segment.seg_slice.start for segment in segments])
        self._sine_gaussian = SingleDetSGChisq.from_cli(options, bank.source, options.chisq_bins)
        self._variation = None
        if options.psdvar_segment is not None:
            self._variation = pycbc.psd.calc_filt_psd_variation(
                strain,
                options.psdvar_segment,
                options.psdvar_short_segment,
                options.psdvar_long_segment,
                options.psdvar_psd_duration,
                options.psdvar_psd_stride,
                options.psd_estimation,
                options.psdvar_low_freq,
                options.psdvar_high_freq,
            )

    def add(self, manager: Any, triggers: Records) -> None:
        """Adds the triggers of the bank's latest batch to PyCBC's event manager."""
        if len(triggers) and self._rejector.enabled:
            triggers = triggers[self._near_injections(triggers)]
        if not len(triggers):
            return
        events = self._events(triggers)
        kept = self._clustered(triggers["template"], events)
        triggers, events = triggers[kept], events[kept]
        if self._sine_gaussian.do:
            self._test_sine_gaussians(triggers, events)
        if self._variation is not None:
            events["psd_var_val"] = pycbc.psd.find_trigger_value(
                self._variation,
                events["time_index"],
                self._options.gps_start_time,
                self._options.sample_rate,
            )

        numbers, place = np.unique(triggers["template"], return_inverse=True)
        columns = {name: events[name] for name in EVENT.names or ()}
        columns["template_id"] = len(manager.template_params) + place
        for number in numbers.tolist():
            manager.new_template(tmplt=self._bank.latest.summary(number))
        manager.add_template_events(list(columns), list(columns.values()))
        manager.finalize_template_events()

    def _near_injections(self, triggers: Records) -> NDArray[np.bool_]:
        """PyCBC skips these pairs to save time. Here they are searched, and dropped afterwards."""
        keep = np.empty(len(triggers), bool)
        for pair in _runs(triggers["template"], triggers["segment"]):
            one = triggers[pair.start]
            keep[pair] = self._rejector.template_segment_checker(
                self._bank.source, int(one["template"]), self._segments[one["segment"]]
            )
        return keep

    def _events(self, triggers: Records) -> Records:
        events = np.zeros(len(triggers), EVENT)
        events["time_index"] = self._offsets[triggers["segment"]] + triggers["index"]
        events["snr"] = triggers["snr"] * np.exp(1j * triggers["phase"])
        events["sigmasq"] = triggers["sigmasq"]
        if self._options.chisq_bins not in (0, "0"):
            events["chisq"] = np.nan_to_num(triggers["chisq"])
            pair = triggers["template"] * len(self._segments) + triggers["segment"]
            _, starts, place = np.unique(pair, return_index=True, return_inverse=True)
            bands = np.maximum.reduceat(triggers["bands"], starts)[place]
            events["chisq_dof"] = np.where(bands, 2 * bands - 2, _UNTESTED)
        return events

    def _clustered(self, template: NDArray[np.int64], events: Records) -> NDArray[np.bool_]:
        """Whatever the rule within a segment, PyCBC ends with `findchirp` across all segments."""
        keep = np.ones(len(events), bool)
        close = (np.diff(events["time_index"]) <= self.window) & (np.diff(template) == 0)
        for number in np.unique(template[1:][close]) if self.window else ():
            first, stop = template.searchsorted([number, number + 1])
            own = events[first:stop]
            loudest = findchirp_cluster_over_window(own["time_index"], own["snr"], self.window)
            keep[first:stop] = False
            keep[first + loudest] = True
        return keep

    def _test_sine_gaussians(self, triggers: Records, events: Records) -> None:
        """PyCBC computes this itself, for the few triggers that are loud and clean enough."""
        test, source = self._sine_gaussian, self._bank.source
        events["sg_chisq"] = 1
        reweighted = ranking.newsnr(triggers["snr"], events["chisq"] / events["chisq_dof"])
        chosen = np.flatnonzero(np.atleast_1d(reweighted) >= test.snr_threshold)
        hashes = source.table["template_hash"][triggers["template"][chosen]]
        chosen = chosen[np.array([each in test.params for each in hashes], bool)]
        for run in _runs(triggers["template"][chosen]) if len(chosen) else ():
            template = source[int(triggers["template"][chosen[run.start]])]
            for i in chosen[run]:
                segment, event = self._segments[triggers["segment"][i]], events[i : i + 1]
                template.sigmasq(segment.psd)  # which tells PyCBC how to find the template's bands
                event["sg_chisq"] = test.values(
                    segment,
                    template,
                    segment.psd,
                    event["snr"],
                    1.0,
                    event["chisq"],
                    event["chisq_dof"],
                    triggers["index"][i : i + 1],
                )
