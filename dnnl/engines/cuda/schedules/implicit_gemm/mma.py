"""Plans conv_mma.cuh, for sm_80 and later."""

from dnnl.core.errors import require
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.mma import FEW_ROWS, mma_kernels, step_of
from dnnl.engines.cuda.schedules.gemm.mma_mainloop import DIRECT
from dnnl.engines.cuda.schedules.gemm.tiles import TileShape
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Gathered, Mainloop, tensor_core_types
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.zero_points import without_zero_points
from dnnl.engines.cuda.schedules.kernel import Kernel


@conv_schedule
def conv_mma(conv: ConvFusion) -> list[Kernel]:
    require(conv.gpu.architecture >= 80, "it needs cp.async and mma.sync of sm_80")
    before, conv = without_zero_points(conv)
    mainloop = Mainloop(tensor_core_types(conv), lambda _: ACCESS_BYTES, (2, 4), _kernels, FEW_ROWS)
    return [*before, *implicit_gemm(conv, mainloop)]


def _kernels(gemm: Gemm, a: Gathered, b: Gathered) -> list[Kernel]:
    sizes = [(FEW_ROWS, 128, 3), (64, 64, 3), (128, 128, 2)][: 3 if gemm.columns > 64 else 2]
    shapes = [TileShape(rows, columns, step_of(a.data_type), n) for rows, columns, n in sizes]
    product = DIRECT._replace(header="schedules/implicit_gemm/conv_mma.cuh")
    return mma_kernels(product, gemm, a, b, shapes)
