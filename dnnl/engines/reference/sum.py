"""Sum."""

from functools import reduce

import numpy as np

from dnnl.core.data_type import INTEGERS
from dnnl.core.enums import Arg
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensors, chunks, whole
from dnnl.primitives.sum import SumOp


@routines.of(SumOp)
def sum_inputs(problem: SumOp, tensors: Tensors) -> None:
    srcs = [tensors[Arg.MULTIPLE_SRC + index] for index in range(len(problem.srcs))]
    for chunk in chunks(whole(problem.dst.dims)):
        if problem.arithmetic in INTEGERS:
            terms = [src.read(chunk) for src in srcs]
        else:
            terms = [s * src.read_float(chunk) for s, src in zip(problem.scales, srcs, strict=True)]
        tensors[Arg.DST].write(chunk, reduce(np.add, terms))
