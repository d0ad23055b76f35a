"""Binary, with NumPy's broadcasting and promotion."""

from typing import Any, Protocol

import attrs

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Algorithm, Arg, as_member, forward_function
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import resolved
from dnnl.core.quantization import Quantization
from dnnl.ops.binding import ATTR, Binding, CallDesc, attr_for, binder
from dnnl.ops.calls import run
from dnnl.ops.functions.reorder import reorder
from dnnl.ops.libraries import is_same_place, library_of
from dnnl.ops.post_ops import PostOps
from dnnl.ops.promotion import COMPARISONS, promoted, with_held_numbers
from dnnl.ops.shapes import common_shape, with_rank
from dnnl.primitives.binary import Binary

_SOURCES = Arg.SRC_0, Arg.SRC_1
# The algorithm that gives each one's result from swapped operands.
_MIRRORS = {"ge": "le", "gt": "lt", "le": "ge", "lt": "gt"}
_MIRRORS |= {name: name for name in ("eq", "ne", "add", "mul", "max", "min")}


def binary(
    x: Any,
    y: Any,
    algorithm: Algorithm | str,
    *,
    condition: Any = None,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """A binary algorithm, such as "add", of arrays or numbers. `out` may be any of the arrays.

    They broadcast and promote as in NumPy. Comparisons give u8, and integer division f64.
    "select" gives `x` where `condition` is not zero, and `y` elsewhere.
    """
    if out is None and condition is None:
        return run(bind_binary, (algorithm,), dtype, out, x, y, post_ops=post_ops)
    return _run((algorithm,), x, y, condition, dtype, out, post_ops)


def where(
    condition: Any, x: Any, y: Any, *, dtype: Any = None, out: Any = None, post_ops: PostOps = None
) -> Any:
    """`x` where `condition` is not zero, and `y` elsewhere."""
    return _run(("select",), x, y, condition, dtype, out, post_ops)


class _OfTwo(Protocol):
    def __call__(
        self, x: Any, y: Any, *, dtype: Any = None, out: Any = None, post_ops: PostOps = None
    ) -> Any: ...


def _of_two(doc: str, *options: Any) -> _OfTwo:
    def function(
        x: Any, y: Any, *, dtype: Any = None, out: Any = None, post_ops: PostOps = None
    ) -> Any:
        if out is None:
            return run(bind_binary, options, dtype, out, x, y, post_ops=post_ops)
        return _run(options, x, y, None, dtype, out, post_ops)

    function.__doc__ = f"{doc} Either may be a number, and they broadcast and promote as in NumPy."
    return function


add = _of_two("`x + y`.", "add")
subtract = _of_two("`x - y`.", "sub")
multiply = _of_two("`x * y`.", "mul")
divide = _of_two("`x / y`, in f32 for integers.", "div", DataType.f32)
maximum = _of_two("The larger of each pair, or NaN.", "max")
minimum = _of_two("The smaller of each pair, or NaN.", "min")


def _run(
    options: tuple[Any, ...],
    x: Any,
    y: Any,
    condition: Any,
    dtype: Any,
    out: Any,
    post_ops: PostOps,
) -> Any:
    others = (y,) if condition is None else (y, condition)
    if out is None or not (is_same_place(out, y) or is_same_place(out, condition)):
        return run(bind_binary, options, dtype, out, x, *others, post_ops=post_ops)
    # The primitive may overwrite only its first operand.
    mirror = _MIRRORS.get(_function(options[0]))
    if mirror and condition is None and not is_same_place(out, x):
        return run(_bind_mirrored, (mirror,), dtype, out, y, x, post_ops=post_ops)
    result = run(bind_binary, options, out.dtype, None, x, *others, post_ops=post_ops)
    return reorder(library_of(result).temporary(result), dtype=dtype, out=out)


def _function(algorithm: object) -> str:
    return forward_function(as_member("algorithm", algorithm, Algorithm, "binary_"))


@binder("x", "y", "condition", numbers=("x", "y"))
def bind_binary(call: CallDesc, algorithm: str, quotient: DataType = DataType.f64) -> Binding:
    """`quotient` is the type that a division of integers gives."""
    function = _function(algorithm)
    values, condition = call.inputs[:2], call.inputs[2:]
    if function == "select" and not condition:
        raise mismatch("condition", "the array that select chooses by", None)
    if function != "select" and condition:
        raise mismatch("condition", f"None, as {function} has two operands", "an array")
    shape, common = common_shape(call.inputs), promoted(values)
    is_comparison = function in COMPARISONS
    default = quotient if function == "div" and common in INTEGERS else common
    dst = call.dst(shape, shape or (1,), DataType.u8 if is_comparison else default, "any")
    arrays = [*with_held_numbers(values, dst.data_type), *condition]
    srcs = [each.md.reshape(with_rank(each.md.dims, len(dst.dims))) for each in arrays]
    dst = resolved(dst, next((src for src in srcs if src.dims == dst.dims), srcs[0]))
    src2 = srcs[2] if condition else None
    attr = attr_for(zip(_SOURCES, values, strict=True))
    pd = Binary.PrimitiveDesc(
        call.engine, function, srcs[0], srcs[1], dst, src2_desc=src2, attr=attr
    )
    # As in NumPy, an element that was made from 0.1 equals 0.1.
    number_type = common if is_comparison and common not in INTEGERS else None
    return Binding(pd, shape, number_type=number_type)


_bind_mirrored = attrs.evolve(bind_binary, names=("y", "x"))


@binder("x", "y", "x_scale", "y_scale", numbers=("x_scale", "y_scale"))
def bind_weighted_sum(call: CallDesc) -> Binding:
    """`x * x_scale + y * y_scale`. Unlike a sum's, its scales may change from call to call."""
    x, y, *scales = call.inputs
    attr = attrs.evolve(ATTR, scales=dict.fromkeys(_SOURCES, Quantization(0)))
    attr = attr_for(zip((Arg.ATTR_SCALES | each for each in _SOURCES), scales, strict=True), attr)
    pd = Binary.PrimitiveDesc(call.engine, "add", x.md, y.md, call.dst_like(x), attr=attr)
    return Binding(pd, x.shape)
