"""`linear` against PyTorch's, on inputs whose products and sums are exact."""

import warnings

import pytest

import dnnl
from dnnl import ops

from ..conftest import GPU_OR_SWEEP
from .cases import DEVICES, assert_equal, executed, quarters, random, torch, with_gradients

F = torch.nn.functional
SHAPES = [(2, 3, 4), (5, 4), (5,)]


def both(call, *inputs):
    """What `call(f, *inputs)` gives for dnnl.torch and for PyTorch, with the gradients."""
    return (with_gradients(lambda *all, f=f: call(f, *all), *inputs) for f in (dnnl.torch, F))


def linear(f, *inputs):
    return f.linear(*inputs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [
        SHAPES,
        [(3, 4), (5, 4)],
        [(4,), (5, 4), (5,)],
        [(3, 4), (4,)],
        [(4,), (4,), ()],
        [(3, 4), (5, 4), (3, 1)],
        [(3, 4), (5, 4), ()],
        [(0, 4), (5, 4), (5,)],
        [(3, 0), (5, 0), (5,)],
    ],
    ids=str,
)
def test_results_and_gradients_are_pytorch_s(device, dtype, shapes):
    assert_equal(*both(linear, *(quarters(*it, device=device, dtype=dtype) for it in shapes)))


@pytest.mark.parametrize("device", DEVICES)
def test_views_and_the_gradient_of_a_sum(device):
    inputs = quarters(4, 3, 2, device=device), quarters(4, 10, device=device)
    assert_equal(*both(lambda f, x, w: f.linear(x.permute(2, 1, 0), w.T[::2]).sum(), *inputs))


@pytest.mark.parametrize(
    ("learnt", "kinds"),
    [((0, 1, 2), ["matmul"] * 3 + ["reduction"]), ((0,), ["matmul"] * 2), ((1,), ["matmul"] * 2)],
)
def test_only_the_gradients_that_are_needed_are_computed(learnt, kinds):
    inputs = [quarters(*it).detach().requires_grad_(i in learnt) for i, it in enumerate(SHAPES)]
    with executed() as ran:
        ours, theirs = both(lambda f, *_: f.linear(*inputs), *(inputs[i] for i in learnt))
    assert ran == kinds
    assert_equal(ours, theirs)


def test_second_derivatives_match_finite_differences():
    assert torch.autograd.gradgradcheck(dnnl.torch.linear, (random(2, 3), random(2, 3), random(2)))


@pytest.mark.parametrize("device", DEVICES)
def test_autocast_lowers_it(device):
    inputs = [quarters(*it, device=device) for it in SHAPES]
    ours, theirs = both(torch.autocast(device, torch.bfloat16)(linear), *inputs)
    assert ours[0].dtype == torch.bfloat16
    assert_equal(ours, theirs)


@pytest.mark.gpu
def test_tf32_follows_pytorch_s_setting():
    x = torch.ones(8, 8, device="cuda")
    assert "tf32" not in ops.explain(dnnl.torch.linear, x, x).splitlines()[0]
    torch.set_float32_matmul_precision("high")
    try:
        assert "attr-fpmath:tf32" in ops.explain(dnnl.torch.linear, x, x)
    finally:
        torch.set_float32_matmul_precision("highest")


def gradients(f):
    return torch.func.grad(lambda *inputs: f(*inputs).square().sum(), (0, 1, 2))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, *inputs: gradients(f)(*inputs),
        lambda f, *inputs: torch.vmap(f, (1, None, None))(*inputs),
        lambda f, x, w, b: torch.vmap(f, (0, 0, None))(x, torch.stack([w, -w]), b),
        lambda f, *inputs: torch.vmap(gradients(f), (0, None, None))(*inputs),
        lambda f, *inputs: gradients(torch.vmap(f, (0, None, None)))(*inputs),
        lambda f, *inputs: torch.func.jacrev(f, (0, 1, 2))(*inputs),
    ],
    ids=["grad", "vmap", "vmap of weights", "per sample", "grad of vmap", "jacrev"],
)
def test_torch_func(transform):
    inputs = [quarters(*it) for it in SHAPES]
    with warnings.catch_warnings(action="error"):  # as of a slow fallback
        assert_equal(transform(dnnl.torch.linear, *inputs), transform(F.linear, *inputs))


