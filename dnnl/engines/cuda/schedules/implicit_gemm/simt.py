"""Plans conv_simt.cuh, for what tensor cores do not take."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.simt import simt_kernel
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Gathered, Mainloop
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import ImplicitGemmTuning
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.values import Value


@conv_schedule
def conv_simt(conv: ConvFusion) -> list[Kernel]:
    least = conv.gpu.tuning(ImplicitGemmTuning).min_simt_outputs
    require(conv.node.out_channels >= least, f"it takes at least {least} output channels a group")
    types = conv.node.type, conv.node.type
    return implicit_gemm(conv, Mainloop(types, lambda _: ACCESS_BYTES, (4, 8), _kernels))


def _kernels(gemm: Gemm, a: Gathered, b: Gathered) -> list[Kernel]:
    factors = _factor(a, gemm.rows, gemm.depth), _factor(b, gemm.columns, gemm.depth)
    sizes = a.operand.desc.size, b.operand.desc.size, gemm.depth
    kernel = simt_kernel("schedules/implicit_gemm/conv_simt.cuh", gemm, *factors, max(sizes))
    return [*a.packing, *b.packing, kernel]


def _factor(loader: Gathered, extent: int, depth: int) -> Struct:
    element = Value(loader.data_type, ())
    return Struct(
        "SimtFactor",
        (ACCESS_BYTES // ITEM_SIZES[element.type], loader.is_k_major),
        Index(extent),
        Index(depth),
        tuple_of([Struct("GatheredInput", [element.type], loader.chunks())]),
        functor([element], [element]),
    )
