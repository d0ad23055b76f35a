"""Checks on the functions' arguments, in terms that torch.compile can trace."""

import numbers
from collections.abc import Iterable, Sequence
from typing import TypeVar

from torch import Tensor
from torch.autograd import forward_ad

from dnnl.core.errors import mismatch
from dnnl.ops.libraries import refuse_tangent
from dnnl.torch import autocast

Item = TypeVar("Item")


def listed(name: str, values: Iterable[Item]) -> list[Item]:
    if not isinstance(values, (tuple, list, Iterable)):  # an abstract class is slow to test for
        raise mismatch(name, "a sequence", f"a {type(values).__name__}")
    return list(values)


def require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise mismatch(name, "a tensor", f"a {type(value).__name__}")
    if forward_ad._current_level >= 0:
        refuse_tangent(value)


def require_device(name: str, tensor: Tensor, model: Tensor) -> None:
    if tensor.device != model.device:
        given = f"one on {tensor.device}"
        raise mismatch(name, f"a tensor on {model.device}", given)


def lowered_beside(input: Tensor, name: str, tensor: Tensor) -> Tensor:
    """`tensor` in autocast's lower precision, where it must have the type of `input`."""
    require_tensor(name, tensor)
    require_device(name, tensor, input)
    tensor = autocast.lowered(tensor)
    if tensor.dtype != input.dtype:
        raise mismatch(name, f"input's {input.dtype}", tensor.dtype)
    return tensor


def require_floats(name: str, value: Tensor) -> None:
    require_tensor(name, value)
    if not value.is_floating_point():
        raise mismatch(name, "a floating-point tensor", value.dtype)


def require_dim(dim: int, input: Tensor) -> None:
    rank = input.dim() or 1
    if (
        isinstance(dim, bool)
        or not isinstance(dim, (int, numbers.Integral))
        or not -rank <= dim < rank
    ):
        expected = f"{-rank} to {rank - 1}, as input has shape {tuple(input.shape)}"
        raise mismatch("dim", expected, repr(dim))


def require_shape(name: str, tensor: Tensor, shape: Sequence[int]) -> None:
    if tensor.shape != shape:
        raise mismatch(name, f"shape {tuple(shape)}", tuple(tensor.shape))
