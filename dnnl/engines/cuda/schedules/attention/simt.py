"""Plans attention_simt.cuh and attention_backward_simt.cuh, which take every problem."""

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.codegen.params import Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import RESERVED_SHARED_BYTES
from dnnl.engines.cuda.schedules.attention.passes import attention_schedule, row_dots, summed
from dnnl.engines.cuda.schedules.attention.problem import Attention, AttentionBackward
from dnnl.engines.cuda.schedules.attention.tiles import (
    Join,
    Tiles,
    of_keys,
    of_queries,
    of_scores,
    scores,
    staged_bytes,
)
from dnnl.engines.cuda.schedules.kernel import Kernel, with_temporaries
from dnnl.ir.operands import Operand

_SIDE, _PITCH = 64, 68  # as in simt_tile.cuh
_FEW_ROWS = 8


def _rows(problem: Attention) -> int:
    """As many as leave a thread's sums in its registers."""
    return 32 if problem.arithmetic is DataType.f64 else 64


def _columns(width: int) -> int:
    """Of a block's results. A wider head takes several blocks, which each compute the scores."""
    return _SIDE if width <= _SIDE else 2 * _SIDE


def _shared_bytes(problem: Attention, rows: int) -> int:
    return (rows + _SIDE) * _PITCH * ITEM_SIZES[problem.arithmetic]


@attention_schedule
def attention_simt(problem: Attention) -> list[Kernel]:
    rows = _FEW_ROWS if problem.rows <= 2 * _FEW_ROWS else _rows(problem)
    shared = _shared_bytes(problem, rows)
    fitting = problem.gpu.shared_bytes_per_sm // (shared + RESERVED_SHARED_BYTES)
    bounds = LaunchBounds(128, min(6 if rows == _FEW_ROWS else 3, fitting))
    join = Join(problem, rows, _columns(problem.value_size), _SIDE, bounds.min_blocks_per_sm)
    parameter = Struct("AttentionSimt", (), *join.members())
    shared = max(shared, staged_bytes(problem, rows, join.columns))
    return join.kernels("attention_simt", parameter, problem.arithmetic, shared, bounds)


@attention_schedule
def attention_backward_simt(problem: AttentionBackward) -> list[Kernel]:
    dots, before = row_dots(problem)
    terms = Struct(
        "ScoreGradients",
        (),
        Pointer(dots),
        scores(problem),
        of_queries(problem, problem.query),
        of_keys(problem, problem.key),
        of_keys(problem, problem.value),
        of_queries(problem, problem.diff_dst),
        of_scores(problem, problem.lse),
    )
    diff_scores, after, temporaries = problem.diff_mask, [], [dots]
    dims = problem.batch, problem.heads, problem.queries, problem.keys
    if problem.diff_mask and problem.diff_mask.desc.dims != dims:
        diff_scores = Operand("the scores' gradient", MemoryDesc(dims, problem.arithmetic))
        after = summed(problem, diff_scores, problem.diff_mask)
        temporaries.append(diff_scores)

    def kernels(name: str, extent: int, width: int, *outputs: Struct) -> list[Kernel]:
        tiles = Tiles(problem, extent, width, _rows(problem), _columns(width))
        kernel = Kernel(
            "schedules/attention/attention_backward_simt.cuh",
            Struct(f"{name}Gradients", (), tiles.to_struct(name == "Query"), terms, *outputs),
            tiles.blocks,
            problem.max_offset + sum(each.desc.size for each in temporaries),
            f"{problem.arithmetic}, {tiles.rows} rows of diff_{name.lower()} to a block",
            _shared_bytes(problem, tiles.rows),
            bounds=LaunchBounds(256, 2 if tiles.columns == _SIDE or name == "Query" else 1),
        )
        return with_temporaries([kernel], *temporaries) if tiles.blocks else []

    per_query = of_queries(problem, problem.diff_query), of_scores(problem, diff_scores)
    per_key = of_keys(problem, problem.diff_key), of_keys(problem, problem.diff_value)
    return [
        *before,
        *kernels("Query", problem.rows, problem.head_size, *per_query),
        *kernels("Key", problem.keys, max(problem.head_size, problem.value_size), *per_key),
        *with_temporaries(after, *temporaries),
    ]
