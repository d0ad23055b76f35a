"""Runs a transformer block forward and backward, with PyTorch's functions and with dnnl's.

dnnl does the norms, the softmax, GELU and the residual adds. Each run's output and gradients are
compared with PyTorch's in f64, and dnnl's must be about as near as PyTorch's. Both are timed.
"""

import copy
import statistics
import sys
import time
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.autograd import DeviceType

import dnnl.torch

ON_GPU = torch.cuda.is_available() and dnnl.Engine.count("gpu") > 0
DEVICE = "cuda" if ON_GPU else "cpu"
# On a GPU, a block of GPT-2 medium.
BATCH, LENGTH, WIDTH, HEADS = (8, 1024, 1024, 16) if ON_GPU else (2, 16, 32, 4)
ROUNDS, STEPS = (5, 5) if ON_GPU else (1, 1)
MARGIN = 2  # how many times PyTorch's error dnnl's may be

PYTORCH = SimpleNamespace(softmax=torch.softmax, gelu=nn.functional.gelu, add=torch.add)
DNNL = SimpleNamespace(
    softmax=dnnl.torch.softmax, gelu=dnnl.torch.gelu, add=lambda *terms: dnnl.torch.add_n(terms)
)


class Block(nn.Module):
    """Attention is written out, so that its softmax is a step of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.functions = PYTORCH
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.project = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.register_buffer("mask", torch.full((LENGTH, LENGTH), -torch.inf).triu(1))
        for norm in (self.norm1, self.norm2):
            nn.init.normal_(norm.weight, 1, 0.2)
            nn.init.normal_(norm.bias, 0, 0.2)

    def forward(self, x: Tensor) -> Tensor:
        f = self.functions
        heads = self.qkv(self.norm1(x)).view(BATCH, LENGTH, 3, HEADS, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        weights = f.softmax(query * key.shape[-1] ** -0.5 @ key.mT + self.mask, -1)
        x = f.add(x, self.project((weights @ value).transpose(1, 2).flatten(2)))
        return f.add(x, self.down(f.gelu(self.up(self.norm2(x)))))


def step(block: Block, x: Tensor, grad: Tensor) -> list[Tensor]:
    """The output, and the gradients for x and for each parameter."""
    y = block(x)
    return [y.detach(), *torch.autograd.grad(y, [x, *block.parameters()], grad)]


def errors(results: list[Tensor], exact: list[Tensor]) -> Tensor:
    """Relative, in the 2-norm: of the output, of x's gradient, and of the worst parameter's."""
    each = torch.stack([(a - b).norm() / b.norm() for a, b in zip(results, exact, strict=True)])
    return torch.stack([each[0], each[1], each[2:].max()])


def milliseconds(block: Block, x: Tensor, grad: Tensor) -> float:
    """Of a step. Reading a value waits for the device."""
    step(block, x, grad)[-1][0].item()
    start = time.perf_counter()
    for _ in range(STEPS):
        results = step(block, x, grad)
    results[-1][0].item()
    return (time.perf_counter() - start) / STEPS * 1000


def kernel_milliseconds(block: Block, x: Tensor, grad: Tensor) -> float:
    """Of a step's kernels alone. A slow host cannot keep a fast GPU busy with so short a step."""
    activity = torch.profiler.ProfilerActivity.CUDA
    with torch.profiler.profile(activities=[activity], acc_events=True) as profile:
        for _ in range(STEPS):
            step(block, x, grad)
        torch.cuda.synchronize()
    kernels = (each for each in profile.events() if each.device_type == DeviceType.CUDA)
    return sum(each.device_time_total for each in kernels) / STEPS / 1000


def compare(dtype: torch.dtype) -> bool:
    """Prints a row for each, and returns whether dnnl is accurate enough."""
    theirs = Block().to(DEVICE, dtype)
    ours = dnnl.torch.convert(copy.deepcopy(theirs))
    ours.functions = DNNL
    x, grad = (torch.randn(BATCH, LENGTH, WIDTH, device=DEVICE, dtype=dtype) for _ in range(2))
    exact = step(copy.deepcopy(theirs).double(), x.double().requires_grad_(), grad.double())
    x.requires_grad_()

    blocks = {"PyTorch": theirs, "dnnl": ours}
    found = {name: errors(step(block, x, grad), exact) for name, block in blocks.items()}
    # They take turns, so that a change of clock speed falls on both.
    rounds = [{name: milliseconds(blocks[name], x, grad) for name in blocks} for _ in range(ROUNDS)]
    for name in blocks:
        figures = "".join(f"{error:12.2e}" for error in found[name].tolist())
        median = statistics.median(times[name] for times in rounds)
        kernels = f"{kernel_milliseconds(blocks[name], x, grad):12.3f}" if ON_GPU else ""
        print(f"{str(dtype).removeprefix('torch.'):10}{name:8}{figures}{median:12.3f}{kernels}")
    return bool((found["dnnl"] <= MARGIN * found["PyTorch"]).all())


def main() -> None:
    torch.manual_seed(0)
    where = torch.cuda.get_device_name() if ON_GPU else "the reference engine, which is slow"
    print(f"{BATCH} x {LENGTH} tokens, {WIDTH} wide, {HEADS} heads, on {where}")
    columns = ["output", "x.grad", "parameters", "ms a step", *["in kernels"] * ON_GPU]
    print(f"{'error against f64':18}" + "".join(f"{column:>12}" for column in columns))
    verdicts = [compare(dtype) for dtype in (torch.float32, torch.bfloat16)]
    if not all(verdicts):
        sys.exit(f"dnnl's error is more than {MARGIN} times PyTorch's")


if __name__ == "__main__":
    main()
