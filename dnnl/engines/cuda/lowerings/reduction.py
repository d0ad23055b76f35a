"""Reduction."""

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.engines.cuda.lowerings.attributes import with_post_ops
from dnnl.engines.cuda.lowerings.integers import recovered
from dnnl.engines.cuda.lowerings.lowering import (
    REDUCE,
    SHORT_REDUCE,
    Arguments,
    implementations,
    pinned,
    scheduled,
)
from dnnl.engines.cuda.lowerings.means import over_count
from dnnl.ir.reducers import MAXIMUM, MINIMUM, PRODUCT, SUM, reduce, sum_of
from dnnl.ir.values import Value, call
from dnnl.primitives.reduction import ReductionOp

_REDUCERS = {"max": MAXIMUM, "min": MINIMUM, "mul": PRODUCT}  # the rest add


def _lower(problem: ReductionOp, args: Arguments) -> dict[int, Value]:
    result = _norm(problem, args) if problem.is_norm else _total(problem, args)
    is_mean = problem.algorithm is Algorithm.reduction_mean
    is_small_integer = result.type is DataType.s32
    in_floats = is_mean or problem.attr.post_ops
    if problem.may_wrap:
        estimate = sum_of(args.load(Arg.SRC, DataType.f64), problem.axes)
        result = recovered(result, estimate, DataType.f64 if in_floats else problem.dst.data_type)
    elif in_floats:
        result = result.to(
            DataType.f64 if result.type is DataType.s64 else problem.float_arithmetic
        )
    if is_mean and is_small_integer:
        result = call("div_whole", result, problem.length, 1 / problem.length)
    elif is_mean:
        result = over_count(result, problem.length)
    return {Arg.DST: with_post_ops(result, args)}


def _norm(problem: ReductionOp, args: Arguments) -> Value:
    x = args[Arg.SRC]
    if problem.p == 2 and problem.src.data_type in (DataType.s8, DataType.u8):
        wide = DataType.s32 if problem.length * 255**2 < 2**31 else DataType.s64
        squares = call("square", args.load(Arg.SRC, DataType.s32))
        total = reduce(SUM, [squares], problem.axes, wide)[0].to(x.type)
    else:
        total = sum_of(_power(x if problem.p == 2 else call("abs", x), problem.p), problem.axes)
    total = call("max" if problem.algorithm.endswith("max") else "add", total, problem.eps)
    return total if "power_p" in problem.algorithm else _power(total, 1 / problem.p)


def _power(x: Value, exponent: float) -> Value:
    if function := {2.0: "square", 0.5: "sqrt"}.get(exponent):
        return call(function, x)
    return x if exponent == 1 else call("pow", x, 1.0, exponent)


def _total(problem: ReductionOp, args: Arguments) -> Value:
    """Integers are combined in the narrowest types that stay exact."""
    reducer = _REDUCERS.get(forward_function(problem.algorithm), SUM)
    size, partial, total = ITEM_SIZES[problem.src.data_type], DataType.s64, DataType.s64
    if not (problem.is_exact and problem.length):  # of nothing, even integers have an infinite max
        partial = total = problem.float_arithmetic
    elif reducer in (MAXIMUM, MINIMUM) and size <= 4:
        partial = total = DataType.s32
    elif reducer is SUM and size == 1:
        # A total below 2^24 is also exact in an f32 epilogue.
        partial, total = DataType.s32, DataType.s32 if problem.length * 255 < 2**24 else total
    return reduce(reducer, [args.load(Arg.SRC, partial)], problem.axes, total)[0]


_PINNED = {name: pinned(each) for name, each in SHORT_REDUCE.items()}
implementations[ReductionOp] = [
    *scheduled(_lower, SHORT_REDUCE | REDUCE),
    *scheduled(_lower, _PINNED | REDUCE)[: len(_PINNED)],  # only `impl=` gets this far
]
