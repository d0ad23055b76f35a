"""A function under `ops.fuse` gives what it gives without."""

import pickle
from collections import OrderedDict
from operator import iadd
from types import SimpleNamespace

import numpy as np
import pytest

import dnnl
from dnnl import ops
from tests.conftest import HAS_GPU

from .libraries import STRIDED, assert_same, give, permuted, ramp, take

WEIGHTS = ramp(4, 4) / 4
FORMULAS = {
    "arithmetic": lambda x, y: (2 - x * y / 4 + -x) ** 2 + abs(y) // 2 + 2**y,
    "comparisons": lambda x, y: (x > y, ops.where((x <= 0) & ~(y == 1) | (y > 3), x, 0.5)),
    "slices": lambda x, y: x[1, ::-2, None, 1:] + y[..., -1, :3][-1:, None],
    "views": lambda x, y: (x.transpose(2, 0, 1).reshape(4, -1) + 1).T[1:] @ y.mT[0],
    "unchanged": lambda x, y: {"same": x, "view": y[0], "twice": [x + y] * 2, "count": 3},
    "reductions": lambda x, y: [
        *(ops.sum(x, (0, 2)), ops.max(x * y), ops.min(x, 1, keepdims=True), x.mean(-1)),
        *(ops.prod(y / 4, 0), ops.norm(x, 3, 1)),
    ],
    "softmax": lambda x, y: (ops.softmax(x, 1, post_ops=[("mul", y)]), ops.log_softmax(x + y)),
    "norms": lambda x, y: [
        *(ops.layer_norm(x, y[0, 0], 2.0), ops.rms_norm(x, y[0, :, 0], axis=1)),
        *(ops.group_norm(x, 3, y[0, :, 0], y[1, :, 0]), ops.batch_norm(x, post_ops=["relu"])),
        ops.batch_norm(x, mean=y[0, :, 0] + 0, variance=y[1, :, 0] ** 2 + 1),
    ],
    "products": lambda x, y: (
        ops.matmul(x, y.mT, y[0, :, 0], post_ops=["gelu_tanh", ("select", 1.0, x[..., :3])]),
        ops.attention(x[None], y[None], y[None], causal="top_left"),
    ),
    "windows": lambda x, y: [
        *(ops.conv(x, y[..., :2], padding=1), ops.conv_transpose(x, y.swapaxes(0, 1), groups=3)),
        *(ops.max_pool(x, 2), ops.avg_pool(x, 3, ceil_mode=True), ops.resize(x, 7), ops.lrn(x, 3)),
    ],
    "others": lambda x, y: [
        *(ops.concat([x, y[:, :1]], 1), ops.add_n([x, y], [2, 0.5]), ops.prelu(x, y[0, :, 0])),
        *(ops.eltwise(x, "clip", -1, 2), ops.shuffle(x, 2, 2), ops.reorder(x.T, dtype="f16")),
        *ops.prelu_backward(x, y[0, :, 0], y),
    ],
    "types": lambda x, y: [
        ops.multiply(x.astype("int8"), 100),  # saturates
        ops.add(x.astype("float16"), y.astype("int8")),
        ops.sum(x.astype("int32")),
        ops.binary(ops.multiply(x, 0.1, dtype="f16"), 0.1, "eq"),
    ],
    "captured": lambda x, y: ops.relu(x @ WEIGHTS) + WEIGHTS[::-1, 0],
    "indices": lambda x, y: x[(y[0, 0] > 0).astype("int32") - 1],
    "one index": lambda x, y: x[(y[0, 0, 0] > 0).astype("int32")],
}


def leaves(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for each in items for leaf in leaves(each)]
    return [np.asarray(value)]


def assert_close(got, expected):
    assert type(got) is type(expected) or isinstance(expected, np.generic)
    for ours, theirs in zip(leaves(got), leaves(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5)


@pytest.fixture
def on_cuda_engine(gpu, monkeypatch):
    """Makes NumPy arrays, or with a GPU CuPy's, run fused."""
    if HAS_GPU:
        return lambda array: give("cupy", array)
    from dnnl.graph.executor import GraphFunction

    patched = lambda build, *_: GraphFunction(build, gpu)  # noqa: E731
    monkeypatch.setattr("dnnl.ops.fusing.calling.GraphFunction", patched)
    return np.array


@pytest.mark.parametrize("name", FORMULAS)
def test_it_gives_what_the_plain_function_does(name):
    x, y = ramp(2, 3, 4), ramp(4, 3, 2).transpose(2, 1, 0)
    assert_close(ops.fuse(FORMULAS[name])(x, y), FORMULAS[name](x, y))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["arithmetic", "comparisons", "slices", "views", "products", "types"]
)
def test_so_do_its_fused_kernels(name, on_cuda_engine):
    x, y = ramp(2, 3, 4), ramp(2, 3, 4)[::-1].copy()
    got = ops.fuse(lambda *pair: FORMULAS[name](*pair))(on_cuda_engine(x), on_cuda_engine(y))
    got = type(got)(map(take, got)) if isinstance(got, tuple | list) else take(got)
    assert_close(got, FORMULAS[name](x, y))


