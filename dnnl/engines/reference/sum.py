"""Sum."""

from functools import reduce

import numpy as np

from dnnl.core.data_type import INTEGERS
from dnnl.core.enums import Arg
from dnnl.engines.reference.tensor import Tensors, boxes, whole
from dnnl.primitives.sum import SumProblem


def sum_inputs(problem: SumProblem, tensors: Tensors) -> None:
    srcs = [tensors[Arg.MULTIPLE_SRC + index] for index in range(len(problem.srcs))]
    for box in boxes(whole(problem.dst.dims)):
        if problem.arithmetic in INTEGERS:
            terms = [src.read(box) for src in srcs]
        else:
            terms = [s * src.read_float(box) for s, src in zip(problem.scales, srcs, strict=True)]
        tensors[Arg.DST].write(box, reduce(np.add, terms))
