"""Carries bounds through post-ops, one step at a time, on the reference engine.

A value near a jump (`round`, a comparison) so comes out with both sides allowed, and a steep
function widens the bounds only where it is steep.
"""

import numpy as np

import dnnl
from dnnl import Arg
from dnnl.cli.checking import reference
from dnnl.cli.checking.bounds import FUNCTION_ROUNDINGS, Bounds
from dnnl.cli.checking.boxes import Box
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.types import Array
from dnnl.cli.syntax.attributes import PostOp
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum

_EXACT = {"abs", "clip", "clip_v2", "round", "max", "min", "ge", "gt", "le", "lt", "eq", "ne"}
_ARITHMETIC = {"add", "sub", "mul", "div", "relu", "square", "sqrt", "linear"}


def operand_of(index: int, post_op: PostOp) -> int | None:
    """The argument that a post-op reads."""
    if isinstance(post_op, Binary | Prelu):
        return Arg.post_op(index) | (Arg.SRC_1 if isinstance(post_op, Binary) else Arg.WEIGHTS)
    return Arg.DST if isinstance(post_op, Sum) else None


def after_post_ops(
    bounds: Bounds, attr: dnnl.PrimitiveAttr, inputs: Inputs, box: Box, start: int = 0
) -> Bounds:
    for index, post_op in enumerate(attr.post_ops[start:], start):
        bounds = after_step(bounds, post_op, operand_values(index, post_op, inputs, box), inputs)
    return bounds


def operand_values(index: int, post_op: PostOp, inputs: Inputs, box: Box) -> Array:
    arg = operand_of(index, post_op)
    return np.zeros(()) if arg is None else inputs.part(arg, box).astype(np.float64)


def after_step(bounds: Bounds, post_op: PostOp, operand: Array, inputs: Inputs) -> Bounds:
    # A step's own roundings amount to an error in its input and one in its result.
    roundings = roundings_in(post_op)
    low, high, may_be_nan = _loosened(bounds, roundings, inputs)
    # Between the ends, a function turns or jumps at zero or at its operand.
    turn = np.clip(operand if isinstance(post_op, Binary) else 0, low, high)
    probes = [low, high, turn] + [np.where(may_be_nan, np.nan, low)] * bool(may_be_nan.any())
    bounds = Bounds.spanning(_applied(post_op, probes, operand))
    # gelu and its kin are x times a gate, so x magnifies the rounding of a subnormal gate.
    gain = np.fmax(np.abs(low), 1) if roundings == FUNCTION_ROUNDINGS else 1
    return _loosened(bounds, roundings, inputs, np.where(np.isinf(gain), 1, gain))


def function_of(post_op: Eltwise | Binary) -> str:
    return post_op.algorithm.partition("_")[2].removesuffix("_use_dst_for_bwd")


def roundings_in(post_op: PostOp) -> int:
    if not isinstance(post_op, Eltwise | Binary):
        return 2
    function = function_of(post_op)
    return 0 if function in _EXACT else 2 if function in _ARITHMETIC else FUNCTION_ROUNDINGS


def _loosened(bounds: Bounds, roundings: int, inputs: Inputs, gain: Array | float = 1) -> Bounds:
    # Below the smallest normal number, the size of a rounding no longer shrinks.
    least = 2 * gain * inputs.smallest_normal
    low, high = (roundings * (np.abs(end) + least * (end != 0)) for end in bounds[:2])
    return bounds.widened(low, high, inputs.in_f32)


def _applied(post_op: PostOp, probes: list[Array], operand: Array) -> Array:
    """The post-op's result for each probe, through a reduction that reduces nothing."""
    src, dst = np.empty(probes[0].shape), np.empty(probes[0].shape)
    args = reference.memories({Arg.SRC: src, Arg.DST: dst})
    if isinstance(post_op, Binary):
        args[Arg.post_op(0) | Arg.SRC_1] = src1 = dnnl.Memory.from_array(operand)
        post_op = Binary(post_op.algorithm, src1.desc)
    elif isinstance(post_op, Prelu):
        args |= reference.memories({Arg.post_op(0) | Arg.WEIGHTS: operand.astype("f4").ravel()})
    desc, attr = args[Arg.SRC].desc, dnnl.PrimitiveAttr(post_ops=[post_op])
    pd = dnnl.Reduction.PrimitiveDesc(reference.ENGINE, "max", desc, desc, attr=attr)
    call = dnnl.Reduction(pd).bind(dnnl.Stream(reference.ENGINE), args)
    results = []
    for probe in probes:
        src[...] = probe
        dst[...] = operand  # which a sum post-op reads
        call()
        results.append(dst.copy())
    return np.stack(results)
