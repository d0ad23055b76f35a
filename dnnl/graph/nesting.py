"""Lays a piece of a concatenation inside it, where no kernel could otherwise write it there.

That is the result of a primitive without an epilogue, such as attention's gradients, or another
concatenation, as in padding.
"""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import Error
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.layouts import Layouts
from dnnl.graph.legality import WITH_EPILOGUE
from dnnl.graph.nodes import ConcatNode, Node, PrimitiveNode, ResultNode, users_of
from dnnl.graph.recipe import TensorDesc
from dnnl.graph.strided import Strided

_VECTOR_BYTES = 16  # a primitive is slower on lines that do not start at a multiple of this


def nest_pieces(g: GraphBuilder, layouts: Layouts) -> None:
    joined = [each for each in reversed(g.nodes) if isinstance(each, ConcatNode)]
    users = users_of(g.nodes) if joined else {}
    for whole in joined:
        for piece, region in whole.regions():
            base = piece.base
            is_private = (
                isinstance(base, ConcatNode | ResultNode)
                and len(users[base]) == whole.args.count(piece) == 1
                and base not in layouts.stored
                and (base in layouts.constants) == (whole in layouts.constants)
            )
            inverse = piece.index.inverse() if is_private and piece.size == base.size else None
            within = inverse and inverse.then(region)
            place = within and within.then(layouts.of[whole])
            if place and _suits(base, place, layouts):
                layouts.of[base], layouts.homes[base] = place, whole


def _suits(node: Node, place: Strided, layouts: Layouts) -> bool:
    strides = place.over(node.dims)
    if strides is None or place.innermost != layouts.of[node].innermost:
        return False
    if not isinstance(call := node.args[0], PrimitiveNode):
        return True
    steps = place.offset, *(each for each in place.strides if each != 1)
    is_aligned = not any(each * ITEM_SIZES[node.type] % _VECTOR_BYTES for each in steps)
    if call.signature.op.kind in WITH_EPILOGUE or not is_aligned or 1 not in place.strides:
        return False
    moved, descs = TensorDesc(node.dims, strides, place.offset, node.type), {}
    for arg, each in (*zip(call.sources, call.args, strict=True), *call.results.items()):
        desc = moved if each is node else layouts.desc(each)
        assert desc
        descs[arg] = desc.memory_desc()
    try:
        demanded = call.signature.problem(descs).arguments
    except Error:
        return False
    return all(demanded[arg].strides == desc.strides for arg, desc in descs.items())