@pytest.mark.parametrize("library", STRIDED)
def test_results_are_arrays_of_the_callers_library(library):
    x = permuted(give(library, ramp(3, 2, 4)), (1, 0, 2))
    doubled, signs, total = ops.fuse(lambda x: (x * 2, x > 0, ops.sum(x)))(x)
    assert type(doubled) is type(signs) is type(total) is type(x)
    for got, expected in (doubled, take(x) * 2), (signs, take(x) > 0), (total, take(x).sum()):
        assert_same(got, expected)


def test_transpose_means_what_the_library_means():
    swapped = ops.fuse(lambda x: x.transpose(0, 1) + 0)
    assert swapped(ramp(2, 3)).shape == (2, 3)
    assert swapped(give("torch", ramp(2, 3))).shape == (3, 2)


def test_a_growing_dim_and_changing_numbers_are_traced_a_few_times(on_cuda_engine):
    traces = []

    @ops.fuse
    def step(cache, length, scale):
        traces.append(None)
        return cache[:length] * scale + length / cache.shape[1]

    cache = on_cuda_engine(ramp(60, 8))
    for length in range(20, 60):
        expected = take(cache)[:length] * (length / 4) + length / 8
        assert_same(step(cache, length, scale=length / 4), expected)
    assert len(traces) <= 4


def test_a_function_may_branch_on_a_shape(on_cuda_engine):
    chosen = ops.fuse(lambda x: (x + 1, x.shape[0]) if x.shape[0] % 2 else [x + 1])
    for size in (3, 4, 5, 6, 7):
        got = chosen(on_cuda_engine(np.zeros(size, "f")))
        assert (take(got[0]).sum(), got[1:]) == (size, (size,) if size % 2 else [])


