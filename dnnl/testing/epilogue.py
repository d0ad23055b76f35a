"""Carries bounds through a source scale, dropout, the post-ops and a destination scale.

Dynamic scales and stochastic rounding come after these, and are the comparer's.
"""

from functools import partial
from typing import Any

import numpy as np

from dnnl.core import post_ops
from dnnl.core.data_type import Array
from dnnl.core.enums import Algorithm, Arg, QuantizationMode
from dnnl.engines.reference.post_ops import after_dropout, apply_post_op, kept_by_dropout
from dnnl.engines.reference.quantization import (
    clamped,
    dynamic_scales,
    group_peaks,
    rounded_stochastically,
)
from dnnl.engines.reference.tensor import Chunk
from dnnl.testing.bounds import Bounds, roundings_in, roundings_of
from dnnl.testing.checker import Checker

_Line = tuple[Array | float | None, Array | float | None]  # factor and addend
_IN_DROPOUT = 2  # roundings, on either side of it: 1 - p, its reciprocal, and a product


def after_post_ops(checker: Checker[Any], bounds: Bounds, chunk: Chunk, start: int = 0) -> Bounds:
    if checker.problem.attr.dropout:
        kept = kept_by_dropout(checker.inputs | checker.outputs, chunk)
        bounds = bounds.through(lambda x: after_dropout(x, kept, checker.inputs), _IN_DROPOUT)
    for index, post_op in enumerate(checker.problem.attr.post_ops[start:], start):
        step = partial(apply_post_op, index, post_op, tensors=checker.inputs, chunk=chunk)
        operand = checker.read(Arg.post_op(index) | Arg.SRC_1, chunk)
        bounds = bounds.through(step, roundings_in(post_op), turn=operand)
    return bounds


def after_attributes(checker: Checker[Any], bounds: Bounds, chunk: Chunk, start: int = 0) -> Bounds:
    """Through everything that follows the scales of the sources."""
    bounds, attr = after_post_ops(checker, bounds, chunk, start), checker.problem.attr
    if Arg.ATTR_SCALES | Arg.DST in checker.inputs:
        scale = checker.read(Arg.ATTR_SCALES | Arg.DST, chunk)
        bounds = bounds.through(lambda x: x / scale, roundings_of("div"))
    if Arg.DST in attr.zero_points:
        shift = checker.read(Arg.ATTR_ZERO_POINTS | Arg.DST, chunk)
        bounds = bounds.through(lambda x: x + shift, roundings_of("add"))
    return bounds


def finished(checker: Checker[Any], result: Array, error: Array, chunk: Chunk) -> Bounds:
    """Steps of the form a x + b only scale the error, which is much faster than carrying bounds."""
    attr = checker.problem.attr
    if Arg.SRC in attr.scales_masks:
        scale = checker.read(Arg.ATTR_SCALES | Arg.SRC, chunk)
        result, error = _after_line(result, error, (scale, None))
    if attr.dropout:
        return after_attributes(checker, checker.around(result, error), chunk)
    for index, post_op in enumerate(attr.post_ops):
        if not (line := _as_line(post_op, checker.read(Arg.post_op(index) | Arg.SRC_1, chunk))):
            return after_attributes(checker, checker.around(result, error), chunk, index)
        result, error = _after_line(result, error, line)
    if Arg.DST in attr.scales_masks:
        dst_scale = checker.read(Arg.ATTR_SCALES | Arg.DST, chunk)
        result, error = _after_line(result, error, (1 / dst_scale, None))
    return checker.around(result, error)


def dynamic_scale_bounds(
    checker: Checker[Any], bounds: Bounds, chunk: Chunk
) -> tuple[Chunk, Bounds]:
    """On the scales of a chunk of dst, with their own chunk."""
    scales, dst_type = checker.problem.attr.scales[Arg.DST], checker.outputs[Arg.DST].desc.data_type
    sizes = bounds.magnitudes()
    if scales.mode == QuantizationMode.dynamic_fp:  # whose quotient is rounded
        sizes = sizes.widened(roundings_of("div") * sizes.high)
    (low, groups), (high, _), (may_be_nan, _) = (
        group_peaks(each, chunk, scales.groups[-1]) for each in sizes[:3]
    )
    ends = [dynamic_scales(scales, each, dst_type) for each in (np.maximum(low, 0), high)]
    spanned = Bounds.spanning(ends, bounds.in_f32)
    return groups, spanned._replace(may_be_nan=spanned.may_be_nan | may_be_nan)


def after_dynamic_scales(checker: Checker[Any], bounds: Bounds, chunk: Chunk) -> Bounds:
    """By the engine's own scales, since a group near a threshold may have either of two."""
    scales = checker.outputs[Arg.ATTR_SCALES | Arg.DST].read(chunk)
    dst_type = checker.outputs[Arg.DST].desc.data_type
    return bounds.through(lambda x: clamped(x / scales, dst_type), roundings_of("div"))


def after_rounding(checker: Checker[Any], bounds: Bounds, arg: int, chunk: Chunk) -> Bounds:
    output, seed = checker.outputs[arg], checker.inputs[Arg.ATTR_ROUNDING_SEED]
    return bounds.through(lambda x: rounded_stochastically(x, output, seed, chunk), 0)


def _as_line(post_op: post_ops.PostOp, operand: Array) -> _Line | None:
    match post_op:
        case post_ops.Eltwise(Algorithm.eltwise_linear, alpha, beta):
            return alpha, beta
        case post_ops.Binary(Algorithm.binary_add):
            return None, operand
        case post_ops.Binary(Algorithm.binary_mul):
            return operand, None
    return None


def _after_line(result: Array, error: Array, line: _Line) -> tuple[Array, Array]:
    factor, addend = line
    if factor is not None:  # which may itself be a rounded reciprocal
        result = result * factor
        error = error * np.abs(factor) + 2 * np.abs(result)
    if addend is not None:
        result = result + addend
        error = error + np.abs(result)
    return result, error
