"""Resampling and its gradient."""

from fractions import Fraction
from typing import Any

from dnnl.core.enums import Algorithm, as_member
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.ops.binding import ATTR, Binding, CallDesc, Extents, Shape, binder
from dnnl.ops.calls import run
from dnnl.ops.post_ops import PostOps
from dnnl.ops.spatial import Sizes, as_sizes, for_each_spatial_dim, resized
from dnnl.primitives.resampling import ResamplingBackward, ResamplingForward

# PyTorch's modes: the algorithm, and where outputs lie.
_MODES = {
    "nearest": ("nearest", "floor"),
    "nearest-exact": ("nearest", None),
    "linear": ("linear", None),
    "corners": ("linear", "corners"),
    "area": ("linear", "area"),
}
_MAX_DENOMINATOR = 1 << 24  # a fraction is then as close to a scale factor as an f32 is


def resize(
    x: Any,
    size: Sizes,
    algorithm: Algorithm | str = "linear",
    *,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """(N, C, spatial...) at these spatial sizes, "linear" or "nearest", with half-pixel centres."""
    sizes = as_sizes("size", size)
    options = Extents(sizes) if isinstance(sizes, tuple) else sizes, algorithm
    return run(bind_resize, options, dtype, out, x, post_ops=post_ops)


@binder("x")
def bind_resize(call: CallDesc, size: int | Shape, name: object) -> Binding:
    [x], algorithm = call.inputs, as_member("algorithm", name, Algorithm, "resampling_")
    if min(sizes := for_each_spatial_dim("size", size, x.shape)) < 0:
        raise mismatch("size", "integers of at least 0", size)
    shape = (*x.shape[:2], *sizes)
    given = "forward_inference", algorithm, x.md, resized(call, x, shape, None)
    pd = ResamplingForward.PrimitiveDesc(call.engine, *given, attr=ATTR)
    return Binding(pd, shape, has_fractions=algorithm is Algorithm.resampling_linear)


@binder("x")
def bind_interpolate(
    call: CallDesc,
    sizes: Shape,
    mode: str,
    scales: tuple[float, ...],
    last: bool,
    is_backward: bool,
) -> Binding:
    """With PyTorch's conventions. Backward, x is diff_dst, and `sizes` are those of src."""
    [x], (algorithm, coordinates) = call.inputs, _MODES[mode]
    shape = (*x.shape[:2], *sizes)
    result = resized(call, x, shape, last)
    src, dst = (result, x.md) if is_backward else (x.md, result)
    steps = _steps(src, dst, scales) if scales else None
    extensions = {"coordinates": coordinates, "steps": steps, "in_f32": int(algorithm == "nearest")}
    primitive = ResamplingBackward if is_backward else ResamplingForward
    given = (*(() if is_backward else ["forward"]), algorithm, src, dst)
    return Binding(
        primitive.PrimitiveDesc._extended(extensions, call.engine, *given, attr=ATTR), shape
    )


def _steps(src: MemoryDesc, dst: MemoryDesc, scales: tuple[float, ...]) -> Shape | None:
    """PyTorch steps by the inverse of a scale factor, even where the size was rounded down."""
    steps: list[int] = []
    differs = False
    for before, after, scale in zip(src.dims[2:], dst.dims[2:], scales, strict=True):
        step = 1 / Fraction(1 if before == after else scale).limit_denominator(_MAX_DENOMINATOR)
        steps += step.as_integer_ratio()
        differs |= before * step.denominator != after * step.numerator
    return tuple(steps) if differs else None
