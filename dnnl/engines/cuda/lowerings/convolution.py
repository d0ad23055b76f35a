"""Convolution: one node of the IR for each pass, and all else in its epilogue."""

from functools import partial

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import results, roundings_of, scaled
from dnnl.engines.cuda.lowerings.lowering import (
    Arguments,
    implementations,
    lazy_schedules,
    scheduled,
    then_cudnn,
)
from dnnl.engines.cuda.lowerings.windows import transposed
from dnnl.ir.convolution import convolution_windows, convolved, weights_gradient
from dnnl.ir.operands import AffineIndex, IndexMap, Operand
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import Value
from dnnl.primitives.convolution import (
    ConvolutionBackwardDataOp,
    ConvolutionBackwardWeightsOp,
    ConvolutionForwardOp,
)
from dnnl.primitives.convolving import ConvolutionOp

# Each takes a fusion of one Convolution. The last takes them all.
CONV = lazy_schedules(
    conv_grouped="conv.tensor_cores",
    conv_banded="conv.tensor_cores",
    conv_sliding="conv.thread_strips",
    conv_depthwise="conv.depthwise",
    conv_as_gemm="implicit_gemm.pointwise",
    conv_halo="implicit_gemm.halo",
    conv_wgmma="implicit_gemm.wgmma",
    conv_mma="implicit_gemm.mma",
    conv_dmma="implicit_gemm.simt",
    conv_simt="implicit_gemm.simt",
    conv_generic="conv.generic",
)


def _sum_type(problem: ConvolutionOp) -> DataType:
    types = {problem.tensors[arg].data_type for arg in problem.factors}
    if types <= INTEGERS:
        return DataType.s32
    return DataType.f64 if DataType.f64 in types else DataType.f32


def _factor(args: Arguments, arg: Arg, sum_type: DataType) -> Value:
    if (zero_points := Arg.ATTR_ZERO_POINTS | arg) in args:
        return args.load(arg, sum_type) - args.load(zero_points, sum_type)
    return args.load(arg)


def _diff_bias(problem: ConvolutionOp, args: Arguments, sum_type: DataType) -> Value:
    """It lies along the weights' G, and their dim for the channels of diff_dst."""
    weights, own = problem.tensors[problem.w].dims, 1 if problem.y is Arg.DIFF_DST else 2
    dims = tuple(extent if dim in (0, own) else 1 for dim, extent in enumerate(weights))
    channel = AffineIndex(tuple({0: dims[own], own: 1}.get(dim, 0) for dim in range(len(dims))))
    first, spatial = AffineIndex((0,) * len(dims)), range(2, len(dims) - 1)
    args.index(Arg.DIFF_BIAS, IndexMap(dims, [first, channel, *(first for _ in spatial)]))
    return sum_of(args.load(Arg.DIFF_DST, sum_type), [0, *spatial])


def _lower(problem: ConvolutionOp, args: Arguments) -> dict[int, Value]:
    output, sum_type = problem.outputs[0], _sum_type(problem)
    windows = [*convolution_windows(*zip(*(each[:6] for each in problem.windows), strict=True))]
    if output == problem.x:
        weights, windows = args.operand(problem.w), transposed(windows)
        swapped = weights.desc.permute_axes([0, 2, 1, *range(3, len(weights.dims))])
        args.operands[problem.w] = Operand(weights.name, swapped)
    order = (arg for arg in (problem.x, problem.y, problem.w) if arg != output)
    a, b = (_factor(args, arg, sum_type) for arg in order)
    node = weights_gradient if output == problem.w else convolved
    roundings = roundings_of(problem.attr, problem.tensors[problem.w].data_type)
    total = node(
        a, b, problem.src_dims[0], args.operand(problem.w).dims, windows, sum_type, roundings
    )
    if Arg.DIFF_BIAS in args:
        return {output: total, Arg.DIFF_BIAS: _diff_bias(problem, args, sum_type)}
    if not problem.is_forward:
        return {output: total}
    x = scaled(scaled(total.to(problem.float_arithmetic), args, Arg.SRC), args, Arg.WEIGHTS)
    return results(x + args[Arg.BIAS] if Arg.BIAS in args else x, args)


IMPLEMENTATIONS = then_cudnn(partial(scheduled, _lower), CONV, "cudnn_convolution")

implementations.of(ConvolutionForwardOp, ConvolutionBackwardDataOp, ConvolutionBackwardWeightsOp)(
    IMPLEMENTATIONS
)
