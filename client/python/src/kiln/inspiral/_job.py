"""One run of kiln-inspiral, from the strain to the file of triggers."""

from __future__ import annotations

import argparse
import copy
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pycbc
from pycbc import fft, inject, psd, scheme, strain
from pycbc.events import EventManager
from pycbc.filter import qtransform

from .. import search
from .._connection import Connection, connect
from ..errors import BadArgumentError
from ._bank import PycbcBank
from ._events import EVENT, EventMaker

_log = logging.getLogger("kiln.inspiral")


def run(options: argparse.Namespace) -> int:
    """Gives the exit status."""
    began = time.time()
    pycbc.init_logging(options.verbose)
    fft.from_cli(options)
    # Reading the strain takes a while, so what else can fail is tried first.
    Path(options.output).parent.mkdir(parents=True, exist_ok=True)
    with connect(name="kiln-inspiral", device=options.processing_device_id or None) as gpu:
        rejector = inject.InjFilterRejector.from_cli(options)
        series = strain.from_cli(
            options,
            dyn_range_fac=pycbc.DYN_RANGE_FAC,
            inj_filter_rejector=rejector if rejector.enabled else None,
        )
        cuts = strain.StrainSegments.from_cli(options, series)
        if not cuts.segment_slices:
            _log.info("No segment is near an injection")
            _write(_new_manager(options, series), options.output)
            return 0
        with scheme.from_cli(options):
            return _Job(options, began, series, cuts, rejector).run(gpu)


class _Job:
    def __init__(
        self, options: argparse.Namespace, began: float, series: Any, cuts: Any, rejector: Any
    ) -> None:
        self._options = options
        self._began = began
        self._series = series
        self._checkpoint = Path(f"{options.output}.checkpoint")

        _log.info("Transforming the segments and estimating their noise")
        segments = cuts.fourier_segments()
        psd.associate_psds_to_segments(
            options,
            segments,
            series,
            cuts.freq_len,
            cuts.delta_f,
            options.low_frequency_cutoff,
            dyn_range_factor=pycbc.DYN_RANGE_FAC,
            precision="single",
        )
        self._data = _as_segments(segments, cuts)
        self._first, self._manager = self._resume() or (0, _new_manager(options, series))
        if options.enable_q_transform:
            transforms = qtransform.inspiral_qtransform_generator(segments)
            self._manager.global_params["q_trans"] = transforms
        with np.errstate(divide="ignore", invalid="ignore"):
            for segment in segments:
                segment /= segment.psd

        _, holders = np.unique(self._data.noise, return_index=True)
        self._bank = PycbcBank(options, [segments[i].psd for i in holders], rejector)
        self._events = EventMaker(options, series, segments, self._bank, rejector)
        self._reported = -1.0

    def run(self, gpu: Connection) -> int:
        options, manager, bank = self._options, self._manager, self._bank
        _log.info("Searching %d segments for %d templates", len(self._data), len(bank))
        saved = searching = time.time()
        last_cut = self._first
        batches = search.batches(
            gpu,
            bank,
            self._data,
            threshold=options.snr_threshold,
            cluster=self._events.window,
            clustering="blocks" if options.cluster_function == "symmetric" else "distance",
            bands=bank.bands,
            chisq_threshold=options.chisq_snr_threshold or 0,
            first=self._first,
        )
        with closing(bank.host), closing(batches):
            for _, stop, triggers in batches:
                self._events.add(manager, triggers)
                self._report(stop)
                if stop - last_cut >= (options.finalize_events_template_rate or np.inf):
                    manager.consolidate_events(options, gwstrain=self._series)
                    last_cut = stop
                now = time.time()
                leaving = now - self._began > (options.checkpoint_exit_maxtime or np.inf)
                due = now - saved > (options.checkpoint_interval or np.inf)
                if (leaving or due) and stop < len(bank):
                    self._save(stop)
                    if leaving:
                        return int(options.checkpoint_exit_code)
                    saved = time.time()

        manager.consolidate_events(options, gwstrain=self._series)
        manager.finalize_events()
        elapsed, setup = time.time() - self._began, searching - self._began
        manager.save_performance(1, len(self._data), len(bank), elapsed, setup)
        _write(manager, options.output)
        self._checkpoint.unlink(missing_ok=True)
        return 0

    def _report(self, done: int) -> None:
        _log.info("Searched %d of %d templates", done, len(self._bank))
        share, step = done / len(self._bank), self._options.update_progress
        if step and (share >= self._reported + step or share == 1):
            Path(self._options.update_progress_file).write_text(f"{share:.4f}")
            self._reported = share

    def _save(self, done: int) -> None:
        state = copy.copy(self._manager)
        state.opt = _search_options(self._options)  # the options as parsed cannot be pickled
        with _replacing(self._checkpoint) as draft:
            state.save_state(done - 1, draft)

    def _resume(self) -> tuple[int, Any] | None:
        """The next template and the events so far, if this same command left a checkpoint."""
        options = self._options
        wanted = options.checkpoint_interval or options.checkpoint_exit_maxtime
        if not wanted or not self._checkpoint.exists():
            return None
        try:
            first, manager = EventManager.restore_state(str(self._checkpoint))
            if manager.opt != _search_options(options):
                raise ValueError("another command line wrote it")
        except Exception as error:  # unpickling a damaged file can raise anything
            problem = f"cannot resume from {self._checkpoint}: {error}"
            if options.require_valid_checkpoint:
                raise BadArgumentError(problem) from error
            _log.warning("%s; starting anew", problem)
            return None
        manager.opt = options
        return first, manager


def _search_options(options: argparse.Namespace) -> dict[str, Any]:
    """The options that decide which triggers are found."""
    incidental = ("checkpoint", "verbose", "progress", "processing")
    return {
        name: dict(value) if isinstance(value, dict) else value
        for name, value in vars(options).items()
        if not any(word in name for word in incidental)
    }


def _as_segments(segments: Sequence[Any], cuts: Any) -> search.Segments:
    return search.Segments(
        [segment.numpy() for segment in segments],
        [segment.psd.numpy() for segment in segments],
        n=cuts.time_len,
        sample_rate=cuts.time_len * cuts.delta_f,
        start=[int(segment.analyze.start) for segment in segments],
        stop=[int(segment.analyze.stop) for segment in segments],
    )


def _new_manager(options: argparse.Namespace, series: Any) -> Any:
    names = list(EVENT.names or ())
    types = [EVENT[name] for name in names]
    return EventManager(options, names, types, gating_info=series.gating_info)


@contextmanager
def _replacing(path: Path) -> Iterator[str]:
    """Names a file to write, which takes the place of `path` only once it is whole."""
    target = path.resolve()
    draft = target.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield str(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write(manager: Any, output: str) -> None:
    _log.info("Writing %d triggers", len(manager.events))
    with _replacing(Path(output)) as draft:
        manager.write_events(draft)
