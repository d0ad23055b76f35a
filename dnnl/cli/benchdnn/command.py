"""The command itself."""

import itertools
from collections.abc import Iterator, Sequence

from dnnl.cli import settings
from dnnl.cli.benchdnn.jobs import in_processes
from dnnl.cli.benchdnn.report import Report
from dnnl.cli.benchdnn.result import Result
from dnnl.cli.benchdnn.run import run
from dnnl.cli.parser import DRIVERS, Script, example, runnable_script
from dnnl.cli.terminal import Meter
from dnnl.cli.words import LIMITS
from dnnl.testing import attributes
from dnnl.testing.case import Case
from dnnl.testing.graph_case import GraphCase
from dnnl.testing.options import ENGINE, MODE

_USAGE = f"""\
usage: dnnl benchdnn [SETTINGS] --DRIVER [OPTIONS] PROBLEM ...

Arguments are read left to right. A problem runs the cross product of the comma lists in force.
  dnnl benchdnn {example()}

  --mode=C|P|L              check against the reference engine (the default), time, or list;
                            also CP, F (fast P), S (one sample), R (run), I (create), B (bitwise)
  --engine=cpu|gpu[:INDEX]  by default the GPU, where there is one
  --jobs=N                  processes for the modes that time nothing
  --batch=FILE              read arguments from a file; in all, at most
                            {LIMITS}
  --reset                   restore the driver's defaults
  --impl=PART,...           use an implementation with one of these in its name
  --skip-impl=PART,...      use one with none of them
  --match=REGEX             run only the problems whose text it is found in
  --start=N                 begin at problem N
  --repeats-per-prb=N       run each problem N times, or until it fails
  --max-ms-per-prb=N, --fix-times-per-prb=N    how long mode P measures

Drivers, with their options' defaults:"""


def benchdnn(args: Sequence[str]) -> int:
    if not args or {"-h", "--help"} & set(args):
        print(_help())
        return 0
    script = runnable_script("benchdnn", args)
    # A missing GPU gets one message, not one for each problem.
    running = [group.first for group in script.groups if group.first[MODE] != "L"]
    for case in {case[ENGINE]: case for case in running}.values():
        case.engine()
    start = script.final(settings.START)
    total = max(sum(group.size for group in script.groups) - start, 0)
    with Meter(total, wanted=bool(running)) as meter:
        report = Report(start, total, meter)
        for case, result in _results(script.cases(start), script):
            report.add(case, result)
    report.finish()
    return int(report.has_failures)


def _results(cases: Iterator[Case], script: Script) -> Iterator[tuple[Case, Result]]:
    jobs = script.final(settings.JOBS)
    for mode, stretch in itertools.groupby(cases, lambda case: case[MODE]):
        if mode in ("C", "R", "I", "B") and jobs > 1:
            yield from in_processes(run, stretch, jobs)
        else:  # timings would disturb each other
            yield from ((case, run(case)) for case in stretch)


def _help() -> str:
    usages = (f"  {driver.usage}" for driver in DRIVERS.values())
    shared = " ".join(f"--{option.name}" for option in attributes.OPTIONS)
    return "\n".join([_USAGE, *usages, f"Each also takes {shared}", f"  {GraphCase.usage}"])
