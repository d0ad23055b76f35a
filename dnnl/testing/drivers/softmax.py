"""`--softmax`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dnnl.core.data_type import Array, DataType
from dnnl.core.enums import Algorithm, Arg
from dnnl.core.fields import TensorField
from dnnl.core.memory_desc import MemoryDesc, dense_like
from dnnl.engines.reference.rows import Rows
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, values
from dnnl.testing.bounds import FUNCTION_ROUNDINGS, Bounds, roundings_in_sum
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, ForwardPass, checkers, for_rows
from dnnl.testing.epilogue import finished
from dnnl.testing.logged import LoggedProblem
from dnnl.testing.values import Values

_ALGORITHMS = {
    **dict.fromkeys(("softmax", "softmax_accurate"), Algorithm.softmax_accurate),
    **dict.fromkeys(("logsoftmax", "softmax_log"), Algorithm.softmax_log),
    **dict.fromkeys(("softmax_inf_as_zero", "softmax_accurate_inf_as_zero")),
}
_LEADERS = 4  # in each row, on average: elements well above the rest


class SoftmaxCase(Case, ops=(SoftmaxForwardOp, SoftmaxBackwardOp)):
    """Backward, src's options describe diff_src, and a second entry of dst's describes diff_dst."""

    usage = (
        "--softmax --dir=FWD_D --sdt=f32 --ddt=f32 --stag=abx --dtag=any --strides=: --alg=softmax"
        " --axis=1 --mb=0 --inplace=false DIMS"
    )
    examples = (
        "--alg=logsoftmax --attr-post-ops=relu:0.1 --attr-scales=dst:0 2x7x2",
        "--dir=FWD_I,BWD_D --sdt=f16 --axis=0 7x3",
    )
    common = ("--dir=FWD_D,BWD_D --sdt={dt} --ddt={dt} --alg=softmax,logsoftmax {m}x{n}",)
    parsers = {"alg": lambda text: _ALGORITHMS[options.one_of(_ALGORITHMS)(text)]}
    samples = {"alg": "softmax,logsoftmax"}

    def entries(self, name: str, fields: Sequence[TensorField]) -> list[Any]:
        found = super().entries(name, fields)
        if name == "dtag" and found[0] == "any" and self.op is SoftmaxBackwardOp:
            (found[0],) = self["stag"]  # as the forward pass resolved it
        return found

    def parameters(self, engine: Engine) -> dict[str, Any]:
        if self["alg"] is None:
            raise options.not_offered("softmax_inf_as_zero")
        return super().parameters(engine)

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        texts, names = (
            super().spell_parameters(logged),
            {"accurate": "softmax", "log": "logsoftmax"},
        )
        return texts | {"alg": names.get(texts["alg"], f"softmax_{texts['alg']}")}


def _exp_roundings(x: Array | float) -> Array:
    """exp(x) is good to 6 + 2|x| ulp, since the rounding of x counts |x| times."""
    return np.asarray(12 + 4 * np.abs(x))


def _logits(desc: MemoryDesc, axis: int, top: float) -> Values:
    top = 16 - top if desc.data_type is DataType.u8 else top
    common = values.between(top - 12, top - 6)
    if desc.data_type in ("f64", "f32", "f16", "bf16"):  # some are masked
        common = values.mixed(common, values.among(-math.inf), 1 / 32)
    rate = _LEADERS / max(desc.dims[axis], 2 * _LEADERS)
    return Values(common, values.between(top - 6, top), rate)


@checkers.of(SoftmaxForwardOp)
class SoftmaxForwardChecker(Checker[SoftmaxForwardOp]):
    rounds_dyadic_data = True

    @property
    def cancels(self) -> bool:
        return self.problem.is_log

    def data(self) -> dict[int, Values]:
        # So far below zero that exp needs the maximum taken off, and stray padding would win.
        top = 0 if self.problem.src.data_type.startswith("f8") else -110
        return {Arg.SRC: _logits(self.problem.src, self.problem.axis, top)}

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        length = self.problem.src.dims[self.problem.axis]
        # Weighted by their size, the terms lie at most log n below the maximum. A term may be
        # taken against a part's own maximum, and then rescaled by a second exp.
        in_total = roundings_in_sum(length) + _exp_roundings(math.log(length)) + _exp_roundings(0)
        if self.problem.is_log:
            error = in_total + FUNCTION_ROUNDINGS * math.log(length) + 2 * np.abs(result)
        else:  # x - max is at least log y
            own = _exp_roundings(np.log(np.where(result > 0, result, 1))) + _exp_roundings(0)
            error = result * (in_total + own + 2)
        return finished(self, result, error, chunk)


@checkers.of(SoftmaxBackwardOp)
class SoftmaxBackwardChecker(Checker[SoftmaxBackwardOp]):
    rounds_dyadic_data = cancels = True

    def data(self) -> dict[int, Values]:
        return {Arg.DST: _logits(self.problem.dst, self.problem.axis, top=0)}

    def forward_pass(self) -> ForwardPass:
        descs = dict.fromkeys(("src_desc", "dst_desc"), dense_like(self.problem.dst))
        forward = SoftmaxForwardOp(**self.problem.given | descs, prop_kind="forward")
        return ForwardPass(forward, dict.fromkeys(forward.tensors, Arg.DST))

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        """diff_src is the difference of a term and a probability times the row's total."""
        axis, y = self.problem.axis, self.read(Arg.DST, chunk)
        rows = Rows.through(chunk, self.problem.dst.dims, (axis,))
        total, in_total = self._total(rows)
        probability = np.exp(y) if self.problem.is_log else np.abs(y)
        own = _exp_roundings(np.where(probability > 0, y, 0)) if self.problem.is_log else 0
        error = probability * (in_total + (own + 2) * total) + 2 * np.abs(self._terms(chunk))
        return self.around(result, error)

    def _terms(self, chunk: Chunk) -> Array:
        dy = self.read(Arg.DIFF_DST, chunk)
        return dy if self.problem.is_log else dy * self.read(Arg.DST, chunk)

    @for_rows
    def _total(self, rows: Rows) -> tuple[Array, Array]:
        """Its size, and its error."""
        total = np.abs(rows.total(lambda chunk, _: self._terms(chunk)))
        walk = np.sqrt(rows.total(lambda chunk, _: self._terms(chunk) ** 2))
        return total, roundings_in_sum(rows.length) * (total + walk)
