"""Runs one problem, in its mode."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import dnnl
from dnnl.cli.benchdnn import timing
from dnnl.cli.benchdnn.compare import compare
from dnnl.cli.drivers.problem import Problem
from dnnl.cli.errors import Skipped
from dnnl.cli.syntax import settings
from dnnl.cli.tensors import Tensors

PERF_TEMPLATE = "perf,engine,impl,name,problem,bytes,min_ms,max_GB/s,median_ms,median_GB/s"


class Result(NamedTuple):
    status: str
    reason: str = ""
    details: tuple[str, ...] = ()  # lines that go before the result's own
    perf: str = ""
    milliseconds: float = 0.0
    spoils_process: bool = False  # after a CUDA fault, every later call in the process fails


def run(problem: Problem) -> Result:
    if problem[settings.MODE] == "L":
        return Result("LISTED")
    start = time.perf_counter()
    try:
        result = _run(problem)
    except Skipped as skipped:
        result = Result("SKIPPED", str(skipped))
    except dnnl.UnimplementedError as error:
        result = Result("UNIMPLEMENTED", str(error))
    except dnnl.InvalidArgumentsError as error:
        result = Result("INVALID_ARGUMENTS", str(error))
    except Exception as error:  # one problem's crash must not cost a long run its other results
        result = Result("FAILED", f"{type(error).__name__}: {error}", spoils_process=True)
    return result._replace(milliseconds=(time.perf_counter() - start) * 1000)


def _run(problem: Problem) -> Result:
    engine = problem.engine()
    pd = problem.primitive_desc(engine)
    tensors, stream = Tensors(problem, pd, engine), dnnl.Stream(engine)
    call = problem.primitive(pd).bind(stream, tensors.memories)
    call()
    stream.wait()
    if problem[settings.MODE] == "P":
        return Result("EXECUTED", perf=_perf_line(problem, pd, tensors, stream, call))
    if engine.kind == "cpu":
        return Result("EXECUTED")
    errors, total, details = compare(problem, tensors)
    if not errors:
        return Result("PASSED")
    return Result(
        "FAILED", f"errors:{errors} total:{total}", (f"impl: {pd.impl_info_str()}", *details)
    )


def _perf_line(
    problem: Problem,
    pd: dnnl.PrimitiveDesc,
    tensors: Tensors,
    stream: dnnl.Stream,
    call: Callable[[], None],
) -> str:
    engine = stream.engine
    on_gpu = all(memory.engine.kind == "gpu" for memory in tensors.memories.values())
    times = timing.device_times(call, engine) if on_gpu else timing.host_times(call, stream)
    samples = timing.sample(times, problem[settings.FIX_TIMES], problem[settings.MAX_MS])
    fields = [engine.kind, pd.impl_info_str(), problem.name, str(problem), str(tensors.bytes_moved)]
    for seconds in (min(samples), statistics.median(samples)):
        rate = tensors.bytes_moved / seconds / 1e9 if seconds else 0
        fields += [f"{seconds * 1000:.6g}", f"{rate:.6g}"]
    return ",".join(["perf", *(field.replace(",", ";") for field in fields)])
