"""Trains one PReLU network twice from one seed: with PyTorch's PReLU, and with dnnl's.

The losses must agree. On a GPU it also reports the time of a step.
"""

import copy
import sys
import time

import torch
from torch import nn

import dnnl.torch

ON_GPU = torch.cuda.is_available() and dnnl.Engine.count("gpu") > 0
DEVICE = "cuda" if ON_GPU else "cpu"
BATCH, WIDTH = (131_072, 256) if ON_GPU else (256, 32)
STEPS, WARM_UP = 40, 10
TOLERANCE = 1e-4  # the two add up each slope's gradient in different orders


def train(model: nn.Module, x: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, float]:
    """The loss at each step, and the seconds that a warm step takes."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.8)
    losses, start = [], 0.0
    for step in range(STEPS):
        if step == WARM_UP:
            losses[-1].item()  # waits for the device
            start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).cpu(), (time.perf_counter() - start) / (STEPS - WARM_UP)


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(BATCH, 8, device=DEVICE)
    target = x[:, :1].abs() - x[:, 1:2]
    theirs = nn.Sequential(
        nn.Linear(8, WIDTH),
        nn.PReLU(WIDTH),
        nn.Linear(WIDTH, WIDTH),
        nn.PReLU(WIDTH),
        nn.Linear(WIDTH, 1),
    ).to(DEVICE)
    ours = dnnl.torch.convert(copy.deepcopy(theirs))

    runs = {"PyTorch": train(theirs, x, target), "dnnl": train(ours, x, target)}
    for name, (losses, seconds) in runs.items():
        timing = f", {seconds * 1000:.3f} ms a step" if ON_GPU else ""
        print(f"{name:8}loss {losses[0]:.6f} -> {losses[-1]:.6f}{timing}")

    (expected, _), (losses, _) = runs.values()
    if not torch.allclose(losses, expected, rtol=TOLERANCE, atol=0):
        sys.exit(f"the losses differ by up to {(losses - expected).abs().max():g}")
    if not losses[-1] < losses[0] / 2:
        sys.exit("the network did not learn")


if __name__ == "__main__":
    main()
