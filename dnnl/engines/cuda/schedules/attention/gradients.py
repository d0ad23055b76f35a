"""Plans a backward pass of two kernels: one for the queries, and one for the keys and values.

Each computes the scores again, so no gradient has more than one writer.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.codegen.params import Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.schedules.attention import tiles
from dnnl.engines.cuda.schedules.attention.passes import row_dots, summed
from dnnl.engines.cuda.schedules.attention.problem import AttentionBackward
from dnnl.engines.cuda.schedules.kernel import Kernel, with_temporaries
from dnnl.ir.operands import Operand


class GradientKernel(NamedTuple):
    """Its struct holds the tiles, the ScoreGradients and two outputs."""

    name: str
    constants: Sequence[object]
    rows: int
    columns: int
    shared_bytes: int
    bounds: LaunchBounds


def gradient_kernels(
    problem: AttentionBackward, family: str, shape: Callable[[bool, int], GradientKernel]
) -> list[Kernel]:
    """`shape` is told whether the kernel is the keys', and how wide its results are."""
    dots, before = row_dots(problem)
    terms = Struct(
        "ScoreGradients",
        (),
        Pointer(dots),
        *tiles.inputs(problem),
        tiles.of_queries(problem, problem.diff_dst),
        tiles.of_scores(problem, problem.lse),
    )
    diff_scores, after, temporaries = problem.diff_mask, [], [dots]
    dims = problem.batch, problem.heads, problem.queries, problem.keys
    if problem.diff_mask and problem.diff_mask.desc.dims != dims:
        diff_scores = Operand("the scores' gradient", MemoryDesc(dims, problem.arithmetic))
        after = summed(problem, diff_scores, problem.diff_mask)
        temporaries.append(diff_scores)

    def kernels(of_keys: bool, width: int, *outputs: Struct) -> list[Kernel]:
        name, constants, rows, columns, shared_bytes, bounds = shape(of_keys, width)
        own = tiles.RowTiles(
            problem, problem.keys if of_keys else problem.rows, width, rows, columns
        )
        kernel = Kernel(
            f"schedules/attention/{family}.cuh",
            Struct(name, constants, own.to_struct(not of_keys), terms, *outputs),
            own.blocks,
            problem.max_offset + sum(each.desc.size for each in temporaries),
            f"the gradients of {rows} {'keys' if of_keys else 'queries'} to a block",
            shared_bytes,
            bounds=bounds,
        )
        return [kernel] if own.blocks else []

    per_query = tiles.of_queries(problem, problem.diff_query), tiles.of_scores(problem, diff_scores)
    per_key = (tiles.of_keys(problem, each) for each in (problem.diff_key, problem.diff_value))
    own = [
        *kernels(False, problem.head_size, *per_query),
        *kernels(True, max(problem.head_size, problem.value_size), *per_key),
    ]
    return [*before, *with_temporaries([*own, *after], *temporaries)]
