"""The modules: whatever worked on a model before `convert` must work after it."""

import copy
import io
import pickle

import pytest

import dnnl

from .cases import DEVICES, assert_close, executed, random, torch

nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|nested tensors)")


def twins(model, device="cpu"):
    """`model` with random parameters, and a converted copy."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.double().parameters():
        nn.init.normal_(parameter, generator=generator)
    return model.to(device), dnnl.torch.convert(copy.deepcopy(model))


def norms(device="cpu"):
    bare = nn.LayerNorm(4, elementwise_affine=False), nn.RMSNorm(4, 0.5, elementwise_affine=False)
    layers = *bare, nn.LayerNorm((3, 4), bias=False), nn.RMSNorm(4), nn.LayerNorm(4, eps=0.5)
    return twins(nn.Sequential(*layers), device)


def trained(model, x):
    y = model(x)
    return y, *torch.autograd.grad(y.sin().sum(), [x, *model.parameters()])


@pytest.mark.parametrize("device", DEVICES)
def test_a_converted_model_trains_on_dnnl(device):
    (theirs, ours), x = norms(device), random(2, 3, 4, device=device)
    with executed() as kinds:
        results = trained(ours, x)
    assert kinds == ["layer_normalization"] * 10
    assert_close(results, trained(theirs, x))


@pytest.mark.parametrize("name", ["LayerNorm", "PReLU", "RMSNorm"])
def test_state_dicts_parameters_and_hooks_stay(name):
    original, ours, calls = getattr(nn, name), getattr(dnnl.torch, name), []
    ours(4).load_state_dict(original(4).state_dict())
    model = nn.Sequential(original(4), nn.Softmax(1))
    weight = model[0].weight
    model[0].register_forward_hook(lambda module, *_: calls.append(module.weight))
    dnnl.torch.convert(model)(torch.ones(1, 4))
    assert list(map(type, model)) == [ours, nn.Softmax]
    assert [each is weight for each in calls] == [True]


def saved_and_loaded(script):
    torch.jit.save(script, file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    ("rebuild", "runs"),
    [
        pytest.param(lambda model, x: pickle.loads(pickle.dumps(model)), 5, id="pickle"),
        pytest.param(lambda model, x: copy.deepcopy(model), 5, id="deepcopy"),
        pytest.param(lambda model, x: torch.fx.symbolic_trace(model), 5, id="fx"),
        pytest.param(
            lambda model, x: torch.compile(model, fullgraph=True, backend="eager"), 5, id="compile"
        ),
        pytest.param(lambda model, x: saved_and_loaded(torch.jit.script(model)), 0, id="script"),
        pytest.param(lambda model, x: saved_and_loaded(torch.jit.trace(model, x)), 0, id="trace"),
        pytest.param(
            lambda model, x: torch.export.export(model, (x,)).module(),
            0,
            id="export",
            marks=pytest.mark.sweep,
        ),
    ],
)
def test_a_converted_model_can_be_rebuilt(rebuild, runs):
    (theirs, ours), x = norms(), random(2, 3, 4).detach()
    rebuilt = rebuild(ours, x)
    with executed() as kinds:
        assert_close([rebuilt(x)], [theirs(x)])
    assert len(kinds) == runs


def second_derivative(model, x):
    [grad] = torch.autograd.grad(model(x).sin().sum(), x, create_graph=True)
    return torch.autograd.grad(grad.square().sum(), [x, *model.parameters()])


def forward_mode(model, x):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos())))


class Marked(torch.Tensor):
    pass


USES = {
    "second derivative": second_derivative,
    "forward mode": forward_mode,
    "func.grad": lambda model, x: [torch.func.grad(lambda x: model(x).sin().sum())(x)],
    "vmap": lambda model, x: [torch.vmap(model)(x)],
    "jacobian": lambda model, x: [torch.autograd.functional.jacobian(model, x[0], vectorize=True)],
    "checkpoint": lambda model, x: torch.autograd.grad(
        torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False).sin().sum(), x
    ),
    "changed in place": lambda model, x: torch.autograd.grad(model[:3](x).relu_().sum(), x),
    "viewed": lambda model, x: [model[-1](x.transpose(0, 1)).view(-1)],
    "inference mode": lambda model, x: [torch.inference_mode()(model)(x)],
    "13 dims": lambda model, x: [model(x[(None,) * 10])],
    "subclass": lambda model, x: [model(x.as_subclass(Marked))],
    "jagged": lambda model, x: model[-2:](
        torch.nested.as_nested_tensor([x[0], x[1, 1:]], layout=torch.jagged)
    ).unbind(),
}


@pytest.mark.parametrize("use", USES)
def test_a_converted_model_serves_every_use(use):
    (theirs, ours), x = norms(), random(2, 3, 4)
    assert_close(USES[use](ours, x), USES[use](theirs, x))


def test_a_tensor_may_stand_for_eps():
    original, converted = twins(nn.LayerNorm(4, eps=torch.tensor(0.5)))
    x = torch.arange(8.0).double().view(2, 4)
    assert_close(converted(x), original(x))


def test_the_meta_device_gives_shapes():
    _, ours = norms("meta")
    y = ours(torch.empty(2, 3, 4, device="meta", dtype=torch.float64))
    assert (y.shape, y.device.type) == ((2, 3, 4), "meta")


@pytest.mark.parametrize(
    ("mode", "runs"), [("training", 3), ("fast", 1), ("nested", 1), ("nested, hooked", 1)]
)
def test_a_transformer_encoder(mode, runs):
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)
    if "hooked" in mode:  # which leaves the fast path, and so gives the norms nested tensors
        layer.norm1.register_forward_hook(lambda *_: None)
    models, x = twins(nn.TransformerEncoder(layer, 1, nn.LayerNorm(4))), random(2, 3, 4)
    mask = torch.arange(6).view(2, 3) == 5 if "nested" in mode else None
    with torch.set_grad_enabled(mode == "training"), executed() as kinds:
        theirs, ours = (
            model.train(mode == "training")(x, src_key_padding_mask=mask) for model in models
        )
    assert_close([ours], [theirs])
    assert len(kinds) == runs
