"""How a kind of op is declared, and what its lowering is given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import Array, DataType, as_data_type
from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims
from dnnl.core.values import as_int_between
from dnnl.graph.api.logical_tensor import LogicalTensor, has_dims, stored_type
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node

REQUIRED = object()  # in place of an attribute's default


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

    def alike(self) -> tuple[Node, Node]:
        """The first two inputs of a gradient, which do not broadcast."""
        a, b = self.inputs[:2]
        if a.dims != b.dims:
            raise mismatch("the first two inputs", "equal dims", f"{a.dims} and {b.dims}")
        return a, b

    def reshaped(self, name: str, given: Node, dims: Dims) -> Node:
        """An input, such as gamma, whose elements alone count."""
        if given.size != prod(dims):
            raise mismatch(name, f"{prod(dims)} values", f"dims {given.dims}")
        return self.g.reshape(given, dims)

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
    choices: Mapping[str, str]  # for a string that other kinds give other values


KINDS: dict[str, OpKind] = {}


def kind(
    name: str,
    inputs: int | tuple[int, int] = 1,
    outputs: int | tuple[int, int] = 1,
    shape_input: int | None = None,
    choices: Mapping[str, str] = {},
    **defaults: Any,
) -> Callable[[Any], Any]:
    """Declares the kind that a function lowers. A pair is the fewest and the most."""

    def declare(lower: Any) -> Any:
        counts = ((it, it) if isinstance(it, int) else it for it in (inputs, outputs))
        given, produced = (range(fewest, most + 1) for fewest, most in counts)
        given = given if shape_input is None else range(given.start, shape_input + 2)
        KINDS[name] = OpKind(given, produced, defaults, lower, shape_input, choices)
        return lower

    return declare