@pytest.mark.parametrize("device", DEVICES)
def test_one_compiled_graph_serves_every_batch_size(device):
    def layer(f, *inputs):
        return f.relu(f.linear(*inputs))

    compiled = torch.compile(
        lambda *inputs: layer(dnnl.torch, *inputs),
        fullgraph=True,
        dynamic=True,
        backend="aot_eager",
    )
    for batch, stance in [(2, "default"), (7, "fail_on_recompile")]:
        inputs = [quarters(*it, device=device) for it in [(batch, 3, 4), *SHAPES[1:]]]
        with torch.compiler.set_stance(stance):
            ours = with_gradients(compiled, *inputs)
        assert_equal(ours, with_gradients(lambda *all: layer(F, *all), *inputs))


def test_a_dispatched_call_without_a_bias_has_both_gradients():
    inputs = [quarters(*it) for it in SHAPES[:2]]
    ours = with_gradients(lambda x, weight: torch.ops.dnnl.linear(x, weight, None), *inputs)
    assert_equal(ours, with_gradients(F.linear, *inputs))


def test_the_operators_keep_their_promises():
    x, weight, bias = (quarters(*it) for it in SHAPES)
    assert dnnl.torch  # registers the operators
    for name, arguments in [
        ("linear", (x.transpose(0, 1), weight, bias)),
        ("linear", (x[0, 0], weight, None)),
        ("column_sums", (weight.T,)),
    ]:
        operator = getattr(torch.ops.dnnl, name)
        results = torch.library.opcheck(operator, arguments, test_utils="test_faketensor")
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_compiled", [False, pytest.param(True, marks=GPU_OR_SWEEP)])
def test_a_quantized_weight_is_a_constant(device, is_compiled):
    x, values, bias = (quarters(*it, device=device) for it in SHAPES)
    scales = torch.tensor([[0.5, 2.0]], device=device).expand(5, 2)

    def layer(x, bias):
        q = ops.Quantized(values.detach() * 4, scales, data_type="s4", axis=1, group=3)
        return dnnl.torch.linear(x, q, bias)

    weight = values.detach() * 4 * scales[:, [0, 0, 0, 1]]
    ours = torch.compile(layer, backend="eager") if is_compiled else layer
    theirs = with_gradients(lambda x, bias: F.linear(x, weight, bias), x, bias)
    assert_equal(with_gradients(ours, x, bias), theirs)
    with torch.no_grad(), torch.autocast(device, torch.bfloat16):
        assert_equal(layer(x, bias), F.linear(x, weight, bias))


def test_torch_func_declines_a_quantized_weight():
    q = ops.quantize(X, "s8")
    with pytest.raises(dnnl.UnimplementedError, match="take no Quantized"):
        torch.vmap(lambda row: dnnl.torch.linear(row, q))(X)


def test_convert_leaves_linear_modules():
    model = dnnl.torch.convert(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.GELU()))
    assert type(model[0]) is torch.nn.Linear


X = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            (X, X.T),
            r"^weight: expected shape \(out, 3\), as input has shape \(2, 3\), got \(3, 2\)",
        ),
        ((X, X[None]), "^weight: expected shape"),
        ((X, X.double()), "^weight: expected input's torch.float32, got torch.float64"),
        ((X, X.to("meta")), "^weight: expected a tensor on cpu"),
        ((X, X.numpy()), "^weight: expected a tensor, got a ndarray"),
        ((X, X, X[0]), r"^bias: expected a shape that broadcasts to \(2, 2\), got \(3,\)"),
        ((X[0, 0], X), "^input: expected at least one dim"),
        ((X.long(), X.long()), "^input: expected a floating-point tensor"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        dnnl.torch.linear(*arguments)
