"""Batch, group and instance normalization against PyTorch's, with their running statistics."""

import pickle

import numpy as np
import pytest

import dnnl

from .cases import DEVICES, assert_close, executed, random, torch, with_gradients
from .test_modules import USES, saved_and_loaded, trained, twins

F, nn = torch.nn.functional, torch.nn
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
IMAGES = 3, 4, 2, 5


def statistics(x):
    mean, spread = random(2, x.shape[1], device=x.device, dtype=x.dtype).detach()
    return mean, spread.exp()


CALLS = {
    "batch": lambda f, x, w, b: f.batch_norm(x, None, None, w, b, training=True),
    "frozen": lambda f, x, w, b: f.batch_norm(x, *statistics(x), w, b, eps=0.25),
    "group": lambda f, x, w, b: f.group_norm(x, 2, w, b),
    "instance": lambda f, x, w, b: f.instance_norm(x, weight=w, bias=b),
}
VIEWS = {
    "plain": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "sliced": lambda x: x[1:, :, :, ::2],
}


def inputs_for(x):
    vectors = random(2, x.shape[1], device=x.device, dtype=x.dtype)
    return [each.detach().requires_grad_() for each in (x, *vectors)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", CALLS)
def test_results_and_gradients_are_pytorch_s(device, dtype, view, name):
    inputs = inputs_for(VIEWS[view](random(*IMAGES, device=device, dtype=dtype)))
    with executed() as kinds:
        ours = with_gradients(lambda *all: CALLS[name](dnnl.torch, *all), *inputs)
    assert len(kinds) == 2
    assert ours[0].stride() == ours[1].stride() == torch.empty_like(inputs[0]).stride()
    assert_close(ours, with_gradients(lambda *all: CALLS[name](F, *all), *inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("view", ["plain", "channels last"])
@pytest.mark.parametrize("shape", [(64, 96, 28, 28), (9, 32, 149, 149), (512, 256, 7, 7)])
@pytest.mark.parametrize("name", ["batch", "group"])
def test_large_tensors_agree_with_f64_and_repeat_exactly(name, shape, view):
    x = torch.randn(shape, device="cuda", generator=torch.Generator("cuda").manual_seed(0)) + 3
    inputs = inputs_for(VIEWS[view](x.bfloat16()))
    exact = [each.detach().double().requires_grad_() for each in inputs]

    def results(f, tensors):
        y = CALLS[name](f, *tensors)
        return y, *torch.autograd.grad(y, tensors, inputs[0].detach().sin().to(y.dtype))

    ours = results(dnnl.torch, inputs)
    assert_close(ours, [each.bfloat16() for each in results(F, exact)])
    assert all(map(torch.equal, ours, results(dnnl.torch, inputs)))


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives_match_finite_differences(name):
    inputs = inputs_for(random(2, 4, 3))

    def function(*all):
        return CALLS[name](dnnl.torch, *all)

    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs)
    plain, again = (
        torch.autograd.grad(function(*inputs).sin().sum(), inputs, create_graph=flag)
        for flag in (False, True)
    )
    assert_close(again, plain)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("groups", [0, 2])
def test_opcheck(view, groups):
    assert dnnl.torch  # registers the operators
    x, weight, bias = inputs_for(VIEWS[view](random(*IMAGES)))
    forward, backward = (
        torch.ops.dnnl.normalize_channels,
        torch.ops.dnnl.normalize_channels_backward,
    )
    _, *found = forward(x, None, None, None, None, 0.1, groups, x.dtype)
    saved = x.detach(), random(*x.shape).detach(), *found
    for operator, arguments in (
        (forward, (x, weight, bias, None, None, 0.1, groups, x.dtype)),
        (forward, (x, None, bias, *statistics(x), 0.1, 0, x.dtype)),
        (backward, (*saved, weight.detach(), 0.1, groups, False, True, x.dtype)),
        (backward, (*saved, None, 0.1, groups, False, False, None)),
    ):
        torch.library.opcheck(operator, arguments, test_utils=["test_schema", "test_faketensor"])


def norms(device="cpu"):
    layers = (
        nn.BatchNorm2d(4, momentum=0.25),
        nn.Tanh(),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
        nn.Flatten(2),
        nn.BatchNorm1d(4, affine=False),
        nn.InstanceNorm1d(4),
    )
    return twins(nn.Sequential(*layers), device)


def assert_near(ours, theirs):
    """Some gradients through a chain of norms are 0 but for rounding."""
    torch.testing.assert_close(list(ours), list(theirs), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("device", DEVICES)
def test_a_converted_model_trains_and_then_infers(device):
    theirs, ours = norms(device)
    for step, training in enumerate([True, True, False]):
        x = random(3 + step, 4, 2, 5, device=device)
        with executed() as kinds:
            results = trained(ours.train(training), x)
        assert len(kinds) == (12 if training else 10)
        assert_near(results, trained(theirs.train(training), x))
        assert_near(ours.state_dict().values(), theirs.state_dict().values())


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.BatchNorm1d(4, momentum=None), (3, 4)),
        (nn.BatchNorm3d(4, track_running_stats=False), (2, 4, 1, 2, 3)),
        (nn.BatchNorm2d(4), (0, 4, 2, 2)),
        (nn.InstanceNorm3d(4, track_running_stats=True), (4, 2, 1, 3)),
    ],
    ids=["a plain average", "no running statistics", "an empty batch", "no batch dim"],
)
def test_a_module_s_options(module, shape):
    theirs, ours = twins(module)
    assert type(ours) is getattr(dnnl.torch, type(theirs).__name__)
    for step, training in enumerate([True, True, False]):
        x = random(*shape) + step
        assert_close([ours.train(training)(x)], [theirs.train(training)(x)])
        assert_near(ours.state_dict().values(), theirs.state_dict().values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rebuild", "runs"),
    [
        pytest.param(lambda model: pickle.loads(pickle.dumps(model)), 7, id="pickle"),
        pytest.param(torch.fx.symbolic_trace, 7, id="fx"),
        pytest.param(
            lambda it: torch.compile(it, fullgraph=True, backend="aot_eager"), 5, id="compile"
        ),
        pytest.param(lambda model: saved_and_loaded(torch.jit.script(model)), 0, id="script"),
    ],
)
def test_a_converted_model_can_be_rebuilt(rebuild, runs):
    """There are five norms. In eager mode, dnnl also averages one's two statistics over images."""
    (theirs, ours), x = norms(), random(*IMAGES).detach()
    rebuilt = rebuild(ours)
    with executed() as kinds:
        assert_near([rebuilt(x)], [theirs(x)])
    assert len(kinds) == runs
    assert_near(rebuilt.state_dict().values(), theirs.state_dict().values())


