"""Result lines, progress and the summary."""

import sys
import time
from collections import Counter

from dnnl.cli.benchdnn.run import PERF_TEMPLATE, Result
from dnnl.cli.drivers.problem import Problem

_COLUMNS = "tests passed skipped mistrusted unimplemented invalid_arguments failed listed"
# As in benchdnn, some statuses count in another's column.
_ALSO_COUNTS_AS = {"EXECUTED": "passed", "UNIMPLEMENTED": "failed", "INVALID_ARGUMENTS": "failed"}
_CLEAR_LINE = "\r\x1b[K"


class Report:
    def __init__(self, first_number: int, total: int) -> None:
        self._first_number, self._total = first_number, total
        self._counts = Counter[str]()
        self._skips = Counter[str]()
        self._start = time.perf_counter()
        self._on_terminal = sys.stderr.isatty()
        self._has_template = False
        self._show_progress()

    @property
    def has_failures(self) -> bool:
        return self._counts["failed"] > 0

    def add(self, problem: Problem, result: Result) -> None:
        number = self._first_number + self._counts["tests"]
        self._counts.update(["tests", result.status.lower()])
        if result.status in _ALSO_COUNTS_AS:
            self._counts[_ALSO_COUNTS_AS[result.status]] += 1
        reason = " ".join(result.reason.split())
        if result.status == "SKIPPED":
            self._skips[reason] += 1
        outcome = f"{result.status} ({reason})" if reason else result.status
        lines = [*result.details]
        lines.append(f"{number}:{outcome} ({result.milliseconds:.0f} ms) __REPRO: {problem}")
        if result.perf:
            lines += [f"Output template: {PERF_TEMPLATE}"] * (not self._has_template)
            lines.append(result.perf)
            self._has_template = True
        self._print(lines)
        self._show_progress()

    def finish(self) -> None:
        lines = [f"skipped {count}: {reason}" for reason, count in self._skips.most_common()]
        lines.append(" ".join(f"{name}:{self._counts[name]}" for name in _COLUMNS.split()))
        self._print(lines)

    def _print(self, lines: list[str]) -> None:
        self._on_progress_line("")
        print("\n".join(lines), flush=True)

    def _show_progress(self) -> None:
        seconds = time.perf_counter() - self._start
        done, failed = self._counts["tests"], self._counts["failed"]
        self._on_progress_line(f"{done}/{self._total} problems, {failed} failed, {seconds:.0f} s")

    def _on_progress_line(self, text: str) -> None:
        if self._on_terminal:
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)
