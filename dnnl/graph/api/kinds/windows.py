"""Pooling and interpolation, and the geometry that convolutions share with them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MAX_BYTES
from dnnl.graph.api.schema import REQUIRED, OpCall, kind
from dnnl.graph.nodes import Node
from dnnl.primitives.pooling import PoolingBackwardOp, PoolingForwardOp
from dnnl.primitives.resampling import ResamplingBackwardOp, ResamplingForwardOp, scaled_size

WINDOW: dict[str, Any] = dict.fromkeys(("strides", "pads_begin", "pads_end"), REQUIRED)
WINDOW |= {"auto_pad": "None", "data_format": "NXC"}


class WindowSizes(NamedTuple):
    """Each has an item for each spatial dim."""

    strides: Dims
    gaps: Dims  # between the taps, which is how primitives count a dilation
    reaches: Dims
    before: Dims
    after: Dims

    @classmethod
    def of(cls, call: OpCall, kernel: Sequence[int], sizes: Sequence[int] | None) -> "WindowSizes":
        """`sizes` are what the windows slide over. None stands for multiples of the strides."""
        strides, dilations = (spatial(call, it, len(kernel), 1) for it in ("strides", "dilations"))
        reaches = tuple((k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True))
        if (mode := call["auto_pad"]) == "None":
            before, after = (spatial(call, it, len(kernel), 0) for it in ("pads_begin", "pads_end"))
        else:
            given = zip(sizes or strides, strides, reaches, strict=True)
            totals = [
                max(reach - (n % step or step), 0) * (mode != "VALID") for n, step, reach in given
            ]
            before = tuple((total + (mode == "SAME_LOWER")) // 2 for total in totals)
            after = tuple(total - own for total, own in zip(totals, before, strict=True))
        return cls(strides, tuple(each - 1 for each in dilations), reaches, before, after)

    def counts(self, sizes: Sequence[int]) -> Dims:
        """Of the windows."""
        given = zip(sizes, self.before, self.after, self.reaches, self.strides, strict=True)
        counts = tuple((n + a + b - reach) // stride + 1 for n, a, b, reach, stride in given)
        if min(counts) < 1:
            raise mismatch("the kernel", f"one that fits {tuple(sizes)}, padded", self.reaches)
        return counts

    def params(self) -> dict[str, Any]:
        return {"strides": self.strides, "padding_l": self.before, "padding_r": self.after}


def spatial(call: OpCall, name: str, rank: int, lowest: int) -> Dims:
    """oneDNN's files may have more items than dims."""
    is_needed = name in ("kernel", "strides")
    values = tuple(call[name] if call[name] or is_needed else (lowest,) * rank)[:rank]
    if len(values) < rank or min(values, default=lowest) < lowest:
        raise mismatch(name, f"at least {lowest} for each of {rank} spatial dims", call[name])
    return values


def channels_first(call: OpCall, dims: Dims) -> Dims:
    if not 3 <= len(dims) <= 5:
        raise mismatch("the data", "a batch, channels and 1 to 3 spatial dims", dims)
    return dims if call["data_format"] == "NCX" else (dims[0], dims[-1], *dims[1:-1])


def _pooling(call: OpCall, dims: Dims, counts: Dims | None = None) -> tuple[Dims, dict[str, Any]]:
    """The dims of the result, and the primitive's parameters. Backward has the `counts`."""
    kernel = spatial(call, "kernel", len(dims) - 2, 1)
    geometry = WindowSizes.of(call, kernel, dims[2:])
    floor = geometry.counts(dims[2:])
    strides, _, reaches, before, after = geometry
    given = zip(dims[2:], floor, strides, reaches, before, after, strict=True)
    # What one more window would reach past the padding.
    extra = [(count * s + reach - n - a - b) % s for n, count, s, reach, a, b in given]
    is_ceil = call["rounding_type"] == "ceil" or counts not in (None, floor)
    overhang = tuple(each * is_ceil for each in extra)
    geometry = geometry._replace(after=tuple(a + b for a, b in zip(after, overhang, strict=True)))
    padding = {None: "max", True: "avg_exclude_padding", False: "avg_include_padding"}
    params = geometry.params() | {"kernel": kernel, "dilation": geometry.gaps}
    params |= {
        "algorithm": padding[call["exclude_pad"]],
        "overhang": overhang if any(overhang) else None,
    }
    return (*dims[:2], *geometry.counts(dims[2:])), params


