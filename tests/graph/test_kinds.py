"""Each kind of op means what oneDNN says, as PyTorch and NumPy compute it."""

import numpy as np
import pytest

from dnnl.graph import LogicalTensor, Op
from dnnl.graph.api.schema import KINDS

from .api import executed, graph_of, one_op
from .running import H100

torch = pytest.importorskip("torch")
F = torch.nn.functional

X, C = (2, 6, 7, 8), (6,)
NCX = {"data_format": "NCX"}
WINDOW = {"strides": (2, 1), "pads_begin": (1, 0), "pads_end": (1, 0)} | NCX
CONV = WINDOW | {"dilations": (1, 2), "groups": 2}
AS_CONV = {"stride": (2, 1), "padding": (1, 0), "dilation": (1, 2), "groups": 2}
POOL, RESIZE = WINDOW | {"kernel": (3, 2)}, {"mode": "bilinear", "sizes": (9, 5)} | NCX


def conv(x, w, b=None):
    return F.conv2d(x, w, b, **AS_CONV)


def deconv(x, w, b=None, more=0):
    return F.conv_transpose2d(x, w, b, output_padding=more, **AS_CONV)


def max_pool(x, ceil=False):
    return F.max_pool2d(x, (3, 2), (2, 1), (1, 0), ceil_mode=ceil)


def avg_pool(x, counts=False, ceil=False):
    return F.avg_pool2d(x, (3, 2), (2, 1), (1, 0), ceil, counts)


def resize(x):
    return F.interpolate(x, (9, 5), mode="bilinear")


def gradients(function, dy, *inputs):
    return torch.func.vjp(function, *inputs)[1](dy)


def moments(x, axes):
    return x.mean(axes), x.var(axes, correction=0)


def batch_norm(x, scale, shift):
    return F.batch_norm(x, None, None, scale, shift, True, eps=0.1)


def batch_norm_training(x, mean, variance, scale, shift):
    batch = moments(x, (0, 2, 3))
    running = (0.9 * old + 0.1 * new for old, new in zip((mean, variance), batch, strict=True))
    return batch_norm(x, scale, shift), *running, *batch


