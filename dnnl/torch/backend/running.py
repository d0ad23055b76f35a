"""Calls an executable on tensors, and keeps each only for as long as it is needed."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from dnnl.core.data_type import DTYPE_NAMES
from dnnl.graph.executor import Executable
from dnnl.ops.libraries import torch_allocator
from dnnl.runtime.arrays import torch_stream
from dnnl.runtime.engine import Engine, device_of, engine_at
from dnnl.runtime.foreign import TorchStream
from dnnl.torch.backend.cuda_graphs import Run

# A long graph stops so often to free inputs and to allocate results. A backward pass then holds
# few gradients beside its saved activations, and the GPU starts before all is allocated.
_STAGES, _MIN_STEPS_PER_STAGE = 32, 4
# It also stops for each large tensor, which can then take the memory of one just freed. That is one
# of this share of its inputs and results, or one that takes longer to write than the stop takes.
_LARGE_SHARE, _NEVER_LARGE, _ALWAYS_LARGE = 1 / 128, 1 << 16, 1 << 24

# The slots to free, and those to allocate.
_Stage = tuple[list[int], list[tuple[int, Callable[[], Tensor]]]]


def placement(device: torch.device) -> tuple[Engine, TorchStream | None]:
    if device.type == "cpu":
        return engine_at("cpu"), None
    engine = engine_at("gpu", device.index)
    stream = torch_stream(device_of(engine), engine.index, torch)
    assert isinstance(stream, TorchStream)
    return engine, stream


def large_bytes(held_bytes: int) -> int:
    """For a graph whose inputs and results take so many."""
    return min(max(int(held_bytes * _LARGE_SHARE), _NEVER_LARGE), _ALWAYS_LARGE)


def runner(
    executable: Executable,
    dtypes: Sequence[torch.dtype],
    device: torch.device,
    stream: Callable[[], int],
) -> Run:
    """The first buffers are the outputs. The function empties the list that it is given."""
    buffers, lifetimes = executable.buffers, executable.lifetimes
    count, end = len(lifetimes) - len(buffers), len(executable.plan.steps)
    length = max(end // _STAGES, _MIN_STEPS_PER_STAGE)
    stages: dict[int, _Stage] = {step: ([], []) for step in range(0, end or 1, length)}
    for place, desc in enumerate(buffers):
        dtype = dtypes[place] if place < len(dtypes) else getattr(torch, DTYPE_NAMES[desc.type])
        first = lifetimes[count + place][0]
        is_large = prod(desc.dims) * dtype.itemsize > executable.plan.large_bytes
        allocated = stages.setdefault(first if is_large else first - first % length, ([], []))[1]
        allocated.append((count + place, torch_allocator(desc.dims, desc.strides, dtype, device)))
    starts, results = sorted(stages), slice(count, count + len(dtypes))
    for slot, (_, last) in enumerate(lifetimes):
        if not results.start <= slot < results.stop and last < starts[-1]:
            stages[starts[bisect_right(starts, last)]][0].append(slot)
    _, at_once = stages.pop(0)
    blanks = [0] * len(buffers)

    def advance(held: list[Any], addresses: list[int], freed: Any, allocated: Any) -> None:
        for slot in freed:
            held[slot] = None
        for slot, allocate in allocated:
            held[slot] = tensor = allocate()
            addresses[slot] = tensor.data_ptr()

    def run(held: list[Any]) -> list[Tensor]:
        addresses = [*map(Tensor.data_ptr, held), *blanks]
        held += blanks
        advance(held, addresses, (), at_once)
        hooks = {step: partial(advance, held, addresses, *it) for step, it in stages.items()}
        executable.launch(addresses, stream(), hooks)
        outputs = held[results]
        held.clear()
        return outputs

    return run
