"""Times one problem in one library, and checks its result."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import cupy
import torch

from tools.benchmark import peers
from tools.benchmark.clocks import device_time
from tools.benchmark.workload import Workload

PEERS = {"PyTorch": peers.eager, "torch.compile": peers.compiled, "CuPy": peers.with_cupy}
_SUM_ERROR = 2e-5  # of an f32 sum in a tree, against the size of its terms or its results


def is_right(workload: Workload, results: Sequence[torch.Tensor], roundings: float = 1) -> bool:
    """Whether each result is within `roundings` of its type, and f32's own error, of f64's."""
    inputs = workload.tensors(0, workload.inputs)
    expected = peers.formula(workload, torch.float64, rounded=False)(*inputs)
    for got, want in zip(results, expected, strict=True):
        if got.shape != want.shape:
            return False
        if not got.dtype.is_floating_point:
            right = (got - want).abs() <= 0.5
        else:
            # Terms of random sign may cancel, so the error does not shrink with the result.
            length = inputs[0].numel() // want.numel()
            averages = "mean" in str(workload.problem)
            typical = 1 / math.sqrt(length) if averages else math.sqrt(length * len(inputs))
            info = torch.finfo(got.dtype)
            error = info.eps * (want.abs() + info.tiny + (roundings - 1) * typical)
            error += _SUM_ERROR * (want.abs() + typical)
            right = ((got.double() - want).abs() <= error) | (got == want.to(got.dtype))
        if not right.all():
            return False
    return True


def time_dnnl(workload: Workload) -> float:
    seconds = device_time(workload.calls())
    if not is_right(workload, workload.tensors(0, workload.problem.outputs)):
        raise AssertionError(f"dnnl is wrong on {workload.problem}")
    return seconds


def time_peer(name: str, workload: Workload) -> tuple[float | None, str]:
    """The time, or None and why there is none."""
    sets: list[list[Any]] = [workload.tensors(i, workload.inputs) for i in range(2)]
    try:
        if name == "CuPy":
            sets = [[cupy.from_dlpack(tensor) for tensor in inputs] for inputs in sets]
        function = PEERS[name](workload)
        results = [torch.from_dlpack(each) for each in function(*sets[0])]
        # A peer may round after every step, where we round once.
        if not is_right(workload, results, roundings=4 + math.sqrt(len(workload.inputs))):
            return None, "wrong result"
        del results
        return device_time([partial(function, *inputs) for inputs in sets]), ""
    except Exception as error:  # a peer's failure is a finding, not the end of the run
        return None, f"{type(error).__name__}: {error}"[:200]
    finally:
        cupy.get_default_memory_pool().free_all_blocks()
