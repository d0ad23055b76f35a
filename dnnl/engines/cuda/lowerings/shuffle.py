"""Shuffle: a copy, with the axis split in two and each side indexing the halves its own way."""

from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.ir.operands import AffineIndex, IndexMap
from dnnl.ir.values import Value
from dnnl.primitives.shuffle import ShuffleBackwardOp, ShuffleForwardOp, ShuffleOp


def _lower(problem: ShuffleOp, args: Arguments) -> dict[int, Value]:
    dims, axis, (rows, columns) = problem.data.dims, problem.axis, problem.matrix
    for arg, split in ((problem.source, (columns, 1)), (problem.outputs[0], (1, rows))):
        indices = []
        for dim in range(len(dims)):
            steps = [int(each == dim) for each in range(len(dims))]
            steps[axis : axis + 1] = split if dim == axis else (0, 0)
            indices.append(AffineIndex(tuple(steps)))
        args.index(arg, IndexMap((*dims[:axis], rows, columns, *dims[axis + 1 :]), indices))
    return {problem.outputs[0]: args.load(problem.source)}


implementations[ShuffleForwardOp] = implementations[ShuffleBackwardOp] = scheduled(
    _lower, POINTWISE
)
