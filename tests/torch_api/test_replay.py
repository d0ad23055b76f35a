"""After a few calls, a function repeats its launches under guards. Nothing else may change."""

import gc
import sys
import weakref
from functools import partial

import pytest

import dnnl
from tests.helpers import emptied_cache

from .cases import DEVICES, assert_equal, executed, quarters, torch, with_gradients

F = torch.nn.functional
recording = pytest.importorskip("dnnl.torch.recording")
ROWS, IMAGES, VECTOR, HEADS = (2, 3, 8), (2, 4, 6, 6), (8,), (1, 2, 4, 8)
WARM_UP = 17  # calls, after which both passes are replayed
CALLS = {
    "layer_norm": (lambda x, w, b: dnnl.torch.layer_norm(x, [8], w, b), [ROWS, VECTOR, VECTOR]),
    "rms_norm": (lambda x, w: dnnl.torch.rms_norm(x, (8,), weight=w), [ROWS, VECTOR]),
    "gelu": (lambda x: dnnl.torch.gelu(x, approximate="tanh"), [ROWS]),
    "SiLU": (lambda x: dnnl.torch.SiLU()(x), [ROWS]),
    "softmax": (lambda x: dnnl.torch.softmax(x, 1), [ROWS]),
    "prelu": (lambda x, w: dnnl.torch.prelu(x, w), [ROWS, (3,)]),
    "linear": (lambda x, w, b: dnnl.torch.linear(x, w, b), [ROWS, (5, 8), (5,)]),
    "conv2d": (lambda x, w: dnnl.torch.conv2d(x, w, padding=1), [IMAGES, (2, 4, 3, 3)]),
    "max_pool2d": (lambda x: dnnl.torch.max_pool2d(x, 2), [IMAGES]),
    "avg_pool2d": (lambda x: dnnl.torch.avg_pool2d(x, (2, 3)), [IMAGES]),
    "adaptive_avg_pool2d": (lambda x: dnnl.torch.adaptive_avg_pool2d(x, 2), [IMAGES]),
    "group_norm": (lambda x, w: dnnl.torch.group_norm(x, 2, w), [IMAGES, (4,)]),
    "batch_norm": (
        lambda x, w: dnnl.torch.batch_norm(x, None, None, w, None, True),
        [IMAGES, (4,)],
    ),
    "instance_norm": (lambda x, w: dnnl.torch.instance_norm(x, weight=w), [IMAGES, (4,)]),
    "interpolate": (lambda x: dnnl.torch.interpolate(x, scale_factor=2.0), [IMAGES]),
    "lrn": (lambda x: dnnl.torch.local_response_norm(x, 3), [IMAGES]),
    "channel_shuffle": (lambda x: dnnl.torch.channel_shuffle(x, 2), [IMAGES]),
    "attention": (lambda *qkv: dnnl.torch.scaled_dot_product_attention(*qkv), [HEADS] * 3),
}


@pytest.fixture(autouse=True)
def forgetting():
    with emptied_cache(100):
        yield


def drawn(shapes, device, seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(it, generator=generator).to(device).requires_grad_() for it in shapes]


def warmed(function, *inputs):
    for _ in range(WARM_UP):
        with_gradients(function, *inputs)


def operator_calls(action):
    """What the action gives, and how often it went the long way."""
    names = []
    previous = sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code))
    try:
        with torch.autograd.set_multithreading_enabled(False):
            result = action()
    finally:
        sys.setprofile(previous)
    return result, names.count(dnnl.ops.calls.run.__code__)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("function", "shapes"), CALLS.values(), ids=CALLS)
def test_a_replay_gives_the_bits_of_a_first_call(function, shapes, device):
    inputs = drawn(shapes, device, 0)
    expected, calls = operator_calls(lambda: with_gradients(function, *inputs))
    assert calls >= 2
    warmed(function, *drawn(shapes, device, 1))
    actual, calls = operator_calls(lambda: with_gradients(function, *inputs))
    assert calls == 0
    assert_equal(actual, expected)
    assert [it.stride() for it in actual] == [it.stride() for it in expected]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["BatchNorm2d", "InstanceNorm2d"])
