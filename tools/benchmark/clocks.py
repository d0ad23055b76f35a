"""Ways to time a call. Each gives seconds."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

Call = Callable[[], object]

_RUNS, _CALLS = 7, 10
_SLOW = 2e-3  # a call this long needs few repeats
_SPIN_CYCLES_PER_SECOND = 4e9  # twice any GPU's clock, so the spin outlasts the queuing


def _between_events(work: Call) -> float:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / 1000


def device_time(calls: Sequence[Call]) -> float:
    """Takes the calls in turn, queued behind a spinning kernel so that host time is hidden."""
    for call in calls:
        call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    once = _between_events(calls[0])
    queuing = max(time.perf_counter() - start - once, 1e-4)
    runs, count = (3, 2) if once > _SLOW else (_RUNS, _CALLS)

    def queue() -> None:
        for index in range(count):
            calls[index % len(calls)]()

    def run() -> float:
        torch.cuda._sleep(int(count * queuing * _SPIN_CYCLES_PER_SECOND))
        return _between_events(queue)

    return statistics.median(run() for _ in range(runs)) / count


def wall_time(calls: Sequence[Call]) -> float:
    """Takes the calls in turn on an idle GPU, so that the host's time counts too."""

    def queue() -> None:
        for index in range(_CALLS):
            calls[index % len(calls)]()

    queue()
    torch.cuda.synchronize()
    return statistics.median(_between_events(queue) for _ in range(_RUNS)) / _CALLS


def graph_time(call: Call, count: int = 50) -> float:
    """Replays a CUDA graph of `count` calls, which must use PyTorch's current stream."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(count):
            call()
    return device_time([graph.replay]) / count


def host_time(call: Call, count: int = 300) -> float:
    """The time to queue a call, in batches short enough that the queue never fills."""

    def batch() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    return statistics.median(batch() for _ in range(21))


def copy_bandwidth() -> float:
    """Bytes read and written per second by a copy of 1 GiB."""
    src = torch.randint(0, 256, (1 << 30,), dtype=torch.uint8, device="cuda")
    dst = torch.empty_like(src)
    return 2 * src.numel() / device_time([lambda: dst.copy_(src)])
