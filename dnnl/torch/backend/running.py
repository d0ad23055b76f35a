"""Calls an executable on tensors, and keeps each only for as long as it is needed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dnnl.graph.executor import Executable
from dnnl.ops.libraries import torch_allocator
from dnnl.runtime.arrays import torch_stream
from dnnl.runtime.engine import Engine, device_of, engine_at
from dnnl.runtime.foreign import TorchStream
from dnnl.torch.backend.cuda_graphs import Run

# A long graph stops so often to free inputs and to allocate results. A backward pass then holds
# few gradients beside its saved activations, and the GPU starts before all is allocated.
_STAGES, _MIN_STEPS_PER_STAGE = 32, 4


def placement(device: torch.device) -> tuple[Engine, TorchStream | None]:
    if device.type == "cpu":
        return engine_at("cpu"), None
    engine = engine_at("gpu", device.index)
    stream = torch_stream(device_of(engine), engine.index, torch)
    assert isinstance(stream, TorchStream)
    return engine, stream


def runner(
    executable: Executable,
    dtypes: Sequence[torch.dtype],
    device: torch.device,
    stream: Callable[[], int],
) -> Run:
    """Each buffer must be one output. The function empties the list that it is given."""
    count = len(executable.lifetimes) - len(dtypes)
    allocators = [
        torch_allocator(desc.dims, desc.strides, dtype, device)
        for (_, desc), dtype in zip(executable.outputs, dtypes, strict=True)
    ]
    length = max(len(executable.plan.steps) // _STAGES, _MIN_STEPS_PER_STAGE)
    stages: dict[int, tuple[list[int], list[tuple[int, Callable[[], Tensor]]]]] = {0: ([], [])}
    for slot, (first, last) in enumerate(executable.lifetimes):
        if slot < count:
            stages.setdefault(last // length * length + length, ([], []))[0].append(slot)
        else:
            stages.setdefault(first // length * length, ([], []))[1].append(
                (slot, allocators[slot - count])
            )
    _, at_once = stages.pop(0)
    blanks = [0] * len(dtypes)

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
        results = held[count:]
        held.clear()
        return results

    return run
