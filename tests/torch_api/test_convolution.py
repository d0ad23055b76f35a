"""Convolutions against PyTorch's, on inputs whose products and sums are exact."""

import copy
import pickle
import warnings

import pytest

import dnnl
from dnnl import ops

from .cases import DEVICES, assert_equal, executed, quarters, random, torch, with_gradients
from .test_linear import gradients
from .test_windows import significant_strides

F, nn = torch.nn.functional, torch.nn
# The function, the shapes of its tensors, and its other arguments.
CALLS = [
    ("conv1d", [(2, 4, 9), (6, 2, 3), (6,)], (2, 2, 3, 2)),
    ("conv1d", [(3, 8), (2, 3, 4), (2,)], (1, "same", 1)),
    ("conv2d", [(2, 3, 6, 7), (4, 3, 3, 2), (4,)], ((2, 1), (1, 3), (1, 2))),
    ("conv2d", [(2, 4, 5, 5), (8, 1, 3, 3)], (None, 1, "valid", 1, 4)),
    ("conv2d", [(2, 8, 3, 4), (5, 8, 1, 1), (5,)], ()),
    ("conv3d", [(1, 2, 4, 5, 3), (3, 2, 2, 3, 1), (3,)], ([1], "same", (1, 2, 1))),
    ("conv_transpose1d", [(2, 4, 5), (4, 3, 3), (6,)], (2, 1, 1, 2)),
    ("conv_transpose1d", [(2, 4), (2, 3, 2), (3,)], (1, 0, 3, 1, 4)),  # pads past the stride
    ("conv_transpose2d", [(2, 3, 4, 3), (3, 2, 4, 2)], (None, (2, 3), (1, 0), (0, 2))),
    ("conv_transpose3d", [(1, 3, 2, 3, 2), (3, 1, 2, 2, 3), (3,)], (2, 0, 0, 3, (1, 2, 1))),
]
every_call = pytest.mark.parametrize(("name", "shapes", "options"), CALLS, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:.*torch.jit")


def both(name, options):
    return [lambda *xs, f=f: getattr(f, name)(*xs, *options) for f in (dnnl.torch, F)]


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "is_last"), [(torch.float32, False), (torch.bfloat16, True)])
@every_call
def test_results_and_gradients_are_pytorch_s(device, dtype, is_last, name, shapes, options):
    inputs = [quarters(*it, device=device, dtype=dtype) for it in shapes]
    if is_last := is_last and len(shapes[0]) == len(shapes[1]):
        inputs[:2] = map(channels_last, inputs[:2])
    ours, theirs = both(name, options)
    with executed() as kinds:
        results = with_gradients(ours, *inputs)
    assert kinds == ["deconvolution" if "transpose" in name else "convolution"] * 3
    exact = with_gradients(theirs, *(it.detach().cpu().double().requires_grad_() for it in inputs))
    assert_equal(results, [each.to(device, dtype) for each in exact])
    assert results[0].movedim(1, -1 if is_last else 1).is_contiguous()
    assert [*map(significant_strides, results[1:])] == [*map(significant_strides, inputs)]


@every_call
def test_second_derivatives_and_fakes(name, shapes, options):
    ours, theirs = both(name, options)
    inputs = [quarters(*it, dtype=torch.float64) for it in shapes]

    def second(function):
        firsts = torch.autograd.grad(function(*inputs).square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(each.square().sum() for each in firsts), inputs)

    assert_equal(second(ours), second(theirs))
    with torch._subclasses.FakeTensorMode() as mode:
        fakes = with_gradients(ours, *map(mode.from_tensor, inputs))
    for fake, real in zip(fakes, with_gradients(ours, *inputs), strict=True):
        assert (fake.shape, significant_strides(fake)) == (real.shape, significant_strides(real))


@pytest.mark.parametrize(("learnt", "runs"), [((0,), 2), ((1,), 2), ((2,), 1), ((0, 2), 2)])
def test_only_the_gradients_that_are_needed_are_computed(learnt, runs):
    name, shapes, options = CALLS[0]
    inputs = [quarters(*it).detach().requires_grad_(i in learnt) for i, it in enumerate(shapes)]
    with executed() as kinds:
        ours, theirs = (
            with_gradients(lambda *_, f=f: f(*inputs), *(inputs[i] for i in learnt))
            for f in both(name, options)
        )
    assert len(kinds) == runs
    assert_equal(ours, theirs)


@pytest.mark.parametrize("device", DEVICES)
def test_an_empty_batch_views_and_the_gradient_of_a_sum(device):
    for batch in (0, 2):
        inputs = quarters(5, 8, batch, device=device), quarters(3, 4, 2, device=device)
        ours, theirs = (
            with_gradients(lambda x, w, f=f: f(x.permute(2, 1, 0)[:, ::2], w).sum(), *inputs)
            for f in both("conv1d", ())
        )
        assert_equal(ours, theirs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "shapes", "options"), [CALLS[2], CALLS[6]], ids=str)
