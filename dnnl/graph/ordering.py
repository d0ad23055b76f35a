"""Reorders neighbouring partitions, where that lowers the peak of memory."""

from collections.abc import Container, Iterable

from dnnl.core.symbolic import example
from dnnl.graph.cluster import Cluster
from dnnl.graph.nodes import Node
from dnnl.graph.partitioner import Vertex


def freeing_first(vertices: Iterable[Vertex], stored: Container[Node]) -> list[Vertex]:
    """Of two primitives that share an input, the second may be the last to read a large tensor.

    So a weights' gradient frees the saved activation before the data's gradient is allocated.
    """
    order = list(vertices)
    last_reader = {tensor: each for each in order for tensor in each.cluster.sources()}
    for place in range(len(order) - 1):
        first, second = order[place : place + 2]
        are_primitives = first.cluster.primitive and second.cluster.primitive
        if not are_primitives or second in first.after or first.is_constant:
            continue
        own, others = set(second.cluster.sources()), set(first.cluster.sources())
        freed = _bytes(each for each in own - others if last_reader[each] is second)
        written = _written(second.cluster, stored)
        if own & others and written < min(freed, _written(first.cluster, stored)):
            order[place : place + 2] = second, first
            last_reader |= {each: first for each in own & others if last_reader[each] is second}
    return order


def _written(cluster: Cluster, stored: Container[Node]) -> int:
    assert cluster.primitive
    results = *cluster.primitive.results.values(), *(it.tensor for it in cluster.accesses("store"))
    return _bytes(each for each in set(results) if each in stored)


def _bytes(tensors: Iterable[Node]) -> int:
    return sum(example(each.nbytes) for each in tensors)
