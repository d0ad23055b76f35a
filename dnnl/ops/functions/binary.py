"""Binary, with NumPy's broadcasting and promotion."""

from typing import Any

import attrs

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Algorithm, as_member, forward_function
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import resolved
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.functions.reorder import reorder
from dnnl.ops.libraries import is_same_place, library_of
from dnnl.ops.promotion import promoted, with_held_numbers
from dnnl.ops.shapes import common_shape, with_rank
from dnnl.primitives.binary import Binary

# Each comparison, and the one that gives its result from swapped operands.
_COMPARISONS = {"ge": "le", "gt": "lt", "le": "ge", "lt": "gt", "eq": "eq", "ne": "ne"}
_MIRRORS = _COMPARISONS | {name: name for name in ("add", "mul", "max", "min")}


def binary(
    x: Any,
    y: Any,
    algorithm: Algorithm | str,
    *,
    condition: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """A binary algorithm, such as "add", of arrays or numbers. `out` may be any of the arrays.

    They broadcast and promote as in NumPy. Comparisons give u8, and integer division f64.
    "select" gives `x` where `condition` is not zero, and `y` elsewhere.
    """
    others = (y,) if condition is None else (y, condition)
    if out is None or not (is_same_place(out, y) or is_same_place(out, condition)):
        return run(bind_binary, (algorithm,), dtype, out, x, *others)
    # The primitive may overwrite only its first operand.
    mirror = _MIRRORS.get(_function(algorithm))
    if mirror and condition is None and not is_same_place(out, x):
        return run(_bind_mirrored, (mirror,), dtype, out, y, x)
    result = run(bind_binary, (algorithm,), out.dtype, None, x, *others)
    return reorder(library_of(result).temporary(result), dtype=dtype, out=out)


def _function(algorithm: object) -> str:
    return forward_function(as_member("algorithm", algorithm, Algorithm, "binary_"))


@binder("x", "y", "condition", numbers=("x", "y"))
def bind_binary(call: CallDesc, algorithm: str) -> Binding:
    function = _function(algorithm)
    values, condition = call.inputs[:2], call.inputs[2:]
    if function == "select" and not condition:
        raise mismatch("condition", "the array that select chooses by", None)
    if function != "select" and condition:
        raise mismatch("condition", f"None, as {function} has two operands", "an array")
    shape, common = common_shape(call.inputs), promoted(values)
    is_comparison = function in _COMPARISONS
    default = DataType.f64 if function == "div" and common in INTEGERS else common
    dst = call.dst(shape, shape or (1,), DataType.u8 if is_comparison else default, "any")
    arrays = [*with_held_numbers(values, dst.data_type), *condition]
    srcs = [each.md.reshape(with_rank(each.md.dims, len(dst.dims))) for each in arrays]
    dst = resolved(dst, next((src for src in srcs if src.dims == dst.dims), srcs[0]))
    src2 = srcs[2] if condition else None
    pd = Binary.PrimitiveDesc(
        call.engine, function, srcs[0], srcs[1], dst, src2_desc=src2, attr=ATTR
    )
    # As in NumPy, an element that was made from 0.1 equals 0.1.
    number_type = common if is_comparison and common not in INTEGERS else None
    return Binding(pd, shape, number_type=number_type)


_bind_mirrored = attrs.evolve(bind_binary, names=("y", "x"))