def test_a_replayed_norm_keeps_its_running_statistics_up(name, device):
    options = {"affine": True, "track_running_stats": True, "device": device}
    ours, stock = (getattr(module, name)(4, **options) for module in (dnnl.torch, torch.nn))
    for seed in range(WARM_UP + 3):
        (x,) = drawn([IMAGES], device, seed)
        actual, calls = operator_calls(partial(with_gradients, ours, x))
        torch.testing.assert_close(actual, with_gradients(stock, x))
    assert calls == 0
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())

    with torch.no_grad():
        for _ in range(WARM_UP):
            for module in (ours, stock):
                module.eval().running_mean.add_(0.25)
            actual, calls = operator_calls(partial(ours, x))
            torch.testing.assert_close(actual, stock(x))
    assert calls == 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("dtype", "momentum"),
    [
        (torch.float32, lambda step: 0.25),
        (torch.float64, lambda step: 0.25),
        (torch.float32, lambda step: 1 / (1 + step)),
        (torch.float32, lambda step: torch.tensor(1 / (1 + step))),
    ],
    ids=["f32", "f64", "a changing momentum", "a tensor for momentum"],
)
def test_no_replay_leaves_out_an_update(dtype, momentum, device):
    ours, stock = (torch.ones(2, 4, dtype=dtype, device=device) for _ in range(2))
    for step in range(WARM_UP):
        x, version = drawn([IMAGES], device, step)[0].to(dtype), ours._version
        dnnl.torch.batch_norm(x, *ours, training=True, momentum=momentum(step))
        F.batch_norm(x, *stock, training=True, momentum=float(momentum(step)))
        assert ours._version > version
        torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("place", [0, 1])
def test_a_misaligned_running_vector_updates_neither_twice(place, device):
    x, ours, stock = torch.zeros(IMAGES, device=device), *torch.ones(2, 2, 64, device=device)
    for step in range(WARM_UP + 1):
        starts = [int(step == WARM_UP and each == place) for each in range(2)]
        for module, both in ((dnnl.torch, ours), (F, stock)):
            running = (row[start : start + 4] for row, start in zip(both, starts, strict=True))
            module.batch_norm(x, *running, training=True)
    torch.testing.assert_close(ours, stock)


def test_a_checkpoint_updates_as_often_with_a_replay_as_without():
    """It stops the second forward pass once that has saved its tensors."""
    module, x = dnnl.torch.BatchNorm2d(4, momentum=0.5), torch.ones(IMAGES, requires_grad=True)
    module(x)
    for _ in range(WARM_UP):
        module.running_mean.zero_()
        torch.utils.checkpoint.checkpoint(module, x, use_reentrant=False).sum().backward()
        assert module.running_mean.tolist() == [0.5] * 4


def test_an_argument_that_always_changes_makes_few_replays(monkeypatch):
    made, launch_in = [], recording.RecordedPass.launch_in
    monkeypatch.setattr(
        recording.RecordedPass, "launch_in", lambda *it: made.append(0) or launch_in(*it)
    )
    monkeypatch.setattr(sys.modules["dnnl.torch.replay"], "_MAX_REPLAYS", 2)
    x, running = torch.ones(IMAGES), torch.ones(2, 4)
    for step in range(64):
        dnnl.torch.batch_norm(x, *running, momentum=step / 64)
    assert len(made) == 1 + 3 + 1  # after 8 calls; after 8, 16 and 32 more; and one within


def test_one_replay_serves_low_and_high_addresses(monkeypatch):
    """Some builds of Python have one heap below the bound on offsets, and others above it."""
    low, high = sorted(drawn([ROWS, ROWS], "cpu", 0), key=torch.Tensor.data_ptr)
    monkeypatch.setattr(recording, "_MAX_OFFSET_BYTES", high.data_ptr())
    with torch.no_grad():
        for _ in range(WARM_UP):
            dnnl.torch.gelu(low)
        assert operator_calls(partial(dnnl.torch.gelu, high))[1] == 0


def norm(x, w, b, eps=1e-5, shape=(8,)):
    return dnnl.torch.layer_norm(x, shape, w, b, eps)


def under(context, function=norm):
    def call(*inputs):
        with context():
            return function(*inputs)

    return call


def shifted(x):
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


