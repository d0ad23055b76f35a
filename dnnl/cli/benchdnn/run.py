"""Runs one problem, in its mode."""

import time
from typing import Any

from dnnl.cli import settings
from dnnl.cli.benchdnn import timing
from dnnl.cli.benchdnn.graph import run_graph
from dnnl.cli.benchdnn.result import Result, perf_line
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError
from dnnl.runtime.memory import Memory
from dnnl.runtime.primitive import Primitive, primitive_of
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.runtime.stream import Stream
from dnnl.testing.case import Case
from dnnl.testing.checker import bytes_moved
from dnnl.testing.comparer import Comparer
from dnnl.testing.errors import Skipped
from dnnl.testing.graph_case import GraphCase
from dnnl.testing.options import MODE, not_offered


def run(case: Case, shift: int = 0) -> Result:
    """Every argument starts `shift` elements off alignment."""
    if case[MODE] == "L":
        return Result("LISTED")
    start = time.perf_counter()
    try:
        for _ in range(max(case[settings.REPEATS], 1)):
            if (result := _run(case, shift)).status == "FAILED":
                break
    except Skipped as skipped:
        result = Result("SKIPPED", str(skipped))
    except UnimplementedError as error:
        result = Result("UNIMPLEMENTED", str(error))
    except InvalidArgumentsError as error:
        result = Result("INVALID_ARGUMENTS", str(error))
    except Exception as error:  # one problem's crash must not cost a long run its other results
        result = Result("FAILED", f"{type(error).__name__}: {error}", spoils_process=True)
    return result._replace(milliseconds=(time.perf_counter() - start) * 1000)


def _run(case: Case, shift: int) -> Result:
    if isinstance(case, GraphCase):
        return run_graph(case)
    engine, mode = case.engine(), case[MODE]
    pd = case.primitive_desc(engine)
    if case[settings.BUFFER_PREFIX]:
        raise not_offered("data from files")
    if case[settings.SAME_PD_CHECK]:
        chosen = [case.describe(engine, **each).impl_info_str() for each in ({"attr": None}, {})]
        if chosen[0] != chosen[1]:
            return Result("FAILED", "the attributes change {} to {}".format(*chosen))
    primitive, stream = primitive_of(pd), Stream(engine)
    if mode == "I":
        return Result("INITIALIZED")
    pd = case.executed(pd)
    comparer = Comparer.of(case, pd._problem, shift)
    if mode == "B":
        first, second = (_outputs(primitive, stream, comparer.upload(pd)) for _ in range(2))
        return Result("PASSED") if first == second else Result("FAILED", "two runs differ")
    call = primitive.bind(stream, args := comparer.upload(pd))
    call()
    stream.wait()
    result = _verdict(comparer, pd) if "C" in mode and engine.kind != "cpu" else Result("EXECUTED")
    if mode in ("C", "R") or result.status == "FAILED":
        return result
    on_gpu = all(it.engine.kind == "gpu" for it in args.values() if isinstance(it, Memory))
    times = timing.device_times(call, engine) if on_gpu else timing.host_times(call, stream)
    size = bytes_moved(pd._problem)
    return result._replace(perf=perf_line(case, pd.impl_info_str(), size, engine, times))


def _outputs(primitive: Primitive, stream: Stream, args: dict[int, Any]) -> list[bytes]:
    primitive.execute(stream, args)
    return [args[arg].numpy().tobytes() for arg in primitive._problem.outputs]


def _verdict(comparer: Comparer, pd: PrimitiveDesc) -> Result:
    if not (found := comparer.compare()).errors:
        return Result("PASSED")
    details = f"impl: {pd.impl_info_str()}", *found.details
    return Result("FAILED", f"errors:{found.errors} total:{found.total}", details)
