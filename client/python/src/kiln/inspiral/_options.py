"""The command line. PyCBC declares the options of its own stages, and the rest are here."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import Any

import pycbc
import pycbc.events
import pycbc.fft
import pycbc.inject
import pycbc.opt
import pycbc.psd
import pycbc.scheme
import pycbc.strain
import pycbc.waveform
from pycbc.vetoes.sgchisq import SingleDetSGChisq

_FLAG = {"action": "store_true"}
_REAL, _WHOLE = {"type": float}, {"type": int}

# Each group lists the name of an option, how it is parsed, and its help.
_GROUPS: dict[str, list[tuple[str, dict[str, Any], str]]] = {
    "Search": [
        ("output", {"required": True}, "the HDF5 file of triggers to write"),
        ("bank-file", {"required": True}, "the template bank, as HDF5 or XML"),
        ("snr-threshold", {**_REAL, "required": True}, "keep the samples above this SNR"),
        ("low-frequency-cutoff", {**_REAL, "required": True}, "filter from this many hertz"),
        ("cluster-window", {**_REAL, "default": 0}, "seconds to cluster over; 0 for none"),
        (
            "cluster-function",
            {"choices": ["findchirp", "symmetric"], "default": "findchirp"},
            "keep the loudest within the window, or the loudest of three adjacent blocks",
        ),
        ("enable-q-transform", _FLAG, "also store a Q transform of each segment"),
    ],
    "Templates": [
        ("order", {**_WHOLE, "choices": range(-1, 9), "default": -1}, "twice the PN order"),
        ("taper-template", {"choices": ["start", "end", "startend"]}, "for time-domain models"),
        ("enable-bank-start-frequency", _FLAG, "start each template at the bank's f_lower"),
        ("max-template-length", _REAL, "start templates late enough to last this many seconds"),
        ("use-compressed-waveforms", _FLAG, "use the knots that the bank stores"),
        ("waveform-decompression-method", {}, "only inline_linear is made on the device"),
        (
            "multiprocessing-nprocesses",
            _WHOLE,
            "how many processes read knots and make templates on the host; by default one a core",
        ),
    ],
    "Chi-squared and cuts": [
        ("chisq-bins", {"default": 0}, "a number of bands, or a formula of params.mass1 and so on"),
        ("chisq-snr-threshold", _REAL, "compute chi-squared only above this SNR"),
        ("chisq-threshold", {**_REAL, "default": 0}, "cut above this chisq / (dof + delta SNR^2)"),
        ("chisq-delta", {**_REAL, "default": 0}, "the delta of --chisq-threshold"),
        ("newsnr-threshold", _REAL, "cut below this reweighted SNR"),
        ("keep-loudest-interval", _REAL, "keep only the best triggers of each so many seconds"),
        ("keep-loudest-num", _WHOLE, "how many to keep of each interval"),
        ("keep-loudest-log-chirp-window", _REAL, "keep them for each such range of ln(chirp mass)"),
        (
            "keep-loudest-stat",
            {
                "choices": list(pycbc.events.ranking.sngls_ranking_function_dict),
                "default": "newsnr",
            },
            "what to rank them by",
        ),
        ("finalize-events-template-rate", _WHOLE, "apply the cuts after this many templates"),
    ],
    "Progress and checkpoints": [
        ("update-progress", {**_REAL, "default": 0}, "write the share done in steps of this size"),
        ("update-progress-file", {"default": "progress.txt"}, "where to write it"),
        ("checkpoint-interval", _WHOLE, "seconds between saves to OUTPUT.checkpoint"),
        ("checkpoint-exit-maxtime", _WHOLE, "save and exit after this many seconds"),
        ("checkpoint-exit-code", {**_WHOLE, "default": 77}, "the status of that exit"),
        ("require-valid-checkpoint", _FLAG, "fail on a bad checkpoint instead of starting anew"),
    ],
}

# These are parsed so that they can be refused by name, or because they change nothing unless a
# refused option is given too.
_UNLISTED: dict[str, dict[str, Any]] = {
    "bank-veto-bank-file": {},
    "autochi-stride": {**_WHOLE, "default": 0},
    "autochi-number-points": {**_WHOLE, "default": 0},
    "autochi-two-phase": _FLAG,
    "autochi-onesided": {"choices": ["left", "right"]},
    "autochi-reverse-template": _FLAG,
    "autochi-max-valued": _FLAG,
    "autochi-max-valued-dof": _WHOLE,
    "downsample-factor": {**_WHOLE, "default": 1},
    "upsample-threshold": _REAL,
    "upsample-method": {"choices": ["pruned_fft"]},
    "gpu-callback-method": {"default": "none"},
    "user-tag": {},
}

_REFUSED = {
    "bank-veto-bank-file": "kiln-inspiral has no bank chi-squared",
    "autochi-stride": "kiln-inspiral has no autocorrelation chi-squared",
    "downsample-factor": "kiln-inspiral always filters at the full sample rate",
    "gpu-callback-method": "kilnd chooses its own kernels",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kiln-inspiral",
        usage="%(prog)s OPTION...",
        description="Searches one detector's strain as pycbc_inspiral does, on kilnd's GPU.",
    )
    for title, options in _GROUPS.items():
        group = parser.add_argument_group(title)
        for name, parsing, text in options:
            group.add_argument(f"--{name}", **parsing, help=text)
    for name, parsing in _UNLISTED.items():
        parser.add_argument(f"--{name}", **parsing, help=argparse.SUPPRESS)
    for declare in (
        pycbc.add_common_pycbc_options,
        pycbc.waveform.bank.add_approximant_arg,
        pycbc.strain.insert_strain_option_group,
        pycbc.strain.StrainSegments.insert_segment_option_group,
        pycbc.psd.insert_psd_option_group,
        pycbc.inject.insert_injfilterrejector_option_group,
        SingleDetSGChisq.insert_option_group,
        pycbc.scheme.insert_processing_option_group,
        pycbc.fft.insert_fft_option_group,
        pycbc.opt.insert_optimization_option_group,
    ):
        declare(parser)
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Exits with status 2 on anything that could not be honoured, before any work is done."""
    parser = _parser()
    options = parser.parse_args(arguments)
    for name, reason in _REFUSED.items():
        key = name.replace("-", "_")
        if getattr(options, key) != parser.get_default(key):
            parser.error(f"--{name} is not supported: {reason}")
    if options.processing_scheme.split(":")[0] in ("cuda", "cupy"):
        parser.error(
            f"--processing-scheme {options.processing_scheme} is not supported: kilnd uses the GPU,"
            " and the scheme only prepares the data, so leave it out"
        )
    if not options.output.endswith((".hdf", ".h5")):
        parser.error("--output must end in .hdf or .h5")
    if not os.path.isfile(options.bank_file):
        parser.error(f"--bank-file: there is no file {options.bank_file}")
    if options.cluster_window < 0 or 0 < options.cluster_window * (options.sample_rate or 1e9) < 1:
        parser.error("--cluster-window must be 0, or at least one sample")
    if options.sgchisq_snr_threshold is not None and options.chisq_bins in (0, "0"):
        parser.error("--sgchisq-snr-threshold needs --chisq-bins")
    for verify in (
        pycbc.strain.verify_strain_options,
        pycbc.strain.StrainSegments.verify_segment_options,
        pycbc.psd.verify_psd_options,
        pycbc.scheme.verify_processing_options,
        pycbc.fft.verify_fft_options,
        pycbc.opt.verify_optimization_options,
    ):
        verify(options, parser)
    return options
