"""Whether elements share memory. The answers are exact, so interleaved ones count as disjoint."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from dnnl.core.data_type import ITEM_SIZES, Array
from dnnl.core.memory_desc import MemoryDesc, layout_of

# The exact question is NP-hard. Past this much search, contrived strides count as overlapping.
_MAX_WORK = 1_000_000
_ANY_ADDRESS = 4096


def array_interface(
    desc: MemoryDesc, address: int, shape: Sequence[int], strides: Sequence[int]
) -> dict[str, Any]:
    """NumPy's description of unsigned integers of the element's size. Strides count elements."""
    size = ITEM_SIZES[desc.data_type]
    return {
        "version": 3,
        "typestr": np.dtype(f"u{size}").str,
        "data": (address, False),
        "shape": tuple(shape),
        "strides": tuple(s * size if n > 1 else 0 for n, s in zip(shape, strides, strict=True)),
    }


def _places(desc: MemoryDesc, address: int) -> Array:
    """An array with an axis for each level of the layout, padding included. It is never read."""
    levels = layout_of(desc).levels
    first = address + desc.offset * ITEM_SIZES[desc.data_type]
    shape, strides = [each.extent for each in levels], [each.stride for each in levels]
    interface = array_interface(desc, first, shape, strides)
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share(a: Array, b: Array) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def overlap(a: MemoryDesc, a_address: int, b: MemoryDesc, b_address: int) -> bool:
    if a_address >= b_address + b.size or b_address >= a_address + a.size:
        return False
    return bool(a.size and b.size) and _share(_places(a, a_address), _places(b, b_address))


def _nests(desc: MemoryDesc) -> bool:
    """Whether each stride steps past all that the smaller ones reach, as in a slice of an array."""
    reach = 0
    for level in sorted(layout_of(desc).levels, key=lambda each: abs(each.stride)):
        if abs(level.stride) <= reach:
            return False
        reach += abs(level.stride) * (level.extent - 1)
    return True


def overlaps_itself(desc: MemoryDesc) -> bool:
    """Whether two of the descriptor's elements lie in one place."""
    if layout_of(desc).is_dense or _nests(desc):
        return False
    array = _places(desc, _ANY_ADDRESS)
    # Two such elements first differ on some axis, and can be shifted to 0 on the axes before it.
    while array.ndim:
        if _share(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
