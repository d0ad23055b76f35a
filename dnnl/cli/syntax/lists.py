"""Options that hold a value for each tensor, and may leave some out."""

from collections.abc import Sequence
from typing import TypeVar

import dnnl
from dnnl.cli.errors import UsageError
from dnnl.cli.syntax import tags
from dnnl.cli.syntax.options import Dims

T = TypeVar("T")


def completed(name: str, given: Sequence[T], models: Sequence[int]) -> list[T]:
    """A value for each tensor. Past the end of the list, tensor i takes that of `models[i]`."""
    if len(given) > len(models):
        raise UsageError(f"--{name}: expected at most {len(models)} values, got {len(given)}")
    found = [*given]
    for model in models[len(found) :]:
        found.append(found[model])
    return found


def padded(name: str, given: Sequence[T], count: int, filler: T) -> list[T]:
    return completed(name, [*given, *[filler] * (count - len(given))], range(count))


def for_each_input(name: str, given: Sequence[T], count: int, may_cycle: bool = False) -> list[T]:
    if len(given) not in (1, count) and not (may_cycle and len(given) < count):
        raise UsageError(f"--{name}: expected 1 or {count} values, got {len(given)}")
    return [given[index % len(given)] for index in range(count)]


def inputs_then_dst(strides: tuple[Dims | None, ...]) -> tuple[Dims | None, ...]:
    """A single entry is the inputs'."""
    return strides if len(strides) > 1 else (*strides, None)


def descs(
    dims: Sequence[Dims],
    data_types: Sequence[str],
    layouts: Sequence[str],
    strides: Sequence[Dims | None],
) -> list[dnnl.MemoryDesc]:
    """A descriptor for each of `dims`. A tensor past the end of `strides` keeps its tag."""
    strides = padded("strides", strides, len(dims), None)
    return list(map(tags.memory_desc, dims, data_types, layouts, strides))
