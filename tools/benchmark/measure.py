"""Times one case in one library, and checks results."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import cupy
import torch

from dnnl.cli.benchdnn.jobs import in_processes
from dnnl.cli.benchdnn.run import run
from tools.benchmark.clocks import device_time
from tools.benchmark.peers.cupy import with_cupy
from tools.benchmark.peers.peer import NoCounterpart
from tools.benchmark.peers.pytorch import compiled, eager
from tools.benchmark.workload import Workload, parse

Row = dict[str, Any]

PEERS = {"PyTorch": eager, "torch.compile": compiled, "CuPy": with_cupy}
JOBS = min(os.cpu_count() or 1, 16)  # each holds a few gigabytes
_MOST_CACHED = 32 << 30  # bytes that PyTorch may keep from CuPy, and so from dnnl


def failure_text(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def each_measured(measure: Callable[[Any], Row | None], problems: Iterable[Any]) -> Iterator[Row]:
    for problem in problems:
        try:
            if torch.cuda.memory_reserved() > _MOST_CACHED:
                torch.cuda.empty_cache()
            row = measure(problem)
        except Exception as error:  # it must not cost a long run its other results
            row = {"problem": str(problem), "failure": failure_text(error)}
        if row:
            yield row


def wrong_results(lines: Iterable[str], shift: int) -> dict[str, str]:
    """The cases that fail benchdnn's mode C, and why. Nothing may be timed meanwhile."""
    torch.cuda.empty_cache()
    return {
        str(case): " ".join([result.status, result.reason, *result.details[:2]])
        for case, result in in_processes(partial(run, shift=shift), parse(lines), JOBS)
        if result.status != "PASSED"
    }


def time_dnnl(workload: Workload) -> float:
    return device_time(workload.calls())


def time_peer(name: str, workload: Workload) -> tuple[float | None, str]:
    """The time, or None and what went wrong: nothing, where the library has no such call."""
    if workload.checker.has_arithmetic:
        return None, ""
    try:
        function, arguments = PEERS[name](workload)
        sets = [arguments(workload.by_arg(index)) for index in range(2)]
        if not workload.agrees_with([torch.from_dlpack(each) for each in function(*sets[0])]):
            return None, "wrong result"
        return device_time([partial(function, *inputs) for inputs in sets]), ""
    except NoCounterpart:
        return None, ""
    except Exception as error:  # a peer's failure is a finding, not the end of the run
        return None, failure_text(error)
    finally:
        cupy.get_default_memory_pool().free_all_blocks()
