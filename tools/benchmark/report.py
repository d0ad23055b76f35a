"""A run's results as Markdown tables. This needs no GPU."""

from collections.abc import Iterator, Sequence
from itertools import groupby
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
    "drawn": "Problems drawn like it, from the seed",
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


def share(results: Results, row: dict[str, Any], library: str = "dnnl") -> float:
    return row["bytes"] / row[library] / results["copy_bandwidth"]


def speedup(row: dict[str, Any]) -> float:
    """Against the fastest peer."""
    return min(row[peer] for peer in PEERS if row.get(peer)) / row["dnnl"]


def by_suite(results: Results) -> dict[str, list[dict[str, Any]]]:
    """The layers and the models."""
    rows = [*results.get("layers", ()), *results.get("models", ())]
    return {suite: list(own) for suite, own in groupby(rows, lambda row: row["suite"])}


def _spread(values: Sequence[float], unit: str = "") -> str:
    return f"geometric mean {geometric_mean(values):.3f}{unit}, lowest {min(values):.3f}{unit}"


def _against_peers(results: Results) -> Iterator[tuple[str, str]]:
    for name in ("main", "rows", "network"):
        rows, title = results.get(name, ()), f"{name.capitalize()} suite"
        for library in ("dnnl", *PEERS):
            if shares := [share(results, row, library) for row in rows if row.get(library)]:
                yield f"{title}, {library} on {len(shares)} problems", _spread(shares)
        if ratios := [speedup(row) for row in rows if any(map(row.get, PEERS))]:
            yield f"{title}, speed against the fastest peer on each problem", _spread(ratios, "x")
    for suite, rows in by_suite(results).items():
        yield f"{suite}, speed against the fastest peer", _spread([*map(speedup, rows)], "x")
    matmuls = sorted(results.get("matmuls", ()), key=lambda row: (row["type"], speedup(row)))
    for data_type, (slowest, *others) in groupby(matmuls, lambda row: row["type"]):
        text = _spread([*map(speedup, [slowest, *others])], "x")
        title = f"{1 + len(others)} random matmuls of {data_type}, speed against PyTorch"
        yield title, f"{text} on `{slowest['problem']}`"


def _headline(results: Results) -> Iterator[tuple[str, str]]:
    for section, title in _ALONE.items():
        if section in results:
            yield title, _spread([share(results, row) for row in results[section]])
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
            return f"{row[name] * 1e6:.0f} ({share(results, row, name):.2f})"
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


def _layer_table(suite: str, rows: Sequence[dict[str, Any]]) -> str:
    names = [name for name in ("dnnl", *PEERS) if name in rows[0]]
    compilers = [name for name in names if suite == "Models" and f"{name} first" in rows[0]]
    others = (
        {"first": ("First result, s", 1), "peak": ("Peak memory, MB", 1e6)} if compilers else {}
    )
    titles = (f"{title}: {', '.join(compilers)}" for title, _ in others.values())
    header = [f"{suite}: µs", *names, "Speed-up", *titles]

    def of_each(row: dict[str, Any], measure: str, unit: float) -> str:
        keys = (f"{name} {measure}" for name in compilers)
        return ", ".join(f"{row[key] / unit:.0f}" for key in keys if key in row)

    def line(row: dict[str, Any]) -> list[str]:
        times = (f"{(us := row[name] * 1e6):.{int(us < 100)}f}" for name in names)
        more = (of_each(row, measure, unit) for measure, (_, unit) in others.items())
        return [row["problem"], *times, f"{speedup(row):.2f}", *more]

    return table(header, [*map(line, rows)])


def layer_tables(results: Results) -> str:
    return "\n\n".join(_layer_table(*each) for each in by_suite(measured(results)).items())


def markdown(results: Results) -> str:
    summary = [*_against_peers(measured(results)), *_headline(measured(results))]
    parts = table(["Measure", "Result"], summary), appendix(results), layer_tables(results)
    return "\n\n".join(filter(None, parts)) + "\n"
