"""The attributes of ops. A name has the same type in every kind."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from dnnl.core.values import as_bool, as_float, as_int_between, as_tuple
from dnnl.graph.api.logical_tensor import as_choice

_MAX_ITEMS = 1 << 20  # of a list, such as a scale for each channel

_TYPES = {
    "s64": "axis begin_norm_axis groups",
    "f32": "alpha beta epsilon max min momentum",
    "bool": "exclude_pad keep_dims keep_stats per_channel_broadcast special_zero transpose_a"
    " transpose_b use_affine use_dst",
    "s64[]": "axes dilations dst_shape group_shape kernel order output_padding pads_begin pads_end"
    " shape sizes src_shape strides weights_shape zps",
    "f32[]": "scales",
}
_CHOICES = {
    "accumulation_mode": "strict relaxed any f32 s32 f16",
    "auto_broadcast": "numpy none",
    "auto_pad": "None VALID SAME_UPPER SAME_LOWER",
    "coordinate_transformation_mode": "half_pixel align_corners",
    "data_format": "NXC NCX",
    "mode": "gelu_erf gelu_tanh none inf_as_zero nearest linear bilinear trilinear",
    "qtype": "per_tensor per_channel per_group",
    "rounding_type": "floor ceil",
    "weights_format": "XIO OIX XOI IOX",
}
# As oneDNN's JSON names them.
ATTRIBUTE_TYPES = {name: kind for kind, names in _TYPES.items() for name in names.split()}
ATTRIBUTE_TYPES |= dict.fromkeys(_CHOICES, "string")


def frozen(value: Any) -> Any:
    """As it is now, though the caller may change a list later, and an iterator ends."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(islice(value, _MAX_ITEMS + 1)) if isinstance(value, list | Iterator) else value


def attribute_value(name: str, value: Any, choices: str | None = None) -> Any:
    """`choices` are those of one kind, if it takes only some of a string's."""
    own = ATTRIBUTE_TYPES[name]

    def number(item: Any) -> float:
        if own.startswith("f32"):
            return as_float(name, item)
        return as_int_between(name, item, -(2**63), 2**63 - 1)

    if own == "string":
        return as_choice(name, value, (choices or _CHOICES[name]).split())
    if own.endswith("[]"):
        return tuple(map(number, as_tuple(name, value, _MAX_ITEMS)))
    return as_bool(name, value) if own == "bool" else number(value)
