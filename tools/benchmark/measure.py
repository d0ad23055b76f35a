"""Times one problem in one library, and checks its result."""

import math
from collections.abc import Sequence
from functools import partial

import cupy
import torch

from tools.benchmark.answers import answers
from tools.benchmark.clocks import device_time
from tools.benchmark.peers.cupy import with_cupy
from tools.benchmark.peers.peer import NoCounterpart
from tools.benchmark.peers.pytorch import compiled, eager
from tools.benchmark.workload import Workload

PEERS = {"PyTorch": eager, "torch.compile": compiled, "CuPy": with_cupy}
_SUM_ERROR = 2e-5  # of an f32 sum in a tree, against the size of its terms or its results


def is_right(workload: Workload, results: Sequence[torch.Tensor], roundings: float = 1) -> bool:
    """Whether each result is within `roundings` of its type, and f32's own error, of f64's."""
    for got, (want, typical) in zip(results, answers(workload), strict=True):
        if got.shape != want.shape:
            return False
        if not got.dtype.is_floating_point:
            right = (got.double() - want).abs_() <= 0.5
        else:
            info = torch.finfo(got.dtype)
            error = want.abs().mul_(info.eps + _SUM_ERROR)
            error += info.eps * info.tiny + (info.eps * (roundings - 1) + _SUM_ERROR) * typical
            right = ((got.double() - want).abs_() <= error) | (got == want.to(got.dtype))
        if not right.all():
            return False
    return True


def failure_text(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def check_dnnl(workload: Workload) -> None:
    if not is_right(workload, workload.tensors(0, workload.problem.outputs)):
        raise AssertionError(f"wrong result from {workload.pd.impl_info_str()}")


def time_dnnl(workload: Workload) -> float:
    seconds = device_time(workload.calls())
    check_dnnl(workload)
    return seconds


def time_peer(name: str, workload: Workload) -> tuple[float | None, str]:
    """The time, or None and what went wrong: nothing, where the library has no such call."""
    try:
        function, arguments = PEERS[name](workload)
        sets = [arguments(workload.by_arg(index)) for index in range(2)]
        results = [torch.from_dlpack(each) for each in function(*sets[0])]
        # A peer may round after every step, where we round once.
        if not is_right(workload, results, roundings=4 + math.sqrt(len(workload.inputs))):
            return None, "wrong result"
        del results
        return device_time([partial(function, *inputs) for inputs in sets]), ""
    except NoCounterpart:
        return None, ""
    except Exception as error:  # a peer's failure is a finding, not the end of the run
        return None, failure_text(error)
    finally:
        cupy.get_default_memory_pool().free_all_blocks()
