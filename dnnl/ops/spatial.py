"""What the functions on (N, C, spatial...) arrays share."""

from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeVar

from dnnl.core.data_type import DataType
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc, resolved
from dnnl.core.values import as_int
from dnnl.ops.binding import ArrayDesc, CallDesc, Shape
from dnnl.ops.options import as_items, is_several

T = TypeVar("T")
Sizes = SupportsIndex | Iterable[SupportsIndex]  # one for all spatial dims, or one for each
Padding = Sizes | Iterable[Sizes]  # an item may be a pair: before and after


def as_sizes(name: str, value: Any) -> int | Shape:
    if type(value) is int:
        return value
    if not is_several(value):
        return as_int(name, value)
    return tuple([it if type(it) is int else as_int(name, it) for it in as_items(name, value)])


def as_padding(value: Any) -> int | tuple[int | Shape, ...]:
    if type(value) is int or not is_several(value):
        return as_sizes("padding", value)
    return tuple([as_sizes("padding", each) for each in as_items("padding", value)])


def for_each_spatial_dim(
    name: str, value: int | tuple[T, ...], shape: Shape
) -> tuple[T | int, ...]:
    if not 3 <= len(shape) <= 5:
        raise mismatch("x", "N, C and 1 to 3 spatial axes", f"shape {shape}")
    if not isinstance(value, tuple):
        return (value,) * len(shape[2:])
    if len(value) != len(shape[2:]):
        raise mismatch(name, f"an integer, or one for each spatial axis of {shape}", value)
    return value


def at_least(low: int, name: str, value: int | Shape, shape: Shape) -> Shape:
    """For each spatial dim."""
    if min(values := for_each_spatial_dim(name, value, shape)) < low:
        raise mismatch(name, f"integers of at least {low}", value)
    return values


def padding_pairs(padding: int | tuple[int | Shape, ...], shape: Shape) -> list[Shape]:
    """Before and after each spatial dim."""
    items = for_each_spatial_dim("padding", padding, shape)
    pairs = [each if isinstance(each, tuple) else (each, each) for each in items]
    if any(len(pair) != 2 or min(pair) < 0 for pair in pairs):
        raise mismatch("padding", "items of at least 0, or pairs of them", padding)
    return pairs


def resized(
    call: CallDesc,
    x: ArrayDesc,
    shape: Shape,
    channels_last: bool | None,
    data_type: DataType | None = None,
) -> MemoryDesc:
    """The descriptor of a result. Unless told where its channels lie, it has the order of x."""
    spatial = "cde"[: len(shape) - 2]
    tag = "any" if channels_last is None else f"a{spatial}b" if channels_last else None
    return resolved(call.dst(shape, shape, data_type or x.md.data_type, tag), x.md)
