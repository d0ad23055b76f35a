"""`--reduction`."""

import math
from typing import Any

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, Array, DataType
from dnnl.core.enums import Arg, forward_function
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.reduction import ReductionOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, values
from dnnl.testing.bounds import FUNCTION_ROUNDINGS, Bounds, roundings_in_sum
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.epilogue import after_post_ops
from dnnl.testing.errors import Skipped
from dnnl.testing.logged import LoggedProblem
from dnnl.testing.values import Values

_algorithm = options.algorithm("reduction")
_TELLING_ELEMENTS = 4  # in each result, on average: candidates to win, or factors other than ±1
_SAFE_TOTAL = 2.0**60  # within 64-bit integers and f32


class ReductionCase(Case, ops=(ReductionOp,)):
    usage = (
        "--reduction --sdt=f32 --ddt=f32 --stag=abx --dtag=any --strides=: --alg=sum --p=1 --eps=0"
        " SRC_DIMS:DST_DIMS"
    )
    examples = (
        "--alg=max,mul --sdt=bf16 5x60x3:5x1x3",
        "--alg=max --sdt=s64 --ddt=s64 5x60x3:5x1x3",
        "--alg=mean --sdt=u8 --ddt=u8 5x61x3:5x1x3",
        "--alg=norm_lp_sum --p=2.5 --eps=1 --sdt=f64 --ddt=f64 5x60x3:5x1x3",
        "--attr-post-ops=sum:2+gelu_erf+add:f16:per_dim_0+prelu:5 5x60x3:5x1x3",
    )
    common = (
        "--sdt={dt} --ddt={dt} --alg=sum,mean,max {m}x{n}:{m}x1",
        "--sdt={dt} --ddt={dt} --alg=sum,mean {m}x{n}:1x{n}",
        "--sdt={dt} --ddt={dt} --alg=sum,mean,max {m}x{n}:1x1",
    )
    parsers = {
        "strides": options.strides_list(2),
        "alg": lambda text: None if text == "dynamic_quantize" else _algorithm(text),
    }
    samples = {"alg": "sum,sum,sum,max,min,mul,mean,norm_lp_max,norm_lp_power_p_sum", "p": "2"}

    def parameters(self, engine: Engine) -> dict[str, Any]:
        if self["alg"] is None:
            raise options.not_offered("dynamic quantization")
        if "norm" in self["alg"] and self["p"] < 1:
            raise Skipped("invalid: a norm with p below 1")
        return super().parameters(engine)

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        texts = super().spell_parameters(logged)
        return texts if "norm" in texts["alg"] else texts | {"p": "", "eps": ""}


@checkers.of(ReductionOp)
class ReductionChecker(Checker[ReductionOp]):
    cancels = True

    @property
    def function(self) -> str:
        return forward_function(self.problem.algorithm)

    @property
    def length(self) -> int:
        return max(self.problem.length, 1)

    @property
    def rounds_dyadic_data(self) -> bool:
        return self.problem.is_norm or self.function == "mean"

    def dyadic_data(self) -> dict[int, Values]:
        # Each factor may change a product's sign, and too few double it to let it overflow.
        factors = Values(values.among(1, -1), values.among(2, -2), 1 / (self.length + 1))
        return {Arg.SRC: factors} if self.function == "mul" else {}

    def data(self) -> dict[int, Values]:
        return {Arg.SRC: self._src_values(self.problem.src.data_type, self.problem.dst.data_type)}

    def _src_values(self, src_type: DataType, dst_type: DataType) -> Values:
        room = min(values.room_in(self.problem), _SAFE_TOTAL)
        peak, rate = min(room, values.usual_peak(src_type)), min(_TELLING_ELEMENTS / self.length, 1)
        if self.function in ("max", "min"):
            # Most elements lose, and are on the side of zero where stray padding would win.
            middle = peak / 2 if src_type is DataType.u8 else 0
            half = (peak - middle) * (1 if self.function == "max" else -1)
            losers = values.between(middle - half, middle - half * 0.75)
            return Values(losers, values.between(middle - half * 0.75, middle + half / 2), rate)
        if self.function == "mul":
            return Values(values.among(1, -1), values.signed(0.6, 2.9), rate)
        if self.function == "mean":
            peak = min(peak, _SAFE_TOTAL / self.length)
            # A growing total exposes a sum that is not blocked, but a short float would then
            # round every mean to the same value.
            drifts = dst_type in INTEGERS or ITEM_SIZES[dst_type] >= 4
            return Values(values.between(-peak / 4 if drifts else -peak, peak))
        if not self.problem.is_norm:
            return values.terms(src_type, self.length, room)
        total = room if "power_p" in self.function else room ** min(self.problem.p, 4)
        return values.terms(src_type, self.length, min(total, _SAFE_TOTAL), power=self.problem.p)

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        in_integers = self.problem.is_exact and self.function != "mean"
        is_exact = self.function in ("max", "min") or in_integers
        if is_exact and not self.has_arithmetic:
            return None
        error = 0 if is_exact else self._error(np.abs(result))
        return after_post_ops(self, self.around(result, error), chunk)

    def _error(self, size: Array) -> Array:
        roundings = roundings_in_sum(self.length)
        if self.problem.is_norm:
            return (roundings + 4 * FUNCTION_ROUNDINGS) * size
        if self.function == "mul":
            return min(self.length, 8 * _TELLING_ELEMENTS) * size  # ±1 does not round
        # Terms of both signs cancel, so partial sums wander as far as a random walk does.
        reach = math.sqrt(self.length) * self.peaks[Arg.SRC]
        return roundings * (size + (reach / self.length if self.function == "mean" else reach))
