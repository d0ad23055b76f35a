from contextlib import contextmanager

import pytest

from tests.helpers import logged

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def random(*shape, device="cpu", dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(device, dtype).requires_grad_()


def quarters(*shape, device="cpu", dtype=torch.float32):
    """Multiples of 1/4, zero among them, on which short sums and products are exact."""
    count = torch.Size(shape).numel()
    values = ((torch.arange(count) * 5 + 1) % 7 - 3) / 4
    return values.reshape(shape).to(device, dtype).requires_grad_()


def with_gradients(function, *inputs):
    result = function(*inputs)
    grad = quarters(*result.shape, device=result.device, dtype=result.dtype).detach()
    return result, *torch.autograd.grad(result, inputs, grad)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_close(actual, expected, coarsest=None):
    """Each pair of tensors, to within a few roundings of its largest value.

    Types narrower than f32 are rounded only at the end, and the others at every step.
    """
    for ours, theirs in zip(actual, expected, strict=True):
        precision = torch.finfo(coarsest or theirs.dtype)
        largest = theirs.abs().max().item() if theirs.numel() else 0
        bound = (
            2 if precision.bits < 32 else 32
        ) * precision.eps * largest + precision.tiny * precision.eps
        torch.testing.assert_close(ours, theirs, rtol=0, atol=bound)


@contextmanager
def executed():
    """A list that, after the block, has the kind of each primitive that ran."""
    kinds = []
    with logged("profile_exec") as events:
        yield kinds
    kinds += [event[2] for event in events]
