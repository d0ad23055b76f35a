"""Mode P's clocks. Each yields the seconds that one call takes, for as long as it is asked."""

import time
from collections.abc import Callable, Iterator

from dnnl.runtime.engine import Engine
from dnnl.runtime.stream import Stream

_CALLS_IN_GRAPH = 10


def host_times(call: Callable[[], None], stream: Stream) -> Iterator[float]:
    while True:
        start = time.perf_counter()
        call()
        stream.wait()
        yield time.perf_counter() - start


def device_times(call: Callable[[], None], engine: Engine) -> Iterator[float]:
    """Replays a CUDA graph, which hides the host's time. `call` must use the current stream."""
    from cupy import cuda

    with cuda.Device(engine.index):
        stream, start, stop = cuda.Stream(non_blocking=True), cuda.Event(), cuda.Event()
        with stream:
            stream.begin_capture()
            try:
                for _ in range(_CALLS_IN_GRAPH):
                    call()
            finally:
                graph = stream.end_capture()
    while True:
        with cuda.Device(engine.index):
            graph.launch(stream)  # keeps the GPU busy while the timed launch is queued
            start.record(stream)
            graph.launch(stream)
            stop.record(stream)
            stop.synchronize()
            milliseconds = cuda.get_elapsed_time(start, stop)
        yield milliseconds / 1000 / _CALLS_IN_GRAPH


def sample(times: Iterator[float], count: int, budget_ms: float) -> list[float]:
    """`count` samples; or, if that is 0, those that fit in the budget, but at least three."""
    samples = [next(times)]
    deadline = time.perf_counter() + budget_ms / 1000
    while len(samples) < (count or 3) or (not count and time.perf_counter() < deadline):
        samples.append(next(times))
    return samples
