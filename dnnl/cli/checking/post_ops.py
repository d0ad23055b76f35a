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


def after_post_ops(bounds: Bounds, attr: dnnl.PrimitiveAttr, inputs: Inputs, box: Box) -> Bounds:
    for index, post_op in enumerate(attr.post_ops):
        arg = operand_of(index, post_op)
        operand = np.zeros(()) if arg is None else inputs.part(arg, box).astype(np.float64)
        # A step's own roundings amount to an error in its input and one in its result.
        roundings = _roundings(post_op)
        low, high, may_be_nan = _loosened(bounds, roundings, inputs)
        # Between the ends, a function turns or jumps at zero or at its operand.
        turn = np.clip(operand if isinstance(post_op, Binary) else 0, low, high)
        probes = [low, high, turn] + [np.where(may_be_nan, np.nan, low)] * bool(may_be_nan.any())
        results = _applied(post_op, probes, operand)
        ends = np.fmin.reduce(results), np.fmax.reduce(results)
        bounds = Bounds(*ends, np.logical_or.reduce(np.isnan(results)))
        # gelu and its kin are x times a gate, so x magnifies the rounding of a subnormal gate.
        gain = np.fmax(np.abs(low), 1) if roundings == FUNCTION_ROUNDINGS else 1
        bounds = _loosened(bounds, roundings, inputs, np.where(np.isinf(gain), 1, gain))
    return bounds


def _roundings(post_op: PostOp) -> int:
    if not isinstance(post_op, Eltwise | Binary):
        return 2
    function = post_op.algorithm.partition("_")[2].removesuffix("_use_dst_for_bwd")
    return 0 if function in _EXACT else 2 if function in _ARITHMETIC else FUNCTION_ROUNDINGS


def _loosened(bounds: Bounds, roundings: int, inputs: Inputs, gain: Array | float = 1) -> Bounds:
    # Below the smallest normal number, the size of a rounding no longer shrinks.
    least = 2 * gain * np.finfo(np.float32 if inputs.in_f32 else np.float64).smallest_normal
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
