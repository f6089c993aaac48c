"""A run's comparisons as a table, a JSON file and a plot."""

import json
import os
import platform
from dataclasses import asdict
from pathlib import Path
from statistics import median

import psutil
from matplotlib.figure import Figure

from benchmarks.bench import Bench, Comparison
from feedloom import terminal

FORMAT_VERSION = 1
_COLOURS = {"met": "#2a7f62", "MISSED": "#c4432b", "": "#6b7280"}


def _verdict(comparison: Comparison) -> str:
    if comparison.target is None:
        return ""
    return "met" if comparison.target.is_met_by(comparison.ratio) else "MISSED"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1_000 else f"{value:.3g}"


def print_table(comparisons: list[Comparison]) -> None:
    rows = (
        (
            it.measure,
            f"{_figure(median(it.ours))} {it.unit}",
            f"{_figure(median(it.peer))} ({it.peer_name})",
            f"{it.ratio:.2f}x",
            f"{it.target}: {_verdict(it)}" if it.target else "",
        )
        for it in comparisons
    )
    terminal.print_table(terminal.table(("measure", "Feedloom", "peer", "ratio", "target"), rows))
    for it in comparisons:
        if it.details:
            print(f"{it.measure}:")
            print("\n".join(f"  {name}: {_figure(value)}" for name, value in it.details.items()))


def write_json(path: Path, bench: Bench, comparisons: list[Comparison]) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        "machine": {
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
            "python": platform.python_version(),
        },
        "repeats": bench.repeats,
        "scale": bench.scale,
        "seed": bench.seed,
        "comparisons": [asdict(it) | {"ratio": it.ratio} for it in comparisons],
    }
    path.write_text(json.dumps(document, indent=2) + "\n")


def write_plot(path: Path, comparisons: list[Comparison]) -> None:
    figure = Figure(figsize=(10, 1.2 + 0.42 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    for row, it in enumerate(comparisons):
        axes.plot(
            [1, it.ratio],
            [row, row],
            color=_COLOURS[_verdict(it)],
            linewidth=8,
            solid_capstyle="butt",
        )
        axes.annotate(
            f"{it.ratio:.2f}x", (it.ratio, row), (0, 7), textcoords="offset points", ha="center"
        )
        if it.target is not None:
            for bound, mark in ((it.target.least, ">"), (it.target.most, "<")):
                if 0 < bound < float("inf"):
                    axes.plot(bound, row, mark, color="black")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_yticks(range(len(comparisons)), [f"{it.measure} ({it.unit})" for it in comparisons])
    axes.set_ylim(len(comparisons) - 0.5, -0.8)
    axes.set_xlabel("Feedloom divided by its peer; an arrow is the target and points the good way")
    figure.savefig(path, dpi=120)
