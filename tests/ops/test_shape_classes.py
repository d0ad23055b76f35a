"""A call that a shape class serves launches, byte for byte, what planning its shape would.

The device only records its launches, so the arrays are mere addresses and can have any size.
"""

import math
import random
from unittest.mock import Mock

import pytest

import dnnl
from dnnl import ops
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.ops import calls, shape_classes
from dnnl.ops.binding import Extents
from dnnl.ops.functions import (
    binary,
    convolution,
    eltwise,
    group_normalization,
    layer_normalization,
    pooling,
    resampling,
    sdpa,
    softmax,
)
from dnnl.runtime.device import Allocation

from ..conftest import serving
from ..host_device import HostDevice

cupy = pytest.importorskip("cupy")

GIB = 1 << 30


class Recorder(HostDevice):
    def __init__(self, card="H100"):
        super().__init__(DeviceProperties(card, 90, 132))
        self.launches = []

    def compile(self, source, entry_point):
        kernel = hash(source)
        return lambda *launch: self.launches.append((kernel, *launch))

    def allocate(self, size, stream, *, zeroed=False):
        return Allocation((1 + zeroed) * 1024 * GIB, None)


def memory(address, size=0):
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size or 64 * GIB, None, 0), 0)


def array(number, shape, dtype):
    return cupy.ndarray(shape, dtype, memory(64 * GIB * number))


@pytest.fixture(autouse=True)
def device(capacity):
    with serving(device := Recorder()), cupy.cuda.using_allocator(lambda size: memory(GIB, size)):
        yield device


@pytest.fixture
def planned(monkeypatch):
    """Counts the calls that made a descriptor."""
    monkeypatch.setattr(calls, "_prepare", spy := Mock(wraps=calls._prepare))
    return spy


def image(x):
    return array(3, (2, *x.shape), x.dtype)


def backward(binder, options, *arrays):
    return calls.run(binder, options, None, None, *arrays)


def norm_backward(x, y):
    statistics = array(3, x.shape[:-1], "f")
    arrays = x, y, statistics, statistics, y[0, 0]
    return backward(layer_normalization.bind_norm_backward, ("backward", 1e-5, None), *arrays)


def interpolated(x, mode, scales, is_backward):
    options = Extents(2 * n for n in x.shape[1:]), mode, scales, False, is_backward
    return backward(resampling.bind_interpolate, options, image(x))


def max_pool_backward(x, y):
    options = pooling.Pool("max", 3, 2, 1, 1, False), False, Extents(2 * n for n in x.shape[1:])
    return backward(pooling.bind_pooling_backward, options, image(x), array(4, (2, *x.shape), "B"))


def group_norm_backward(x, y):
    images = [array(3 + i, (*x.shape, 64), x.dtype).transpose(0, 3, 1, 2) for i in range(2)]
    arrays = *images, *[array(5, (len(x), 8), "f")] * 2, array(6, (64,), "f")
    options = "backward", 1e-5, None, 8
    return backward(group_normalization.bind_group_norm_backward, options, *arrays)


def heads(number, x, count, rows):
    """A view of a longer cache."""
    return array(number, (len(x), count, rows + 50, 64), x.dtype)[:, :, :rows]


def attention(x, y, queries=1, **options):
    return ops.attention(heads(3, x, 8, queries), *[heads(4, x, 2, x.shape[2])] * 2, **options)


def attention_backward(x, y):
    q, k = heads(3, x, 2, x.shape[1]), heads(4, x, 1, x.shape[2])
    arrays = q, k, k, None, q, array(5, q.shape[:3], "f"), q
    return backward(sdpa.bind_attention_backward, (None, "top_left"), *arrays)


def pixels(number, x, channels):
    """Images of the shape of x, with channels last."""
    return array(number, (*x.shape, channels), x.dtype).transpose(0, 3, 1, 2)


def filters(x, *shape):
    return array(4, shape, x.dtype).transpose(0, 3, 1, 2)


def conv_gradients(x, y):
    conv, dy = convolution.Conv(1, 1, 1, 1, None, "strict"), pixels(5, x, 16)
    for_data, for_weights = (conv, True, Extents(x.shape[1:])), (conv, True, (3, 3), True)
    return (
        backward(convolution.bind_convolution_backward_data, for_data, filters(x, 16, 3, 3, 8), dy),
        *backward(convolution.bind_convolution_backward_weights, for_weights, pixels(3, x, 8), dy),
    )


def by_quantized_weights(x, y):
    weights = ops.quantize(array(3, (x.shape[2], 1024), x.dtype).T, "u4", axis=0, group=128)
    return ops.matmul(array(4, (x.shape[1], 1024), x.dtype), weights)


