"""A run's results as Markdown tables and a chart. This needs no GPU."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Results = dict[str, Any]

PEERS = ("PyTorch", "torch.compile", "CuPy")


def _share(results: Results, row: dict[str, Any], library: str = "dnnl") -> float:
    return row["bytes"] / row[library] / results["copy_bandwidth"]


def _shares(results: Results, section: str) -> list[float]:
    return [_share(results, row) for row in results[section]]


def _headline(results: Results) -> Iterator[tuple[str, str]]:
    def spread(values: Sequence[float], unit: str = "") -> str:
        return f"geometric mean {geometric_mean(values):.3f}{unit}, lowest {min(values):.3f}{unit}"

    def worst(section: str, over: str, under: str) -> str:
        return f"at most {max(row[over] / row[under] for row in results[section]):.3f}x"

    if rows := results.get("main"):
        yield "Main suite, share of copy bandwidth", spread(_shares(results, "main"))
        ratios = [min(r[name] for name in PEERS if r.get(name)) / r["dnnl"] for r in rows]
        yield "Main suite, speed against the fastest peer on each problem", spread(ratios, "x")
    if "random" in results:
        shares = _shares(results, "random")
        above = sum(share > 0.75 for share in shares)
        yield "Random suite", f"{spread(shares)}; {above} of {len(shares)} above 0.75"
    if "misaligned" in results:
        yield (
            "Main suite, every tensor one element off alignment",
            spread(_shares(results, "misaligned")),
        )
    if "aspect" in results:
        yield (
            "Sums over each axis of 2^i x 2^(27-i), f32 and bf16",
            spread(_shares(results, "aspect")),
        )
    if "post_ops" in results:
        yield (
            "Time of a reduction with three post-ops, against none",
            worst("post_ops", "dnnl", "default"),
        )
    if "atomic" in results:
        yield "Split reductions with atomics pinned", spread(_shares(results, "atomic"))
        yield "Time of the ordered merge, against atomics", worst("atomic", "default", "dnnl")
    if "small" in results:
        yield (
            "Time on small tensors in a CUDA graph, against PyTorch",
            worst("small", "dnnl", "PyTorch"),
        )
    if "host" in results:
        times = {row["problem"]: row["dnnl"] for row in results["host"]}
        for name, seconds in times.items():
            base = "torch.sum" if name.startswith("ops") else "bare RawKernel"
            ratio = "" if name == base else f", {seconds / times[base]:.2f}x {base}"
            yield f"Host time: {name}", f"{seconds * 1e6:.1f} µs{ratio}"
    if rows := results.get("first"):
        first = sorted(row["dnnl"] * 1000 for row in rows)
        text = f"median {first[len(first) // 2]:.0f} ms, longest {first[-1]:.0f} ms"
        yield "First result with an empty kernel cache", text
    if rows := results.get("batches"):
        yield "Kernels compiled for 1000 batch sizes", f"at most {max(r['kernels'] for r in rows)}"
    if rows := [row for name in ("main", "random", "aspect") for row in results.get(name, ())]:
        most = max(row["extra_bytes"] for row in rows)
        yield "Device memory beyond the arguments", f"at most {most / 1e6:.1f} MB"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(results: Results) -> str:
    parts = [
        f"{results['machine']}. Copy bandwidth: {results['copy_bandwidth'] / 1e9:.0f} GB/s.",
        _table(["Measure", "Result"], list(_headline(results))),
    ]
    if rows := results.get("main"):
        names = ["dnnl", *(name for name in PEERS if name in rows[0])]

        def cell(row: dict[str, Any], name: str) -> str:
            return (
                f"{row[name] * 1e6:.0f} ({_share(results, row, name):.2f})" if row[name] else "none"
            )

        lines = [[f"`{row['problem']}`", *(cell(row, name) for name in names)] for row in rows]
        parts.append(_table(["Problem: µs (share of copy bandwidth)", *names], lines))
    return "\n\n".join(parts) + "\n"


def chart(results: Results, path: Path) -> None:
    """Each library's share of copy bandwidth on each problem of the main suite."""
    from matplotlib.figure import Figure

    rows = results["main"]
    figure = Figure(figsize=(10, 1.2 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    styles = {"CuPy": "v", "PyTorch": "s", "torch.compile": "^", "dnnl": "o"}
    for name, marker in styles.items():
        points = [(_share(results, row, name), y) for y, row in enumerate(rows) if row.get(name)]
        if points:
            axes.plot(*zip(*points, strict=True), marker, label=name, markersize=6, alpha=0.85)
    labels = [re.sub(r"--(\w+=)?", "", row["problem"]) for row in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set(xlabel="Share of copy bandwidth", xlim=(0, 1.1), ylim=(len(rows) - 0.5, -0.5))
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside upper right", ncols=4, frameon=False, reverse=True)
    figure.savefig(path, dpi=110)
