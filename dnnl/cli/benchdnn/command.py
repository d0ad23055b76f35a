"""The command itself."""

import itertools
from collections.abc import Iterator, Sequence

from dnnl.cli.benchdnn.jobs import in_processes
from dnnl.cli.benchdnn.report import Report
from dnnl.cli.benchdnn.run import Result, run
from dnnl.cli.drivers import DRIVERS
from dnnl.cli.drivers.problem import ATTRIBUTES, Problem
from dnnl.cli.parser import Script, runnable_script
from dnnl.cli.syntax import settings
from dnnl.cli.terminal import Meter

_USAGE = """\
usage: dnnl benchdnn [SETTINGS] --DRIVER [OPTIONS] PROBLEM ...

Arguments are read left to right. A problem runs the cross product of the comma lists in force.
  dnnl benchdnn --reduction --alg=sum,max --sdt=f32,bf16 8x64x7x7:8x64x1x1

  --mode=C|P|L              check against the reference engine (the default), time, or list
  --engine=cpu|gpu[:INDEX]  by default the GPU, where there is one
  --jobs=N                  processes for mode C
  --batch=FILE              read arguments from a file
  --reset                   restore the driver's defaults
  --impl=PART,...           use an implementation with one of these in its name
  --skip-impl=PART,...      use one with none of them
  --match=REGEX             run only the problems whose text it is found in
  --start=N                 begin at problem N
  --max-ms-per-prb=N, --fix-times-per-prb=N    how long mode P measures

Drivers, with their options' defaults:"""


def benchdnn(args: Sequence[str]) -> int:
    if not args or {"-h", "--help"} & set(args):
        print(_help())
        return 0
    script = runnable_script("benchdnn", args)
    # A missing GPU gets one message, not one for each problem.
    running = [group.first for group in script.groups if group.first[settings.MODE] != "L"]
    for problem in {problem[settings.ENGINE]: problem for problem in running}.values():
        problem.engine()
    start = script.final(settings.START)
    total = max(sum(group.size for group in script.groups) - start, 0)
    with Meter(total, wanted=bool(running)) as meter:
        report = Report(start, total, meter)
        for problem, result in _results(itertools.islice(script, start, None), script):
            report.add(problem, result)
    report.finish()
    return int(report.has_failures)


def _results(problems: Iterator[Problem], script: Script) -> Iterator[tuple[Problem, Result]]:
    jobs = script.final(settings.JOBS)
    for mode, stretch in itertools.groupby(problems, lambda problem: problem[settings.MODE]):
        if mode == "C" and jobs > 1:
            yield from in_processes(run, stretch, jobs)
        else:  # timings would disturb each other
            yield from ((problem, run(problem)) for problem in stretch)


def _help() -> str:
    lines = [_USAGE]
    for name, driver in DRIVERS.items():
        defaults = " ".join(f"--{option.name}={option.default}" for option in driver.own_options)
        lines.append(f"  --{name} {defaults} {':'.join(driver.shape_names)}")
    attributes = " ".join(f"--{option.name}" for option in ATTRIBUTES)
    return "\n".join([*lines, f"Each also takes {attributes}"])
