"""The checker of `--conv` with the post-op `dw`.

The tensor between the two convolutions is rounded, so that an element near a tie may go either
way. The second's sums may be off by that much, times their weights.
"""

from functools import cached_property

import attrs
import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference import convolution as reference
from dnnl.engines.reference.fused_convolution import tensors_of_stages
from dnnl.engines.reference.rounding import narrow, widen
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.fused_convolution import FusedConvolutionOp
from dnnl.testing.bounds import Bounds
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.convolution import ConvolutionChecker
from dnnl.testing.values import Data


@checkers.of(FusedConvolutionOp)
class FusedConvolutionChecker(Checker[FusedConvolutionOp]):
    cancels = True

    def data(self) -> dict[int, Data]:
        return ConvolutionChecker(self.problem.stages[0].problem).data()

    @property
    def reference_attr(self) -> PrimitiveAttr:
        attr, last = self.problem.attr, Arg.ATTR_POST_OP_DW | Arg.DST
        scales = {arg: each for arg, each in attr.scales.items() if arg != last}
        return attrs.evolve(attr, post_ops=attr.post_ops[: self.problem.place + 1], scales=scales)

    @cached_property
    def _second(self) -> ConvolutionChecker:
        first, second = (ConvolutionChecker(stage.problem) for stage in self.problem.stages)
        first.inputs, second.inputs = tensors_of_stages(self.problem, self.inputs | self.outputs)
        between, doubts = first.inputs[Arg.DST], np.zeros(self.problem.dst.dims)
        for chunk, x in reference.before_post_ops(first.problem, first.inputs):
            bounds = first.bounds(Arg.DST, chunk, x)
            assert bounds is not None
            low, high = (widen(narrow(end, between.desc.data_type)) for end in bounds[:2])
            between.write(chunk, high)
            doubts[np.ix_(*chunk)] = high - low

        def read(arg: Arg, chunk: Chunk) -> Array:
            return doubts[np.ix_(*chunk)] if arg == Arg.SRC else np.abs(second.read(arg, chunk))

        second.error_from_inputs = second.largest_sum(read)
        return second

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        return self._second.bounds(arg, chunk, result)