def test_autocast_lowers_it(device, name, shapes, options):
    inputs, autocast = [quarters(*it, device=device) for it in shapes], torch.autocast(device)
    ours, theirs = (with_gradients(autocast(f), *inputs) for f in both(name, options))
    assert ours[0].dtype == torch.get_autocast_dtype(device)
    assert_equal(ours, theirs)


@pytest.mark.gpu
def test_tf32_follows_pytorch_s_setting():
    x = torch.ones(8, 8, 3, device="cuda")
    for is_allowed in (True, False):
        with torch.backends.cudnn.flags(allow_tf32=is_allowed):
            line = ops.explain(dnnl.torch.conv1d, x, x).splitlines()[0]
        assert ("attr-fpmath:tf32" in line) == is_allowed


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x, *others: torch.vmap(f, (1, None, None))(torch.stack([x, -x], 1), *others),
        lambda f, x, w, b: torch.vmap(f, (None, 0, None))(x, torch.stack([w, -w]), b),
        lambda f, *inputs: torch.vmap(gradients(f), (0, None, None))(*inputs),
        lambda f, *inputs: torch.func.jacrev(f, (0, 1, 2))(*inputs),
    ],
    ids=["vmap", "vmap of weights", "per sample", "jacrev"],
)
def test_torch_func(transform):
    inputs = [quarters(*it) for it in [(2, 2, 4), (3, 2, 2), (3,)]]
    with warnings.catch_warnings(action="error"):  # as of a slow fallback
        assert_equal(transform(dnnl.torch.conv1d, *inputs), transform(F.conv1d, *inputs))


def network():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, 2, 1, groups=2),
        nn.ConvTranspose2d(4, 3, 2, 2, output_padding=1, bias=False),
        nn.Conv2d(3, 2, (2, 3), padding="same", padding_mode="reflect"),
    )
    for each in model.parameters():
        each.data = quarters(*each.shape, dtype=torch.float64).detach()
    return model


def compiled(model):
    return torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")


@pytest.mark.parametrize(
    ("rebuild", "runs"),
    [
        pytest.param(lambda model: pickle.loads(pickle.dumps(model)), 9, id="pickle"),
        pytest.param(torch.fx.symbolic_trace, 9, id="fx"),
        pytest.param(torch.jit.script, 0, id="script"),
        pytest.param(compiled, 9, id="compile", marks=pytest.mark.slow),
    ],
)
def test_a_converted_model_trains_as_before_at_any_size(rebuild, runs):
    models = rebuild(dnnl.torch.convert(network())), network()
    for shape, stance in [((3, 2, 7, 9), "default"), ((4, 2, 11, 6), "fail_on_recompile")]:
        x = quarters(*shape, dtype=torch.float64)
        with executed() as kinds, torch.compiler.set_stance(stance):
            ours, theirs = (
                with_gradients(lambda x, *_, it=it: it(x), x, *it.parameters()) for it in models
            )
        assert len(kinds) == runs
        assert_equal(ours, theirs)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_every_rank_has_its_modules(rank):
    x = random(2, 2, *[4] * rank)
    for kind, more in ("Conv", ()), ("ConvTranspose", ([10] * rank,)):
        theirs = getattr(nn, f"{kind}{rank}d")(2, 3, 3, 2, dtype=x.dtype)
        ours = dnnl.torch.convert(copy.deepcopy(theirs))
        assert type(ours) is getattr(dnnl.torch, type(theirs).__name__)
        with executed() as kinds:
            torch.testing.assert_close(ours(x, *more), theirs(x, *more))
        assert len(kinds) == 1


X, W = torch.ones(2, 4, 5), torch.ones(6, 4, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("conv1d", (X, W[:, :3]), r"weight: expected shape \(out, in / groups, kernel...\), as"),
        ("conv1d", (X, W[:, :1], None, 1, 0, 1, 4), r"weight: .* groups 4, got \(6, 1, 3\)"),
        ("conv1d", (X, W, None, 1, 0, 1, 0), "groups: expected an integer of at least 1"),
        ("conv1d", (X, W.double()), "weight: expected input's torch.float32"),
        ("conv1d", (X, W, X[0, 0]), r"bias: expected shape \(6,\), got \(5,\)"),
        ("conv1d", (X, W, None, 2, "same"), "padding: expected integers or 'valid', as there is"),
        ("conv1d", (X, W, None, 1, "full"), "padding: expected integers, 'valid' or 'same'"),
        ("conv1d", (X, W, None, 1, -1), "padding: expected an integer of at least 0"),
        ("conv1d", (X, W, None, 1, 0, 3), "w: expected a kernel that leaves a result"),
        ("conv1d", (X.long(), W.long()), "input: expected a floating-point tensor"),
        ("conv3d", (X, W), "input: expected 4 or 5 dims"),
        ("conv_transpose1d", (X, W), r"weight: expected shape \(in, out / groups, kernel...\)"),
        ("conv_transpose1d", (X, W[:4], None, 2, 0, 2), "output_padding: expected less than"),
        ("conv_transpose1d", (X, W[:4], None, 1, "same"), "padding: expected an integer"),
    ],
)
def test_bad_input_is_explained(name, arguments, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"^{message}"):
        getattr(dnnl.torch, name)(*arguments)
