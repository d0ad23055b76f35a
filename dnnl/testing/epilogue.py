"""Carries bounds through a source scale, the post-ops and a destination scale."""

from functools import partial
from typing import Any

import numpy as np

from dnnl.core import post_ops
from dnnl.core.data_type import Array
from dnnl.core.enums import Algorithm, Arg
from dnnl.engines.reference.post_ops import apply_post_op
from dnnl.engines.reference.tensor import Chunk
from dnnl.testing.bounds import Bounds, roundings_in, roundings_of
from dnnl.testing.checker import Checker

_Line = tuple[Array | float | None, Array | float | None]  # factor and addend


def after_post_ops(checker: Checker[Any], bounds: Bounds, chunk: Chunk, start: int = 0) -> Bounds:
    for index, post_op in enumerate(checker.problem.attr.post_ops[start:], start):
        step = partial(apply_post_op, index, post_op, tensors=checker.inputs, chunk=chunk)
        operand = checker.read(Arg.post_op(index) | Arg.SRC_1, chunk)
        bounds = bounds.through(step, roundings_in(post_op), turn=operand)
    return bounds


def after_attributes(checker: Checker[Any], bounds: Bounds, chunk: Chunk) -> Bounds:
    """Through everything that follows the scales of the sources."""
    bounds, attr = after_post_ops(checker, bounds, chunk), checker.problem.attr
    if Arg.DST in attr.scales:
        scale = checker.read(Arg.ATTR_SCALES | Arg.DST, chunk)
        bounds = bounds.through(lambda x: x / scale, roundings_of("div"))
    if Arg.DST in attr.zero_points:
        shift = checker.read(Arg.ATTR_ZERO_POINTS | Arg.DST, chunk)
        bounds = bounds.through(lambda x: x + shift, roundings_of("add"))
    return bounds


def finished(checker: Checker[Any], result: Array, error: Array, chunk: Chunk) -> Bounds:
    """Steps of the form a x + b only scale the error, which is much faster than carrying bounds."""
    attr, dst_scale = checker.problem.attr, checker.read(Arg.ATTR_SCALES | Arg.DST, chunk)
    if Arg.SRC in attr.scales_masks:
        scale = checker.read(Arg.ATTR_SCALES | Arg.SRC, chunk)
        result, error = _after_line(result, error, (scale, None))
    for index, post_op in enumerate(attr.post_ops):
        if not (line := _as_line(post_op, checker.read(Arg.post_op(index) | Arg.SRC_1, chunk))):
            bounds = after_post_ops(checker, checker.around(result, error), chunk, start=index)
            if Arg.DST not in attr.scales_masks:
                return bounds
            return bounds.through(lambda x: x / dst_scale, roundings_of("div"))
        result, error = _after_line(result, error, line)
    if Arg.DST in attr.scales_masks:
        result, error = _after_line(result, error, (1 / dst_scale, None))
    return checker.around(result, error)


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
