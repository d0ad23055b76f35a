"""`--eltwise`."""

from functools import partial
from typing import Any

import numpy as np

from dnnl.core import post_ops
from dnnl.core.data_type import INTEGERS, Array, DataType
from dnnl.core.enums import Arg, forward_function
from dnnl.core.errors import InvalidArgumentsError
from dnnl.engines.reference.functions import GRADIENTS
from dnnl.engines.reference.post_ops import apply_eltwise
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp
from dnnl.runtime.engine import Engine
from dnnl.testing import values
from dnnl.testing.bounds import Bounds, roundings_in, smallest_normal, unit
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.epilogue import after_post_ops
from dnnl.testing.errors import Skipped
from dnnl.testing.values import Values

_GATED = {"gelu_erf", "gelu_tanh", "mish", "swish"}  # x times a gate
_FLOAT_PEAK = 8.0  # past it most functions are flat or overflow


class EltwiseCase(Case, ops=(EltwiseForwardOp, EltwiseBackwardOp)):
    usage = (
        "--eltwise --dir=FWD_D --dt=f32 --tag=abx --strides=: --alg=relu --alpha=0 --beta=0 --mb=0"
        " --inplace=false DIMS"
    )
    examples = (
        "--alg=mish --dt=bf16 --tag=aBx4b --attr-post-ops=sum --inplace=true 2x5x3",
        "--alg=tanh --attr-post-ops=select:f16.per_oc,select:s8:1+relu 9x7",
        "--dir=BWD_D --alg=clip_v2_dst,gelu_erf --alpha=0.1 --beta=0.7 --dt=bf16 3x7",
    )
    common = (
        "--dt={dt} --alg=relu,logistic,tanh,exp {m}x{n}",
        "--dir=FWD_D,BWD_D --dt={dt} --alg=gelu_erf,gelu_tanh {m}x{n}",
        "--dir=FWD_D,BWD_D --dt={dt} --alg=swish --alpha=1 {m}x{n}",
    )

    def parameters(self, engine: Engine) -> dict[str, Any]:
        try:
            post_ops.Eltwise(self["alg"], self["alpha"], self["beta"])
        except InvalidArgumentsError:  # lists cross every algorithm with every parameter
            raise Skipped("invalid: alpha or beta does not suit the algorithm") from None
        return super().parameters(engine)


def _within_domain(function: post_ops.Eltwise, data_type: DataType) -> values.Draw:
    name, is_integer = forward_function(function.algorithm), data_type in INTEGERS
    least, peak = (1, values.usual_peak(data_type)) if is_integer else (1 / 64, _FLOAT_PEAK)
    if name in ("log", "sqrt") or (name == "pow" and (function.beta or 0) % 1):
        return values.between(least, peak)
    if name == "pow":
        return values.signed(least, peak)
    spread = values.mixed(values.signed(0, peak), values.signed(0, 2), 1 / 2)
    # Branches meet at zero and at a clip's bounds, and `round` has ties.
    bounds = (each for each in post_ops.parameters_of(function) if abs(each) <= peak)
    return values.mixed(spread, values.among(0, 0.5, -1.5, 2.5, *bounds), 1 / 8)


@checkers.of(EltwiseForwardOp)
class EltwiseForwardChecker(Checker[EltwiseForwardOp]):
    rounds_dyadic_data = cancels = True

    def data(self) -> dict[int, Values]:
        return {Arg.SRC: Values(_within_domain(self.problem.function, self.problem.src.data_type))}

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        function, src = self.problem.function, self.around(self.read(Arg.SRC, chunk), 0)
        bounds = src.through(partial(apply_eltwise, function), roundings_in(function))
        return after_post_ops(self, bounds, chunk)


@checkers.of(EltwiseBackwardOp)
class EltwiseBackwardChecker(Checker[EltwiseBackwardOp]):
    rounds_dyadic_data = cancels = True

    def data(self) -> dict[int, Values]:
        function = self.problem.function
        src = _within_domain(function, self.problem.data.data_type)
        return {
            Arg.SRC: Values(src),
            Arg.DST: Values(lambda random, count: apply_eltwise(function, src(random, count))),
        }

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        problem, function = self.problem, self.problem.function
        if not (roundings := roundings_in(function)):
            return self.around(result, 0)
        x, dy = self.read(problem.data_arg, chunk), self.read(Arg.DIFF_DST, chunk)
        gradient = GRADIENTS[function.algorithm.removeprefix("eltwise_")]
        # As forward, the roundings amount to an error in the input and one in the result. There
        # are twice as many, since a slope may be the square of a function.
        nudge, least = 2 * roundings * unit(self.in_f32), smallest_normal(self.in_f32)
        nudged = [gradient(dy, x * (1 + step), *problem.parameters) for step in (-nudge, nudge)]
        size = np.abs(result)
        if forward_function(function.algorithm) in _GATED:
            # The slope is gate + x gate', whose terms cancel. x also magnifies a subnormal gate'.
            gate = np.where(x == 0, 1, apply_eltwise(function, x) / x)
            size += np.abs(dy) * (2 * gate + least * (1 + np.abs(x)) ** 3)
        error = 2 * roundings * (size + least * (size != 0))
        return Bounds.spanning([result, *nudged], self.in_f32).widened(error)
