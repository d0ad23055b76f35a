"""The public functions."""

from collections.abc import Iterable
from typing import Any

from dnnl import Algorithm
from dnnl.ops.calls import run
from dnnl.ops.libraries import is_same_place, library_of
from dnnl.ops.options import Axes, as_arrays, as_axes, as_axis, as_bits, as_items, as_real
from dnnl.ops.plans.copies import CONCAT, REORDER
from dnnl.ops.plans.elementwise import (
    ADD_N,
    BINARY,
    ELTWISE,
    MIRRORED_BINARY,
    MIRRORS,
    binary_function,
)
from dnnl.ops.plans.normalization import NORM
from dnnl.ops.plans.prelu import PRELU, PRELU_BACKWARD
from dnnl.ops.plans.reduction import REDUCTION
from dnnl.ops.plans.softmax import SOFTMAX


def sum(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The sum over `axis`, by default all axes. Integers give s64."""
    return run(REDUCTION, ("sum", as_axes(axis), keepdims), dtype, out, x)


def mean(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The mean over `axis`, by default all axes. Integers give f32."""
    return run(REDUCTION, ("mean", as_axes(axis), keepdims), dtype, out, x)


def max(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The largest value over `axis`, by default all axes. NaN propagates."""
    return run(REDUCTION, ("max", as_axes(axis), keepdims), dtype, out, x)


def min(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The smallest value over `axis`, by default all axes. NaN propagates."""
    return run(REDUCTION, ("min", as_axes(axis), keepdims), dtype, out, x)


def prod(
    x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    """The product over `axis`, by default all axes. Integers give s64."""
    return run(REDUCTION, ("mul", as_axes(axis), keepdims), dtype, out, x)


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
    return run(REDUCTION, ("norm_lp_sum", as_axes(axis), keepdims, as_real("p", p)), dtype, out, x)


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
    arrays = as_arrays(arrays)
    bits = None if scales is None else [as_bits("scales", s) for s in as_items("scales", scales)]
    return run(ADD_N, (None if bits is None else tuple(bits),), dtype, out, *arrays)


def prelu(x: Any, weights: Any, *, axis: int = 1, dtype: Any = None, out: Any = None) -> Any:
    """`x` where it is positive, else `x * weights`. `out` may be `x`.

    1-D weights lie along `axis`. Any others broadcast to `x` as in NumPy.
    """
    return run(PRELU, (as_axis(axis),), dtype, out, x, weights)


def prelu_backward(x: Any, weights: Any, diff_dst: Any, *, axis: int = 1) -> tuple[Any, Any]:
    """The gradients of `prelu` for `x` and for `weights`, each with that array's shape and type."""
    pair: tuple[Any, Any] = run(PRELU_BACKWARD, (as_axis(axis),), None, None, x, weights, diff_dst)
    return pair


def reorder(x: Any, *, dtype: Any = None, out: Any = None) -> Any:
    """A row-major copy of `x`: NHWC to NCHW is `reorder(x.transpose(0, 3, 1, 2))`."""
    return run(REORDER, (), dtype, out, x)


def eltwise(
    x: Any,
    algorithm: Algorithm | str,
    alpha: float | None = None,
    beta: float | None = None,
    *,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """An eltwise algorithm, such as "gelu_erf", of each element. `out` may be `x`.

    `alpha` and `beta` are required where the algorithm uses them, except relu's alpha.
    """
    alpha_bits = None if alpha is None else as_bits("alpha", alpha)
    beta_bits = None if beta is None else as_bits("beta", beta)
    return run(ELTWISE, (algorithm, alpha_bits, beta_bits), dtype, out, x)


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
        return run(BINARY, (algorithm,), dtype, out, x, *others)
    # The primitive may overwrite only its first operand.
    mirror = MIRRORS.get(binary_function(algorithm))
    if mirror and condition is None and not is_same_place(out, x):
        return run(MIRRORED_BINARY, (mirror,), dtype, out, y, x)
    result = run(BINARY, (algorithm,), out.dtype, None, x, *others)
    return run(REORDER, (), dtype, out, library_of(result).temporary(result))


def concat(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None, out: Any = None) -> Any:
    """The arrays, one after another along `axis`. Their types promote as in NumPy."""
    return run(CONCAT, (as_axis(axis),), dtype, out, *as_arrays(arrays))


def softmax(x: Any, axis: int = -1, *, dtype: Any = None, out: Any = None) -> Any:
    """`exp(x)` over its sum along `axis`. An entry of -inf gives 0. `out` may be `x`."""
    return run(SOFTMAX, ("accurate", as_axis(axis)), dtype, out, x)


def log_softmax(x: Any, axis: int = -1, *, dtype: Any = None, out: Any = None) -> Any:
    """The logarithm of `softmax`, which does not underflow on the way. `out` may be `x`."""
    return run(SOFTMAX, ("log", as_axis(axis)), dtype, out, x)


def layer_norm(
    x: Any,
    scale: Any = None,
    shift: Any = None,
    *,
    eps: float = 1e-5,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """`(x - mean) / sqrt(variance + eps) * scale + shift`, over the last axis. `out` may be `x`.

    `scale` and `shift` broadcast to `x`.
    """
    operation = NORM[scale is not None, shift is not None]
    affine = [each for each in (scale, shift) if each is not None]
    return run(operation, ("forward_inference", False, as_real("eps", eps)), dtype, out, x, *affine)


def rms_norm(
    x: Any, scale: Any = None, *, eps: float = 1e-5, dtype: Any = None, out: Any = None
) -> Any:
    """`x / sqrt(mean(x ** 2) + eps) * scale`, over the last axis. `out` may be `x`.

    `scale` broadcasts to `x`.
    """
    operation, affine = NORM[scale is not None, False], () if scale is None else (scale,)
    return run(operation, ("forward_inference", True, as_real("eps", eps)), dtype, out, x, *affine)
