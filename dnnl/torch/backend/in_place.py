"""Writes only the part of an input that changes, as a cache of keys needs.

AOTAutograd states `x[i] = y` as a new tensor, which it copies over all of x at the end.
"""

from torch import fx
from torch.utils._pytree import tree_leaves

from dnnl.torch.backend import nodes
from dnnl.torch.backend.nodes import aten, fake, hint, readers

_VIEWS = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
BY_INDEX = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
}
# Our rules for those pass over all of x. Past this, PyTorch's kernel is worth ending a segment for.
_MAX_REWRITTEN_ELEMENTS = 1 << 22


def write_in_place(graph: fx.Graph, has_fallback: bool) -> None:
    places = {node: place for place, node in enumerate(graph.nodes)}
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        x, new = copy.args[:2]
        is_large = has_fallback and (hint(fake(x).numel()) or 0) > _MAX_REWRITTEN_ELEMENTS
        if not (new.target in _VIEWS or (new.target in BY_INDEX and is_large)):
            continue
        # The old values must not be needed afterwards, nor the new ones beyond this call.
        is_safe = (
            new.args[0] is x
            and all(it is copy or places.get(it, len(places)) <= places[new] for it in readers(x))
            and all(
                it is copy or not (it.op == "output" or nodes.writes(it)) for it in readers(new)
            )
            and not any(nodes.base_of(it) is x for it in _nodes_in(new.args[1:]))
            and (new.target in BY_INDEX or fake(new.args[1]).dtype == fake(x).dtype)
        )
        if is_safe:
            with graph.inserting_before(new):
                _write(graph, new)
            for node in (copy, new):
                node.replace_all_uses_with(x)
                graph.erase_node(node)


def _write(graph: fx.Graph, new: fx.Node) -> None:
    x, source, *where = new.args
    if new.target in BY_INDEX:
        graph.call_function(BY_INDEX[new.target], new.args, new.kwargs).meta["val"] = fake(x)
    else:
        view = graph.call_function(_VIEWS[new.target], (x, *where), new.kwargs)
        write = graph.call_function(aten.copy_.default, (view, source))
        view.meta["val"] = write.meta["val"] = fake(source)


def _nodes_in(arguments: object) -> list[fx.Node]:
    return [each for each in tree_leaves(arguments) if isinstance(each, fx.Node)]