@kind("MaxPool", kernel=REQUIRED, dilations=None, rounding_type="floor", **WINDOW)
@kind("AvgPool", kernel=REQUIRED, exclude_pad=REQUIRED, rounding_type="floor", **WINDOW)
def _pool(call: OpCall) -> Node:
    dims, params = _pooling(call, channels_first(call, call.inputs[0].dims))
    inputs = {Arg.SRC: call.channels_first(call.inputs[0])}
    results = call.g.call(
        PoolingForwardOp,
        inputs,
        {Arg.DST: (dims, call.dtype)},
        prop_kind="forward_inference",
        **params,
    )
    return call.in_data_format(results[Arg.DST])


@kind("MaxPoolBackward", 2, kernel=REQUIRED, dilations=None, **WINDOW)
@kind(
    "AvgPoolBackward",
    shape_input=1,
    kernel=REQUIRED,
    exclude_pad=REQUIRED,
    src_shape=None,
    **WINDOW,
)
def _pool_backward(call: OpCall) -> Node:
    *source, dy = map(call.channels_first, call.inputs)
    dims = channels_first(call, call.inputs[0].dims if source else call.shape("src_shape"))
    result, params = _pooling(call, dims, dy.dims[2:])
    inputs = {Arg.DIFF_DST: dy}
    for x in source:
        forward = call.g.call(
            PoolingForwardOp,
            {Arg.SRC: x},
            {Arg.DST: (result, x.type)},
            prop_kind="forward",
            **params,
        )
        inputs[Arg.WORKSPACE] = forward[Arg.WORKSPACE]
    results = call.g.call(PoolingBackwardOp, inputs, {Arg.DIFF_SRC: (dims, call.dtype)}, **params)
    return call.in_data_format(results[Arg.DIFF_SRC])


_INTERPOLATION: dict[str, Any] = {"mode": REQUIRED, "sizes": None, "scales": None}
_INTERPOLATION |= {"coordinate_transformation_mode": "half_pixel", "data_format": "NXC"}
_INTERPOLATION["choices"] = {"mode": "nearest linear bilinear trilinear"}


def _resampling(call: OpCall) -> dict[str, Any]:
    algorithm = "nearest" if call["mode"] == "nearest" else "linear"
    is_aligned = call["coordinate_transformation_mode"] == "align_corners"
    return {
        "algorithm": algorithm,
        "factors": None,
        "coordinates": "corners" if is_aligned else None,
    }


@kind("Interpolate", shape_input=1, **_INTERPOLATION)
def _interpolate(call: OpCall) -> Node:
    dims, scales = channels_first(call, call.inputs[0].dims), call["scales"] or ()
    if call["sizes"]:
        sizes = spatial(call, "sizes", len(dims) - 2, 1)
    elif len(scales) == len(dims) - 2 and all(0 < each < MAX_BYTES for each in scales):
        sizes = tuple(map(scaled_size, dims[2:], scales))
    else:
        raise mismatch("scales", "a positive one for each spatial dim, or else sizes", scales)
    results = call.g.call(
        ResamplingForwardOp,
        {Arg.SRC: call.channels_first(call.inputs[0])},
        {Arg.DST: ((*dims[:2], *sizes), call.dtype)},
        prop_kind="forward_inference",
        **_resampling(call),
    )
    return call.in_data_format(results[Arg.DST])


@kind("InterpolateBackward", 2, shape_input=2, **_INTERPOLATION)
def _interpolate_backward(call: OpCall) -> Node:
    x, dy = map(call.channels_first, call.inputs)
    outputs = {Arg.DIFF_SRC: (x.dims, call.dtype)}
    results = call.g.call(ResamplingBackwardOp, {Arg.DIFF_DST: dy}, outputs, **_resampling(call))
    return call.in_data_format(results[Arg.DIFF_SRC])