UNARY = {
    "Abs": ({}, torch.abs),
    "Clamp": ({"min": -0.5, "max": 1}, lambda x: x.clamp(-0.5, 1)),
    "Elu": ({"alpha": 0.5}, lambda x: F.elu(x, 0.5)),
    "Exp": ({}, torch.exp),
    "GELU": ({"mode": "gelu_tanh"}, lambda x: F.gelu(x, approximate="tanh")),
    "HardSigmoid": ({"alpha": 1 / 6, "beta": 0.5}, F.hardsigmoid),
    "HardSwish": ({}, F.hardswish),
    "LeakyReLU": ({"alpha": 0.1}, lambda x: F.leaky_relu(x, 0.1)),
    "Log": ({}, torch.log),
    "Mish": ({}, F.mish),
    "Pow": ({"beta": 3}, lambda x: x**3),
    "Reciprocal": ({}, torch.reciprocal),
    "ReLU": ({}, F.relu),
    "Round": ({}, torch.round),
    "Sigmoid": ({}, torch.sigmoid),
    "SoftPlus": ({"beta": 2}, lambda x: F.softplus(x, 2)),
    "Sqrt": ({}, torch.sqrt),
    "Square": ({}, torch.square),
    "Tanh": ({}, torch.tanh),
}
BINARY = {"Add": torch.add, "Subtract": torch.sub, "Multiply": torch.mul, "Divide": torch.div}
BINARY |= {"Maximum": torch.maximum, "Minimum": torch.minimum, "GreaterEqual": torch.ge}
BINARY |= {"SquaredDifference": lambda a, b: (a - b) ** 2}
REDUCE = {"Max": torch.amax, "Min": torch.amin, "Sum": torch.sum, "Mean": torch.mean}
REDUCE |= {"L1": lambda x, d: x.norm(1, d), "L2": lambda x, d: x.norm(2, d), "Prod": torch.prod}
SAME = {"auto_pad": "SAME_LOWER", "dilations": (1, 1), "strides": (2, 2)}
# The kind, its attributes, the dims of its inputs, and its outputs from those.
CASES = [
    *((name, attrs, [X], function) for name, (attrs, function) in UNARY.items()),
    *((name, {}, [X, (7, 1)], function) for name, function in BINARY.items()),
    *(
        (f"Reduce{name}", {"axes": [-2]}, [X], lambda x, f=it: f(x, 2))
        for name, it in REDUCE.items()
    ),
    ("ReduceSum", {"axes": [0, 1], "keep_dims": True}, [X], lambda x: x.sum((0, 1), True)),
    ("ReduceMax", {}, [X], lambda x: x),
    ("BiasAdd", {}, [X, (8,)], torch.add),
    ("BiasAddBackward", NCX, [X], lambda dy: dy.sum((0, 2, 3))),
    ("PReLU", NCX, [X, C], F.prelu),
    (
        "PReLU",
        NCX | {"per_channel_broadcast": False},
        [X, (8,)],
        lambda x, w: x.where(x > 0, x * w),
    ),
    ("PReLUBackward", NCX, [X, C, X], lambda x, w, dy: gradients(F.prelu, dy, x, w)),
    ("MatMul", {"transpose_a": True}, [X, (7, 3), (3,)], lambda a, b, c: a.mT @ b + c),
    ("MatMul", {"transpose_b": True}, [(8,), X], lambda a, b: a @ b.mT),
    ("MatMul", {}, [X, (8,)], torch.matmul),
    ("MatMul", {}, [C, C, (1,)], lambda a, b, c: a @ b + c[0]),
    ("Concat", {"axis": -1}, [X, (2, 6, 7, 1)], lambda *xs: torch.cat(xs, -1)),
    ("GenIndex", {"axis": -2}, [X], lambda x: torch.arange(7).int()[:, None].expand(X)),
    ("StaticTranspose", {"order": (1, -1, 0, 2)}, [X], lambda x: x.permute(1, 3, 0, 2)),
    ("StaticReshape", {"shape": (0, -1, 4), "special_zero": True}, [X], lambda x: x.view(2, -1, 4)),
    ("Reorder", {}, [X], lambda x: x),
    ("TypeCast", {}, [X], lambda x: x.half()),
    ("SoftMax", {}, [X], lambda x: (x.softmax(1), x.logsumexp(1, True))),
    ("LogSoftmax", {}, [X], lambda x: x.log_softmax(-1)),
    ("SoftMaxBackward", {}, [X, X], lambda dy, y: y * (dy - (dy * y).sum(1, True))),
    ("LogSoftmaxBackward", {}, [X, X], lambda dy, y: dy - y.exp() * dy.sum(-1, True)),
    (
        "BatchNormInference",
        NCX | {"epsilon": 9},
        [X, C, C, C, C],
        lambda x, w, b, mean, variance: F.batch_norm(x, mean, variance, w, b, eps=9),
    ),
    (
        "BatchNormForwardTraining",
        NCX | {"epsilon": 0.1, "momentum": 0.9},
        [X, C, C, C, C],
        batch_norm_training,
    ),
    (
        "LayerNorm",
        {"begin_norm_axis": 2},
        [X, (56,), (7, 8)],
        lambda x, w, b: (F.layer_norm(x, (7, 8), w.view(7, 8), b), *moments(x, (2, 3))),
    ),
    ("RMSNorm", {}, [X, (8,)], lambda x, w: F.rms_norm(x, (8,), w, 1e-5)),
    (
        "GroupNorm",
        {"groups": 2},
        [X, (8,), (8,)],
        lambda x, w, b: (
            F.group_norm(x.movedim(-1, 1), 2, w, b).movedim(1, -1),
            *moments(x.view(2, -1, 2, 4), (1, 3)),
        ),
    ),
    ("MaxPool", POOL, [X], max_pool),
    ("MaxPool", POOL | {"rounding_type": "ceil"}, [(2, 6, 8, 8)], lambda x: max_pool(x, True)),
    ("AvgPool", POOL | {"exclude_pad": True}, [X], avg_pool),
    (
        "AvgPool",
        POOL | {"exclude_pad": False, "rounding_type": "ceil"},
        [(2, 6, 8, 8)],
        lambda x: avg_pool(x, True, True),
    ),
    ("MaxPoolBackward", POOL, [X, (2, 6, 4, 7)], lambda x, dy: gradients(max_pool, dy, x)),
    (
        "AvgPoolBackward",
        POOL | {"exclude_pad": True, "src_shape": X},
        [(2, 6, 4, 7)],
        lambda dy: gradients(avg_pool, dy, torch.zeros(X)),
    ),
    ("Interpolate", RESIZE, [X], resize),
    (
        "Interpolate",
        {"mode": "linear", "scales": (2, 1.5), "coordinate_transformation_mode": "align_corners"}
        | NCX,
        [X],
        lambda x: F.interpolate(x, (14, 12), mode="bilinear", align_corners=True),
    ),
    ("InterpolateBackward", RESIZE, [X, (2, 6, 9, 5)], lambda x, dy: gradients(resize, dy, x)),
    ("Convolution", CONV | {"weights_format": "OIX"}, [X, (4, 3, 3, 2), (4,)], conv),
    (
        "Convolution",
        WINDOW | SAME | {"data_format": "NXC"},
        [X, (3, 2, 8, 5)],
        lambda x, w: F.conv2d(
            F.pad(x.movedim(-1, 1), (1, 0, 1, 0)), w.permute(3, 2, 0, 1), stride=2
        ).movedim(1, -1),
    ),
    (
        "ConvolutionBackwardData",
        CONV | {"weights_format": "OIX", "dst_shape": X},
        [(2, 4, 4, 6), (4, 3, 3, 2)],
        lambda dy, w: gradients(conv, dy, torch.zeros(X), w)[0],
    ),
    (
        "ConvolutionBackwardWeights",
        CONV | {"weights_shape": (3, 2, 3, 4)},
        [X, (2, 4, 4, 6)],
        lambda x, dy: gradients(conv, dy, x, torch.zeros(4, 3, 3, 2))[1].permute(2, 3, 1, 0),
    ),
    (
        "ConvTranspose",
        CONV | {"weights_format": "IOX", "output_padding": (1, 0)},
        [X, (6, 2, 3, 2), (4,)],
        lambda x, w, b: deconv(x, w, b, (1, 0)),
    ),
    (
        "ConvTranspose",
        CONV,
        [X, (3, 2, 4, 3)],
        lambda x, w: deconv(x, w.view(3, 2, 2, 2, 3).permute(2, 4, 3, 0, 1).reshape(6, 2, 3, 2)),
    ),
    (
        "ConvTransposeBackwardData",
        CONV | {"weights_format": "IOX"},
        [(2, 4, 13, 10), (6, 2, 3, 2)],
        lambda dy, w: gradients(deconv, dy, torch.zeros(X), w)[0],
    ),
    (
        "ConvTransposeBackwardWeights",
        CONV | {"weights_format": "IOX", "weights_shape": (6, 2, 3, 2)},
        [X, (2, 4, 13, 10)],
        lambda x, dy: gradients(deconv, dy, x, torch.zeros(6, 2, 3, 2))[1],
    ),
    (
        "Quantize",
        {"scales": [0.01], "zps": [3]},
        [X],
        lambda x: (x / 0.01 + 3).round().clamp(-128, 127).char(),
    ),
]
CASES += [
    (f"{name}Backward", attrs | more, [X, X], lambda x, dy, f=function: gradients(f, dy, x))
    for name, (attrs, function) in UNARY.items()
    if (kind := KINDS.get(f"{name}Backward"))
    for more in [{"use_dst": False} if "use_dst" in kind.defaults else {}]
]


