"""Reorder."""

from dnnl.core.enums import Arg
from dnnl.engines.reference.integers import exact_at_unit_scales, recovered
from dnnl.engines.reference.post_ops import all_scales, finished
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensor, Tensors, chunks, whole
from dnnl.primitives.reorder import ReorderOp


def convert(dst: Tensor, src: Tensor) -> None:
    for chunk in chunks(whole(dst.dims)):
        dst.write(chunk, src.read_for(dst, chunk))


@routines.of(ReorderOp)
def reorder(problem: ReorderOp, tensors: Tensors) -> None:
    src, dst = tensors[Arg.SRC], tensors[Arg.DST]
    if problem.only_converts:
        convert(dst, src)
        return
    for chunk in chunks(whole(dst.dims)):
        before, after = (
            points.read(chunk) if (points := tensors.get(Arg.ATTR_ZERO_POINTS | arg)) else 0
            for arg in (Arg.SRC, Arg.DST)
        )
        x = finished(problem.attr, src.read_float(chunk) - before, tensors, chunk)
        if problem.is_exact or problem.is_exact_at_unit_scales:
            values, shift = src.read(chunk), after - before
            exact = recovered(values + shift, values.astype(float) + shift, dst.desc.data_type)
            scales = all_scales(problem.attr, tensors, chunk)
            x = exact_at_unit_scales(exact, x, scales, dst.desc.data_type)
        dst.write(chunk, x)
