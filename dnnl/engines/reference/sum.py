"""Sum."""

from functools import reduce

import numpy as np

from dnnl.core.data_type import INTEGERS
from dnnl.core.enums import Arg
from dnnl.engines.reference.integers import recovered
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensors, chunks, whole
from dnnl.primitives.sum import SumOp


@routines.of(SumOp)
def sum_inputs(problem: SumOp, tensors: Tensors) -> None:
    srcs = [tensors[Arg.MULTIPLE_SRC + index] for index in range(len(problem.srcs))]
    for chunk in chunks(whole(problem.dst.dims)):
        pairs = zip(problem.scales, srcs, strict=True)
        total = reduce(np.add, (scale * src.read_float(chunk) for scale, src in pairs))
        if problem.arithmetic in INTEGERS:
            exact = reduce(np.add, (src.read(chunk) for src in srcs))
            total = recovered(exact, total, problem.dst.data_type)
        tensors[Arg.DST].write(chunk, total)
