"""A run's results as charts. This needs Matplotlib, and no GPU."""

import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tools.benchmark.report import PEERS, Results, by_suite, share, speedup


def draw(results: Results, folder: Path) -> None:
    """Those that the run has the sections for."""
    if "main" in results:
        _bandwidths(results).savefig(folder / "performance.png", dpi=110)
    if {"layers", "models"} <= results.keys():
        _speedups(results).savefig(folder / "speedups.png", dpi=110)


def _figure(height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(10, height), layout="constrained")


def _bandwidths(results: Results) -> Any:
    """Each library's share of copy bandwidth on each problem of the main suite."""
    rows = results["main"]
    figure = _figure(1.2 + 0.24 * len(rows))
    axes = figure.subplots()
    styles = {"CuPy": "v", "PyTorch": "s", "torch.compile": "^", "dnnl": "o"}
    for name, marker in styles.items():
        points = [(share(results, row, name), y) for y, row in enumerate(rows) if row.get(name)]
        if points:
            axes.plot(*zip(*points, strict=True), marker, label=name, markersize=6, alpha=0.85)
    labels = [re.sub(r"--(\w+=)?", "", row["problem"]) for row in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set(xlabel="Share of copy bandwidth", xlim=(0, 1.1), ylim=(len(rows) - 0.5, -0.5))
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside upper right", ncols=4, frameon=False, reverse=True)
    return figure


def _speedups(results: Results) -> Any:
    """Each model, and each suite of layers, against the fastest peer."""
    figure, suites = _figure(3.2), by_suite(results)
    models = {
        re.sub(r": \w+ (\d+)\S+( nhwc| tokens)?", r", batch \1", row["problem"]): [row]
        for row in suites.pop("Models")
    }
    titles = "Whole models", "Layers: mean, and each problem"
    for axes, groups, title in zip(figure.subplots(1, 2), (models, suites), titles, strict=True):
        ratios = [[*map(speedup, rows)] for rows in groups.values()]
        means = [*map(geometric_mean, ratios)]
        axes.barh([*groups], [mean - 1 for mean in means], 0.6, left=1, alpha=0.6)
        for y, (mean, own) in enumerate(zip(means, ratios, strict=True)):
            axes.text(1.02, y, f"{mean:.2f}x", transform=axes.get_yaxis_transform(), va="center")
            if len(own) > 1:
                axes.plot(own, [y] * len(own), "k.", markersize=4)
        if groups is suites:
            axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(title=title, ylim=(len(groups) - 0.5, -0.5))
        axes.axvline(1, color="grey", linewidth=0.8)
    peers = " and ".join(name for name in PEERS if name in results["models"][0])
    figure.supxlabel(f"Speed against the best of {peers}", fontsize="medium")
    return figure