# Of two arrays of one shape, with three axes.
CALLS = {
    "add a row": lambda x, y: ops.add(x, y[0, 0]),
    "add a column, in place": lambda x, y: ops.add(x, y[..., :1], out=x),
    "add into a slice": lambda x, y: ops.add(x[..., ::2], 1, out=y[..., ::2]),
    "times a number": lambda x, y: ops.multiply(x, 0.125),
    "where": lambda x, y: ops.where(y, x, 0),
    "gelu of a slice": lambda x, y: ops.gelu(x[:, ::2]),
    "gelu of a flip": lambda x, y: ops.gelu(x[:, ::-1]),
    "gelu's gradient": lambda x, y: backward(eltwise.bind_eltwise_backward, ("gelu_erf",), x, y),
    "weighted sum": lambda x, y: calls.run(binary.bind_weighted_sum, (), None, x, x, y, 0.5, 3.0),
    "add_n": lambda x, y: ops.add_n([x, y, x], [1, 2, 3]),
    "row sum": lambda x, y: ops.sum(x, -1),
    "column mean": lambda x, y: ops.mean(x, (0, 1)),
    "middle max": lambda x, y: ops.max(x, 1, post_ops=[("add", y[:, 0]), ("mul", 2), "relu"]),
    "norm of all": lambda x, y: ops.norm(x),
    "softmax": lambda x, y: ops.softmax(x, dtype="f32"),
    "softmax down": lambda x, y: ops.log_softmax(x, 1, dtype="f32"),
    "softmax's gradient": lambda x, y: backward(softmax.bind_softmax_backward, ("log", 2), x, y),
    "layer norm": lambda x, y: ops.layer_norm(x, y[0, 0], y[0, 0], dtype="f16"),
    "layer norm's gradients": norm_backward,
    "batch norm": lambda x, y: ops.batch_norm(x, array(3, x.shape[1:2], "f")),
    "batch norm, channels last": lambda x, y: ops.batch_norm(x.swapaxes(1, 2)),
    "instance norm": lambda x, y: ops.group_norm(array(3, (x.shape[0], 8, *x.shape[1:]), "e"), 8),
    "group norm's gradients": group_norm_backward,
    "prelu": lambda x, y: ops.prelu(x, y[0, 0], axis=2),
    "prelu's gradients": lambda x, y: ops.prelu_backward(x, y[0, 0], y, axis=2),
    "transpose": lambda x, y: ops.reorder(x.swapaxes(1, 2), dtype="f32"),
    "transposed relu": lambda x, y: ops.relu(x.swapaxes(0, 2)),
    "concat": lambda x, y: ops.concat([x, y], -1),
    "concat of rows": lambda x, y: ops.concat([x, y[:1], x], 0),
    "max pool": lambda x, y: ops.max_pool(image(x), 3, stride=2, padding=1, ceil_mode=True),
    "average of channels last": lambda x, y: ops.avg_pool(
        image(x).transpose(0, 3, 1, 2), 3, stride=1, padding=1, count_padding=False
    ),
    "resize": lambda x, y: ops.resize(image(x), (50, 33)),
    "resize to twice the size": lambda x, y: ops.resize(image(x), [2 * n for n in x.shape[1:]]),
    "PyTorch's nearest": lambda x, y: interpolated(x, "nearest", (2.0, 2.0), False),
    "bilinear's gradient": lambda x, y: interpolated(x, "corners", (), True),
    "max pool's gradient": max_pool_backward,
    "matmul": lambda x, y: ops.matmul(x, y.swapaxes(1, 2)),
    "linear layer": lambda x, y: ops.matmul(
        x, array(3, (x.shape[2], 512), x.dtype), array(4, (512,), x.dtype), post_ops=["relu"]
    ),
    "matmul in two launches": lambda x, y: ops.matmul(
        array(3, (33 * x.shape[1], 4096), "e"), array(4, (4096, 4096), "e")
    ),
    "a row by a matrix": lambda x, y: ops.matmul(x[0, 0], y[0].T, post_ops=[("add", x[0, :, 0])]),
    "4-bit weights": by_quantized_weights,
    "short groups": lambda x, y: ops.dequantize(ops.quantize(x[0], "s4", axis=0, group=32)),
    "8 bits by 8 bits": lambda x, y: ops.matmul(
        ops.quantize(x[0], "s8", axis=1), ops.quantize(y[0].T, "s8", axis=0)
    ),
    "decoding": attention,
    "causal attention": lambda x, y: attention(x, y, x.shape[1], causal="bottom_right"),
    "masked attention": lambda x, y: attention(x, y, x.shape[1], mask=x[0]),
    "attention's gradients": attention_backward,
    "conv": lambda x, y: ops.conv(
        pixels(3, x, 32), filters(x, 16, 3, 3, 32), stride=2, padding=1, post_ops=["relu"]
    ),
    "1x1 conv": lambda x, y: ops.conv(pixels(3, x, 32), filters(x, 16, 1, 1, 32)),
    "conv1d, channels first": lambda x, y: ops.conv(
        array(3, (x.shape[0], 32, x.shape[2]), x.dtype), array(4, (48, 32, 3), x.dtype), padding=1
    ),
    "depthwise conv": lambda x, y: ops.conv(
        pixels(3, x, 16), filters(x, 16, 3, 3, 1), padding=1, groups=16
    ),
    "conv_transpose": lambda x, y: ops.conv_transpose(
        pixels(3, x, 16), filters(x, 16, 2, 2, 8), stride=2
    ),
    "conv's gradients": conv_gradients,
    "lrn": lambda x, y: ops.lrn(x, 5),
    "shuffle": lambda x, y: ops.shuffle(array(3, (*x.shape, 6), x.dtype), 2, 3),
}


