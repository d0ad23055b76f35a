"""How a kind of op is declared, and what its lowering is given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import Array, DataType, as_data_type
from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims
from dnnl.core.values import as_bool, as_float, as_int_between, as_tuple
from dnnl.graph.api.logical_tensor import LogicalTensor, as_choice, has_dims, stored_type
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node

REQUIRED = object()  # in place of an attribute's default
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
CHOICES = {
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
ATTRIBUTE_TYPES |= dict.fromkeys(CHOICES, "string")


def attribute_value(name: str, value: Any) -> Any:
    own = ATTRIBUTE_TYPES[name]

    def number(item: Any) -> float:
        if own.startswith("f32"):
            return as_float(name, item)
        return as_int_between(name, item, -(2**63), 2**63 - 1)

    if own == "string":
        return as_choice(name, value, CHOICES[name].split())
    if own.endswith("[]"):
        return tuple(map(number, as_tuple(name, value, _MAX_ITEMS)))
    return as_bool(name, value) if own == "bool" else number(value)


class Recording:
    """What the ops of one partition share."""

    def __init__(self, g: GraphBuilder, attr: PrimitiveAttr) -> None:
        self.g, self.attr = g, attr
        self.tables: list[Array] = []  # the inputs that follow the ports
        self.dequantized: dict[Node, Any] = {}  # what each of these was made from

    def table(self, values: Iterable[float], dtype: type[np.generic]) -> Node:
        self.tables.append(array := np.array([*values], dtype))
        return self.g.input(array.shape, as_data_type("dtype", array.dtype), is_constant=True)


class OpCall:
    """An op with its inputs as nodes. Indexing gives an attribute."""

    def __init__(
        self,
        recording: Recording,
        attributes: Mapping[str, Any],
        inputs: Sequence[Node],
        outputs: Sequence[LogicalTensor],
    ) -> None:
        self.recording, self.g, self._attributes = recording, recording.g, attributes
        self.inputs, self.outputs = inputs, outputs

    def __getitem__(self, name: str) -> Any:
        return self._attributes.get(name)

    @property
    def dtype(self) -> DataType:
        """Of the first output."""
        return stored_type(self.outputs[0])

    def optional(self, number: int) -> Node | None:
        return self.inputs[number] if number < len(self.inputs) else None

    def shape(self, name: str) -> Dims:
        """Of the first output: an attribute, unless the output's own dims say it."""
        dims = self[name] or (self.outputs[0].dims if has_dims(self.outputs[0]) else None)
        if dims is None or min(dims, default=0) < 0:
            raise mismatch(name, "the dims of the result", dims)
        return tuple(dims)

    def channels_first(self, x: Node) -> Node:
        rank = len(x.dims)
        if rank < 2:
            raise mismatch("src", "a batch and channels", f"dims {x.dims}")
        return (
            x if self["data_format"] == "NCX" else self.g.permute(x, (0, -1, *range(1, rank - 1)))
        )

    def in_data_format(self, x: Node) -> Node:
        """The inverse of `channels_first`."""
        order = 0, *range(2, len(x.dims)), 1
        return x if self["data_format"] == "NCX" else self.g.permute(x, order)

    def along(self, vector: Node, like: Node, axis: int) -> Node:
        """A 1-D tensor, so that it broadcasts along an axis of another."""
        rank = len(like.dims)
        axis = as_int_between("axis", axis, -rank, rank - 1) % rank
        if vector.size not in (1, like.dims[axis]):
            expected = f"one value for each of the {like.dims[axis]} in axis {axis}"
            raise mismatch("an input", expected, f"dims {vector.dims}")
        return self.g.reshape(vector, (vector.size, *[1] * (rank - axis - 1)))

    def per_channel(self, vector: Node, like: Node) -> Node:
        return self.along(vector, like, self.channel_axis(like))

    def channel_axis(self, x: Node) -> int:
        return 1 if self["data_format"] == "NCX" else len(x.dims) - 1


Lowering = Callable[[OpCall], Node | Sequence[Node]]


class OpKind(NamedTuple):
    inputs: range  # how many
    outputs: range
    defaults: Mapping[str, Any]  # of its attributes, with None for one that may be missing
    lower: Lowering | None
    shape_input: int | None  # the input that may stand for an attribute, as oneDNN allows


KINDS: dict[str, OpKind] = {}


def kind(
    name: str,
    inputs: int | tuple[int, int] = 1,
    outputs: int | tuple[int, int] = 1,
    shape_input: int | None = None,
    **defaults: Any,
) -> Callable[[Any], Any]:
    """Declares the kind that a function lowers. A pair is the fewest and the most."""

    def declare(lower: Any) -> Any:
        counts = ((it, it) if isinstance(it, int) else it for it in (inputs, outputs))
        given, produced = (range(fewest, most + 1) for fewest, most in counts)
        given = given if shape_input is None else range(given.start, shape_input + 2)
        KINDS[name] = OpKind(given, produced, defaults, lower, shape_input)
        return lower

    return declare
