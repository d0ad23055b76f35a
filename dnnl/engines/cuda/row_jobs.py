"""Softmax and normalization as row jobs: a few values for each row, then a map that reads them."""

from collections.abc import Mapping
from typing import NamedTuple

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import Arg
from dnnl.core.layout import Dims
from dnnl.core.op import Op
from dnnl.engines.cuda.expressions import (
    Expression,
    Read,
    Reduced,
    apply,
    eltwise,
    finished,
    inputs_of,
    with_optional,
)
from dnnl.engines.cuda.jobs import Tensors
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp, NormOp
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp

# Keys that no argument has.
_FIRST_VALUE = 512
FIRST_PARTIALS = 768


class Step(NamedTuple):
    """Finds a value for each row, which later expressions read as `key`.

    With a `term`, that is combined along the row by `function`, and `value` has it as Reduced().
    If `key` is an argument, the value is stored there.
    """

    key: int
    value: Expression
    function: str = ""
    term: Expression | None = None


@attrs.frozen
class RowJob:
    """Runs the steps along `axis`, and stores `expression` at every element of `output`."""

    tensors: Tensors
    axis: int
    steps: tuple[Step, ...]
    expression: Expression
    arithmetic: DataType
    source: int  # the input whose order a pass that only reads follows
    output: int
    column_sums: Mapping[int, Expression]  # outputs that add up a term over all the rows

    @property
    def length(self) -> int:
        return self.tensors[self.output].dims[self.axis]

    @property
    def row_dims(self) -> Dims:
        dims = self.tensors[self.output].dims
        return (*dims[: self.axis], 1, *dims[self.axis + 1 :])

    @property
    def terms(self) -> list[Expression]:
        return [step.term for step in self.steps if step.term is not None]

    @property
    def inputs(self) -> list[int]:
        values = (step.value for step in self.steps)
        expressions = *self.terms, *values, self.expression, *self.column_sums.values()
        reads = (arg for each in expressions for arg in inputs_of(each) if arg in self.tensors)
        return list(dict.fromkeys(reads))

    @property
    def saved(self) -> list[int]:
        """The outputs that have a value for each row."""
        return [step.key for step in self.steps if step.key in self.tensors]


class _Program:
    """Collects the steps of a job. Each method gives the expression that reads the new value."""

    def __init__(self, problem: Op, axis: int, source: int) -> None:
        self._problem, self._axis, self._source = problem, axis, source
        self._steps: list[Step] = []

    def _add(self, value: Expression, function: str = "", term: Expression | None = None) -> Read:
        self._steps.append(Step(_FIRST_VALUE + len(self._steps), value, function, term))
        return Read(self._steps[-1].key)

    def let(self, value: Expression) -> Read:
        return self._add(value)

    def fold(self, function: str, term: Expression, value: Expression | None = None) -> Read:
        return self._add(value or Reduced(), function, term)

    def mean(self, term: Expression) -> Read:
        length = self._problem.tensors[self._source].dims[self._axis]
        return self.fold("add", term, apply("div", Reduced(), float(length)))

    def save(self, arg: int, value: Expression) -> None:
        if arg in self._problem.outputs:
            self._steps.append(Step(arg, value))

    def job(self, result: Expression, sums: Mapping[int, Expression] | None = None) -> RowJob:
        problem = self._problem
        return RowJob(
            problem.tensors,
            self._axis,
            tuple(self._steps),
            finished(result, problem.attr, problem.tensors),
            problem.float_arithmetic,
            self._source,
            problem.outputs[0],
            {arg: term for arg, term in (sums or {}).items() if arg in problem.outputs},
        )


def _exp(x: Expression, result_type: DataType) -> Expression:
    """A narrow result cannot show the last bits of an f32, and leaves less time to find them."""
    return eltwise("quick_exp" if ITEM_SIZES[result_type] < 4 else "exp", x)


def softmax_forward_job(problem: SoftmaxForwardOp) -> RowJob:
    program, x = _Program(problem, problem.axis, Arg.SRC), Read(Arg.SRC)
    below_top = apply("sub", x, program.fold("max", x))
    weight = _exp(below_top, problem.dst.data_type)
    if problem.is_log:
        log_total = program.fold("add", weight, eltwise("log", Reduced()))
        return program.job(apply("sub", below_top, log_total))
    share = program.fold("add", weight, apply("div", 1.0, Reduced()))
    return program.job(apply("mul", weight, share))


def softmax_backward_job(problem: SoftmaxBackwardOp) -> RowJob:
    program = _Program(problem, problem.axis, Arg.DIFF_DST)
    y, dy = Read(Arg.DST), Read(Arg.DIFF_DST)
    if problem.is_log:
        spread = apply("mul", _exp(y, problem.diff_src.data_type), program.fold("add", dy))
        return program.job(apply("sub", dy, spread))
    return program.job(apply("mul", y, apply("sub", dy, program.fold("add", apply("mul", dy, y)))))


def _inverse_deviation(program: _Program, problem: NormOp, variance: Expression) -> Read:
    # Backward's long-lived blocks wait for this on every row, and exact rounding costs them 8%.
    function = "quick_rsqrt" if isinstance(problem, NormBackwardOp) else "rsqrt"
    return program.let(eltwise(function, apply("add", variance, problem.epsilon)))


def _given_statistics(program: _Program, problem: NormOp) -> tuple[Expression, Read]:
    """The centred source, and the factor that normalizes it."""
    centred = with_optional("sub", Read(Arg.SRC), Arg.MEAN, problem.tensors)
    return centred, _inverse_deviation(program, problem, Read(Arg.VARIANCE))


def _own_statistics(program: _Program, problem: NormOp) -> tuple[Expression, Read]:
    """Likewise. The variance is taken about the mean, so a large mean cannot cancel its digits."""
    centred: Expression = Read(Arg.SRC)
    if problem.is_centred:
        mean: Expression = program.mean(centred)
        centred = apply("sub", centred, mean)
        if ITEM_SIZES[problem.src.data_type] == ITEM_SIZES[problem.float_arithmetic]:
            # The mean's own rounding is then as large as the steps between the elements.
            residual = program.mean(centred)
            centred, mean = apply("sub", centred, residual), apply("refined", mean, residual)
        program.save(Arg.MEAN, mean)
    variance = program.mean(eltwise("square", centred))
    program.save(Arg.VARIANCE, variance)
    return centred, _inverse_deviation(program, problem, variance)


def norm_forward_job(problem: NormForwardOp) -> RowJob:
    program = _Program(problem, problem.axis, Arg.SRC)
    statistics = _given_statistics if problem.has_global_stats else _own_statistics
    y = with_optional(
        "mul", apply("mul", *statistics(program, problem)), Arg.SCALE, problem.tensors
    )
    return program.job(with_optional("add", y, Arg.SHIFT, problem.tensors))


def norm_backward_job(problem: NormBackwardOp) -> RowJob:
    program, dy = _Program(problem, problem.axis, Arg.DIFF_DST), Read(Arg.DIFF_DST)
    centred, factor = _given_statistics(program, problem)
    normalized = apply("mul", centred, factor)
    dx = gradient = with_optional("mul", dy, Arg.SCALE, problem.tensors)
    if not problem.has_global_stats:
        by_variance = program.mean(apply("mul", gradient, normalized))
        dx = apply("sub", dx, apply("mul", normalized, by_variance))
        dx = apply("sub", dx, program.mean(gradient)) if problem.is_centred else dx
    sums: dict[int, Expression] = {Arg.DIFF_SCALE: apply("mul", dy, normalized), Arg.DIFF_SHIFT: dy}
    return program.job(apply("mul", dx, factor), sums)
