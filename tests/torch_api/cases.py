import pytest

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
