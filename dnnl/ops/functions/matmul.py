"""Matmul, with NumPy's ranks and broadcasting."""

from typing import Any, NamedTuple

import attrs

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.ops.binding import ATTR, ArrayDesc, Binding, CallDesc, Shape, binder
from dnnl.ops.calls import run
from dnnl.ops.functions.quantize import dequantize
from dnnl.ops.libraries import library_of
from dnnl.ops.packing import PARAMETERS, Packing, parameter_args
from dnnl.ops.post_ops import PostOps
from dnnl.ops.promotion import product_type
from dnnl.ops.quantized import Quantized
from dnnl.ops.shapes import require_broadcast, with_rank
from dnnl.primitives.matmul import Matmul, product_dims, require_factors

_PARAMETERS = tuple(f"{operand}.{name}" for operand in "xw" for name in PARAMETERS)
_PLAIN: tuple[Any, ...] = None, (), None, None


def matmul(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    fpmath_mode: str = "strict",
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """`x @ w + bias`, with the ranks and broadcasting of `numpy.matmul`. The result is row-major.

    Either operand may be a `Quantized`. Types promote as in NumPy, but 8-bit integers give s32
    and 8-bit floats f32. f32 means f32 products, unless `fpmath_mode="tf32"` permits others.
    """
    if not isinstance(w, Quantized) and not isinstance(x, Quantized):
        return run(bind_matmul, (fpmath_mode,), dtype, out, x, w, bias, post_ops=post_ops)
    x_packing, x_shape, x_scales, x_zero_points = _PLAIN
    w_packing, w_shape, w_scales, w_zero_points = _PLAIN
    if isinstance(x, Quantized) and x._packing.data_type in INTEGERS and not _is_integer(w):
        x = library_of(x := dequantize(x)).temporary(x)  # the primitive has no such product
    if isinstance(x, Quantized):
        x_packing, x_shape, (x, x_scales, x_zero_points) = x._packing, x._extents, x._arrays
    if isinstance(w, Quantized):
        w_packing, w_shape, (w, w_scales, w_zero_points) = w._packing, w._extents, w._arrays
    options = fpmath_mode, x_packing, x_shape, w_packing, w_shape
    arrays = x, w, bias, x_scales, x_zero_points, w_scales, w_zero_points
    return run(bind_matmul, options, dtype, out, *arrays, post_ops=post_ops)


def _is_integer(w: Any) -> bool:
    if isinstance(w, Quantized):
        return w._packing.data_type in INTEGERS
    return str(getattr(w, "dtype", "")).endswith(("int8", "bool"))


class _Operand(NamedTuple):
    arg: Arg
    array: ArrayDesc  # of a Quantized, the one that it stands for
    values: MemoryDesc
    packing: Packing | None
    parameters: list[ArrayDesc]


@binder("x", "w", "bias", *_PARAMETERS, optional=("bias", *_PARAMETERS))
def bind_matmul(
    call: CallDesc,
    fpmath_mode: str,
    x_packing: Packing | None = None,
    x_shape: Shape = (),
    w_packing: Packing | None = None,
    w_shape: Shape = (),
) -> Binding:
    x = _operand(Arg.SRC, call, call.inputs[0], x_packing, x_shape)
    w = _operand(Arg.WEIGHTS, call, call.inputs[1], w_packing, w_shape)
    bias = next((each for each in call.inputs if each.name == "bias"), None)
    src_dims, weights_dims, dims = _dims(x.array, w.array)
    require_factors("matmul", x=x.values, w=w.values)

    def with_ones(shape: Shape) -> Shape:
        """A shape that broadcasts to the result's, with the dims that 1-D operands drop."""
        shape = shape if len(w.array.shape) > 1 else (*shape, 1)
        shape = shape if len(x.array.shape) > 1 else (*shape[:-1], 1, *shape[-1:])
        return with_rank(shape, len(dims))

    rows, columns = x.array.shape[-2:-1], w.array.shape[-1:] if len(w.array.shape) > 1 else ()
    shape = *dims[:-2], *rows, *columns
    if bias:
        require_broadcast(bias, shape)
    dst = call.dst(shape, dims, product_type(x.array, w.array), None)
    attr = _attr(fpmath_mode, x, w, dst)
    args: list[int] = [Arg.SRC, Arg.WEIGHTS, *[Arg.BIAS] * bool(bias)]
    buffers: list[int] = []
    for each in (x, w):
        if each.packing:
            after = int(each is w and len(w.array.shape) == 1)
            before = len(dims) - len(each.array.shape) - after
            attr = each.packing.attr(attr, each.arg, each.parameters, before, after)
            args += parameter_args(each.arg, each.parameters)
            buffers += each.arg, *parameter_args(each.arg, each.parameters)
    descs = x.values.reshape(src_dims), w.values.reshape(weights_dims)
    bias_desc = bias.md.reshape(with_ones(bias.shape)) if bias else None
    pd = Matmul.PrimitiveDesc(call.engine, *descs, bias_desc, dst, attr=attr)
    has_fractions = bias is not None and bias.md.data_type not in INTEGERS
    return Binding(pd, shape, has_fractions=has_fractions, args=args, buffers=buffers)


def _operand(
    arg: Arg, call: CallDesc, array: ArrayDesc, packing: Packing | None, extents: Shape
) -> _Operand:
    if packing is None:
        return _Operand(arg, array, array.md, None, [])
    shape = tuple(extents)
    parameters = [each for each in call.inputs if each.name.startswith(f"{array.name}.")]
    array = array._replace(shape=shape, md=MemoryDesc((1,), packing.stands_for))
    return _Operand(arg, array, packing.values_desc(shape), packing, parameters)


def _dims(x: ArrayDesc, w: ArrayDesc) -> tuple[Shape, Shape, Shape]:
    """Those of src, weights and dst. A 1-D x is a row, and a 1-D w a column."""
    for each in (x, w):
        if not each.shape:
            raise mismatch(each.name, "at least one dim", "shape ()")
    rank = max(len(x.shape), len(w.shape), 2)
    src = with_rank(x.shape, rank)
    weights = with_rank(w.shape if len(w.shape) > 1 else (*w.shape, 1), rank)
    if src[-1] != weights[-2]:
        expected = f"{src[-1]} rows, as x has shape {x.shape}"
        raise mismatch("w", expected, f"shape {w.shape}")
    if any(a != b and 1 not in (a, b) for a, b in zip(src[:-2], weights[:-2], strict=True)):
        expected = f"batch dims that broadcast with those of x, which has shape {x.shape}"
        raise mismatch("w", expected, f"shape {w.shape}")
    return src, weights, product_dims(src, weights)


def _attr(fpmath_mode: str, x: _Operand, w: _Operand, dst: MemoryDesc) -> PrimitiveAttr:
    attr = attrs.evolve(ATTR, fpmath_mode=fpmath_mode)
    src_type = x.values.data_type
    if src_type in INTEGERS:
        return attr
    # Weights may be dequantized to the 16 bits of x, unless that is below both them and the result.
    is_half = src_type in (DataType.f16, DataType.bf16)
    may_narrow = is_half and src_type in (w.array.md.data_type, dst.data_type)
    if w.packing and may_narrow and attr.fpmath_mode == "strict":
        attr = attrs.evolve(attr, fpmath_mode=src_type.name)
    return attrs.evolve(attr, fpmath_apply_to_int=w.values.data_type in INTEGERS)
