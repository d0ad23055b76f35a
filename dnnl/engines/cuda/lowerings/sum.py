"""Sum."""

from collections import defaultdict
from functools import reduce
from operator import add, mul

from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.core.memory_desc import MemoryDesc, layout_of
from dnnl.engines.cuda.lowerings.integers import exact_sum
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.engines.cuda.schedules.pointwise.vector_map import vector_map
from dnnl.engines.generic.sum_many_inputs import (
    MAX_PLAIN_INPUTS,
    SUM_MANY_INPUTS,
    require_few_inputs,
)
from dnnl.ir.operands import Operand
from dnnl.ir.values import LoadSum, Value
from dnnl.primitives.sum import SumOp

# With a pointer and a scale for each, they stay within the 32 KB of a kernel's parameters.
_MAX_LOOPED_INPUTS = 512


def _unrolled(problem: SumOp, args: Arguments) -> dict[int, Value]:
    require_few_inputs(problem)

    def total(arithmetic: DataType) -> Value:
        terms = [args.load(Arg.MULTIPLE_SRC + i, arithmetic) for i in range(len(problem.srcs))]
        return reduce(add, map(mul, terms, problem.scales) if problem.is_scaled else terms)

    return {Arg.DST: exact_sum(args, total, problem.arithmetic)}


def _looped(problem: SumOp, args: Arguments) -> dict[int, Value]:
    """A loop over the inputs of each descriptor."""
    count, limit = len(problem.srcs), _MAX_LOOPED_INPUTS
    require(count > MAX_PLAIN_INPUTS, f"{MAX_PLAIN_INPUTS} inputs or fewer need no loop")
    require(count <= limit, f"{count} inputs are more than a kernel's parameters hold, {limit}")
    layouts = {layout_of(src).identity[:2] for src in problem.srcs}
    require(len(layouts) == 1, f"the inputs have {len(layouts)} different layouts")
    groups: dict[MemoryDesc, dict[Operand, float]] = defaultdict(dict)
    for arg, scale in enumerate(problem.scales, Arg.MULTIPLE_SRC):
        groups[problem.tensors[arg]][args.operand(arg)] = scale
    require(
        len(groups) <= MAX_PLAIN_INPUTS, f"the inputs have {len(groups)} different types or offsets"
    )

    def total(arithmetic: DataType) -> Value:
        sums = (LoadSum(arithmetic, (), (*it,), (*it.values(),)) for it in groups.values())
        return reduce(add, sums)

    return {Arg.DST: exact_sum(args, total, problem.arithmetic)}


implementations[SumOp] = [
    *scheduled(_unrolled, POINTWISE),
    *scheduled(_looped, {"cuda:single_pass_sum": vector_map}),
    SUM_MANY_INPUTS,
]
