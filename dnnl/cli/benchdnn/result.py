"""What became of one problem."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from dnnl.cli import settings
from dnnl.cli.benchdnn import timing
from dnnl.runtime.engine import Engine
from dnnl.testing.case import Case
from dnnl.testing.options import MODE

PERF_TEMPLATE = "perf,engine,impl,name,case,bytes,min_ms,max_GB/s,median_ms,median_GB/s"
_FAST_MS = 10  # for each problem in mode F


class Result(NamedTuple):
    status: str
    reason: str = ""
    details: tuple[str, ...] = ()  # lines that go before the result's own
    perf: str = ""
    milliseconds: float = 0.0
    spoils_process: bool = False  # after a CUDA fault, every later call in the process fails


def perf_line(case: Case, impl: str, size: int, engine: Engine, times: Iterator[float]) -> str:
    """Takes as many of the times as the case's settings ask for. A call moves `size` bytes."""
    count = 1 if case[MODE] == "S" else case[settings.FIX_TIMES]
    samples = timing.sample(times, count, _FAST_MS if case[MODE] == "F" else case[settings.MAX_MS])
    # A spreadsheet would take such a name for a formula.
    name = "'" * case.name.startswith(tuple("=+-@")) + case.name
    fields = [engine.kind, impl, name, str(case), str(size)]
    for seconds in (min(samples), statistics.median(samples)):
        rate = size / seconds / 1e9 if seconds else 0
        fields += [f"{seconds * 1000:.6g}", f"{rate:.6g}"]
    return ",".join(["perf", *(field.replace(",", ";") for field in fields)])
