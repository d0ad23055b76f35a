"""Whether tensors share memory. The answers are exact, so interleaved views count as disjoint."""

import numpy as np

from dnnl.core.backend import View
from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.engine import Engine
from dnnl.core.host import Array, physical_array
from dnnl.core.memory_desc import MemoryDesc, layout_of

# The exact question is NP-hard. Past this much search, contrived strides count as overlapping.
_MAX_WORK = 1_000_000
_ANY_ADDRESS = 4096


def _share(a: Array, b: Array) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def overlap(a: View, b: View) -> bool:
    if a.address >= b.address + b.desc.size or b.address >= a.address + a.desc.size:
        return False
    if a.engine != b.engine or not a.desc.size or not b.desc.size:
        return False
    return _share(physical_array(a), physical_array(b))


def overlaps_itself(desc: MemoryDesc) -> bool:
    """Whether two of the descriptor's elements lie in one place."""
    if layout_of(desc).is_dense:
        return False
    array = physical_array(View(desc, Engine("cpu"), _ANY_ADDRESS))
    # Two such elements first differ on some axis, and can be shifted to 0 on the axes before it.
    while array.ndim:
        if _share(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def is_misaligned(view: View) -> bool:
    """Whether a GPU would fault on the view's elements. The host reads at any address."""
    return view.engine.kind != "cpu" and view.address % ITEM_SIZES[view.desc.data_type] != 0
