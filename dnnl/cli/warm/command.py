"""The command itself."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from itertools import product
from pathlib import Path
from typing import Any

from dnnl.cli import arch, settings
from dnnl.cli.parser import DRIVERS, example
from dnnl.cli.terminal import Meter
from dnnl.cli.warm import problems
from dnnl.cli.warm.problems import Problem
from dnnl.core.errors import DeviceError, InvalidArgumentsError, UnimplementedError
from dnnl.core.layout import Dims
from dnnl.engines.cuda import diagnostics
from dnnl.runtime.engine import Engine
from dnnl.testing import options
from dnnl.testing.errors import Skipped, UsageError, expected, quoted

_USAGE = f"""\
usage: dnnl warm [SETTINGS] [--types=LIST] [--shapes=LIST] [--DRIVER ...]
       dnnl warm [SETTINGS] LOG ...
       dnnl warm [SETTINGS] --DRIVER [OPTIONS] PROBLEM ...

Compiles kernels ahead, so that no program waits for them: those of the common calls of dnnl.ops
and dnnl.torch, those of verbose logs (`-` is standard input), or those of benchdnn's problems.
  dnnl warm --arch=sm_90 --output=/opt/kernels --types=bf16
  ONEDNN_VERBOSE=profile_create python serve.py | dnnl warm -
  dnnl warm {example()}

Settings:
  --arch=sm_NN   compile for that GPU, and not this machine's; it may be repeated:
                 {arch.KNOWN},
                 or any as sm_NN:MULTIPROCESSORS
  --output=DIR   fill this folder, for DNNL_READONLY_CACHE_DIR, and not your kernel cache
  --jobs=N       kernels to compile at once (by default, one for each core)
Of the common calls:
  --types=LIST   their data types ({",".join(problems.TYPES)})
  --shapes=LIST  their matrices, as in 1x768,4096x768 (by default, one of each class)
  --DRIVER       only those of these primitives"""


def _matrix(text: str) -> Dims:
    if len(dims := options.dims(text)) != 2:
        raise expected("ROWSxCOLUMNS", text)
    return dims


def _type(text: str) -> str:
    return options.offered_type(options.data_type(text))


def _folder(text: str) -> Path:
    if not text:
        raise expected("a folder", text)
    return Path(os.path.expanduser(text))


_OPTIONS: dict[str, Callable[[str], Any]] = {
    "--output": _folder,
    "--jobs": settings.JOBS.parse,
    "--types": lambda text: list(map(_type, text.split(","))),
    "--shapes": lambda text: list(map(_matrix, text.split(","))),
}


def warm(args: Sequence[str]) -> int:
    if {"-h", "--help"} & set(args):
        print(_USAGE)
        return 0
    engines, given, rest = _read(args)
    passed_over: Counter[str] = Counter()
    wanted = _problems(given, rest, passed_over)
    engines = engines or [_own_gpu()]
    folder = _opened(given.get("--output"))
    pool = ThreadPoolExecutor(given.get("--jobs") or os.cpu_count())
    try:
        jobs = _submit(list(product(wanted, engines)), folder, pool, passed_over)
        compiled = _await(jobs)
    finally:
        pool.shutdown(cancel_futures=True)
    if not jobs:
        reason = next(iter(passed_over), "no problem needs a kernel")
        raise UsageError(f"nothing to compile: {reason}")
    for reason, count in passed_over.most_common():
        print(f"dnnl: passed over {count}: {reason}", file=sys.stderr)
    print(*(f"for {diagnostics.describe_gpu(each)}" for each in engines), sep="\n")
    print(f"kernels in {folder.path}: {compiled} compiled, {len(jobs) - compiled} already there")
    return 0


def _read(args: Sequence[str]) -> tuple[list[Engine], dict[str, Any], list[str]]:
    """The GPUs, the command's other options, and what is left."""
    engines, given, rest = {}, {}, []
    for arg in args:
        flag, equals, value = arg.partition("=")
        if flag == "--arch":
            engines[arg] = arch.offline_gpu(arg)
        elif flag not in _OPTIONS:
            rest.append(arg)
        elif not equals:
            raise UsageError(f"{flag} takes a value, as in {flag}=VALUE")
        else:
            try:
                given[flag] = _OPTIONS[flag](value)
            except (UsageError, Skipped) as error:
                raise UsageError(f"{flag}: {error}") from None
    return list(engines.values()), given, rest


def _problems(given: dict[str, Any], rest: list[str], passed_over: Counter[str]) -> list[Problem]:
    if set(rest) <= {f"--{name}" for name in DRIVERS}:
        types, shapes = given.get("--types", problems.TYPES), given.get("--shapes", problems.SHAPES)
        return problems.common([each.removeprefix("--") for each in rest], types, shapes)
    if any(each.startswith("-") and each != "-" for each in rest):
        found = problems.written(rest)
    else:
        found = list(problems.logged(rest, passed_over))
    for flag in given.keys() & {"--types", "--shapes"}:
        raise UsageError(f"{flag} is for the common calls, so it goes with no log or problem")
    return found


def _own_gpu() -> Engine:
    try:
        return Engine("gpu")
    except DeviceError as error:
        raise UsageError(f"name a GPU, as in --arch=sm_90, since there is {error}") from None


def _opened(path: Path | None) -> diagnostics.WarmedFolder:
    try:
        return diagnostics.WarmedFolder(path)
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder
        name = quoted(str(path)) if path else "the kernel cache (set DNNL_CACHE_DIR)"
        reason = getattr(error, "strerror", error)
        raise UsageError(f"cannot write to {name}: {reason}") from None


def _submit(
    wanted: Sequence[tuple[Problem, Engine]],
    folder: diagnostics.WarmedFolder,
    pool: ThreadPoolExecutor,
    passed_over: Counter[str],
) -> list[Future[bool]]:
    """Plans each problem, while the pool compiles the kernels of those before it."""
    jobs: dict[Hashable, Future[bool]] = {}
    with Meter(len(wanted)) as meter:
        for number, (problem, engine) in enumerate(wanted, 1):
            try:
                descriptors = problem.descriptors(engine)
            except (Skipped, InvalidArgumentsError, UnimplementedError) as error:
                passed_over[str(error).splitlines()[-1].strip()] += 1
                continue
            for pd in descriptors:
                for key, job in diagnostics.compile_jobs(pd, folder).items():
                    if key not in jobs:
                        jobs[key] = pool.submit(job)
            meter.update(number, f"planned {number:,} of {len(wanted):,} problems")
    return list(jobs.values())


def _await(jobs: Sequence[Future[bool]]) -> int:
    """Returns how many compiled a kernel."""
    compiled = 0
    with Meter(len(jobs)) as meter:
        for number, job in enumerate(as_completed(jobs), 1):
            compiled += job.result()
            meter.update(number, f"compiled {number:,} of {len(jobs):,} kernels")
    return compiled
