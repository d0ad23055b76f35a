"""Plans attention_simt.cuh and attention_backward_simt.cuh, which take every problem."""

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.schedules.attention.gradients import GradientKernel, gradient_kernels
from dnnl.engines.cuda.schedules.attention.passes import attention_schedule
from dnnl.engines.cuda.schedules.attention.problem import Attention, AttentionBackward
from dnnl.engines.cuda.schedules.attention.tiles import Join, staged_bytes
from dnnl.engines.cuda.schedules.kernel import Kernel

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
    fitting = problem.gpu.resident_blocks(shared)
    bounds = LaunchBounds(128, min(6 if rows == _FEW_ROWS else 3, fitting))
    join = Join(problem, rows, _columns(problem.value_size), _SIDE, bounds.min_blocks_per_sm)
    parameter = Struct("AttentionSimt", (), *join.members())
    shared = max(shared, staged_bytes(problem, rows, join.columns))
    return join.kernels("attention_simt", parameter, problem.arithmetic, shared, bounds)


@attention_schedule
def attention_backward_simt(problem: AttentionBackward) -> list[Kernel]:
    def shape(of_keys: bool, width: int) -> GradientKernel:
        rows, columns = _rows(problem), _columns(width)
        bounds = LaunchBounds(256, 1 if of_keys and columns > _SIDE else 2)
        name = "KeyGradients" if of_keys else "QueryGradients"
        return GradientKernel(name, (), rows, columns, _shared_bytes(problem, rows), bounds)

    return gradient_kernels(problem, "attention_backward_simt", shape)