def normal(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(each, generator=generator) for each in shapes]


def check(engine, kind, attrs, inputs, expected):
    expected = [expected] if isinstance(expected, torch.Tensor) else expected
    types = [each.dtype for each in expected]
    actual = one_op(engine, kind, [each.numpy() for each in inputs], attrs, types)
    for own, wanted in zip(actual, expected, strict=True):
        assert own.shape == wanted.shape
        np.testing.assert_allclose(own, wanted.numpy(), rtol=2e-5, atol=2e-5)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(("kind", "attrs", "shapes", "formula"), CASES, ids=[it[0] for it in CASES])
def test_a_kind(engine, kind, attrs, shapes, formula):
    inputs = normal(*shapes)
    check(engine, kind, attrs, inputs, formula(*inputs))


def test_a_gradient_from_the_result(engine):
    x, dy = normal(X, X)
    check(engine, "TanhBackward", {}, [x.tanh(), dy], gradients(torch.tanh, dy, x))


def test_the_gradients_of_the_normalizations(engine):
    x, dy, scale, row = normal(X, X, C, (8,))
    given, attrs = [x, dy, *moments(x, (0, 2, 3)), scale], NCX | {"epsilon": 0.1}
    expected = gradients(batch_norm, dy, x, scale, scale)
    check(engine, "BatchNormTrainingBackward", attrs, given, expected)
    expected = gradients(lambda x, w, b: F.layer_norm(x, (8,), w, b), dy, x, row, row)
    check(engine, "LayerNormBackward", {}, [x, dy, *moments(x, -1), row], expected)


