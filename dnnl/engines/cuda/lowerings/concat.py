"""Concat."""

from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.engines.cuda.lowerings.lowering import Arguments, implementations, scheduled
from dnnl.engines.cuda.schedules.pointwise.concat import MAX_PIECES, single_pass_concat
from dnnl.engines.generic.concat_by_reorders import ConcatByReorders
from dnnl.ir.values import LoadJoined, Value
from dnnl.primitives.concat import ConcatOp
from dnnl.runtime.implementation import Implementation


def _lower(problem: ConcatOp, args: Arguments) -> dict[int, Value]:
    count = len(problem.pieces)
    require(not problem.attr.scales_masks, "it takes no scales")
    require(count <= MAX_PIECES, f"{count} inputs are more than {MAX_PIECES}")
    pieces = tuple(map(args.operand, problem.pieces))
    types = {each.desc.data_type for each in pieces}
    require(len(types) <= 1, f"the inputs have {len(types)} different types")
    require(pieces, "a tensor is empty")
    return {Arg.DST: LoadJoined(types.pop(), (), pieces, problem.axis)}


implementations[ConcatOp] = [
    *scheduled(_lower, {"cuda:single_pass_concat": single_pass_concat}),
    Implementation("cuda:concat_by_reorders", ConcatByReorders),
]
