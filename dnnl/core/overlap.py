"""Whether elements share memory. The answers are exact, so interleaved ones count as disjoint."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from dnnl.core.data_type import ITEM_BITS, ITEM_SIZES, PACKED, Array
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


def _places(desc: MemoryDesc, address: int, unit_bits: int) -> Array:
    """An array with an axis for each level of the layout, padding included. It is never read.

    Each of its bytes stands for `unit_bits` of memory.
    """
    levels, size = layout_of(desc).levels, ITEM_BITS[desc.data_type] // unit_bits
    interface = {
        "version": 3,
        "typestr": f"|V{size}",
        "data": (address * 8 // unit_bits + desc.offset * size, False),
        "shape": tuple(each.extent for each in levels),
        "strides": tuple(each.stride * size for each in levels),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _unit_bits(*descs: MemoryDesc) -> int:
    return 4 if any(each.data_type in PACKED for each in descs) else 8


def _share(a: Array, b: Array) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def overlap(a: MemoryDesc, a_address: int, b: MemoryDesc, b_address: int) -> bool:
    if a_address >= b_address + b.size or b_address >= a_address + a.size:
        return False
    if not (a.size and b.size):
        return False
    unit = _unit_bits(a, b)
    return _share(_places(a, a_address, unit), _places(b, b_address, unit))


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
    array = _places(desc, _ANY_ADDRESS, _unit_bits(desc))
    # Two such elements first differ on some axis, and can be shifted to 0 on the axes before it.
    while array.ndim:
        if _share(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
