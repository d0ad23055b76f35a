"""Carries a result and its error through a source scale, the post-ops and a destination scale."""

import numpy as np

import dnnl
from dnnl import Arg
from dnnl.cli.checking.bounds import Bounds
from dnnl.cli.checking.boxes import Box
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.post_ops import after_post_ops, after_step, function_of, operand_values
from dnnl.cli.checking.types import Array
from dnnl.cli.syntax.attributes import PostOp
from dnnl.post_ops import Binary, Eltwise

_Line = tuple[Array | float | None, Array | float | None]  # factor and addend


def finished(
    result: Array, error: Array, attr: dnnl.PrimitiveAttr, inputs: Inputs, box: Box
) -> Bounds:
    """Steps of the form a x + b only scale the error, which is much faster than carrying bounds."""
    if Arg.SRC in attr.scales_masks:
        result, error = _after_line(result, error, (inputs.scale(Arg.SRC), None))
    for index, post_op in enumerate(attr.post_ops):
        if (line := _as_line(post_op, operand_values(index, post_op, inputs, box))) is None:
            bounds = after_post_ops(inputs.around(result, error), attr, inputs, box, start=index)
            return _divided(bounds, inputs) if Arg.DST in attr.scales_masks else bounds
        result, error = _after_line(result, error, line)
    if Arg.DST in attr.scales_masks:
        result, error = _after_line(result, error, (np.divide(1, inputs.scale(Arg.DST)), None))
    return inputs.around(result, error)


def _as_line(post_op: PostOp, operand: Array) -> _Line | None:
    if isinstance(post_op, Eltwise) and function_of(post_op) == "linear":
        return post_op.alpha or 0.0, post_op.beta or 0.0
    if isinstance(post_op, Binary):
        lines: dict[str, _Line] = {"add": (None, operand), "mul": (operand, None)}
        return lines.get(function_of(post_op))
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


def _divided(bounds: Bounds, inputs: Inputs) -> Bounds:
    scale = inputs.arrays[Arg.ATTR_SCALES | Arg.DST].astype(np.float64)
    return after_step(bounds, Binary("div", dnnl.MemoryDesc(scale.shape, "f64")), scale, inputs)
