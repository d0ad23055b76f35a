"""What a mainloop asks of a convolution, and how it is told of one."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.gemm import Factor, Gemm, is_strided
from dnnl.engines.cuda.schedules.gemm.matrix import float_format, integer_types
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches, TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.images import Images
from dnnl.engines.cuda.schedules.implicit_gemm.taps import DimTaps, Phases
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.dot import Dot
from dnnl.ir.fusion import Fusion
from dnnl.ir.values import leaves, operands_of

Gathered = Patches | TapMatrices


class Mainloop(NamedTuple):
    types: tuple[DataType, DataType]  # of the data, and of the other factor
    step_bytes: Callable[[int], int]  # for channels of so many bytes, what they are padded to
    transposable: Container[int]  # the sizes of elements that need not lie along K
    kernels: Callable[[Gemm, Gathered, Gathered], list[Kernel]]
    few_rows: int = 0  # up to so many output channels are better rows than columns
    # For the weights' gradient: how many parts of K to make batches of, for a reduction to add up.
    splits: Callable[[Patches], int] = lambda _: 1
    needs_channels_last: bool = False  # for its results

    def tap_pitch(self, channels: int) -> int:
        size = ITEM_SIZES[self.types[0]]
        return round_up(channels, self.step_bytes(channels * size) // size)


def dot_of(conv: ConvFusion, depth: int) -> Dot:
    """It only stands for the sums, in an epilogue."""
    return Dot(conv.node.type, conv.node.args, depth, conv.node.may_round_to)


def tensor_core_types(conv: ConvFusion) -> tuple[DataType, DataType]:
    if conv.node.type is DataType.s32:
        return integer_types(*conv.node.args)
    return (float_format(dot_of(conv, 0), *conv.node.args),) * 2


def has_plain_epilogue(conv: ConvFusion) -> bool:
    """Whether strides describe the epilogue's operands. Other layouts are left to a map."""
    outputs = conv.fusion.outputs
    return all(map(is_strided, [*outputs, *operands_of(leaves(outputs.values(), [conv.node]))]))


def patches_of(
    mainloop: Mainloop, images: Images, phases: Sequence[Phases], is_k_major: bool
) -> Patches:
    taps = [each.taps for each in reversed(phases)]
    if images.folded_pitch:
        taps[0] = DimTaps(taps[0].results, taps[0].results)
    return Patches(*images[:4], taps, mainloop.tap_pitch(images.channels), is_k_major)


def gemm_of(
    conv: ConvFusion,
    fusion: Fusion,
    dot: Dot,
    rows: Sequence[int],
    columns: Sequence[int],
    batches: Sequence[int],
) -> Gemm:
    """For its sizes and its epilogue, from the fusion's dims that make up each size."""
    a, b = (Factor(dot, fusion.dims, each, 0, batches) for each in (rows, columns))
    return Gemm(fusion, dot, a, b, conv.gpu, conv.misalignment)
