"""The data that attention is tested on, and the error that its results may have."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from dnnl.core.data_type import MANTISSA_BITS, SMALLEST_NORMALS, Array, DataType
from dnnl.core.enums import Arg
from dnnl.engines.reference import sdpa as reference
from dnnl.engines.reference.sdpa import Heads, of_rows, transposed
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.sdpa import SdpaBackwardOp, SdpaForwardOp, SdpaOp
from dnnl.testing import values
from dnnl.testing.bounds import FUNCTION_ROUNDINGS, Bounds, roundings_in_sum, smallest_normal, unit
from dnnl.testing.checker import Checker, ForwardPass
from dnnl.testing.values import Data, Derived, Values

_SPREAD = 2  # the scores' standard deviation: a few keys dominate a row, so a wrong one shows
_FACTORS = Arg.QUERIES, Arg.KEYS, Arg.VALUES


class SdpaChecker(Checker[SdpaOp]):
    """Errors count roundings of the arithmetic type."""

    narrows = True

    def data(self) -> dict[int, Data]:
        problem = self.problem
        spread = abs(problem.scale) * math.sqrt(problem.query.dims[3]) / 3  # of values up to 1
        peak = min(math.sqrt(_SPREAD / spread), values.SMALL_PEAK) if spread else 1
        found: dict[int, Data] = dict.fromkeys(_FACTORS[:2], Values(values.signed(0, peak)))
        if problem.mask and problem.mask.data_type is DataType.u8:
            found[Arg.ATTN_MASK] = Values(values.among(0, 1, 2, 1))
        elif problem.mask:
            lowest = -64 if problem.mask.data_type is DataType.f8_e4m3 else -math.inf
            found[Arg.ATTN_MASK] = Values(values.signed(0, _SPREAD), values.among(lowest), 1 / 4)
        return found | {Arg.DIFF_DST: Values(values.signed(0, 1))}

    def dyadic_data(self) -> dict[int, Data]:
        """Nothing is exact anyway."""
        results = {arg: Derived(partial(self._result, arg)) for arg in (Arg.DST, Arg.WORKSPACE)}
        return self.data() | results

    def _result(self, wanted: int, _: object) -> Iterator[tuple[Chunk, Array]]:
        with np.errstate(all="ignore"):
            results = list(reference.forward(self.problem, self.inputs))
        return ((chunk, x) for arg, chunk, x in results if arg == wanted and x.size)

    def forward_pass(self) -> ForwardPass | None:
        if not isinstance(self.problem, SdpaBackwardOp):
            return None
        forward = SdpaForwardOp(prop_kind="forward", **self.problem.given)
        return ForwardPass(forward, {arg: arg for arg in forward.tensors})

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        error = self._errors[arg][tuple(slice(each.start, each.stop) for each in chunk)]
        return self.around(result, error)

    @cached_property
    def _errors(self) -> dict[int, Array]:
        problem = self.problem
        errors = {arg: np.zeros(problem.tensors[arg].dims) for arg in problem.outputs}
        if isinstance(problem, SdpaBackwardOp):
            results = reference.backward(problem, self.inputs, self._term_errors, np.abs)
        else:
            results = self._forward_errors()
        for arg, chunk, error in (each for each in results if each[0] in errors):
            errors[arg][tuple(slice(each.start, each.stop) for each in chunk)] = error
        return errors

    @cached_property
    def _narrowing(self) -> tuple[float, float]:
        """Tensor cores take weights in the inputs' 16 bits: the relative error, and the least."""
        types = {self.problem.tensors[arg].data_type for arg in _FACTORS}
        if types not in ({DataType.f16}, {DataType.bf16}) or not self.in_f32:
            return 0, smallest_normal(self.in_f32) / unit(self.in_f32)
        relative = 2.0 ** -(MANTISSA_BITS[data_type := types.pop()] + 1) / unit(True)
        return relative, max(relative * SMALLEST_NORMALS[data_type], 2.0**-100)

    def _weight_errors(self, heads: Heads, rows: Chunk, scores: Array, offset: Array) -> Array:
        """The relative errors of exp(scores - offset)."""
        products = np.abs(heads.read(Arg.QUERIES, rows)) @ transposed(np.abs(heads.key))
        in_sum = abs(self.problem.scale) * products * roundings_in_sum(heads.key.shape[-1])
        sizes = np.nan_to_num(np.abs(scores) + np.abs(offset), posinf=0)
        return np.asarray(in_sum + 4 * sizes + 2 * FUNCTION_ROUNDINGS)

    def _forward_errors(self) -> reference.Results:
        relative, least = self._narrowing
        for heads in Heads.of(self.problem, self.inputs):
            value = np.abs(heads.value)
            for rows in heads.row_chunks():
                p, lse = reference.softmax(scores := heads.scores(rows))
                own = self._weight_errors(heads, rows, scores, lse)
                of_sum = (p * own).sum(-1, keepdims=True) + roundings_in_sum(p.shape[-1])
                errors = p * (own + 2 * of_sum + relative) + least * (scores > -np.inf)
                yield Arg.DST, *of_rows(rows, errors @ value)
                yield Arg.WORKSPACE, *of_rows(rows, of_sum + relative)

    def _term_errors(self, heads: Heads, rows: Chunk) -> tuple[Array, Array]:
        """Of `score_gradients`, with each term's share in the roundings of the sums over it."""
        (relative, least), problem = self._narrowing, self.problem
        p, ds = reference.score_gradients(heads, rows)
        scores, dy = heads.scores(rows), np.abs(heads.read(Arg.DIFF_DST, rows))
        own = self._weight_errors(heads, rows, scores, heads.read(Arg.WORKSPACE, rows))
        own += roundings_in_sum(math.prod(problem.scores.dims)) + relative
        of_mean = (dy * np.abs(heads.read(Arg.DST, rows))).sum(-1, keepdims=True)
        sizes = dy @ transposed(np.abs(heads.value)) + of_mean
        floor = least * (scores > -np.inf)
        # The gradient may be rounded with the scale in it, or come from a rounded probability.
        underflow = floor * (sizes + 1 / (min(abs(problem.scale), 1) or 1))
        cancelling = p * sizes * roundings_in_sum(dy.shape[-1])
        return p * own + floor, np.abs(ds) * (own + relative) + cancelling + underflow
