"""Plans conv_wgmma.cuh, for sm_90."""

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.driver.properties import LINE_BYTES
from dnnl.engines.cuda.schedules.conv.problem import Conv, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.wgmma import wgmma_kernels
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches
from dnnl.engines.cuda.schedules.implicit_gemm.products import (
    Loader,
    Mainloop,
    implicit_gemm,
    tensor_core_types,
)
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import ImplicitGemmTuning
from dnnl.engines.cuda.schedules.kernel import Kernel


@conv_schedule
def conv_wgmma(conv: Conv) -> list[Kernel]:
    require(conv.gpu.architecture == 90, "it needs wgmma of sm_90a")
    data, other = (each.type for each in conv.node.args)
    is_fp8 = {data, other} <= {DataType.f8_e4m3, DataType.f8_e5m2}
    types = (data, other) if is_fp8 else tensor_core_types(conv)
    require(ITEM_SIZES[types[0]] <= 2, "it takes no TF32")
    return implicit_gemm(conv, Mainloop(types, lambda _: LINE_BYTES, [2], _kernels))


def _kernels(gemm: Gemm, a: Loader, b: Loader) -> list[Kernel]:
    (patches,) = (each for each in (a, b) if isinstance(each, Patches))
    channels, pitch = patches.channels, patches.tap_pitch
    share = gemm.gpu.tuning(ImplicitGemmTuning).min_step_share
    require(
        channels >= share * pitch, f"{channels} channels would leave its steps of {pitch} empty"
    )
    # The weights are 0 there, but the next group's data may be infinite.
    is_apart = gemm.batches == 1 or channels == pitch or not patches.is_k_major
    require(is_apart, f"its steps of {pitch} channels would reach into the next group")
    *packing, kernel = wgmma_kernels("schedules/implicit_gemm/conv_wgmma.cuh", gemm, a, b)
    require(max(patches.rows, patches.columns) < 2**31 - 2**20, "it is too large for TMA")
    return [*packing, attrs.evolve(kernel, max_offset=max(kernel.max_offset, gemm.depth))]
