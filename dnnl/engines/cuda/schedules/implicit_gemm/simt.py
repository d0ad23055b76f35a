"""Plans conv_simt.cuh and conv_dmma.cuh, for what the other mainloops do not take."""

from functools import partial

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.simt import DMMA, FMA, SimtProduct, require_dmma, simt_kernel
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Gathered, Mainloop
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import ImplicitGemmTuning
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.values import Value


@conv_schedule
def conv_simt(conv: ConvFusion) -> list[Kernel]:
    return _convolution(FMA, conv)


@conv_schedule
def conv_dmma(conv: ConvFusion) -> list[Kernel]:
    require_dmma(conv.gpu, conv.node.type)
    return _convolution(DMMA, conv)


def _convolution(product: SimtProduct, conv: ConvFusion) -> list[Kernel]:
    tuning = conv.gpu.tuning(ImplicitGemmTuning)
    takes_fewer = product is DMMA and conv.node.in_channels >= tuning.min_dmma_inputs
    least = tuning.min_dmma_outputs if takes_fewer else tuning.min_simt_outputs
    require(conv.node.out_channels >= least, f"it takes at least {least} output channels a group")
    types, kernels = (conv.node.type, conv.node.type), partial(_kernels, product)
    return implicit_gemm(conv, Mainloop(types, lambda _: ACCESS_BYTES, (4, 8), kernels))


def _kernels(product: SimtProduct, gemm: Gemm, a: Gathered, b: Gathered) -> list[Kernel]:
    factors = _factor(a, gemm.rows, gemm.depth), _factor(b, gemm.columns, gemm.depth)
    sizes = a.operand.desc.size, b.operand.desc.size, gemm.depth
    kernel = simt_kernel("schedules/implicit_gemm/conv", product, gemm, *factors, max(sizes))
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
