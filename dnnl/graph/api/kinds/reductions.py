"""Reductions, softmax and the normalizations."""

from collections.abc import Sequence
from functools import partial

from dnnl.core.errors import mismatch
from dnnl.graph import layers
from dnnl.graph.api.schema import REQUIRED, OpCall, kind
from dnnl.graph.nodes import Node
from dnnl.graph.views import as_axis


def _reduce(function: str, call: OpCall) -> Node:
    g, x = call.g, call.inputs[0]
    axes = {as_axis(each, len(x.dims)) for each in call["axes"]}
    if function in ("abs", "square"):
        y = g.reduce("sum", g.map(function, layers.widened(g, x)), axes)
        y = g.map("sqrt", y) if function == "square" else y
    else:
        y = g.reduce(function, x, axes, call.dtype)
    if call["keep_dims"]:
        return y
    return g.reshape(y, [extent for axis, extent in enumerate(y.dims) if axis not in axes])


_FUNCTIONS = {"L1": "abs", "L2": "square"} | {
    it: it.lower() for it in ("Max", "Mean", "Min", "Prod", "Sum")
}
for _name, _function in _FUNCTIONS.items():
    kind(f"Reduce{_name}", shape_input=1, axes=(), keep_dims=False)(partial(_reduce, _function))


@kind("SoftMax", 1, (1, 2), axis=1, mode="none", choices={"mode": "none inf_as_zero"})
def _softmax(call: OpCall) -> list[Node]:
    is_safe = call["mode"] == "inf_as_zero"
    return [*layers.softmax_and_log_sum(call.g, call.inputs[0], call["axis"], call.dtype, is_safe)]


@kind("LogSoftmax", axis=-1)
def _log_softmax(call: OpCall) -> Node:
    return layers.log_softmax(call.g, call.inputs[0], call["axis"], call.dtype)


@kind("SoftMaxBackward", 2, axis=1)
def _softmax_backward(call: OpCall) -> Node:
    dy, y = call.alike()
    return layers.softmax_backward(call.g, dy, y, call["axis"], call.dtype)


@kind("LogSoftmaxBackward", 2, axis=-1)
def _log_softmax_backward(call: OpCall) -> Node:
    dy, y = call.alike()
    return layers.log_softmax_backward(call.g, dy, y, call["axis"], call.dtype)


def _batch_axes(call: OpCall) -> list[int]:
    x = call.inputs[0]
    return [axis for axis in range(len(x.dims)) if axis != call.channel_axis(x)]


def _per_channel(call: OpCall, *numbers: int) -> list[Node | None]:
    given = map(call.optional, numbers)
    return [each and call.per_channel(each, call.inputs[0]) for each in given]


def _flat(call: OpCall, nodes: Sequence[Node]) -> list[Node]:
    return [call.g.reshape(each, [each.size]) for each in nodes]


@kind("BatchNormInference", 5, epsilon=REQUIRED, data_format="NXC")
def _batch_norm(call: OpCall) -> Node:
    scale, shift, mean, variance = _per_channel(call, 1, 2, 3, 4)
    assert variance
    factor = layers.inverse_deviation(call.g, variance, call["epsilon"])
    return layers.normalize(call.g, call.inputs[0], mean, factor, scale, shift, call.dtype)


@kind("BatchNormForwardTraining", (3, 5), 5, epsilon=REQUIRED, data_format="NXC", momentum=0.5)
def _batch_norm_training(call: OpCall) -> list[Node]:
    g, x, kept = call.g, call.inputs[0], call["momentum"]
    mean, variance, factor = layers.statistics(g, x, _batch_axes(call), call["epsilon"])
    assert mean
    scale, shift = _per_channel(call, 3, 4)
    y = layers.normalize(g, x, mean, factor, scale, shift, call.dtype)
    batch = _flat(call, [mean, variance])
    running = (call.reshaped("a running statistic", it, (mean.size,)) for it in call.inputs[1:3])
    pairs = zip(running, batch, strict=True)
    return [y, *(g.add(g.mul(old, kept), g.mul(new, 1 - kept)) for old, new in pairs), *batch]


