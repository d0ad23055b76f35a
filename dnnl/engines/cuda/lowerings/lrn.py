"""Local response normalization."""

from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.lowering import Arguments, implementations, scheduled
from dnnl.engines.cuda.lowerings.windows import WINDOW, transposed, window_sum
from dnnl.ir.values import Value, call
from dnnl.ir.windows import Window
from dnnl.primitives.lrn import LrnBackwardOp, LrnForwardOp, LrnOp


def _windows(problem: LrnOp) -> list[Window]:
    (before, after), dims = problem.sides, problem.src.dims
    return [Window(dim, dims[dim], dims[dim], before + after + 1, before) for dim in problem.axes]


def _base(problem: LrnOp, x: Value, windows: list[Window]) -> Value:
    return call("linear", window_sum(x * x, windows), problem.scale, problem.k)


def _factor(base: Value, beta: float) -> Value:
    """base ** -beta. The usual exponents take a tenth of the instructions of `pow`."""
    if beta == 0.75:
        root = call("quick_rsqrt", base)
        return root * call("quick_sqrt", root)
    if beta == 0.5:
        return call("quick_rsqrt", base)
    return 1 / base if beta == 1 else call("pow", base, 1.0, -beta)


def _forward(problem: LrnForwardOp, args: Arguments) -> dict[int, Value]:
    x = args[Arg.SRC]
    return {Arg.DST: x * _factor(_base(problem, x, _windows(problem)), problem.beta)}


def _backward(problem: LrnBackwardOp, args: Arguments) -> dict[int, Value]:
    x, dy, windows = args[Arg.SRC], args[Arg.DIFF_DST], _windows(problem)
    base = _base(problem, x, windows)
    own = dy * _factor(base, problem.beta)
    before, after = problem.sides
    others = window_sum(
        own * x * call("reciprocal", base), windows if before == after else transposed(windows)
    )
    return {Arg.DIFF_SRC: own - x * others * (2 * problem.scale * problem.beta)}


implementations[LrnForwardOp] = scheduled(_forward, WINDOW)
implementations[LrnBackwardOp] = scheduled(_backward, WINDOW)
