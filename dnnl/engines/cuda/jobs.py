"""Primitives as jobs for the two simple kernel families: a map, or a reduction."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial, reduce

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType, exact_arithmetic
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.expressions import (
    Expression,
    IsSet,
    Read,
    ReadSum,
    Reduced,
    activated,
    apply,
    eltwise,
    finished,
    with_optional,
    with_post_ops,
)
from dnnl.primitives.binary import BinaryOp
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp
from dnnl.primitives.reduction import ReductionOp
from dnnl.primitives.reorder import ReorderOp
from dnnl.primitives.sum import SumOp

Tensors = Mapping[int, MemoryDesc]


@attrs.frozen
class MapJob:
    """Stores `expression` at every element of the tensor `output`."""

    tensors: Tensors
    expression: Expression
    arithmetic: DataType
    output: int = Arg.DST


@attrs.frozen
class ReduceJob:
    """Combines `term` along the dims where `output` is 1, and stores `epilogue` of the result."""

    tensors: Tensors
    function: str
    term: Expression
    epilogue: Expression
    partial_type: DataType  # of terms, and of a thread's running value
    total_type: DataType  # of values that join threads
    epilogue_type: DataType
    output: int = Arg.DST
    # An argument that gets a value for every element, and its function of the term's operands.
    side: tuple[int, str] | None = None
    kept_inputs: tuple[int, ...] = ()  # a last operand of the term that has the dims of `output`
    deterministic: bool = False
    lead: int = Arg.SRC  # the tensor whose order the kernel follows

    @property
    def dims(self) -> Dims:
        return self.tensors[self.lead].dims


def reorder_job(problem: ReorderOp) -> MapJob:
    given = problem.tensors
    x = with_optional("sub", Read(Arg.SRC), Arg.ATTR_ZERO_POINTS | Arg.SRC, given)
    x = finished(x, problem.attr, given)
    x = with_optional("add", x, Arg.ATTR_ZERO_POINTS | Arg.DST, given)
    if problem.only_converts:
        return MapJob(problem.tensors, x, problem.src.data_type)
    return MapJob(
        problem.tensors, x, DataType.s64 if problem.is_exact else problem.float_arithmetic
    )


def sum_job(problem: SumOp) -> MapJob:
    terms: list[Expression] = [
        apply("mul", Read(arg), scale) if problem.is_scaled else Read(arg)
        for arg, scale in enumerate(problem.scales, Arg.MULTIPLE_SRC)
    ]
    return MapJob(problem.tensors, reduce(partial(apply, "add"), terms), problem.arithmetic)


def looped_sum_job(problem: SumOp) -> MapJob:
    """A loop over the inputs of each descriptor, so that their number compiles nothing."""
    groups: dict[MemoryDesc, dict[int, float]] = defaultdict(dict)
    for index, (src, scale) in enumerate(zip(problem.srcs, problem.scales, strict=True)):
        groups[src][Arg.MULTIPLE_SRC + index] = scale
    terms: list[Expression] = [ReadSum(tuple(g), tuple(g.values())) for g in groups.values()]
    return MapJob(problem.tensors, reduce(partial(apply, "add"), terms), problem.arithmetic)


def eltwise_forward_job(problem: EltwiseForwardOp) -> MapJob:
    expression = with_post_ops(activated(Read(Arg.SRC), problem.function), problem.attr)
    return MapJob(problem.tensors, expression, problem.float_arithmetic)


def eltwise_backward_job(problem: EltwiseBackwardOp) -> MapJob:
    source = "from_dst" if problem.data_arg == Arg.DST else "diff"
    function = f"{forward_function(problem.function.algorithm)}_{source}"
    expression = apply(
        function, Read(Arg.DIFF_DST), Read(problem.data_arg), *(*problem.parameters, 0.0, 0.0)[:2]
    )
    return MapJob(problem.tensors, expression, problem.float_arithmetic, Arg.DIFF_SRC)


def binary_job(problem: BinaryOp) -> MapJob:
    operands = [
        with_optional("mul", Read(arg), Arg.ATTR_SCALES | arg, problem.tensors)
        for arg in (Arg.SRC_0, Arg.SRC_1)
    ]
    operands += [IsSet(Arg.SRC_2)] * (Arg.SRC_2 in problem.tensors)
    expression = with_post_ops(apply(forward_function(problem.algorithm), *operands), problem.attr)
    exact = exact_arithmetic(src.data_type for src in (problem.src0, problem.src1))
    return MapJob(
        problem.tensors, expression, exact if problem.is_exact else problem.float_arithmetic
    )


def prelu_forward_job(problem: PreluForwardOp) -> MapJob:
    expression = apply("prelu", Read(Arg.SRC), Read(Arg.WEIGHTS))
    return MapJob(problem.tensors, expression, problem.float_arithmetic)


def prelu_backward_job(problem: PreluBackwardOp) -> ReduceJob:
    arithmetic = problem.float_arithmetic
    return ReduceJob(
        problem.tensors,
        "add",
        apply("prelu_diff_weights", Read(Arg.SRC), Read(Arg.DIFF_DST), Read(Arg.WEIGHTS)),
        Reduced(),
        partial_type=arithmetic,
        total_type=arithmetic,
        epilogue_type=arithmetic,
        output=Arg.DIFF_WEIGHTS,
        side=(Arg.DIFF_SRC, "prelu_diff_src"),
        kept_inputs=(Arg.WEIGHTS,),
        deterministic=problem.attr.deterministic,
        lead=Arg.DIFF_SRC,  # scattered writes cost more than reads
    )


def reduction_job(problem: ReductionOp) -> ReduceJob:
    name = forward_function(problem.algorithm)
    function = name if name in ("max", "min", "mul") else "add"
    term: Expression = Read(Arg.SRC)
    result: Expression = Reduced()
    if problem.algorithm is Algorithm.reduction_mean:
        result = apply("div", result, float(problem.length))
    elif problem.is_norm:
        term = _power(term if problem.p == 2 else eltwise("abs", term), problem.p)
        result = apply("max" if name.endswith("max") else "add", result, problem.eps)
        result = result if "power_p" in name else _power(result, 1 / problem.p)
    epilogue = with_post_ops(result, problem.attr)

    partial_type = total_type = epilogue_type = problem.float_arithmetic
    if problem.is_exact and problem.length:  # of nothing, even integers have an infinite maximum
        partial_type, total_type = _integer_types(problem, function)
        if isinstance(epilogue, Reduced):
            epilogue_type = total_type
        elif total_type is DataType.s64:
            epilogue_type = DataType.f64
    return ReduceJob(
        problem.tensors,
        function,
        term,
        epilogue,
        partial_type,
        total_type,
        epilogue_type,
        deterministic=problem.attr.deterministic,
    )


def _power(x: Expression, exponent: float) -> Expression:
    if exponent == 1:
        return x
    function = {2.0: "square", 0.5: "sqrt"}.get(exponent, "pow")
    return eltwise(function, x, 1.0, exponent)


def _integer_types(problem: ReductionOp, function: str) -> tuple[DataType, DataType]:
    """The narrowest partial and total types that stay exact."""
    size = ITEM_SIZES[problem.src.data_type]
    if function in ("max", "min") and size <= 4:
        return DataType.s32, DataType.s32
    if function == "add" and size == 1:
        # A total below 2^24 is also exact in an f32 epilogue.
        return DataType.s32, DataType.s32 if problem.length * 255 < 2**24 else DataType.s64
    return DataType.s64, DataType.s64