@pytest.mark.parametrize("use", ["second derivative", "forward mode", "checkpoint", "subclass"])
def test_a_converted_model_serves_other_uses(use):
    (theirs, ours), x = norms(), random(*IMAGES)
    assert_near(USES[use](ours, x), USES[use](theirs, x))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])
def test_running_statistics_of_16_bits_are_rounded_once(traced, device):
    def updated(x, running):
        dnnl.torch.batch_norm(x, *running, training=True, momentum=0.75)
        return running

    x = random(4, 256, 3, device=device, dtype=torch.bfloat16).detach()
    running = random(2, 256, device=device, dtype=torch.bfloat16).detach().abs()
    found = torch.stack([x.double().mean((0, 2)), x.double().var((0, 2))])
    exact = 0.25 * running.double() + 0.75 * found
    function = make_fx(updated)(x, running.clone()) if traced else updated
    error, least = ((each - exact).abs() for each in (function(x, running), exact.bfloat16()))
    assert (error <= least + 1e-6).all()


@pytest.mark.parametrize("momentum", [torch.tensor(0.001).bfloat16(), np.float16(0.001)])
def test_a_momentum_of_16_bits_keeps_a_steady_mean(momentum):
    mean = torch.ones(1)
    dnnl.torch.batch_norm(torch.ones(2, 1), mean, None, training=True, momentum=momentum)
    assert mean.item() == pytest.approx(1, abs=2e-7)


def test_a_training_step_between_an_inference_and_its_backward():
    (theirs, ours), x = twins(nn.BatchNorm2d(4)), random(*IMAGES)
    y = ours.eval()(x)
    ours.train()(x)
    assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(theirs.eval()(x).sum(), x))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["batch", "group"])
def test_autocast_with_f32_parameters(device, name):
    x, *vectors = inputs_for(random(*IMAGES, device=device, dtype=torch.float32))
    call = torch.autocast(device, torch.bfloat16)(CALLS[name])
    ours, theirs = ([call(f, x.bfloat16(), *vectors)] for f in (dnnl.torch, F))
    assert_close(ours, theirs, coarsest=torch.bfloat16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, x: f.group_norm(x, 3), r"num_groups: .* 4 channels of \(3, 4, 2, 5\), got 3"),
        (lambda f, x: f.group_norm(x[0, 0, 0], 1), r"input: expected a shape of \(N, C, ...\)"),
        (lambda f, x: f.group_norm(x, 2, x[0, 0, 0]), r"weight: expected shape \(4,\), got \(5,\)"),
        (lambda f, x: f.batch_norm(x, None, None), "running_mean: expected a tensor"),
        (lambda f, x: f.batch_norm(x, *random(2, 4)), "running_mean: .* needs no gradient"),
        (lambda f, x: f.batch_norm(x[:1, :, 0, 0], None, None, training=True), "more than 1 value"),
        (lambda f, x: f.instance_norm(x[:, :, 0, :1]), "more than 1 spatial element"),
        (lambda f, x: f.instance_norm(x, use_input_stats=False), "running_mean: expected a tensor"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        call(dnnl.torch, random(*IMAGES))
