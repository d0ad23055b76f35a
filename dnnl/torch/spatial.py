"""What the functions on (N, C, spatial...) tensors share."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch

Sizes = int | Sequence[int]


def per_dim(name: str, value: Any, rank: int, least: int) -> tuple[int, ...]:
    """An integer for each spatial dim, from one for all or one for each."""
    if type(value) is int and value >= least:
        return (value,) * rank
    if type(value) is tuple and [*map(type, value)] == [int] * rank and min(value) >= least:
        return value
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    are_integers = all(isinstance(each, (int, torch.SymInt, numbers.Integral)) for each in values)
    if len(values) not in (1, rank) or not are_integers or any(each < least for each in values):
        raise mismatch(name, f"an integer of at least {least}, or {rank} of them", repr(value))
    plain = tuple(each if isinstance(each, (int, torch.SymInt)) else int(each) for each in values)
    return plain * (rank // len(plain))


def as_batch(input: Tensor, rank: int) -> Tensor:
    """With a batch dim, if it has only channels and `rank` spatial dims."""
    if input.dim() - rank not in (1, 2):
        expected = f"{rank + 1} or {rank + 2} dims"
        raise mismatch("input", expected, f"shape {tuple(input.shape)}")
    return input if input.dim() == rank + 2 else input.unsqueeze(0)


def has_channels_last(input: Tensor) -> bool:
    """A result then has them last too, and else is contiguous."""
    return bool(0 < input.stride(1) < input.stride(-1))


def empty_resized(
    x: Tensor, sizes: Sequence[int], channels_last: bool, dtype: torch.dtype
) -> Tensor:
    order = [0, *range(2, x.dim()), 1] if channels_last else list(range(x.dim()))
    return torch.empty_permuted((*x.shape[:2], *sizes), order, dtype=dtype, device=x.device)


def over_one_batch(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The rule for `vmap`, whose batch joins the tensor's own."""
    return lambda x, *others: operator(x.flatten(0, 1), *others).unflatten(0, x.shape[:2])