VARIATIONS = {
    "eps": lambda x, w, b: norm(x, w, b, eps=0.5),
    "type": lambda x, w, b: norm(x.double(), w, b),
    "weight's type": lambda x, w, b: norm(x, w.bfloat16(), b.bfloat16()),
    "strides": lambda x, w, b: norm(x.transpose(0, 1).contiguous().transpose(0, 1), w, b),
    "alignment": lambda x, w, b: norm(shifted(x), w, b),
    "no bias": lambda x, w, b: norm(x, w, None) + b,
    "one tensor twice": lambda x, w, b: norm(x, w, w) + b,
    "a constant weight": lambda x, w, b: norm(x, w.detach(), b) + w,
    "a transposed gradient": lambda x, w, b: norm(x, w, b).mT.contiguous(),
    "an expanded gradient": lambda x, w, b: norm(x, w, b).sum(0),
    "in place afterwards": lambda x, w, b: norm(x, w, b).mul_(2),
    "checkpoint": lambda *it: torch.utils.checkpoint.checkpoint(norm, *it, use_reentrant=False),
    "saved on the CPU": under(torch.autograd.graph.save_on_cpu),
    "second derivative": lambda *it: sum(
        each.sum() for each in torch.autograd.grad(norm(*it).pow(3).sum(), it, create_graph=True)
    ),
    "vmap": lambda x, w, b: torch.vmap(lambda each: norm(each, w, b))(torch.stack([x, -x])),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variation", VARIATIONS.values(), ids=VARIATIONS)
def test_a_call_that_differs_gets_its_own_result(variation, device):
    inputs = drawn([ROWS, VECTOR, VECTOR], device, 0)
    expected = with_gradients(variation, *inputs)
    warmed(norm, *inputs)
    for _ in range(WARM_UP + 1):
        assert_equal(with_gradients(variation, *inputs), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_a_replay_follows_grad_mode_and_autocast(device):
    x, w = (each.bfloat16() for each in drawn([ROWS, (5, 8)], device, 0))
    for _ in range(WARM_UP):
        with torch.autocast(device, torch.bfloat16):
            assert dnnl.torch.linear(x, w).requires_grad
            with torch.no_grad():
                assert not dnnl.torch.linear(x, w).requires_grad
    with torch.autocast(device, torch.float16):
        assert dnnl.torch.linear(x, w).dtype is torch.float16


@pytest.mark.gpu
def test_a_replay_follows_the_precision_of_products(monkeypatch):
    x, w = drawn([(64, 64), (64, 64)], "cuda", 0)
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "ieee")
    exact = with_gradients(dnnl.torch.linear, x, w)
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    warmed(dnnl.torch.linear, x, w)
    assert not torch.equal(dnnl.torch.linear(x, w), exact[0])
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "ieee")
    assert_equal(with_gradients(dnnl.torch.linear, x, w), exact)


def test_a_replayed_function_still_refuses_what_is_wrong():
    x, w, b = inputs = drawn([ROWS, VECTOR, VECTOR], "cpu", 0)
    shape = [8]
    warmed(lambda *it: norm(*it, shape=shape), *inputs)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(dnnl.Error, match="forward-mode"):
        norm(torch.autograd.forward_ad.make_dual(x, x), w, b, shape=shape)
    y = norm(x, w, b, shape=shape)
    w.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    for start in (0, 16):
        freed = torch.ones(32)[start : start + 8].requires_grad_()
        freed.untyped_storage().resize_(0)
        with pytest.raises(dnnl.InvalidArgumentsError, match="storage"):
            norm(x, freed, b, shape=shape)
    shape[0] = 7
    with pytest.raises(dnnl.InvalidArgumentsError, match="normalized_shape"):
        norm(x, b, b.clone(), shape=shape)


def test_modes_and_verbose_output_see_a_replayed_function():
    from torch.fx.experimental.proxy_tensor import make_fx

    x = quarters(*ROWS)
    warmed(dnnl.torch.gelu, x)
    assert "dnnl.gelu" in make_fx(lambda it: dnnl.torch.gelu(it))(x).code
    with executed() as kinds:
        for _ in range(WARM_UP + 1):
            with_gradients(dnnl.torch.gelu, x)
    assert kinds == ["eltwise"] * 2 * (WARM_UP + 1)


def test_a_replay_keeps_no_tensor_alive():
    inputs, seen = drawn([ROWS, VECTOR, VECTOR], "cpu", 0), []
    gc.disable()
    try:
        for _ in range(WARM_UP + 1):
            seen += map(weakref.ref, with_gradients(norm, *inputs))
        seen += map(weakref.ref, inputs)
        del inputs
        assert not any(each() is not None for each in seen)
    finally:
        gc.enable()


def test_compiled_autograd_takes_a_replayed_call():
    inputs = drawn([ROWS, VECTOR, VECTOR], "cpu", 0)
    expected = with_gradients(norm, *inputs)
    warmed(norm, *inputs)
    y, grad = norm(*inputs), quarters(*ROWS).detach()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        y.backward(grad)
    assert_equal([each.grad for each in inputs], expected[1:])


def test_each_function_has_its_own_share_of_recompiles():
    torch.compiler.reset()
    x = quarters(*ROWS)
    with torch._dynamo.config.patch(recompile_limit=1):
        for name in ("gelu", "silu", "relu"):
            compiled = torch.compile(getattr(dnnl.torch, name), backend="eager", fullgraph=True)
            torch.testing.assert_close(compiled(x), getattr(F, name)(x))
