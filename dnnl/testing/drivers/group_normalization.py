"""`--gnorm`."""

import random
from typing import Any

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.core.layout import Dims
from dnnl.engines.reference.group_normalization import grouped
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.group_normalization import GroupNormBackwardOp, GroupNormForwardOp, GroupNormOp
from dnnl.runtime.engine import Engine
from dnnl.testing.bounds import Bounds
from dnnl.testing.channel_norm_case import ChannelNormCase
from dnnl.testing.checker import Checker, ForwardPass, checkers
from dnnl.testing.normalization import NormBackwardChecker, NormForwardChecker
from dnnl.testing.values import Values


class GroupNormCase(ChannelNormCase, ops=(GroupNormForwardOp, GroupNormBackwardOp)):
    usage = (
        "--gnorm --dir=FWD_D --dt=f32 --tag=abx --strides=: --stat_dt= --ss_dt= --flags="
        " --inplace=false --mb=0 gGmbNicCidDihHiwWepsE"
    )
    examples = (
        "--flags=CH --tag=axb --attr-post-ops=add:f32:per_oc g2mb2ic8ih2iw3",
        "--dir=BWD_DW --flags=CH --dt=f16 --inplace=true g2mb3ic4iw6",
    )
    common = (
        "--dir=FWD_I,FWD_D,BWD_DW --dt={dt} --ss_dt={dt} --tag=abx,axb --flags=CH g32ic256iw{n}",
    )
    samples = {"flags": ",C,H,CH,CH,CH,GCH", "stat_dt": ",,,f64", "ss_dt": ",,,bf16"}
    keys = ("g",)

    @property
    def shapes_text(self) -> str:
        return f"g{self.shapes[1][0]}{super().shapes_text}"

    def parameters(self, engine: Engine) -> dict[str, Any]:
        return super().parameters(engine) | {"groups": self.shapes[1][0]}

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        shapes = super().random_shapes(draw, dims, axis)
        return [*shapes, (draw.choice([n for n in range(1, dims[1] + 1) if dims[1] % n == 0]),)]


@checkers.of(GroupNormForwardOp, GroupNormBackwardOp)
class GroupNormChecker(Checker[GroupNormOp]):
    """The other normalizations' checkers, given tensors whose channels are split into groups."""

    rounds_dyadic_data = cancels = True

    def __init__(self, problem: GroupNormOp) -> None:
        super().__init__(problem)
        is_forward = isinstance(problem, GroupNormForwardOp)
        self._split = (NormForwardChecker if is_forward else NormBackwardChecker)(problem)

    def data(self) -> dict[int, Values]:
        return self._split.data()

    def dyadic_data(self) -> dict[int, Values]:
        return self._split.dyadic_data()

    def forward_pass(self) -> ForwardPass | None:
        return self._split.forward_pass()

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        problem, split = self.problem, self._split
        split.inputs = {each: grouped(problem, each, it) for each, it in self.inputs.items()}
        split.peaks = self.peaks
        chunk = grouped(problem, arg, self.inputs[Arg.SRC]).split(chunk)
        *arrays, in_f32 = split.bounds(arg, chunk, result.reshape([*map(len, chunk)]))
        low, high, may_be_nan = (np.reshape(each, result.shape) for each in arrays)
        return Bounds(low, high, may_be_nan, bool(in_f32))
