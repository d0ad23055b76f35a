"""The report's tables."""

import re
from collections.abc import Iterable, Sequence

from dnnl.cli.report.counter import BoundedCounter, Entry
from dnnl.cli.report.repro import Repro, repro
from dnnl.cli.report.rows import logged_of, problem_rows
from dnnl.cli.report.totals import Totals
from dnnl.cli.terminal import print_table
from dnnl.testing.logged import LoggedProblem

_WIDEST = 60  # characters of a row's shapes


def print_report(totals: Totals, top: int) -> None:
    _time_by_primitive(totals)
    if kernels := totals.compilations.count:
        print(f"\nKernels compiled: {kernels:,}, in {_number(totals.compilations.milliseconds)} ms")
    _slowest(totals, top)
    _callers(totals.callers, top)
    _declines(totals.declines, top)
    errors = totals.errors.ranked()
    rows = [(f"{each.count:,}", each.key) for each in errors[:top]]
    _table(_title("Errors", totals.errors, top), (">times", "message"), rows)
    if not totals.executions.ranked():
        print("\nThe log times no execution; for those, set ONEDNN_VERBOSE=profile,dispatch.")


def _time_by_primitive(totals: Totals) -> None:
    executions = {each.key: each for each in totals.executions.ranked()}
    creations = {each.key: each for each in totals.creations.ranked()}
    whole = sum(each.milliseconds for each in executions.values())
    rows = []
    for key in executions | creations:
        run, made = (each.get(key, Entry(key, "")) for each in (executions, creations))
        share = f"{run.milliseconds / whole:.1%}" if whole else "-"
        times = f"{run.count:,}", _number(run.milliseconds), share
        rows.append((*key.split(",")[::-1], *times, f"{made.count:,}", _number(made.milliseconds)))
    columns = "primitive", "engine", ">calls", ">total ms", ">share", ">created", ">create ms"
    _table("Time by primitive", columns, rows)


def _slowest(totals: Totals, top: int) -> None:
    ranked, rows, problems = problem_rows(totals.problems.ranked()), [], []
    for rank, row in enumerate(ranked[:top], 1):
        logged, first = logged_of(row.entries[0]), row.entries[0]
        line, mean = repro(logged), first.milliseconds / first.count
        rate = _number(line.bytes_moved / mean / 1e6) if line.bytes_moved and mean else "-"
        times = f"{row.calls:,}", _number(row.milliseconds), _number(row.milliseconds / row.calls)
        shapes = row.shapes if len(row.shapes) <= _WIDEST else f"{row.shapes[: _WIDEST - 3]}..."
        rows.append((str(rank), logged.primitive, row.implementations, shapes, *times, rate))
        if row.entries[1:]:
            which = f"of {len(row.entries):,} problems, the one with the most time"
            line = line._replace(note="; ".join(filter(None, (which, line.note))))
        problems.append((rank, logged, line))
    names = (
        ">#",
        "primitive",
        "implementation",
        "shapes",
        ">calls",
        ">total ms",
        ">mean ms",
        ">GB/s",
    )
    _table(_title("Slowest problems", totals.problems, top, len(ranked)), names, rows)
    _commands(problems)


def _callers(callers: BoundedCounter, top: int) -> None:
    rows = [(f"{it.count:,}", _number(it.milliseconds), it.key) for it in callers.ranked()[:top]]
    _table(_title("Time by caller", callers, top), (">calls", ">total ms", "line"), rows)


def _declines(declines: BoundedCounter, top: int) -> None:
    rows, problems = [], []
    for rank, entry in enumerate(declines.ranked()[:top], 1):
        rows.append((str(rank), f"{entry.count:,}", *entry.key.split(",", 2)))
        if entry.example:
            logged = LoggedProblem(*entry.example.split(","))
            problems.append((rank, logged, repro(logged)))
    columns = ">#", ">times", "primitive", "implementation", "reason"
    _table(_title("Why implementations declined", declines, top), columns, rows)
    _commands(problems)


def _commands(problems: Iterable[tuple[int, LoggedProblem, Repro]]) -> None:
    """Each once, outside the table and on a line of its own, so that it can be copied."""
    ranks: dict[tuple[str, str], list[str]] = {}
    for rank, logged, line in problems:
        text = "# " + " ".join(filter(None, (logged.primitive, *logged[3:])))
        ranks.setdefault((line.note, line.command or text), []).append(str(rank))
    if ranks:
        print()
    for (note, command), numbers in ranks.items():
        print(_printable(f"# {', '.join(numbers)}{f' ({note})' if note else ''}"))
        print(_printable(command))


def _title(name: str, counter: BoundedCounter, top: int, rows: int = 0) -> str:
    if not counter.is_exact:
        return f"{name} (too many to track, so rare ones may be missing or undercounted)"
    count = rows or len(counter.ranked())
    return f"{name} ({top} of {count:,})" if count > top else name


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print_table(title, columns, (list(map(_printable, row)) for row in rows))


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _printable(text: str) -> str:
    """A log may hold anything, including what a terminal would obey."""
    return re.sub("[^ -~]", "?", text)