@kind("BatchNormTrainingBackward", (4, 5), (1, 3), epsilon=REQUIRED, data_format="NXC")
def _batch_norm_backward(call: OpCall) -> list[Node]:
    (x, dy), (mean, variance, scale) = call.alike(), _per_channel(call, 2, 3, 4)
    assert variance
    factor, axes = layers.inverse_deviation(call.g, variance, call["epsilon"]), _batch_axes(call)
    dx, *sums = layers.normalize_backward(call.g, dy, x, mean, factor, scale, axes, axes)
    return [dx, *_flat(call, sums)]


def _row_axes(call: OpCall) -> range:
    rank = len(call.inputs[0].dims)
    return range(as_axis(call["begin_norm_axis"], rank), rank)


def _affine(call: OpCall, *numbers: int) -> list[Node | None]:
    """The scale and the shift of a row, if the op uses them."""
    dims, given = call.inputs[0].dims[_row_axes(call).start :], map(call.optional, numbers)
    if call["use_affine"] and call.optional(numbers[0]) is None:
        raise mismatch("inputs", "gamma, as use_affine is set", len(call.inputs))
    if call["use_affine"] is False:
        return [None for _ in numbers]
    return [each and call.reshaped("gamma or beta", each, dims) for each in given]


@kind("RMSNorm", (1, 2), epsilon=1e-5, begin_norm_axis=-1)
@kind(
    "LayerNorm", (1, 3), (1, 3), epsilon=1e-5, begin_norm_axis=-1, use_affine=True, keep_stats=True
)
def _layer_norm(call: OpCall) -> list[Node]:
    g, x, axes, is_centred = call.g, call.inputs[0], _row_axes(call), call["use_affine"] is not None
    mean, variance, factor = layers.statistics(g, x, axes, call["epsilon"], is_centred=is_centred)
    scale, shift = _affine(call, 1, 2)
    y = layers.normalize(g, x, mean, factor, scale, shift, call.dtype)
    return [y, *(g.reshape(each, x.dims[: axes.start]) for each in (mean, variance) if each)]


@kind("LayerNormBackward", (4, 6), (1, 3), epsilon=1e-5, begin_norm_axis=-1, use_affine=True)
def _layer_norm_backward(call: OpCall) -> list[Node]:
    g, (x, dy), axes, (scale,) = call.g, call.alike(), _row_axes(call), _affine(call, 4)
    kept = *x.dims[: axes.start], *[1] * len(axes)
    mean, variance = (call.reshaped("a statistic", each, kept) for each in call.inputs[2:4])
    factor = layers.inverse_deviation(g, variance, call["epsilon"])
    dx, *sums = layers.normalize_backward(g, dy, x, mean, factor, scale, axes, range(axes.start))
    dims = call.inputs[4].dims if scale else x.dims[axes.start :]
    return [dx, *(g.reshape(each, dims) for each in sums)]


@kind(
    "GroupNorm",
    (1, 3),
    (1, 3),
    groups=REQUIRED,
    epsilon=1e-5,
    data_format="NXC",
    use_affine=True,
    keep_stats=True,
)
def _group_norm(call: OpCall) -> list[Node]:
    g, x, groups = call.g, call.channels_first(call.inputs[0]), call["groups"]
    batch, channels, *spatial = x.dims
    if groups < 1 or channels % groups:
        raise mismatch("groups", f"a divisor of the {channels} channels", groups)
    if call["use_affine"] and len(call.inputs) < 3:
        raise mismatch("inputs", "gamma and beta, as use_affine is set", len(call.inputs))
    parts = groups, channels // groups
    grouped = g.reshape(x, (batch, *parts, *spatial))
    mean, variance, factor = layers.statistics(
        g, grouped, range(2, len(grouped.dims)), call["epsilon"]
    )
    given = call.inputs[1:] if call["use_affine"] else (None, None)
    dims = *parts, *[1] * len(spatial)
    scale, shift = (each and call.reshaped("gamma or beta", each, dims) for each in given)
    y = g.reshape(layers.normalize(g, grouped, mean, factor, scale, shift, call.dtype), x.dims)
    return [
        call.in_data_format(y),
        *(g.reshape(it, (batch, groups)) for it in (mean, variance) if it),
    ]