def test_select_and_a_row_of_nothing(engine):
    a, b = normal(X, (1,))
    check(engine, "Select", {}, [a > 0, a, b], a.where(a > 0, b))
    x = torch.tensor([[0, -np.inf], [-np.inf, -np.inf]])
    expected = torch.tensor([[1.0, 0], [0, 0]]), torch.tensor([[0], [-np.inf]])
    check(engine, "SoftMax", {"mode": "inf_as_zero"}, [x], expected)


def test_dropout(engine):
    (x,), numbers = normal((100, 100)), [np.array(1), np.array(2), np.array(0.25, np.float32)]
    y, kept = one_op(engine, "Dropout", [x.numpy(), *numbers], outputs=["f32", "u8"])
    assert abs(kept.mean() - 0.75) < 0.02
    np.testing.assert_allclose(y, x.numpy() * kept / 0.75, rtol=1e-6)


def test_quantization_by_channels_and_groups(engine):
    x = torch.arange(-12, 12).view(4, 6).char()
    scales, zps = torch.arange(1.0, 7), torch.arange(6).char()
    attrs = {"qtype": "per_channel", "scales": scales.tolist(), "zps": zps.tolist()}
    check(engine, "Dequantize", attrs, [x], y := (x - zps) * scales)
    check(engine, "DynamicQuantize", {"qtype": "per_channel"}, [y, scales, zps], x)
    spread = [it.view(2, 3).repeat_interleave(2, 0).repeat_interleave(2, 1) for it in (scales, zps)]
    attrs = {"qtype": "per_group", "group_shape": (2, 2)}
    check(engine, "DynamicDequantize", attrs, [x, scales, zps], (x - spread[1]) * spread[0])


@pytest.mark.parametrize(
    ("kind", "attrs", "shapes", "axis", "formula"),
    [
        ("MatMul", {"transpose_b": True}, [X, (4, 8)], 0, F.linear),
        ("Convolution", CONV | {"weights_format": "OIX"}, [X, (4, 3, 3, 2)], 0, conv),
    ],
)
def test_a_product_reads_quantized_factors_as_they_are(engine, kind, attrs, shapes, axis, formula):
    x, weights = (each.mul(20).char() for each in normal(*shapes))
    scales = torch.arange(1.0, 5) / 8
    stored = [LogicalTensor(id, "s8", dims) for id, dims in enumerate(shapes)]
    a, b, result = (LogicalTensor(id, "f32") for id in (2, 3, 4))
    per_output = {"qtype": "per_channel", "axis": axis, "scales": scales.tolist()}
    ops = (
        Op(0, "Dequantize", stored[:1], [a], attrs={"scales": [0.5], "zps": [3]}),
        Op(1, "Dequantize", stored[1:], [b], attrs=per_output),
        Op(2, kind, [a, b], [result], attrs=attrs),
    )
    data = executed(graph_of(engine, *ops), engine, {0: x.numpy(), 1: weights.numpy()})
    expected = formula((x - 3) * 0.5, weights * scales.view(-1, *[1] * (weights.ndim - 1)))
    np.testing.assert_array_equal(data[4], expected)
    (partition,) = graph_of(H100, *ops).get_partitions()
    assert "Dequantize" not in partition.compile(stored, [result], H100).explain()


def test_every_kind_is_tried():
    apart = "BatchNormTrainingBackward LayerNormBackward Select Dropout Dequantize DynamicQuantize"
    others = {*apart.split(), "DynamicDequantize", "End", "Wildcard"}
    assert {each[0] for each in CASES} | others == set(KINDS)
