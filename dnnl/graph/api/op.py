"""A node of a graph."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import attrs as _attrs

from dnnl.core.data_type import SMALL_TYPES
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError, invalid, mismatch
from dnnl.core.spelling import suggestion
from dnnl.core.values import as_tuple, shown
from dnnl.graph.api.attributes import attribute_value, frozen
from dnnl.graph.api.kinds import movement, pointwise, products, quantization, reductions, windows  # noqa: F401
from dnnl.graph.api.logical_tensor import LogicalTensor, as_choice, as_id
from dnnl.graph.api.schema import KINDS, REQUIRED
from dnnl.graph.api.type_rules import check_types

MAX_PORTS = 1 << 20  # a partition may be a whole network, with all its weights


def title(id: object, kind: object, name: object = "") -> str:
    """How a message names an op."""
    words = [f"op {shown(id)}", *([shown(name)] if name else [])]
    return " ".join([*words, f"({kind})"] if isinstance(kind, str) and kind in KINDS else words)


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Starts the messages of the errors within by what they are about."""
    try:
        yield
    except InvalidArgumentsError as error:
        raise InvalidArgumentsError(f"{subject}: {error}") from None
    except UnimplementedError as error:
        raise UnimplementedError(f"{subject}: {error}", error.reasons) from None


def logical_tensors(name: str, given: Iterable[LogicalTensor]) -> tuple[LogicalTensor, ...]:
    tensors = as_tuple(name, given, MAX_PORTS)
    for each in tensors:
        if not isinstance(each, LogicalTensor):
            raise mismatch(name, "dnnl.graph.LogicalTensors", shown(each))
    return tensors


@_attrs.frozen(init=False, eq=False)
class Op:
    """An operation. Its inputs and outputs are positional, and `attrs` are oneDNN's by name.

    An attribute of None has its default. A graph checks the tensors and attributes of its ops.
    """

    id: int
    kind: str
    inputs: tuple[LogicalTensor, ...]
    outputs: tuple[LogicalTensor, ...]
    name: str
    attrs: Mapping[str, Any]

    def __init__(
        self,
        id: int,
        kind: str,
        inputs: Iterable[LogicalTensor],
        outputs: Iterable[LogicalTensor],
        name: str = "",
        *,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        with naming(title(id, kind, name)):
            if not isinstance(name, str):
                raise mismatch("name", "a string", shown(name))
            if not isinstance(attrs, Mapping | None):
                raise mismatch("attrs", "a mapping from names to values", shown(attrs))
            tensors = logical_tensors("inputs", inputs), logical_tensors("outputs", outputs)
            kind = as_choice("kind", kind, KINDS)
            values = {key: frozen(it) for key, it in (attrs or {}).items() if it is not None}
            self.__attrs_init__(as_id("id", id), kind, *tensors, name, values)

    def __str__(self) -> str:
        return title(self.id, self.kind, self.name)


def checked_attributes(op: Op) -> dict[str, Any]:
    """With the defaults of those that it lacks. It checks the rest of the op too."""
    kind = KINDS[op.kind]
    with naming(op):
        _require_count("inputs", len(op.inputs), kind.inputs)
        _require_count("outputs", len(op.outputs), kind.outputs)
        check_types(op.kind, op.inputs, op.outputs)
        if op.kind == "Wildcard":
            return {}
        values = dict(kind.defaults)
        for name, value in op.attrs.items():
            if name not in values:
                hint = suggestion(name, values)
                raise mismatch("attrs", f"some of {list(values)}", shown(name) + hint)
            values[name] = attribute_value(name, value, kind.choices.get(name))
        for name, value in values.items():
            if value is REQUIRED:
                raise invalid(name, " is missing from attrs")
    return values


def _require_count(name: str, count: int, allowed: range) -> None:
    if count not in allowed:
        raise mismatch(name, " to ".join(map(str, sorted({allowed[0], allowed[-1]}))), count)


def unsupported(op: Op) -> str | None:
    """Why no partition can run it."""
    kind = KINDS[op.kind]
    if kind.lower is None:
        return "End computes nothing" if op.kind == "End" else "a Wildcard is the caller's own op"
    if kind.shape_input is not None and len(op.inputs) > kind.shape_input:
        return "its axes or sizes come as a tensor, and not as an attribute"
    for each in op.outputs:
        if each.data_type in SMALL_TYPES:
            return f"a graph reads {each.data_type}, but does not compute it"
    return None