def shapes(seed, clusters):
    """Clusters of neighbours, which tend to share a class, and sometimes just fail to."""
    rng = random.Random(seed)
    for _ in range(clusters):
        centre = [int(2 ** rng.uniform(0, bits)) for bits in (6, 10, rng.choice([6, 13, 17]))]
        for _ in range(8):
            yield tuple(n + rng.choice([0, 0, 1, 8, 16, 64]) for n in centre)


def observed(device, call, shape, dtype):
    device.launches.clear()
    results = call(array(1, shape, dtype), array(2, shape, dtype))
    results = results if isinstance(results, tuple) else [results]
    return [(each.shape, each.strides, each.dtype) for each in results], [*device.launches]


def check(device, monkeypatch, planned, call, cases):
    """Returns how many cases needed no descriptor."""
    cases, results, served = list(dict.fromkeys(cases)), [], 0
    for case in cases:
        planned.reset_mock()
        results.append(observed(device, call, *case))
        served += not planned.called
    assert all(family.is_traceable for family in shape_classes._families.entries.values())
    calls._known.clear()
    monkeypatch.setattr(calls, "in_known_class", lambda key: None)
    monkeypatch.setattr(calls, "learn", lambda *given: None)
    for case, result in zip(cases, results, strict=True):
        assert result == observed(device, call, *case), case
    return served


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_growing_shapes_share_classes(device, monkeypatch, planned, call):
    cases = [((3, 70 + step, 800 + 8 * step), "f2") for step in range(12)]
    assert check(device, monkeypatch, planned, call, cases) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("clusters", [2, pytest.param(15, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", CALLS)
def test_a_class_serves_no_shape_wrongly(device, monkeypatch, planned, name, clusters):
    dtypes = ["f4", "f2"][: 1 + (clusters > 2)]
    cases = [(shape, dtype) for dtype in dtypes for shape in shapes(name + dtype, clusters)]
    cases = [case for case in cases if math.prod(case[0]) < GIB]
    check(device, monkeypatch, planned, CALLS[name], cases)


def test_a_growing_cache_takes_one_kernel_and_few_classes(device, planned):
    for keys in range(1, 1001):
        attention(array(1, (1, 1, keys), "f2"), None)
    assert len({kernel for kernel, *_ in device.launches}) == 1
    assert planned.call_count <= 20


def learnt(call, dtype="f"):
    """Teaches a class, and gives arrays of a new shape in it."""
    for rows in (100, 101):
        call(array(1, (rows, 64), dtype), array(2, (rows, 64), dtype))
    return array(1, (103, 64), dtype), array(2, (103, 64), dtype)


def test_a_shape_that_is_wrong_is_still_refused():
    x, y = learnt(ops.add)
    with pytest.raises(dnnl.InvalidArgumentsError, match="broadcast"):
        ops.add(x, y[:102])


def test_an_overlap_is_still_refused():
    x, y = learnt(lambda x, y: ops.relu(x, out=y))
    ops.relu(x, out=y)
    with pytest.raises(dnnl.InvalidArgumentsError, match=r"^out overlaps x"):
        ops.relu(x, out=cupy.ndarray(x.shape, "f", x.data + x.nbytes - 32))


def test_a_misaligned_array_gets_a_kernel_of_its_own(device, planned):
    x, y = learnt(ops.add)
    planned.reset_mock()
    ops.add(x, y)
    assert not planned.called
    ops.add(x, cupy.ndarray(x.shape, "f", y.data + 4))
    assert device.launches[-1][0] != device.launches[-2][0]


def test_verbose_explains_a_shape_that_a_class_served_before(capsys):
    x, y = learnt(ops.add)
    ops.add(x, y)
    with dnnl.verbose("dispatch,profile_exec"):
        ops.add(x, y)
        ops.add(x[:102], y[:102])
    printed = capsys.readouterr().out
    for shape in ("103x64", "102x64"):
        assert f"{shape},chosen" in printed
        assert any(",exec," in line and shape in line for line in printed.splitlines())


def test_a_rounded_result_is_still_warned_of():
    with pytest.warns(UserWarning, match="rounded") as caught:
        ops.softmax(learnt(lambda x, y: ops.softmax(x), "i1")[0])
    assert len(caught) == 3


def test_a_cache_of_no_capacity_keeps_no_class(planned):
    dnnl.set_primitive_cache_capacity(0)
    ops.add(*learnt(ops.add))
    assert planned.call_count == 3
