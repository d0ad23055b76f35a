"""The kernels that run before and after a product's own."""

from collections.abc import Callable
from functools import wraps

from dnnl.core.forking import import_lazily
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment, Schedule, with_temporaries
from dnnl.engines.cuda.schedules.pointwise.vector_map import padding_kernels
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand, broadcast_dims
from dnnl.ir.values import Value, leaves, load, operands_of, substituted


def dims_of(value: Value) -> Dims:
    return broadcast_dims(operands_of(leaves([value])))


def storing(
    temporary: Operand, value: Value, dims: Dims, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    passes = import_lazily("dnnl.engines.cuda.schedules.rowwise.passes")  # most products need none
    kernels = passes.pass_kernels(Fusion(dims, {temporary: value}), gpu, misalignment)
    return with_temporaries(kernels, temporary)


def gemm_schedule(plan: Callable[..., list[Kernel]]) -> Schedule:
    """Adds a pass for each sum over a factor, which zero points need, and one for padding.

    `plan` takes a Gemm, and any options that the schedule is given.
    """

    @wraps(plan)
    def schedule(
        fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment, **options: bool
    ) -> list[Kernel]:
        if 0 in fusion.dims:
            return []
        kernels: list[Kernel] = []
        stored: dict[Value, Value] = {}
        for total in fusion.reductions:
            dims = dims_of(total)
            kept = [1 if dim in total.axes else extent for dim, extent in enumerate(dims)]
            temporary = Operand("a factor's sums", MemoryDesc(kept, total.type))
            kernels += storing(temporary, total, dims, gpu, misalignment)
            stored[total] = load(temporary)
        outputs = {each: substituted(value, stored) for each, value in fusion.outputs.items()}
        product = plan(Gemm.of(fusion.storing(outputs), gpu, misalignment), **options)
        return [*kernels, *product, *padding_kernels(outputs)]

    return schedule
