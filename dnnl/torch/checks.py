"""Checks on the functions' arguments, in terms that torch.compile can trace."""

import numbers
from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from dnnl import InvalidArgumentsError
from dnnl.ops.libraries import refuse_tangent

Item = TypeVar("Item")


def listed(name: str, values: Iterable[Item]) -> list[Item]:
    if not isinstance(values, Iterable):
        raise InvalidArgumentsError(f"{name}: expected a sequence, got a {type(values).__name__}")
    return list(values)


def require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise InvalidArgumentsError(f"{name}: expected a tensor, got a {type(value).__name__}")
    refuse_tangent(value)


def require_device(name: str, tensor: Tensor, model: Tensor) -> None:
    if tensor.device != model.device:
        given = f"one on {tensor.device}"
        raise InvalidArgumentsError(f"{name}: expected a tensor on {model.device}, got {given}")


def require_floats(name: str, value: Tensor) -> None:
    require_tensor(name, value)
    if not value.is_floating_point():
        raise InvalidArgumentsError(f"{name}: expected a floating-point tensor, got {value.dtype}")


def require_dim(dim: int, input: Tensor) -> None:
    rank = max(input.dim(), 1)
    if isinstance(dim, bool) or not isinstance(dim, numbers.Integral) or not -rank <= dim < rank:
        expected = f"{-rank} to {rank - 1}, as input has shape {tuple(input.shape)}"
        raise InvalidArgumentsError(f"dim: expected {expected}, got {dim!r}")


def require_eps(eps: float) -> None:
    if not isinstance(eps, (numbers.Real, torch.SymFloat)) or not eps >= 0:
        raise InvalidArgumentsError(f"eps: expected a number that is not negative, got {eps!r}")


def trailing_shape(normalized_shape: Sequence[int], input: Tensor) -> tuple[int, ...]:
    shape = tuple(listed("normalized_shape", normalized_shape))
    if not shape or tuple(input.shape[-len(shape) :]) != shape:
        expected = f"the last dims of input, which has shape {tuple(input.shape)}"
        raise InvalidArgumentsError(f"normalized_shape: expected {expected}, got {shape}")
    return shape


def require_parameter(name: str, tensor: Tensor, shape: tuple[int, ...], input: Tensor) -> None:
    require_floats(name, tensor)
    require_device(name, tensor, input)
    if tuple(tensor.shape) != shape:
        raise InvalidArgumentsError(f"{name}: expected shape {shape}, got {tuple(tensor.shape)}")
