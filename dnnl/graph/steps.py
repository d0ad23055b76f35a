"""Turns a finished partition into the recipe of a problem."""

from collections.abc import Container, Iterator
from itertools import count
from typing import NamedTuple

from dnnl.core.data_type import ITEM_BITS
from dnnl.core.enums import Arg
from dnnl.core.instruction import Instruction
from dnnl.core.layout import Dims
from dnnl.graph.cluster import Cluster, pattern_of
from dnnl.graph.layouts import Layouts
from dnnl.graph.nodes import Node
from dnnl.graph.recipe import Recipe, TensorDesc
from dnnl.graph.strided import Strided

ALIGNMENT = 32  # bytes. Addresses that are multiples of this all take the same kernels.


class Argument(NamedTuple):
    """It starts so many bytes from its tensor's element 0."""

    tensor: Node
    displacement: int
    desc: TensorDesc
    is_written: bool

    @classmethod
    def of(cls, tensor: Node, desc: TensorDesc, is_written: bool = False) -> "Argument":
        """The address takes what it can of the offset, so that slices share their problem."""
        pairs, bits = zip(desc.dims, desc.strides, strict=True), ITEM_BITS[desc.type]
        lowest = desc.offset + sum((n - 1) * stride for n, stride in pairs if stride < 0)
        start = lowest - lowest % (8 * ALIGNMENT // bits)
        return cls(tensor, start * bits // 8, desc._replace(offset=desc.offset - start), is_written)


def recipe_of(
    cluster: Cluster, layouts: Layouts, needed: Container[Node]
) -> tuple[Recipe, list[Argument]]:
    """It stores only the tensors in `needed`."""
    arguments: dict[int, Argument] = {}
    if (node := cluster.primitive) is None:
        dims = cluster.extents or (1,)
        program = _program(cluster, dims, needed, count(Arg.MULTIPLE_SRC), arguments)
        along_rows = (it for it in cluster.program if it.is_reduction)
        index = next(
            (it.parameter for it in along_rows if pattern_of(it.parameter) == cluster.rows), None
        )
        recipe = Recipe(None, (), program, dims, _reduced_axes(index, dims) if index else ())
    else:
        program = ()
        results = node.results.items() if len(cluster.program) <= 2 else ()
        for arg, each in (*zip(node.sources, node.args, strict=True), *results):
            desc = layouts.desc(each)
            assert desc
            arguments[arg] = Argument.of(each.base, desc, arg in node.results)
        if not results:
            args = (Arg.post_op(number) | Arg.SRC_1 for number in count())
            program = _program(cluster, node.results[Arg.DST].dims, needed, args, arguments)
            program = program if len(program) > 2 else ()  # which only stores the result
        recipe = Recipe(node.signature, (), program)
    tensors = tuple((int(arg), each.desc) for arg, each in arguments.items())
    return recipe._replace(tensors=tensors), list(arguments.values())


def _strides(function: Strided, dims: Dims) -> Dims:
    strides = function.over(dims)
    assert strides is not None
    return strides


def _reduced_axes(index: Strided, dims: Dims) -> tuple[int, ...]:
    return tuple(axis for axis, stride in enumerate(_strides(index, dims)) if not stride)


def _program(
    cluster: Cluster,
    dims: Dims,
    needed: Container[Node],
    args: Iterator[int],
    arguments: dict[int, Argument],
) -> tuple[Instruction, ...]:
    """The instructions that its stores need. Their tensors are added to `arguments`."""
    live: set[int] = set()
    for number, each in reversed(list(enumerate(cluster.program))):
        if number in live or (each.function == "store" and each.parameter.tensor in needed):
            live.update([number], each.args)
    numbers = {old: new for new, old in enumerate(sorted(live))}
    program = []
    for number in numbers:
        function, data_type, terms, parameter = instruction = cluster.program[number]
        if instruction.is_reduction:
            parameter = _reduced_axes(parameter, dims)
        elif function == "index":
            parameter = _strides(parameter, dims), parameter.offset
        elif function in ("load", "scalar", "store", "gather"):
            tensor, _, place = parameter
            own, strides = place.extents, place.strides
            if function != "gather":
                strides = _strides(place, dims)
                own = tuple(n if stride else 1 for n, stride in zip(dims, strides, strict=True))
            is_dst = function == "store" and cluster.primitive and Arg.DST not in arguments
            parameter = int(Arg.DST if is_dst else next(args))
            desc = TensorDesc(own, strides, place.offset, data_type)
            arguments[parameter] = Argument.of(tensor, desc, function == "store")
        program.append(
            Instruction(function, data_type, tuple(map(numbers.__getitem__, terms)), parameter)
        )
    return tuple(program)
