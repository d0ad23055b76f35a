"""Concat."""

from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg
from dnnl.engines.reference.integers import exact_at_unit_scales
from dnnl.engines.reference.post_ops import scaled
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensors, chunks, whole
from dnnl.primitives.concat import ConcatOp


@routines.of(ConcatOp)
def concat(problem: ConcatOp, tensors: Tensors) -> None:
    dst, axis = tensors[Arg.DST], problem.axis
    for arg, piece in problem.pieces.items():
        src = tensors[arg]
        for chunk in chunks(whole(src.dims)):
            if arg in problem.attr.scales_masks:
                values = scaled(src.read_float(chunk), arg, tensors, chunk)
                if src.desc.data_type is dst.desc.data_type is DataType.s64:
                    scales = [tensors[Arg.ATTR_SCALES | arg].read(chunk)]
                    values = exact_at_unit_scales(src.read(chunk), values, scales, DataType.s64)
            else:
                values = src.read_for(dst, chunk)
            indices = range(*piece)[chunk[axis].start : chunk[axis].stop]
            dst.write((*chunk[:axis], indices, *chunk[axis + 1 :]), values)
