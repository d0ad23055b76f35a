"""NumPy arrays over raw addresses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dnnl.core.backend import View
from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.memory_desc import layout_of

Array = NDArray[Any]


class _Exporter:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


def raw_array(view: View, shape: Sequence[int], strides: Sequence[int], offset: int) -> Array:
    """Unsigned integers of the element's size in `view`'s buffer. Making it reads nothing."""
    size = ITEM_SIZES[view.desc.data_type]
    if 0 in shape:
        return np.empty(shape, f"u{size}")
    interface = {
        "version": 3,
        "typestr": np.dtype(f"u{size}").str,
        "data": (view.address + offset * size, not view.writable),
        "shape": tuple(shape),
        "strides": tuple(s * size if n > 1 else 0 for n, s in zip(shape, strides, strict=True)),
    }
    return np.asarray(_Exporter(interface, view.owner))


def logical_array(view: View) -> Array:
    """`raw_array` with the dims of an unblocked view."""
    layout = layout_of(view.desc)
    return raw_array(view, layout.dims, layout.strides, layout.offset)


def physical_array(view: View) -> Array:
    """`raw_array` with an axis for each level of the layout, so it includes the padding."""
    layout = layout_of(view.desc)
    extents = [level.extent for level in layout.levels]
    return raw_array(view, extents, [level.stride for level in layout.levels], layout.offset)
