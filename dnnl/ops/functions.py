"""The public functions. Each makes its options plain values, since they are part of a cache key."""

import numbers
import operator
import reprlib
from collections.abc import Iterable
from itertools import islice
from typing import Any, SupportsIndex

from dnnl import InvalidArgumentsError
from dnnl.ops.calls import run
from dnnl.ops.plans import ADD_N, PRELU, PRELU_BACKWARD, REDUCTION, REORDER

Axes = SupportsIndex | Iterable[SupportsIndex] | None
_TOO_MANY = 1 << 12  # past every limit, so that an endless iterable is refused like a long one


def sum(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The sum over `axis`, by default all axes. Integers give s64."""
    return run(REDUCTION, ("sum", _axes(axis), keepdims), dtype, out, x)


def mean(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The mean over `axis`, by default all axes. Integers give f32."""
    return run(REDUCTION, ("mean", _axes(axis), keepdims), dtype, out, x)


def max(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The largest value over `axis`, by default all axes. NaN propagates."""
    return run(REDUCTION, ("max", _axes(axis), keepdims), dtype, out, x)


def min(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The smallest value over `axis`, by default all axes. NaN propagates."""
    return run(REDUCTION, ("min", _axes(axis), keepdims), dtype, out, x)


def prod(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The product over `axis`, by default all axes. Integers give s64."""
    return run(REDUCTION, ("mul", _axes(axis), keepdims), dtype, out, x)


def norm(
    x: Any,
    p: float = 2,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """The vector norm over `axis`, by default all axes, for finite p >= 1. Integers give f32."""
    return run(REDUCTION, ("norm_lp_sum", _axes(axis), keepdims, _real("p", p)), dtype, out, x)


def add_n(
    arrays: Iterable[Any],
    scales: Iterable[float] | None = None,
    *,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """The sum of `scales[i] * arrays[i]`, rounded once. The arrays have one shape.

    Their types promote as in NumPy. `out` may be one of them.
    """
    if not (arrays := _items("arrays", arrays)):
        raise InvalidArgumentsError("arrays: expected at least one array, got none")
    # As text, -0.0 differs from 0.0 and NaN equals itself.
    bits = None if scales is None else [_real("scales", s).hex() for s in _items("scales", scales)]
    return run(ADD_N, (None if bits is None else tuple(bits),), dtype, out, *arrays)


def prelu(x: Any, weights: Any, *, axis: int = 1, dtype: Any = None, out: Any = None) -> Any:
    """`x` where it is positive, else `x * weights`. `out` may be `x`.

    1-D weights lie along `axis`. Any others broadcast to `x` as in NumPy.
    """
    return run(PRELU, (_axis(axis),), dtype, out, x, weights)


def prelu_backward(x: Any, weights: Any, diff_dst: Any, *, axis: int = 1) -> tuple[Any, Any]:
    """The gradients of `prelu` for `x` and for `weights`, each with that array's shape and type."""
    pair: tuple[Any, Any] = run(PRELU_BACKWARD, (_axis(axis),), None, None, x, weights, diff_dst)
    return pair


def reorder(x: Any, *, dtype: Any = None, out: Any = None) -> Any:
    """A row-major copy of `x`: NHWC to NCHW is `reorder(x.transpose(0, 3, 1, 2))`."""
    return run(REORDER, (), dtype, out, x)


def _axis(axis: Any) -> int:
    if type(axis) is not bool:
        try:
            return operator.index(axis)
        except TypeError:
            pass
    raise InvalidArgumentsError(f"axis: expected an integer, got {reprlib.repr(axis)}")


def _axes(axis: Any) -> tuple[int, ...] | None:
    if axis is None:
        return None
    if type(axis) is int:
        return (axis,)
    if type(axis) is tuple:
        return tuple(map(_axis, axis))
    if isinstance(axis, Iterable) and getattr(axis, "ndim", None) != 0:
        return tuple(map(_axis, _items("axis", axis)))
    return (_axis(axis),)


def _real(name: str, value: Any) -> float:
    if type(value) in (float, int) or isinstance(value, numbers.Real):
        try:
            return float(value)
        except OverflowError:
            pass
    raise InvalidArgumentsError(f"{name}: expected a real number, got {reprlib.repr(value)}")


def _items(name: str, values: Any) -> tuple[Any, ...]:
    try:
        iterator = iter(values)
    except TypeError:
        given = reprlib.repr(values)
        raise InvalidArgumentsError(f"{name}: expected a sequence, got {given}") from None
    return tuple(islice(iterator, _TOO_MANY))
