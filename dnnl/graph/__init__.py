"""oneDNN's graph API: operations joined by tensor ids, cut into partitions that run fused.

The submodules are private.
"""

from dnnl.graph.api.compiled import CompiledPartition
from dnnl.graph.api.graph import Graph
from dnnl.graph.api.logical_tensor import UNKNOWN_DIM, LogicalTensor
from dnnl.graph.api.op import Op
from dnnl.graph.api.partition import Partition
from dnnl.graph.api.tensor import Tensor

__all__ = [
    "UNKNOWN_DIM",
    "CompiledPartition",
    "Graph",
    "LogicalTensor",
    "Op",
    "Partition",
    "Tensor",
]

for _class in (CompiledPartition, Graph, LogicalTensor, Op, Partition, Tensor):
    _class.__module__ = __name__
