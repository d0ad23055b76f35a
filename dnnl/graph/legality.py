"""Whether a partition is still one that the schedules run correctly, and faster than its parts.

Each check declines with the reason, which is what the user is told about the boundary.
"""

from math import prod

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, SMALL_TYPES, DataType
from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.graph import tuning
from dnnl.graph.cluster import Access, Cluster, Pattern
from dnnl.graph.nodes import PrimitiveNode, UpdateNode

WITH_EPILOGUE = "convolution", "deconvolution", "matmul"


def check_joined(cluster: Cluster) -> None:
    """For one that has just gained a member."""
    check_update(cluster)
    if rows := cluster.rows:
        require(cluster.primitive is None, "a primitive's epilogue takes no reduction")
        _check_columns(cluster, rows)
        _check_rows(cluster, rows)
    operands = len(cluster.accesses("load", "gather", "store"))
    is_small = cluster.size <= tuning.MAX_SMALL_SIZE and len(cluster.extents) <= 1 and not rows
    most = tuning.MAX_SMALL_OPERANDS if is_small else tuning.MAX_OPERANDS
    if cluster.primitive:
        _check_epilogue(cluster, cluster.primitive)
        most = tuning.MAX_EPILOGUE_OPERANDS
    require(operands <= most, "the kernel would have too many tensors")
    require(len(cluster.program) <= tuning.MAX_INSTRUCTIONS, "the kernel would be too long")
    # A map can transpose what it loads, but nothing else can.
    ordered = _streamed(cluster) if rows or cluster.primitive else cluster.accesses("store")
    first, *others = [each.place.innermost for each in ordered] or [1]
    require(all(each == first for each in others), "their layouts differ")


def check_update(cluster: Cluster) -> None:
    """If its last store overwrites an input, a thread must be the only one to read its element."""
    program, node = cluster.program, cluster.primitive
    tensor, written, _ = program[-1].parameter
    if not isinstance(tensor, UpdateNode):
        return
    old = tensor.args[0]
    require(not node or all(it.base is not old for it in node.args), "it overwrites a factor")
    stale: set[int] = set()  # what is computed from the old contents
    for number, (function, _, args, access) in enumerate(program):
        if is_old := function in ("load", "gather") and access.tensor is old:
            is_own = function == "load" and access.element == written
            require(is_own, "it overwrites what other threads read")
        stale.update([number] if is_old or not stale.isdisjoint(args) else ())
    if cluster.rows:  # which may take several kernels, and a later one would read the new contents
        ends = (
            program[it]
            for it in stale
            if program[it].function == "store" or program[it].is_reduction
        )
        is_last = all(each.function == "store" and each.args == program[-1].args for each in ends)
        require(is_last, "it overwrites what a reduction's kernels read")


def _streamed(cluster: Cluster) -> list[Access]:
    """The stores and the loads that have an element for each position."""
    return [each for each in cluster.accesses("store", "load") if not each.place.broadcasts]


def _check_columns(cluster: Cluster, rows: Pattern) -> None:
    """Besides the reductions along contiguous rows, some last sums may run down the columns."""
    program, columns = cluster.program, [(extent, not is_kept) for extent, is_kept in rows]
    others = {number: each for number, each in cluster.patterns.items() if each != rows}
    if not others:
        return
    is_contiguous = len(rows) == 2 and all(it.place.innermost == 1 for it in _streamed(cluster))
    are_sums = all(program[it].function == "reduce_sum" and others[it] == columns for it in others)
    fits = is_contiguous and are_sums and len(others) <= tuning.MAX_COLUMN_SUMS
    require(fits, "it reduces along other axes")
    sums = set(others)
    for number, each in enumerate(program):
        if each.function != "store" and not sums.isdisjoint(each.args):
            require(each.function in ("cast", "copy"), "it needs sums down the columns")
            sums.add(number)


def _check_rows(cluster: Cluster, rows: Pattern) -> None:
    require(len(_streamed(cluster)) <= tuning.MAX_ROW_OPERANDS, "a row would have too many tensors")
    if prod(extent for extent, is_kept in rows if not is_kept) <= tuning.MAX_ROW:
        return
    later: set[int] = set()
    for number, each in enumerate(cluster.program):
        follows = not later.isdisjoint(each.args)
        require(not (follows and each.is_reduction), "its rows are too long to stay on chip")
        later.update([number] if follows or each.is_reduction else ())


def _check_epilogue(cluster: Cluster, node: PrimitiveNode) -> None:
    (result,), (op, attr, _) = node.results.values(), node.signature
    is_last = not (Arg.DST in attr.scales or Arg.DST in attr.zero_points or attr.dropout)
    takes = op.kind in WITH_EPILOGUE and Arg.DST in node.results and result.type not in INTEGERS
    require(takes and is_last, f"this {op.kind} has no epilogue")
    for function, data_type, _, access in cluster.program:
        require(function not in ("gather", "index", "scalar"), f"an epilogue has no {function}")
        if function in ("load", "store"):
            # Such a tensor would make the primitive compute in f64.
            is_wide = ITEM_SIZES[data_type] >= 4 and data_type is not DataType.f32
            fits = data_type not in SMALL_TYPES and (not is_wide or result.type is DataType.f64)
            require(fits, f"this epilogue takes no {data_type}")
            require(access.place.over(result.dims), f"it splits a dim of the {op.kind}")
