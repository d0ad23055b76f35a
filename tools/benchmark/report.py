"""A run's results as Markdown tables and a chart. This needs no GPU."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Results = dict[str, Any]

PEERS = ("PyTorch", "torch.compile", "CuPy")

_TABLES = {
    "main": "Problem",
    "rows": "Rows suite",
    "network": "Network suite",
    "shapes": "Other shapes",
}
_ALONE = {
    "shapes": "Other shapes of the rows and network suites",
    "random": "Random suite",
    "misaligned": "Main suite, every tensor one element off alignment",
    "aspect": "Sums over each axis of 2^i x 2^(27-i), f32 and bf16",
    "atomic": "Split reductions with atomics pinned",
}
_ARRAYS = "dnnl on CuPy", "dnnl on PyTorch"
_RATIOS = (  # section, numerator, denominator, title
    ("post_ops", "dnnl", "default", "Time of a reduction with three post-ops, against none"),
    ("atomic", "default", "dnnl", "Time of the ordered merge, against atomics"),
    ("small", "dnnl", "PyTorch", "Time on small tensors in a CUDA graph, against PyTorch"),
)


def _sections(results: Results) -> dict[str, list[dict[str, Any]]]:
    return {name: rows for name, rows in results.items() if isinstance(rows, list)}


def measured(results: Results) -> Results:
    """Without the rows in which dnnl failed, or the sections that this empties."""
    kept = dict(results)
    for name, rows in _sections(results).items():
        kept[name] = [row for row in rows if "failure" not in row]
    return {name: value for name, value in kept.items() if value}


def failures(results: Results, key: str) -> list[tuple[str, str, str]]:
    """The section, problem and text of each row's field `key`."""
    sections = _sections(results).items()
    return [(name, r["problem"], r[key]) for name, rows in sections for r in rows if key in r]


def _share(results: Results, row: dict[str, Any], library: str = "dnnl") -> float:
    return row["bytes"] / row[library] / results["copy_bandwidth"]


def _spread(values: Sequence[float], unit: str = "") -> str:
    return f"geometric mean {geometric_mean(values):.3f}{unit}, lowest {min(values):.3f}{unit}"


def _against_peers(results: Results) -> Iterator[tuple[str, str]]:
    for name in ("main", "rows", "network"):
        rows, title = results.get(name, ()), f"{name.capitalize()} suite"
        for library in ("dnnl", *PEERS):
            if shares := [_share(results, row, library) for row in rows if row.get(library)]:
                yield f"{title}, {library} on {len(shares)} problems", _spread(shares)
        times = [[row[peer] / row["dnnl"] for peer in PEERS if row.get(peer)] for row in rows]
        if ratios := [min(each) for each in times if each]:
            yield f"{title}, speed against the fastest peer on each problem", _spread(ratios, "x")


def _headline(results: Results) -> Iterator[tuple[str, str]]:
    for section, title in _ALONE.items():
        if section in results:
            yield title, _spread([_share(results, row) for row in results[section]])
    for section, over, under, title in _RATIOS:
        if section in results:
            yield title, f"at most {max(row[over] / row[under] for row in results[section]):.3f}x"
    if "host" in results:
        times = {row["problem"]: row["dnnl"] for row in results["host"]}
        for name, seconds in times.items():
            base = "torch.sum" if name.startswith("ops") else "bare RawKernel"
            ratio = "" if name == base else f", {seconds / times[base]:.2f}x {base}"
            yield f"Host time: {name}", f"{seconds * 1e6:.1f} µs{ratio}"
    if rows := results.get("fresh"):
        for row in rows:
            text = ", ".join(f"{name} {row[name] * 1e6:.1f} µs" for name in (*_ARRAYS, "PyTorch"))
            yield f"Host time on fresh arrays: {row['problem']}", text
        for name in _ARRAYS:
            ratios = [row[name] / row["PyTorch"] for row in rows]
            text = f"geometric mean {geometric_mean(ratios):.2f}x, highest {max(ratios):.2f}x"
            yield f"Host time on fresh arrays: {name}, against PyTorch", text
    for row in results.get("training", ()):
        text = f"{row['dnnl'] * 1e6:.0f} µs, {row['dnnl'] / row['PyTorch']:.2f}x PyTorch"
        yield f"Host time of a training step: {row['problem']}", text
    if rows := results.get("first"):
        first = sorted(row["dnnl"] * 1000 for row in rows)
        text = f"median {first[len(first) // 2]:.0f} ms, longest {first[-1]:.0f} ms"
        yield "First result with an empty kernel cache", text
    if rows := results.get("batches"):
        yield "Kernels compiled for 1000 batch sizes", f"at most {max(r['kernels'] for r in rows)}"
    if rows := [row for name in (*_TABLES, "random", "aspect") for row in results.get(name, ())]:
        most = max(row["extra_bytes"] for row in rows)
        yield "Device memory beyond the arguments", f"at most {most / 1e6:.1f} MB"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _problem_table(results: Results, section: str) -> str:
    rows = results[section]
    names = ["dnnl", *(name for name in PEERS if any(name in row for row in rows))]

    def cell(row: dict[str, Any], name: str) -> str:
        if row.get(name):
            return f"{row[name] * 1e6:.0f} ({_share(results, row, name):.2f})"
        return "failed" if _failure_key(name) in row else "none"

    lines = [[f"`{row['problem']}`", *(cell(row, name) for name in names)] for row in rows]
    return table([f"{_TABLES[section]}: µs (share of copy bandwidth)", *names], lines)


def _failure_key(library: str) -> str:
    return "failure" if library == "dnnl" else f"{library} failure"


def appendix(results: Results) -> str:
    """The machine, each problem's times, and the failures."""
    parts = [
        f"{results['machine']}. Copy bandwidth: {results['copy_bandwidth'] / 1e9:.0f} GB/s.",
        *(_problem_table(results, section) for section in _TABLES if results.get(section)),
    ]
    failed = [
        (library, section, f"`{problem}`", text)
        for library in ("dnnl", *PEERS)
        for section, problem, text in failures(results, _failure_key(library))
    ]
    if failed:
        parts.append(table(["Failed", "Section", "Problem", "Reason"], failed))
    return "\n\n".join(parts)


def markdown(results: Results) -> str:
    summary = [*_against_peers(measured(results)), *_headline(measured(results))]
    return f"{table(['Measure', 'Result'], summary)}\n\n{appendix(results)}\n"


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