@pytest.mark.parametrize("library", STRIDED)
def test_it_writes_to_its_arguments_in_order(library):
    def append(cache, x, at, total):
        before = cache * 1
        cache[at] = x
        cache[:1] += 2
        ops.sum(cache, 0, out=total)
        x *= 3
        x[0] = 9
        return before, x

    ours, theirs = (
        [give(it, each) for each in (ramp(3, 2), ramp(2), ramp(2))] for it in (library, "numpy")
    )
    got, expected = ops.fuse(append)(*ours[:2], 2, ours[2]), append(*theirs[:2], 2, theirs[2])
    assert got[1] is ours[1]
    for pair in zip([*got, *ours], [*expected, *theirs], strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_reshape_shares_memory_only_where_numpys_does(order):
    def function(x):
        flat, other = x.reshape(-1), x.T.reshape(-1)
        x *= 2
        flat += 1
        return flat + 0, other + 0

    ours, theirs = (ramp(2, 3).copy(order) for _ in range(2))
    assert_close((*ops.fuse(function)(ours), ours), (*function(theirs), theirs))


def test_it_does_not_run_unfused_for_want_of_an_array():
    with pytest.raises(ValueError, match="at least one array"):
        ops.fuse(lambda held: held.x + 1)(SimpleNamespace(x=ramp(2)))


def test_a_captured_array_is_read_at_each_call():
    weights, x = ramp(3), ramp(3)
    scaled = ops.fuse(lambda x: weights * x)
    scaled(x)
    weights[:] = 2
    assert_same(scaled(x), x * 2)


@pytest.mark.parametrize("data_type", ["u4", pytest.param("s8", marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_fused", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_multiplies_by_quantized_weights(data_type, is_fused, request):
    def layer(x, weights):
        return ops.relu(ops.matmul(x * 2, weights, post_ops=[("add", 1)])) - 1

    place = request.getfixturevalue("on_cuda_engine") if is_fused else np.array
    x, weights = place(ramp(3, 64)), ops.quantize(place(ramp(64, 8)), data_type, axis=0, group=32)
    assert_close(take(ops.fuse(layer)(x, weights)), take(layer(x, weights)))


def test_other_arguments_are_constants_of_the_trace():
    apply = ops.fuse(lambda x, function, *, factor: function(x) * factor)
    ones = np.ones(2, "f")
    assert np.isnan(apply(ones, ops.exp, factor=float("nan"))).all()
    signed = ops.fuse(lambda x, zero: x * zero)
    assert [np.signbit(signed(ones, it)[0]) for it in (0.0, -0.0)] == [False, True]
    shifted = ops.fuse(lambda x, number: x + number)
    assert [shifted(ramp(2, dtype="i4"), it).dtype for it in (1, 1.0)] == ["i4", "f8"]


@ops.fuse
def doubled(x):
    """Twice x."""
    return x * 2


def test_it_nests_binds_and_pickles():
    class Layer:
        bias = ramp(3)

        @ops.fuse
        def forward(self, x):
            return doubled(x) + self.bias

    assert_same(Layer().forward(ramp(3)), ramp(3) * 3)
    assert (pickle.loads(pickle.dumps(doubled)), doubled.__doc__) == (doubled, "Twice x.")


def test_explain_shows_the_partitions_and_runs_nothing(on_cuda_engine):
    def block(x, w):
        x += 1
        return ops.softmax(ops.relu(x @ w) @ w * 2)

    x = on_cuda_engine(np.zeros((16, 16), "f"))
    text = ops.fuse(block).explain(x, on_cuda_engine(ramp(16, 16)))
    assert "partition 1: matmul, relu [cuda:" in text
    assert "softmax [cuda:" in text
    assert not take(x).any()


def write_a_temporary(x):
    y = x + 1
    y[0] = 0


BROADCAST = np.lib.stride_tricks.as_strided(ramp(3), (2, 3), (0, 4))
READ_ONLY = np.broadcast_to(ramp(2, 3), (2, 3))


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (lambda x: x if ops.sum(x) > 0 else -x, (), ValueError, "cannot branch on a traced value"),
        (lambda x: np.asarray(x), (), ValueError, "has no values yet"),
        (lambda x: x + x.T, (), ValueError, r"y: expected a shape that broadcasts with \(2, 3\)"),
        (lambda x: x.reshape(4, -1), (), ValueError, "shape: expected 6 elements"),
        (lambda x: x[2], (), IndexError, "index 2 is outside an axis of 2"),
        (lambda x: x[0, 0, 0], (), IndexError, "too many indices"),
        (lambda x: x[x > 0], (), dnnl.UnimplementedError, "depends on data"),
        (lambda x: ops.quantize(x, "s8"), (), ValueError, "got TracedArray <traced"),
        (lambda x: x & 1, (), ValueError, "and: expected integers"),
        (write_a_temporary, (), dnnl.UnimplementedError, "writes only to arguments"),
        (lambda x: x[:, x[0].astype("int32")], (), dnnl.UnimplementedError, "the whole index"),
        (lambda x: -(x > 0), (), ValueError, "whose opposite is ~"),
        (lambda x, y: iadd(y, x), (ramp(2, 3, dtype="i4"),), ValueError, "in place: expected int"),
        (lambda x, y: iadd(y, x), (BROADCAST,), ValueError, "distinct elements"),
        (lambda x: OrderedDict(y=x + 1), (), ValueError, "lists and dicts, got OrderedDict"),
        (lambda x: [SimpleNamespace(y=x + 1)], (), ValueError, "got SimpleNamespace"),
        (lambda x, y: y.update(k=x + 1), ({"k": ramp(2)},), ValueError, "cannot change a list"),
        (lambda x, y: y.append(x), ([],), ValueError, "cannot change a list"),
        (lambda x, y: x, ({1},), ValueError, "hashable"),
        (lambda x, y: ops.exp(x, out=y), (READ_ONLY,), ValueError, "read-only"),
        (
            lambda x, y: ops.exp(x, out=y),
            (ramp(3, 2),),
            ValueError,
            r"out: expected shape \(2, 3\)",
        ),
    ],
)
def test_what_cannot_be_traced_says_why(function, arguments, error, message):
    with pytest.raises(error, match=message):
        ops.fuse(function)(ramp(2, 3), *arguments)


def test_a_written_argument_may_not_overlap_another():
    x = ramp(6)
    with pytest.raises(ValueError, match="may share memory with array 1"):
        ops.fuse(lambda a, b: ops.exp(b, out=a))(x[:4], x[2:])
    assert_same(x, ramp(6))


def test_a_traced_array_does_not_outlive_its_trace():
    kept = []
    ops.fuse(lambda x: kept.append(x))(ramp(2))
    with pytest.raises(ValueError, match="kept from another call"):
        kept[0] + 1
