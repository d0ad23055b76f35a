"""benchdnn's graph driver: a file of oneDNN's JSON, and the options that rewrite it."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.errors import InvalidArgumentsError, mismatch
from dnnl.core.layout import Dims
from dnnl.graph import Graph, LogicalTensor, Op
from dnnl.graph.api.attributes import ATTRIBUTE_TYPES
from dnnl.graph.api.logical_tensor import BOOLEAN, PROPERTY_TYPES
from dnnl.graph.api.schema import KINDS
from dnnl.testing import options, tags
from dnnl.testing.case import Case
from dnnl.testing.errors import expected, quoted
from dnnl.testing.options import Option

T = TypeVar("T")

_EVERY = -1  # in place of a tensor's id


def _edits(parse: Callable[[str], T]) -> Callable[[str], dict[int, T]]:
    """`ID:VALUE`, joined by +."""

    def parse_all(text: str) -> dict[int, T]:
        pairs = (each.partition(":")[::2] for each in re.split(r"\+(?=[0-9]+:)", text) if each)
        return {options.integer()(id): parse(value) for id, value in pairs}

    return parse_all


def _shape(text: str) -> tuple[Dims | None, Dims | str]:
    """The dims unless they stay, and the strides or a tag."""
    dims, _, layout = text.partition("*")
    sizes = () if dims == "-" else options.dims(dims) if dims else None
    return sizes, options.strides(layout) if layout[:1].isdigit() else tags.tag(layout or "abx")


def _attributes(text: str) -> dict[str, Any]:
    def value(kind: str, given: str) -> Any:
        if kind.endswith("[]"):
            return [value(kind[:-2], each) for each in given.split("x")]
        parsers = {"s64": options.integer(-(2**63)), "f32": options.number, "bool": options.boolean}
        return parsers[kind](given) if kind in parsers else given

    pairs = (each.partition(":")[::2] for each in text.split("*"))
    names = ((options.one_of(ATTRIBUTE_TYPES)(name), given) for name, given in pairs)
    return {name: value(ATTRIBUTE_TYPES[name], given) for name, given in names}


def _types(text: str) -> dict[int, str]:
    parse = options.one_of((*options.DATA_TYPES, BOOLEAN, "undef"))
    edits = _edits(parse)(text) if ":" in text or not text else {_EVERY: parse(text)}
    return {id: each for id, each in edits.items() if each != "undef"}


_OPTIONS: tuple[Option[Any], ...] = (
    Option("in-shapes", "", _edits(_shape)),
    Option("mb", "0", options.integer()),
    Option("dt", "", _types),
    Option("op-attrs", "", _edits(_attributes)),
    Option("op-kind", "", _edits(options.one_of((*KINDS, "undef")))),
    Option("tensor-property", "", _edits(options.one_of(PROPERTY_TYPES))),
    Option("attr-fpmath", "", options.several(str, 2)),
    Option("expected-n-partitions", "1", options.integer()),
)


class GraphCase(Case):
    """Its `name` is its file."""

    driver = "graph"
    options = {each.name: each for each in _OPTIONS}  # noqa: RUF012
    usage = " ".join(["--graph", *(f"--{it.name}={it.default}" for it in _OPTIONS), "--case=FILE"])

    @classmethod
    def parse(cls, text: str, texts: Mapping[str, str]) -> Self:
        raise expected("an option, or --case=FILE", text)

    def __str__(self) -> str:
        # A star would be a shell's wildcard.
        words = Case.__str__(GraphCase((), "", self.texts)).split()
        return shlex.join([*words, f"--case={self.name}"])

    def graph(self, engine_kind: str) -> Graph:
        try:
            given = Graph.load(self.name, engine_kind)
        except OSError as error:
            raise InvalidArgumentsError(
                f"cannot read {quoted(self.name)}: {error.strerror}"
            ) from None
        mode, *more = self["attr-fpmath"]
        applies = more == ["true"] if mode else given.apply_to_int
        graph = Graph(engine_kind, mode or given.fpmath_mode, apply_to_int=applies)
        for op in self._rewritten(given.ops):
            graph.add_op(op)
        graph.finalize()
        return graph

    def _rewritten(self, ops: tuple[Op, ...]) -> Iterator[Op]:
        inner = {each.id for op in ops for each in op.outputs}
        ports = {each.id: each for op in ops for each in op.inputs if each.id not in inner}
        tensors, op_ids = {*inner, *ports, _EVERY}, {op.id for op in ops}
        for name, known in {
            "in-shapes": ports,
            "dt": tensors,
            "tensor-property": tensors,
            "op-attrs": op_ids,
            "op-kind": op_ids,
        }.items():
            for id in self[name]:
                if id not in known:
                    raise mismatch(f"--{name}", f"an id among {sorted({*known} - {_EVERY})}", id)
        batch = next((each.dims[:1] for each in ports.values() if each.dims), None)
        passed_on: dict[int, LogicalTensor] = {}
        for op in ops:
            inputs = [
                passed_on.get(it.id) or self._tensor(it, it.id in ports, batch) for it in op.inputs
            ]
            if (kind := self["op-kind"].get(op.id, op.kind)) == "undef":
                source = next((each for each in inputs if each.id in inner), inputs[0])
                passed_on |= {each.id: source for each in op.outputs}
                continue
            kept = {name: it for name, it in op.attrs.items() if name in KINDS[kind].defaults}
            outputs = [self._tensor(each, False, batch) for each in op.outputs]
            yield Op(
                op.id, kind, inputs, outputs, op.name, attrs=kept | self["op-attrs"].get(op.id, {})
            )

    def _tensor(self, tensor: LogicalTensor, is_port: bool, batch: Dims | None) -> LogicalTensor:
        id, data_type, dims, strides = tensor.id, tensor.data_type, tensor.dims, tensor.strides
        is_float = isinstance(data_type, DataType) and data_type not in INTEGERS
        data_type = self["dt"].get(id) or (is_float and self["dt"].get(_EVERY)) or data_type
        is_variable = tensor.property_type != "constant"
        if not is_port and (self["in-shapes"] or self["mb"] or self["op-attrs"]):
            dims = strides = None  # to be inferred again
        elif id in self["in-shapes"]:
            sizes, layout = self["in-shapes"][id]
            dims = dims if sizes is None else sizes
            is_tag = isinstance(layout, str)
            strides = (dims and tags.memory_desc(dims, "u8", layout).strides) if is_tag else layout
        if is_port and self["mb"] and is_variable and dims and len(dims) > 1 and dims[:1] == batch:
            dims, strides = (self["mb"], *dims[1:]), None
        kind = self["tensor-property"].get(id, tensor.property_type)
        return LogicalTensor(
            id, options.offered_type(data_type), dims, "strided", kind, strides=strides or None
        )
