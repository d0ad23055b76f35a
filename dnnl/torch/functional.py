"""The functions, with PyTorch's rules for shapes, result types and autocast."""

import numbers
from collections.abc import Iterable
from typing import TypeVar

import torch
from torch import Tensor

from dnnl import InvalidArgumentsError
from dnnl.ops.libraries import refuse_tangent
from dnnl.torch import operators

Item = TypeVar("Item")


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`torch.nn.functional.prelu`: `weight` is one slope, or one for each channel (dim 1)."""
    _require_tensor("input", input)
    _require_tensor("weight", weight)
    input, weight = _autocast(input), _autocast(weight)
    channels = input.shape[1] if input.dim() > 1 else 1
    if weight.dim() > 1 or (weight.numel() != 1 and weight.numel() != channels):
        raise InvalidArgumentsError(
            f"weight: expected one slope, or a 1-D tensor of {channels} as input has shape"
            f" {tuple(input.shape)}, got shape {tuple(weight.shape)}"
        )
    if weight.dtype != input.dtype:
        raise InvalidArgumentsError(f"weight: expected input's {input.dtype}, got {weight.dtype}")
    _require_device("weight", weight, input)
    return operators.prelu(input, weight)


def add_n(tensors: Iterable[Tensor], scales: Iterable[float] | None = None) -> Tensor:
    """The sum of `scales[i] * tensors[i]`, rounded once. The tensors have one shape.

    The scales are constants. The result has the type that PyTorch gives that expression.
    """
    terms = _listed("tensors", tensors)
    if not terms:
        raise InvalidArgumentsError("tensors: expected at least one tensor, got none")
    factors = [True] * len(terms) if scales is None else _listed("scales", scales)
    if len(factors) != len(terms):
        expected = f"one for each of {len(terms)} tensors"
        raise InvalidArgumentsError(f"scales: expected {expected}, got {len(factors)}")
    dtypes = []
    for index, (term, factor) in enumerate(zip(terms, factors, strict=True)):
        name = f"tensors[{index}]"
        _require_tensor(name, term)
        _require_device(name, term, terms[0])
        if term.shape != terms[0].shape:
            expected = f"shape {tuple(terms[0].shape)}"
            raise InvalidArgumentsError(f"{name}: expected {expected}, got {tuple(term.shape)}")
        dtypes.append(_scaled_type(term, factor))
    dtype = dtypes[0]
    for other in dtypes:
        dtype = torch.promote_types(dtype, other)
    dtype = {torch.bool: torch.uint8, torch.int16: torch.int32}.get(dtype, dtype)
    return operators.add_n(terms, [float(factor) for factor in factors], dtype)


def _scaled_type(term: Tensor, factor: object) -> torch.dtype:
    """The type of `factor * term`."""
    if not isinstance(factor, (numbers.Real, torch.SymInt, torch.SymFloat)):
        raise InvalidArgumentsError(f"scales: expected numbers, got a {type(factor).__name__}")
    if term.is_floating_point() or isinstance(factor, bool):
        return term.dtype
    if isinstance(factor, (numbers.Integral, torch.SymInt)):
        return torch.int64 if term.dtype == torch.bool else term.dtype
    return torch.get_default_dtype()


def _listed(name: str, values: Iterable[Item]) -> list[Item]:
    if not isinstance(values, Iterable):
        raise InvalidArgumentsError(f"{name}: expected a sequence, got a {type(values).__name__}")
    return list(values)


def _autocast(tensor: Tensor) -> Tensor:
    """Autocast's lower precision. `torch.library.register_autocast` would fix one type for good."""
    device = tensor.device.type
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    if eligible and device in ("cpu", "cuda") and torch.is_autocast_enabled(device):
        return tensor.to(torch.get_autocast_dtype(device))
    return tensor


def _require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise InvalidArgumentsError(f"{name}: expected a tensor, got a {type(value).__name__}")
    refuse_tangent(value)


def _require_device(name: str, tensor: Tensor, model: Tensor) -> None:
    if tensor.device != model.device:
        given = f"one on {tensor.device}"
        raise InvalidArgumentsError(f"{name}: expected a tensor on {model.device}, got {given}")
