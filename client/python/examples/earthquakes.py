"""Finds the repeats of a small earthquake in ObsPy's example data, and plots them.

    pip install obspy
    python earthquakes.py

The data are four minutes from the seismic network at Unterhaching, near Munich. The first
earthquake in them is the template. Its correlation with each channel is normalised, so a weak
repeat counts as much as a strong one, and the channels are averaged on the device.
"""

import argparse
from typing import Any

import numpy as np
import obspy
from matplotlib.figure import Figure
from numpy.typing import NDArray
from obspy.core.util import get_example_file

import kiln

Array = NDArray[Any]

# When the template begins on each channel, in seconds from the start of the data. The waves
# reach the stations at different times.
ONSETS = {
    "UH1._.SHZ": 29.5,
    "UH2._.SHZ": 29.4,
    "UH3._.SHZ": 29.3,
    "UH3._.SHN": 29.3,
    "UH3._.SHE": 29.3,
}
TEMPLATE_SECONDS = 3
THRESHOLD = 0.3
APART_SECONDS = 3


def load() -> obspy.Stream:
    """The channels in the order of ONSETS, filtered and of one length."""
    stream = obspy.Stream()
    for channel in ONSETS:
        stream += obspy.read(get_example_file(f"BW.{channel}.D.2010.147.cut.slist.gz"))
    stream.detrend().filter("bandpass", freqmin=5, freqmax=20)
    length = min(len(trace) for trace in stream)
    for trace in stream:
        trace.data = trace.data[:length]
    return stream


def detect(gpu: kiln.Connection, data: Array, rate: float) -> tuple[Array, Array]:
    """Gives the detections, and the mean correlation at every sample."""
    onsets = np.rint(np.array(list(ONSETS.values())) * rate).astype(int)
    length = int(TEMPLATE_SECONDS * rate)
    template = np.array([row[at : at + length] for row, at in zip(data, onsets, strict=True)])
    stack: dict[str, Any] = {
        "normalize": True,
        "shifts": onsets - onsets.min(),
        "weights": 1 / len(data),
    }
    detections = gpu.correlate_time(
        data,
        template,
        **stack,
        by="real",
        threshold=THRESHOLD,
        cluster=int(APART_SECONDS * rate),
        clustering="distance",
    )
    # Only the plot needs the whole series.
    return detections, gpu.correlate_time(data, template, **stack, output="real").read()


def plot(stream: obspy.Stream, detections: Array, similarity: Array) -> Figure:
    figure = Figure(figsize=(11, 8), layout="constrained")
    record, match, repeats = figure.subplots(3, height_ratios=[1, 1, 1.6])
    trace, rate = stream[0], stream[0].stats.sampling_rate
    seconds = detections["index"] / rate

    record.plot(trace.times(), trace.data, color="0.3", linewidth=0.6)
    record.set(title=f"{trace.id}, 5 to 20 Hz", ylabel="counts", xlim=(0, trace.times()[-1]))
    match.sharex(record)
    match.plot(np.arange(len(similarity)) / rate, similarity, color="0.3", linewidth=0.6)
    match.axhline(THRESHOLD, color="0.5", linestyle="--")
    match.set(title=f"Mean correlation of {len(stream)} channels with the template")
    match.set(xlabel=f"seconds after {trace.stats.starttime.ctime()} UTC", ylabel="correlation")

    labels = []
    for row, found in enumerate(detections):
        cut = trace.data[found["index"] :][: int(TEMPLATE_SECONDS * rate)]
        match.plot(seconds[row], found["z"].real, "o", color=f"C{row}")
        repeats.plot(np.arange(len(cut)) / rate, row - 0.5 * cut / abs(cut).max(), color=f"C{row}")
        labels.append(f"at {seconds[row]:.1f} s\n{abs(cut).max():,.0f} counts")
    repeats.set_yticks(range(len(labels)), labels)
    repeats.invert_yaxis()
    repeats.set(title="The detections, each scaled to its own peak", xlabel="seconds")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description="Find repeating earthquakes.")
    parser.add_argument("--plot", default="earthquakes.png")
    args = parser.parse_args()

    stream = load()
    stats = stream[0].stats
    with kiln.connect() as gpu:
        data = np.array([trace.data for trace in stream])
        detections, similarity = detect(gpu, data, stats.sampling_rate)
    for found in detections:
        print(stats.starttime + found["index"] * stats.delta, f"correlation {found['z'].real:.3f}")
    plot(stream, detections, similarity).savefig(args.plot)
    print(f"The plot is in {args.plot}.")


if __name__ == "__main__":
    main()
