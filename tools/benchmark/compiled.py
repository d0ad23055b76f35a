"""Times a layer or a model in eager PyTorch, and compiled by Inductor and by dnnl."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

import dnnl.torch  # noqa: F401 (it registers the back end)
from tools.benchmark.clocks import device_time, wall_time
from tools.benchmark.layers import SUITES, Layer, models
from tools.benchmark.measure import Row, each_measured

Step = Callable[[], list[torch.Tensor]]

_TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
_BACKENDS = {"dnnl": "dnnl", "torch.compile": "inductor"}
_MOST_ERROR = {"layer": 0.03, "model": 0.1}  # against eager PyTorch, in the 2-norm


def _laid_out(x: torch.Tensor, is_channels_last: bool) -> torch.Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if is_channels_last and x.ndim > 2 else x


def arguments_of(layer: Layer, device: str) -> list[torch.Tensor]:
    """Random inputs. It also moves a module's weights to their device, type and layout."""
    data_type, *words = layer.arguments.split()
    dtype, trains, is_channels_last = _TYPES[data_type], "train" in words, "nhwc" in words
    if isinstance(module := layer.function, torch.nn.Module):
        for each in module.to(device, dtype).train(trains).requires_grad_(trains).parameters():
            each.data = _laid_out(each.data, is_channels_last)
    shapes = [[*map(int, word.split("x"))] for word in words if word[0].isdigit()]
    if "tokens" in words:
        return [torch.randint(1000, shape, device=device) for shape in shapes]
    inputs = (torch.randn(shape, dtype=dtype, device=device) for shape in shapes)
    return [_laid_out(x, is_channels_last).requires_grad_(trains) for x in inputs]


def step_of(layer: Layer, function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> Step:
    """It gives the results, after finding the gradients if the layer trains."""
    weights = getattr(layer.function, "parameters", list)()
    leaves = [each for each in (*inputs, *weights) if each.requires_grad]

    def step() -> list[torch.Tensor]:
        results = pytree.tree_leaves(function(*inputs))
        if leaves:
            torch.autograd.grad(results, leaves, [each.detach() for each in results])
        return results

    return step


def error_of(step: Step, eager: Step) -> float:
    pairs = ((got.float(), want.float()) for got, want in zip(step(), eager(), strict=True))
    return max(((got - want).norm() / want.norm()).nan_to_num(1).item() for got, want in pairs)


def _peak_bytes(step: Step) -> int:
    """Beyond the inputs and the weights."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return torch.cuda.max_memory_allocated() - before


def _row(layer: Layer, kind: str, names: Iterable[str]) -> Row:
    # A layer alternates between two sets of inputs, so that L2 does not hold them.
    sets = [arguments_of(layer, "cuda") for _ in range(2 if kind == "layer" else 1)]
    clock = device_time if kind == "layer" else wall_time
    eager = [step_of(layer, layer.function, inputs) for inputs in sets]
    row: Row = {"problem": str(layer), "PyTorch": clock(eager)}
    is_host_bound = kind == "model" and len(sets[0][0]) == 1
    for name in names:
        torch.compiler.reset()
        mode = "reduce-overhead" if is_host_bound else None
        function = torch.compile(layer.function, backend=_BACKENDS[name], mode=mode, dynamic=False)
        steps = [step_of(layer, function, inputs) for inputs in sets]
        start = time.perf_counter()
        if (error := error_of(steps[0], eager[0])) > _MOST_ERROR[kind]:
            raise ArithmeticError(f"{name} differs from eager PyTorch by {error:.2g}")
        row |= {f"{name} first": time.perf_counter() - start, name: clock(steps)}
        if not is_host_bound:  # a CUDA graph's pool hides it
            row[f"{name} peak"] = _peak_bytes(steps[0])
    return row


def _rows(
    kind: str, suites: dict[str, Callable[[], Iterator[Layer]]], peers: Sequence[str]
) -> Iterator[Row]:
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    names = [name for name in _BACKENDS if name in ("dnnl", *peers)]
    for suite, layers in suites.items():
        for row in each_measured(partial(_row, kind=kind, names=names), layers()):
            yield {"suite": suite, **row}


layer_times = partial(_rows, "layer", SUITES)
model_times = partial(_rows, "model", {"Models": models})
