"""Runs one problem, in its mode."""

import statistics
import time
from typing import NamedTuple

from dnnl.cli import settings
from dnnl.cli.benchdnn import timing
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import primitive_of
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.runtime.stream import Stream
from dnnl.testing.case import Case
from dnnl.testing.checker import bytes_moved
from dnnl.testing.comparer import Comparer
from dnnl.testing.errors import Skipped
from dnnl.testing.options import MODE

PERF_TEMPLATE = "perf,engine,impl,name,case,bytes,min_ms,max_GB/s,median_ms,median_GB/s"


class Result(NamedTuple):
    status: str
    reason: str = ""
    details: tuple[str, ...] = ()  # lines that go before the result's own
    perf: str = ""
    milliseconds: float = 0.0
    spoils_process: bool = False  # after a CUDA fault, every later call in the process fails


def run(case: Case, shift: int = 0) -> Result:
    """Every argument starts `shift` elements off alignment."""
    if case[MODE] == "L":
        return Result("LISTED")
    start = time.perf_counter()
    try:
        result = _run(case, shift)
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
    engine = case.engine()
    pd, stream = case.primitive_desc(engine), Stream(engine)
    comparer = Comparer.of(case, pd._problem, shift)
    args = comparer.upload(pd)
    call = primitive_of(pd).bind(stream, args)
    call()
    stream.wait()
    if case[MODE] == "P":
        on_gpu = all(memory.engine.kind == "gpu" for memory in args.values())
        times = timing.device_times(call, engine) if on_gpu else timing.host_times(call, stream)
        samples = timing.sample(times, case[settings.FIX_TIMES], case[settings.MAX_MS])
        return Result("EXECUTED", perf=_perf_line(case, pd, engine, samples))
    if engine.kind == "cpu":
        return Result("EXECUTED")
    if not (found := comparer.compare()).errors:
        return Result("PASSED")
    details = f"impl: {pd.impl_info_str()}", *found.details
    return Result("FAILED", f"errors:{found.errors} total:{found.total}", details)


def _perf_line(case: Case, pd: PrimitiveDesc, engine: Engine, samples: list[float]) -> str:
    size = bytes_moved(pd._problem)
    fields = [engine.kind, pd.impl_info_str(), case.name, str(case), str(size)]
    for seconds in (min(samples), statistics.median(samples)):
        rate = size / seconds / 1e9 if seconds else 0
        fields += [f"{seconds * 1000:.6g}", f"{rate:.6g}"]
    return ",".join(["perf", *(field.replace(",", ";") for field in fields)])
