"""Layer and RMS normalization, and their gradients."""

from collections.abc import Callable, Sequence
from itertools import compress, product
from typing import NamedTuple

import attrs

import dnnl
from dnnl import Arg, DataType, InvalidArgumentsError, MemoryDesc, NormalizationFlags
from dnnl.core.data_type import float_arithmetic
from dnnl.ops.promotion import with_held_numbers
from dnnl.ops.requests import ATTR, Operand, Operation, Plan, Request, Shape, aligned


class _Role(NamedTuple):
    flag: NormalizationFlags
    arg: Arg
    post_op: str


_ROLES = {
    "scale": _Role(NormalizationFlags.USE_SCALE, Arg.SCALE, "mul"),
    "shift": _Role(NormalizationFlags.USE_SHIFT, Arg.SHIFT, "add"),
}


def _forward(request: Request, prop_kind: str, is_rms: bool, eps: float) -> Plan:
    """In training, the statistics are results too."""
    if not eps >= 0:
        raise InvalidArgumentsError(f"eps: expected a number that is not negative, got {eps}")
    x, *affine = request.inputs
    dst, attr = request.dst_like(x), ATTR
    inputs: list[int] = [_ROLES[each.name].arg for each in affine]
    vector_type = _vector_type(affine)
    if any(
        each.is_weak or each.desc != MemoryDesc(x.desc.dims[-1:], vector_type) for each in affine
    ):
        # The primitive's own are dense vectors of one type. Post-ops take whatever broadcasts.
        affine = with_held_numbers(request.inputs, dst.data_type)[1:]
        steps = [
            dnnl.post_ops.Binary(_ROLES[each.name].post_op, aligned(each, x)) for each in affine
        ]
        inputs = [Arg.post_op(index) | Arg.SRC_1 for index in range(len(steps))]
        affine, attr = [], attrs.evolve(ATTR, post_ops=steps)
    pd = dnnl.LayerNormalizationForward.PrimitiveDesc(
        request.engine,
        prop_kind,
        x.desc,
        dst,
        eps,
        _flags(is_rms, affine),
        stat_desc=MemoryDesc(x.shape[:-1] or (1,), float_arithmetic([x.desc.data_type]), "any"),
        scale_shift_data_type=vector_type,
        attr=attr,
    )
    results: dict[int, Shape] = {Arg.DST: x.shape}
    results |= {arg: x.shape[:-1] for arg in (Arg.MEAN, Arg.VARIANCE) if pd.arg_desc(arg)}
    return Plan(dnnl.LayerNormalizationForward, pd, [Arg.SRC, *inputs], results)


def _backward(request: Request, prop_kind: str, eps: float, shift_type: object) -> Plan:
    """Of the shift, the gradients need only its type: None if there was no shift."""
    x, diff_dst, variance, *others = request.inputs
    names = [each.name for each in others]
    scale = [each for each in others if each.name == "scale"]
    flags = _flags("mean" not in names, scale)
    if shift_type is not None:
        flags |= NormalizationFlags.USE_SHIFT
    vector_type = shift_type or _vector_type(scale)
    pd = dnnl.LayerNormalizationBackward.PrimitiveDesc(
        request.engine,
        prop_kind,
        request.dst_like(x),
        diff_dst.desc,
        x.desc,
        eps,
        flags,
        stat_desc=variance.desc,
        scale_shift_data_type=vector_type,
        diff_scale_shift_data_type=vector_type,
        attr=ATTR,
    )
    results: dict[int, Shape] = {Arg.DIFF_SRC: x.shape}
    results |= {arg: x.shape[-1:] for arg in (Arg.DIFF_SCALE, Arg.DIFF_SHIFT) if pd.arg_desc(arg)}
    inputs = [Arg.SRC, Arg.DIFF_DST, Arg.VARIANCE, *(Arg[name.upper()] for name in names)]
    return Plan(dnnl.LayerNormalizationBackward, pd, inputs, results)


def _flags(is_rms: bool, vectors: Sequence[Operand]) -> NormalizationFlags:
    flags = NormalizationFlags.RMS_NORM if is_rms else NormalizationFlags.NONE
    for vector in vectors:
        flags |= _ROLES[vector.name].flag
    return flags


def _vector_type(vectors: Sequence[Operand]) -> DataType:
    return vectors[0].desc.data_type if vectors else DataType.f32


def _variants(
    plan: Callable[..., Plan], required: tuple[str, ...], optional: tuple[str, str]
) -> dict[tuple[bool, ...], Operation]:
    """The operations, by whether each optional input is given."""
    return {
        given: Operation(plan, (*required, *compress(optional, given)), numbers=tuple(_ROLES))
        for given in product((False, True), repeat=len(optional))
    }


NORM = _variants(_forward, ("x",), ("scale", "shift"))
NORM_BACKWARD = _variants(_backward, ("x", "diff_dst", "variance"), ("mean", "scale"))
