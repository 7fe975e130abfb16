"""Draws the chart of the benchmark page.

Usage: python benchmarks/chart.py docs/speed.svg streams.json models.json     (from those scripts' --json)
"""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw(rows):
    rows = sorted(rows, key=lambda row: row["ratio"])
    labels = [row["model"] + (f", {row['Threads']} threads" if row.get("Threads", 1) > 1 else "") for row in rows]
    figure = Figure(figsize=(8, 0.9 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:orange" if "Threads" in row else "tab:blue" for row in rows]
    bars = axes.barh(labels, [row["ratio"] - 1 for row in rows], left=1, color=colours)
    axes.bar_label(
        bars, [f"{row['ratio']:.2f}×" if row["ratio"] < 3 else f"{row['ratio']:.1f}×" for row in rows], padding=3
    )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=(0.5, 2 * rows[-1]["ratio"]), ymargin=0.01)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("The fastest peer's time over Ringlet's\nBlue: one step of a stream. Orange: a whole model.")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    chart, *results = sys.argv[1:]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ringlet"}):
        draw([row for path in results for row in json.loads(Path(path).read_text())]).savefig(
            chart, metadata={"Date": None}
        )
