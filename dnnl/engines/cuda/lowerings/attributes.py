"""Scales and post-ops."""

from dnnl.core import post_ops
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.core.errors import require
from dnnl.engines.cuda.lowerings.lowering import Arguments
from dnnl.ir.values import Value, call, where


def activated(x: Value, function: post_ops.Eltwise) -> Value:
    return call(forward_function(function.algorithm), x, *post_ops.parameters_of(function))


def scaled(x: Value, args: Arguments, arg: int) -> Value:
    """`x` times the scales of the source `arg`, if it has any."""
    return x * args[Arg.ATTR_SCALES | arg] if Arg.ATTR_SCALES | arg in args else x


def with_post_ops(x: Value, args: Arguments) -> Value:
    for index, post_op in enumerate(args.problem.attr.post_ops):
        match post_op:
            case post_ops.Sum(scale, zero_point, data_type):
                require(data_type is None, "its sum post-op reads dst only in its own type")
                x = x + (args.load(Arg.DST, x.type) - zero_point) * scale
            case post_ops.Eltwise():
                x = activated(x, post_op)
            case post_ops.Binary(Algorithm.binary_select):
                other = args.load(Arg.post_op(index) | Arg.SRC_1, x.type)
                x = where(args.load(Arg.post_op(index) | Arg.SRC_2), x, other)
            case post_ops.Binary(algorithm, _):
                other = args.load(Arg.post_op(index) | Arg.SRC_1, x.type)
                x = call(forward_function(algorithm), x, other)
            case post_ops.Prelu():
                x = call("prelu", x, args.load(Arg.post_op(index) | Arg.WEIGHTS, x.type))
    return x


def finished(x: Value, args: Arguments) -> Value:
    """`x` times src's scales, through the post-ops, over dst's scales."""
    x = with_post_ops(scaled(x, args, Arg.SRC), args)
    return x / args[Arg.ATTR_SCALES | Arg.DST] if Arg.ATTR_SCALES | Arg.DST in args else x
