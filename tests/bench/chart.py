"""Draws the README's chart from the tables that the benchmarks print.

    python tests/bench/chart.py docs/performance.md docs/images/speed.svg

The input is any text that holds those tables, such as the output of `./dev bench`.
"""

import argparse
import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

# Each bar: its label, the first cell of its row, and the columns to divide for a speed-up.
BARS = [
    ("a whole short process, against CUDA", "whole short process, median", 1, 2),
    ("8 processes launching, against CUDA", "8 clients, launch + sync in all", 2, 1),
    ("pipelined launches, against CUDA", "pipelined launches with changing arguments", 2, 1),
    ("launch + sync, against CUDA", "launch + sync, median", 1, 2),
    ("a launch from Python, against CuPy", "one launch of many, mean", 1, 2),
    ("peaks at n = 2^20, against cuFFT", "peaks:2^20", 4, 3),
    ("the same in a band of n/32", "band32:2^20", 4, 3),
]
SECONDS = {"µs": 1e-6, "ms": 1e-3}


def figure_of(cell):
    number, unit = re.match(r"([\d.e+-]+) ?(\w*)", cell).groups()
    return float(number) * SECONDS.get(unit, 1)


def speed_up(rows, start, above, below):
    """Takes the first row that begins so."""
    for cells in rows:
        if cells[0].startswith(start):
            return figure_of(cells[above]) / figure_of(cells[below])
    raise SystemExit(f"the input has no row '{start}'")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    text = args.tables.read_text()
    rows = [line[2:].split(" | ") for line in text.splitlines() if line.startswith("| ")]
    ratios = [speed_up(rows, *bar[1:]) for bar in BARS]
    card = re.search(r"NVIDIA \w+", text)[0]

    # Text stays text, and the same figures give the same file.
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kiln"})
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    axes.barh([bar[0] for bar in BARS], [ratio - 1 for ratio in ratios], left=1, height=0.6)
    for row, ratio in enumerate(ratios):
        axes.text(1.06 * max(ratio, 1), row, f"{ratio:.3g}x", va="center")
    axes.set(xscale="log", xlim=(min(1, *ratios), 2 * max(ratios)))
    axes.set_xlabel(f"how many times as fast kiln is, on an {card}")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(args.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
