"""Result lines, progress and the summary."""

from collections import Counter

from dnnl.cli.benchdnn.result import PERF_TEMPLATE, Result
from dnnl.cli.terminal import Meter
from dnnl.testing.case import Case

_COLUMNS = "tests passed skipped mistrusted unimplemented invalid_arguments failed listed"
# As in benchdnn, some statuses count in another's column.
_ALSO_COUNTS_AS = {
    **dict.fromkeys(("EXECUTED", "INITIALIZED"), "passed"),
    **dict.fromkeys(("UNIMPLEMENTED", "INVALID_ARGUMENTS"), "failed"),
}


class Report:
    def __init__(self, first_number: int, total: int, meter: Meter) -> None:
        self._first_number, self._total, self._meter = first_number, total, meter
        self._counts = Counter[str]()
        self._skips = Counter[str]()
        self._has_template = False
        self._show_progress()

    @property
    def has_failures(self) -> bool:
        return self._counts["failed"] > 0

    def add(self, case: Case, result: Result) -> None:
        number = self._first_number + self._counts["tests"]
        self._counts.update(["tests", result.status.lower()])
        if result.status in _ALSO_COUNTS_AS:
            self._counts[_ALSO_COUNTS_AS[result.status]] += 1
        reason = " ".join(result.reason.split())
        if result.status == "SKIPPED":
            self._skips[reason] += 1
        outcome = f"{result.status} ({reason})" if reason else result.status
        lines = [*result.details]
        lines.append(f"{number}:{outcome} ({result.milliseconds:.0f} ms) __REPRO: {case}")
        if result.perf:
            lines += [f"Output template: {PERF_TEMPLATE}"] * (not self._has_template)
            lines.append(result.perf)
            self._has_template = True
        with self._meter.aside():
            print("\n".join(lines), flush=True)
            self._show_progress()

    def finish(self) -> None:
        lines = [f"skipped {count}: {reason}" for reason, count in self._skips.most_common()]
        lines.append(" ".join(f"{name}:{self._counts[name]}" for name in _COLUMNS.split()))
        print("\n".join(lines), flush=True)

    def _show_progress(self) -> None:
        done, failed = self._counts["tests"], self._counts["failed"]
        self._meter.update(done, f"{done}/{self._total} problems, {failed} failed")
