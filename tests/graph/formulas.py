"""Layers as a front end would write them, each with a function from a scale to its inputs."""

from dnnl import Arg, DataType
from dnnl.graph import layers
from dnnl.primitives.convolution import ConvolutionBackwardDataOp, ConvolutionForwardOp

F32, NHWC = DataType.f32, (0, 2, 3, 1)


def add_rms_norm(g, x, residual, weight):
    h = g.add(x, residual)
    factor = layers.statistics(g, h, [-1], 1e-6, is_centred=False).factor
    return h, g.mul(g.cast(g.mul(g.cast(h, F32), factor), x.type), weight)


def layer_norm(g, x, scale, shift):
    mean, _, factor = layers.statistics(g, x, [-1], 1e-5)
    return layers.normalize(g, x, mean, factor, scale, shift), mean, factor


def layer_norm_backward(g, dy, x, mean, factor, scale):
    dx, *sums = layers.normalize_backward(g, dy, x, mean, factor, scale, [-1], [0, 1])
    return dx, *(g.cast(g.reshape(each, scale.dims), scale.type) for each in sums)


def rotary(g, x, cos, sin):
    half = x.dims[-1] // 2
    a, b = g.slice(x, -1, 0, half), g.slice(x, -1, half, 2 * half)
    return g.add(g.mul(x, cos), g.mul(g.concat([g.map("neg", b), a], -1), sin))


def masked_softmax(g, x, mask):
    return layers.softmax(g, g.add(g.mul(x, 0.125), mask), -1)


def log_softmax_loss(g, x, p):
    return g.map("neg", g.reduce("sum", g.mul(layers.log_softmax(g, x, -1, F32), p), [-1]))


def quantize_rows(g, x):
    scale = g.div(g.cast(g.reduce("max", g.map("abs", x), [-1]), F32), 448)
    return g.cast(g.div(x, scale), DataType.f8_e4m3), scale


def group_norm_silu(g, x, scale, shift, groups=4):
    n, c, h, w = x.dims
    grouped = g.reshape(x, (n, groups, c // groups, h * w))
    mean, _, factor = layers.statistics(g, grouped, [2, 3], 1e-5)
    scale, shift = (g.reshape(each, (groups, c // groups, 1)) for each in (scale, shift))
    y = layers.normalize(g, grouped, mean, factor, scale, shift)
    return g.map("swish", g.reshape(y, x.dims), 1.0)


def per_channel(g, *vectors):
    return [g.reshape(each, (*each.dims, 1, 1)) for each in vectors]


def channel_norm(g, x, scale, shift):
    centred = g.sub(x, g.reduce("mean", x, [1]))
    factor = g.map("rsqrt", g.add(g.reduce("mean", g.power(centred, 2), [1]), 1e-6))
    scale, shift = per_channel(g, scale, shift)
    return g.add(g.mul(g.mul(centred, factor), scale), shift)


def batch_norm_add_relu(g, x, residual, scale, shift, running):
    mean, _, factor = layers.statistics(g, x, [0, 2, 3], 1e-5)
    g.update(running, g.add(g.mul(running, 0.9), g.mul(g.reshape(mean, running.dims), 0.1)))
    y = layers.normalize(g, x, mean, factor, *per_channel(g, scale, shift))
    return g.map("max", g.add(y, residual), 0), mean, factor


def batch_norm_backward(g, dy, y, x, mean, factor, scale):
    dy, axes = g.map("relu_from_dst", dy, y, 0), [0, 2, 3]
    return layers.normalize_backward(g, dy, x, *per_channel(g, mean, factor, scale), axes, axes)


def adam(g, p, gradient, m, v):
    g.update(m, new_m := g.add(g.mul(m, 0.9), g.mul(gradient, 0.1)))
    g.update(v, new_v := g.add(g.mul(g.map("abs", v), 0.999), g.mul(g.power(gradient, 2), 0.001)))
    g.update(p, g.sub(p, g.div(g.mul(new_m, 1e-3), g.add(g.map("sqrt", new_v), 1e-8))))
    return []


def linear(g, x, weights, bias=None):
    flat = g.reshape(x, (x.size // x.dims[-1], x.dims[-1]))
    product = layers.matmul(g, flat, g.permute(weights, (1, 0)), bias)
    return g.reshape(product, (*x.dims[:-1], weights.dims[0]))


def mlp(g, x, first, bias, second):
    """With GELU written out, and its argument kept as training keeps it."""
    h = linear(g, x, first, bias)
    inner = g.mul(g.add(h, g.mul(g.power(h, 3), 0.044715)), 0.7978845608)
    activated = g.mul(g.mul(h, 0.5), g.add(g.map("tanh", inner), 1.0))
    return g.add(x, linear(g, activated, second)), h


def convolution(g, x, weights):
    pads, dims = [it // 2 for it in weights.dims[2:]], (x.dims[0], weights.dims[0], *x.dims[2:])
    return g.call(
        ConvolutionForwardOp,
        {Arg.SRC: x, Arg.WEIGHTS: weights},
        {Arg.DST: (dims, x.type)},
        prop_kind="forward_inference",
        algorithm="direct",
        strides=(1, 1),
        dilates=None,
        padding_l=pads,
        padding_r=pads,
    )[Arg.DST]


def strided_convolution_backward(g, dy, weights, y, shortcut):
    """In two groups, and on through the ReLU before it."""
    dx = g.call(
        ConvolutionBackwardDataOp,
        {Arg.DIFF_DST: dy, Arg.WEIGHTS: weights},
        {Arg.DIFF_SRC: (y.dims, y.type)},
        algorithm="direct",
        strides=(2, 2),
        dilates=None,
        padding_l=(1, 1),
        padding_r=(1, 1),
    )[Arg.DIFF_SRC]
    return g.map("relu_from_dst", g.add(dx, shortcut), y, 0)


def residual_block(g, x, weights, mean, variance, scale, shift):
    mean, variance, scale, shift = per_channel(g, mean, variance, scale, shift)
    factor = layers.inverse_deviation(g, g.map("abs", variance), 1e-1)
    y = x
    for _ in range(2):
        y = layers.normalize(g, convolution(g, y, weights), mean, factor, scale, shift)
        y = g.map("max", g.add(y, x), 0)
    return g.reduce("mean", y, [2, 3])


def embedding_norm(g, tokens, table, positions, scale, shift):
    return layer_norm(g, g.add(g.take(table, tokens, 0), positions), scale, shift)[0]
