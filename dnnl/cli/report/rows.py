"""Puts problems that differ only in a growing dim, such as a sequence's length, in one row."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from dnnl.cli.report.counter import Entry
from dnnl.testing.logged import LoggedProblem

_FEWEST_SIZES = 4  # fewer are more likely to be different layers
_LONGEST = 200  # characters of shapes that are searched for a growing dim


class ProblemRow(NamedTuple):
    shapes: str  # where a dim grows, with its range, as in `1..99x64`
    entries: list[Entry]  # the one with the most time first

    @property
    def calls(self) -> int:
        return sum(each.count for each in self.entries)

    @property
    def milliseconds(self) -> float:
        return sum(each.milliseconds for each in self.entries)

    @property
    def implementations(self) -> str:
        return " ".join(dict.fromkeys(logged_of(each).implementation for each in self.entries))


def logged_of(entry: Entry) -> LoggedProblem:
    return LoggedProblem(*entry.key.split(","))


def problem_rows(ranked: Sequence[Entry]) -> list[ProblemRow]:
    """By time, then by calls."""
    families: dict[tuple[str, str], list[tuple[int, Entry]]] = defaultdict(list)
    for entry in ranked:
        logged = logged_of(entry)
        rest = ",".join(logged._replace(implementation="", shapes=""))
        for pattern, size in _patterns(logged.shapes):
            families[rest, pattern].append((size, entry))
    rows, single = [], {entry.key: entry for entry in ranked}
    for (_, pattern), family in sorted(families.items(), key=lambda it: (-len(it[1]), it[0])):
        members = [(size, entry) for size, entry in family if entry.key in single]
        if len(sizes := {size for size, _ in members}) >= _FEWEST_SIZES:
            shapes = pattern.replace("*", f"{min(sizes)}..{max(sizes)}")
            rows.append(ProblemRow(shapes, [single.pop(entry.key) for _, entry in members]))
    rows += [ProblemRow(logged_of(entry).shapes, [entry]) for entry in single.values()]
    return sorted(rows, key=lambda row: (-row.milliseconds, -row.calls))


def _patterns(shapes: str) -> Iterator[tuple[str, int]]:
    """The text with a star for one size, in one dim or, as in attention's scores, in two."""
    if len(shapes) > _LONGEST or not re.fullmatch(r"\d{1,19}([x:]\d{1,19})*", shapes, re.ASCII):
        return
    tensors = [list(enumerate(each.split("x"))) for each in shapes.split(":")]
    places = {place for tensor in tensors for place in tensor}
    for first, second in combinations_with_replacement(places, 2):
        if first[1] == second[1]:
            starred = (("*" if it in (first, second) else it[1] for it in each) for each in tensors)
            yield ":".join(map("x".join, starred)), int(first[1])
