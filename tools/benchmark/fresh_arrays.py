"""What the host pays in a real program, whose arrays seldom lie where the last call's did."""

import copy
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cupy
import torch
from torch import nn
from torch.nn import functional

import dnnl.torch
from dnnl import ops

Call = Callable[[Any, Any, Any], object]  # of two matrices and a row

_ROWS, _WIDTH = 8, 768  # so small that the GPU never holds the host up
_IMAGES = 2, 32, 8, 8
_SETS, _ROUNDS = 1000, 7
_LAYERS, _STEPS, _STEP_ROUNDS = 4, 10, 61  # one round of steps varies by a tenth
_CALLS: dict[str, tuple[Call, Call]] = {  # ours, and PyTorch's
    "add": (lambda x, y, w: ops.add(x, y), lambda x, y, w: x + y),
    "add a row": (lambda x, y, w: ops.add(x, w), lambda x, y, w: x + w),
    "times a number": (lambda x, y, w: ops.multiply(x, 0.125), lambda x, y, w: x * 0.125),
    "GELU": (lambda x, y, w: ops.gelu(x), lambda x, y, w: functional.gelu(x)),
    "row sum": (lambda x, y, w: ops.sum(x, 1), lambda x, y, w: x.sum(1)),
    "column mean": (lambda x, y, w: ops.mean(x, 0), lambda x, y, w: x.mean(0)),
    "softmax": (lambda x, y, w: ops.softmax(x), lambda x, y, w: x.softmax(-1)),
    "layer norm": (
        lambda x, y, w: ops.layer_norm(x, w, w),
        lambda x, y, w: torch.layer_norm(x, w.shape, w, w),
    ),
    "transpose": (lambda x, y, w: ops.reorder(x.T), lambda x, y, w: x.T.contiguous()),
    "concat": (lambda x, y, w: ops.concat([x, y], 1), lambda x, y, w: torch.cat([x, y], 1)),
}


def _in_turns(
    count: int, batches: dict[str, Callable[[], object]], rounds: int = _ROUNDS
) -> dict[str, float]:
    """The seconds to queue one of a batch's `count` calls. The first round compiles."""

    def seconds(batch: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        batch()
        return (time.perf_counter() - start) / count

    times = [{name: seconds(each) for name, each in batches.items()} for _ in range(1 + rounds)]
    return {name: statistics.median(each[name] for each in times[1:]) for name in batches}


def calls() -> Iterator[dict[str, Any]]:
    """Each call has its own arrays, and a batch keeps its results, so no address repeats in it."""

    def batch(call: Call, sets: Sequence[Sequence[Any]]) -> Callable[[], object]:
        return lambda: [call(*each) for each in sets]

    shapes = (_ROWS, _WIDTH), (_ROWS, _WIDTH), (_WIDTH,)
    arrays = [[cupy.zeros(shape, "float16") for shape in shapes] for _ in range(_SETS)]
    tensors = [[torch.from_dlpack(each).clone() for each in group] for group in arrays]
    for name, (ours, theirs) in _CALLS.items():
        batches = {
            "dnnl on CuPy": batch(ours, arrays),
            "dnnl on PyTorch": batch(ours, tensors),
            "PyTorch": batch(theirs, tensors),
        }
        yield {"problem": name, **_in_turns(_SETS, batches)}


def training_step() -> Iterator[dict[str, Any]]:
    """Models before and after `convert`, so small that the host is the limit."""

    def mlp() -> nn.Module:
        up, down = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        return nn.Sequential(nn.LayerNorm(_WIDTH), up, nn.GELU(), down)

    def convolution() -> nn.Module:
        channels = _IMAGES[1]
        conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(channels), nn.SiLU())

    def batch(model: nn.Module, x: torch.Tensor) -> Callable[[], None]:
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

        def steps() -> None:
            for _ in range(_STEPS):
                optimizer.zero_grad()
                model(x).square().mean().backward()
                optimizer.step()

        return steps

    for name, layer, shape in (
        ("LayerNorm and a GELU MLP", mlp, (_ROWS, _WIDTH)),
        ("convolution, batch norm and SiLU", convolution, _IMAGES),
    ):
        x = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        theirs = nn.Sequential(*(layer() for _ in range(_LAYERS))).to(x)
        ours = dnnl.torch.convert(copy.deepcopy(theirs))
        batches = {"dnnl": batch(ours, x), "PyTorch": batch(theirs, x)}
        yield {"problem": f"{_LAYERS} layers of {name}", **_in_turns(_STEPS, batches, _STEP_ROUNDS)}
