"""dnnl.torch's functions against PyTorch's own, under autograd, autocast and torch.compile."""

import contextlib
import warnings

import numpy as np
import pytest

import dnnl

from .cases import (
    DEVICES,
    assert_close,
    assert_equal,
    executed,
    quarters,
    random,
    torch,
    with_gradients,
)

F = torch.nn.functional
ROWS, MATRIX, VECTOR = (2, 3, 4), (3, 4), (4,)
# A call, given the module that holds the function, and the shapes of its tensors.
CALLS = {
    "prelu": (lambda f, x, w: f.prelu(x, w), [ROWS, (3,)]),
    "gelu": (lambda f, x: f.gelu(x), [ROWS]),
    "gelu tanh": (lambda f, x: f.gelu(x, approximate="tanh"), [ROWS]),
    "channel_shuffle": (lambda f, x: f.channel_shuffle(x, 2), [(2, 6, 3)]),
    "relu": (lambda f, x: f.relu(x), [ROWS]),
    "silu": (lambda f, x: f.silu(x), [ROWS]),
    "softmax": (lambda f, x: f.softmax(x, -1), [ROWS]),
    "log_softmax": (lambda f, x: f.log_softmax(x, dim=1), [ROWS]),
    "layer_norm": (lambda f, x, w, b: f.layer_norm(x, [4], w, b), [ROWS, VECTOR, VECTOR]),
    "layer_norm bare": (lambda f, x: f.layer_norm(x, (4,), eps=0.5), [VECTOR]),
    "layer_norm bias": (lambda f, x, b: f.layer_norm(x, MATRIX, bias=b), [ROWS, MATRIX]),
    "rms_norm": (lambda f, x, w: f.rms_norm(x, MATRIX, w, 0.25), [ROWS, MATRIX]),
    "rms_norm bare": (lambda f, x: f.rms_norm(x / 4096, (4,)), [ROWS]),  # where eps counts
}
VIEWS = {
    "transposed": lambda x: x.transpose(0, 2),
    "broadcast": lambda x: x[:1].expand(2, -1, -1),
    "ones": lambda x: x[:1, :, ::2].permute(2, 0, 1),
    "no rows": lambda x: x[:0],
    "empty rows": lambda x: x[..., :0],
}


def block(f, x, weight, bias):
    """Every function, on a tensor of any shape."""
    shape = x.shape[-1:]
    norms = f.layer_norm(x, shape, weight, bias), f.rms_norm(x, shape, weight)
    total = x - 0.5 * x if f is F else f.add_n([x, x], [1, -0.5])
    maps = f.gelu(x), f.silu(x), f.relu(x), f.prelu(x, weight.sum()), total
    return f.softmax(x, 0), f.log_softmax(x, -1), *norms, *maps


def summed_block(f):
    return lambda *inputs: sum(block(f, *inputs))


def block_inputs(x):
    vectors = random(2, x.shape[-1], device=x.device, dtype=x.dtype).detach()
    return [each.detach().requires_grad_() for each in (x, *vectors)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm"])
@pytest.mark.parametrize(
    ("shape", "view"),
    [((3, 2, 4), lambda x: x.transpose(0, 1)), ((2, 3, 6), lambda x: x[..., 1:5])],
)
def test_an_input_with_contiguous_rows_is_not_copied(device, name, shape, view, monkeypatch):
    call, (_, *shapes) = CALLS[name]
    inputs = [view(random(*shape, device=device)), *(random(*it, device=device) for it in shapes)]
    theirs = with_gradients(lambda *tensors: call(F, *tensors), *inputs)

    def refuse_to_copy(tensor):
        assert tensor.is_contiguous()
        return tensor

    monkeypatch.setattr(torch.Tensor, "contiguous", refuse_to_copy)
    ours = with_gradients(lambda *tensors: call(dnnl.torch, *tensors), *inputs)
    assert_close(ours, theirs)
    assert ours[0].stride() == theirs[0].stride()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", CALLS)
def test_results_and_gradients_are_pytorch_s(device, dtype, name):
    call, shapes = CALLS[name]
    inputs = [random(*shape, device=device, dtype=dtype) for shape in shapes]
    with executed() as kinds:
        ours = with_gradients(lambda *tensors: call(dnnl.torch, *tensors), *inputs)
    assert len(kinds) == 2
    assert_close(ours, with_gradients(lambda *tensors: call(F, *tensors), *inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(4096, 768), (33, 1001), (3, 50257)])
def test_large_tensors_agree_with_f64_and_repeat_exactly(dtype, shape):
    inputs = block_inputs(random(*shape, device="cuda", dtype=dtype))
    exact = [each.detach().double().requires_grad_() for each in inputs]
    [grad] = random(1, *shape, device="cuda", dtype=dtype).detach()
    for index in range(5):

        def results(f, tensors, index=index):
            y = block(f, *tensors)[index]
            found = torch.autograd.grad(y, tensors, grad.to(y.dtype), allow_unused=True)
            return [y, *(each for each in found if each is not None)]

        ours = results(dnnl.torch, inputs)
        assert_close(ours, [each.to(dtype) for each in results(F, exact)])
        assert all(map(torch.equal, ours, results(dnnl.torch, inputs)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("view", VIEWS)
def test_views_give_results_that_are_laid_out_as_promised(device, view):
    inputs = block_inputs(VIEWS[view](random(*ROWS, device=device)))
    strides = [each.stride() for each in block(dnnl.torch, *inputs)]
    assert set(strides[:4]) == {torch.empty(inputs[0].shape).stride()}
    assert set(strides[4:]) == {torch.empty_like(inputs[0]).stride()}
    assert_close(
        with_gradients(summed_block(dnnl.torch), *inputs), with_gradients(summed_block(F), *inputs)
    )


@pytest.mark.parametrize("frozen", [0, 1, 2])
def test_any_input_may_be_frozen(frozen):
    inputs = block_inputs(random(*ROWS))
    constant = inputs.pop(frozen).detach()

    def results(f):
        return with_gradients(
            lambda *rest: summed_block(f)(*rest[:frozen], constant, *rest[frozen:]), *inputs
        )

    assert_close(results(dnnl.torch), results(F))


def test_first_and_second_derivatives_match_finite_differences():
    inputs, function = block_inputs(random(2, 3)), summed_block(dnnl.torch)
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(dnnl.torch.prelu, (random(2, 3, 2), random(3)))
    # The gradients that can be differentiated again are computed in another way.
    plain, again = (
        torch.autograd.grad(function(*inputs).square().sum(), inputs, create_graph=flag)
        for flag in (False, True)
    )
    assert_close(again, plain)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "types",
    [
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float16),
        (torch.float16, torch.bfloat16),
    ],
)
def test_softmax_casts_its_input_to_dtype(device, types):
    x = (random(*MATRIX, device=device, dtype=types[0]) + 1000).detach().requires_grad_()
    ours, theirs = (
        with_gradients(lambda x, f=f: f.softmax(x, 1, dtype=types[1]), x) for f in (dnnl.torch, F)
    )
    assert_close(ours, theirs, coarsest=max(types, key=lambda dtype: torch.finfo(dtype).eps))
    counts = torch.arange(3, device=device)
    assert_close(*([f.log_softmax(counts, 0, dtype=types[0])] for f in (dnnl.torch, F)))


@pytest.mark.parametrize("rank", range(5))
def test_softmax_without_dim_chooses_and_warns_as_pytorch_does(rank):
    x = random(*[2] * rank)
    with pytest.warns(UserWarning, match="Implicit dimension") as caught:
        results = [[f.softmax(x)] for f in (dnnl.torch, F)]
    assert [each.filename for each in caught] == [__file__] * 2
    assert_close(*results)


@contextlib.contextmanager
def cuda_autocast_without_a_gpu():
    with torch._subclasses.FakeTensorMode():
        torch.set_autocast_enabled("cuda", True)
        try:
            yield
        finally:
            torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_cuda_s_autocast_rules_are_pytorch_s(dtype):
    with cuda_autocast_without_a_gpu():
        x, weight = (
            torch.empty(MATRIX, device="cuda", dtype=dtype),
            torch.empty(4, device="cuda", dtype=dtype),
        )
        ours, theirs = (
            [each.dtype for each in block(f, x, weight, weight)] for f in (dnnl.torch, F)
        )
    assert ours == theirs
    assert (torch.float32 in ours) == (dtype == torch.float16)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ["gelu", "softmax", "log_softmax", "layer_norm", "rms_norm"])
def test_autocast_with_f32_parameters(device, dtype, name):
    call, (shape, *others) = CALLS[name]
    inputs = [random(*shape, device=device, dtype=dtype)]
    inputs += [random(*each, device=device, dtype=torch.float32) for each in others]

    def results(f):
        return with_gradients(
            torch.autocast(device, torch.bfloat16)(lambda *all: call(f, *all)), *inputs
        )

    with warnings.catch_warnings(action="ignore"):  # of PyTorch's slow path for mixed types
        theirs = results(F)
    assert_close(results(dnnl.torch), theirs, coarsest=dtype)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("lower", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_autocast_lowers_prelu(device, lower, dtype):
    inputs = quarters(2, 3, device=device, dtype=dtype), quarters(3, device=device, dtype=dtype)
    functions = (torch.autocast(device, lower)(f.prelu) for f in (dnnl.torch, F))
    assert_equal(*(with_gradients(function, *inputs) for function in functions))


def loss_of(function):
    return lambda *inputs: function(*inputs).sin().sum()


EVERY = (0, 1, 2)
TRANSFORMS = {
    "grad": lambda f, *inputs: torch.func.grad(loss_of(f), EVERY)(*inputs),
    "vmap": lambda f, *inputs: [torch.vmap(f, (1, None, None))(*inputs)],
    "vmap of rows": lambda f, x, *rest: [torch.vmap(f, (0, None, None))(x[0], *rest)],
    "vmap of weights": lambda f, x, w, b: [torch.vmap(f, (0, 1, None))(x, x[:, 0].T * w[0], b)],
    "per sample": lambda f, *inputs: torch.vmap(
        torch.func.grad(loss_of(f), EVERY), (0, None, None)
    )(*inputs),
    "grad of vmap": lambda f, *inputs: torch.func.grad(
        loss_of(torch.vmap(f, (0, None, None))), EVERY
    )(*inputs),
    "backward of vmap": lambda f, *inputs: with_gradients(torch.vmap(f, (0, None, None)), *inputs),
    "jacrev": lambda f, *inputs: torch.func.jacrev(f, EVERY)(*inputs),
    "jacrev, no_grad": lambda f, *inputs: torch.no_grad()(torch.func.jacrev(f, EVERY))(*inputs),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_torch_func(transform):
    inputs = block_inputs(random(*ROWS))
    with executed() as kinds, warnings.catch_warnings(action="error"):  # as of a slow fallback
        ours = transform(summed_block(dnnl.torch), *inputs)
    assert {"softmax", "layer_normalization", "eltwise", "prelu", "sum"} == set(kinds) - {"binary"}
    assert_close(ours, transform(summed_block(F), *inputs))


def test_vmap_is_one_call_and_knows_the_channels_and_scalars():
    x, weight = random(5, 2, 3).detach(), random(3).detach()
    for call in (
        lambda f: torch.vmap(f.prelu, (0, None))(x, weight),
        lambda f: torch.vmap(lambda image: f.channel_shuffle(image, 2))(random(3, 1, 6, 2)),
        lambda f: torch.vmap(lambda scalar: f.softmax(scalar, -1))(weight),
    ):
        with executed() as kinds:
            assert_close([call(dnnl.torch)], [call(F)])
        assert len(kinds) == 1
    total = torch.vmap(lambda row: dnnl.torch.add_n([weight, row]))(x[0])
    assert_close([total], [weight + x[0]])


@pytest.mark.parametrize("name", ["relu", "silu"])
def test_nothing_is_offered_in_place(name):
    with pytest.raises(dnnl.UnimplementedError, match="inplace"):
        getattr(dnnl.torch, name)(torch.ones(2), inplace=True)


@pytest.mark.parametrize("device", DEVICES)
def test_relu_and_its_gradient_are_pytorch_s_at_the_edges(device):
    x = torch.tensor([-torch.inf, -1, 0, 1, torch.inf, torch.nan], device=device).requires_grad_()
    grad = torch.full_like(x, torch.inf)
    ours, theirs = ((y := f.relu(x), *torch.autograd.grad(y, x, grad)) for f in (dnnl.torch, F))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    counts = torch.arange(-2, 2, device=device)
    assert_equal(dnnl.torch.relu(counts), F.relu(counts))


def operator_calls(x, weight, bias):
    assert dnnl.torch  # registers the operators
    operators, grad, half = torch.ops.dnnl, random(*x.shape).detach(), torch.bfloat16
    _, mean, variance = operators.normalize(x, weight, bias, 0.1, False, x.dtype)
    saved = x.detach(), grad, variance
    return [
        (operators.add_n, ([x, grad], [1.0, -2.0], x.dtype)),
        (operators.prelu, (x, random(x.shape[1]))),
        (operators.prelu_backward, (x, random(x.shape[1]), grad)),
        (operators.gelu, (x, "tanh")),
        (operators.relu, (x,)),
        (operators.relu_backward, (x.detach(), grad)),
        (operators.silu, (x,)),
        (operators.silu_backward, (x.detach(), grad)),
        (operators.softmax, (x, "log", 1, x.dtype)),
        (operators.normalize, (x, weight, bias, 0.1, False, x.dtype)),
        (operators.normalize, (x, None, None, 0.1, True, x.dtype)),
        (operators.gelu_backward, (x.detach(), grad, "none")),
        (operators.softmax_backward, (grad, x.detach(), "accurate", 1, half)),
        (operators.normalize_backward, (*saved, mean, weight.detach(), 0.1, True, x.dtype)),
        (operators.normalize_backward, (*saved, mean, None, 0.1, False, half)),
        (operators.normalize_backward, (*saved, None, weight.detach(), 0.1, False, None)),
    ]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "checks",
    [{"test_utils": "test_faketensor"}, pytest.param({}, marks=pytest.mark.sweep)],
    ids=["layouts", "everything"],
)
def test_opcheck(view, checks):
    for operator, arguments in operator_calls(*block_inputs(VIEWS[view](random(*ROWS)))):
        assert set(torch.library.opcheck(operator, arguments, **checks).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("device", "backend"),
    [
        ("cpu", "aot_eager"),
        pytest.param("cpu", "inductor", marks=pytest.mark.sweep),
        pytest.param("cuda", "inductor", marks=pytest.mark.gpu),
    ],
)
def test_one_compiled_graph_serves_every_batch_size(device, backend):
    def in_autocast(f):
        def forward(*inputs):
            with torch.autocast(device, torch.bfloat16):
                return sum(block(f, *inputs))

        return forward

    compiled = torch.compile(in_autocast(dnnl.torch), fullgraph=True, dynamic=True, backend=backend)
    for batch, stance in [(2, "default"), (5, "fail_on_recompile")]:
        inputs = [quarters(*shape, device=device) for shape in ((batch, 8), (8,), (8,))]
        with torch.compiler.set_stance(stance):
            assert_close(with_gradients(compiled, *inputs), with_gradients(in_autocast(F), *inputs))


@pytest.mark.gpu
def test_forward_and_backward_are_captured_in_a_cuda_graph():
    inputs = block_inputs(random(512, 96, device="cuda", dtype=torch.float32))
    grad, graph, stream = (
        random(512, 96).detach().to(inputs[0]),
        torch.cuda.CUDAGraph(),
        torch.cuda.Stream(),
    )

    def step(f):
        y = summed_block(f)(*inputs)
        return [y.detach(), *torch.autograd.grad(y, inputs, grad)]

    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step(dnnl.torch)
    with torch.cuda.graph(graph, stream=stream):
        results = step(dnnl.torch)
    inputs[0].detach().mul_(-2)
    graph.replay()
    assert_close(results, step(F))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("shape", "weights"),
    [((2, 3, 4), (3,)), ((2, 3), (1,)), ((2, 3), ()), ((5,), (1,)), ((), (1,)), ((0, 3), (3,))],
)
def test_prelu_and_its_gradients_are_pytorch_s(device, shape, weights):
    inputs = quarters(*shape, device=device), quarters(*weights, device=device)
    assert_equal(with_gradients(dnnl.torch.prelu, *inputs), with_gradients(F.prelu, *inputs))


@pytest.mark.parametrize("device", DEVICES)
def test_add_n_and_its_gradients_are_pytorch_s(device):
    types = torch.bfloat16, torch.float16, torch.bfloat16
    inputs = [quarters(2, 3, device=device, dtype=dtype) for dtype in types]
    assert_equal(
        with_gradients(lambda a, b, c: dnnl.torch.add_n([a, b, c, a], [1, -2, 0.5, 1]), *inputs),
        with_gradients(lambda a, b, c: a - 2 * b + 0.5 * c + a, *inputs),
    )


def test_add_n_of_integers_has_pytorch_s_type():
    counts, half = torch.arange(4, dtype=torch.int32), torch.ones(4, dtype=torch.float16)
    assert_equal(dnnl.torch.add_n([counts, counts]), counts + counts)
    assert_equal(dnnl.torch.add_n([counts, counts], [0.5, 1]), 0.5 * counts + counts)
    assert_equal(dnnl.torch.add_n([counts, half]), counts + half)


@pytest.mark.parametrize("scale", [2, np.int64(2), 0.5, np.float32(0.5)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int64, torch.float16])
def test_a_scale_promotes_as_in_a_product(dtype, scale):
    x = torch.ones(3, dtype=dtype)
    assert_equal(dnnl.torch.add_n([x, x], [scale, 1]), x * scale + x)


def test_add_n_keeps_a_type_that_pytorch_cannot_promote():
    x = torch.ones(3).to(torch.float8_e4m3fn)
    total = dnnl.torch.add_n([x, x])
    assert (total.dtype, total.tolist()) == (x.dtype, [2] * 3)


def test_a_forward_mode_gradient_is_refused_rather_than_lost():
    forward_ad, x = torch.autograd.forward_ad, torch.ones(2, 3)
    with forward_ad.dual_level(), pytest.raises(dnnl.InvalidArgumentsError, match="forward"):
        dnnl.torch.prelu(forward_ad.make_dual(x, x), torch.ones(3))
    with pytest.raises(dnnl.InvalidArgumentsError, match="forward"):
        torch.func.jvp(lambda x: dnnl.torch.add_n([x, x]), (x,), (x,))


X = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("prelu", (X, torch.ones(2)), r"weight: .* of 3 .*, got shape \(2,\)"),
        ("prelu", (X, X[:1]), r"weight: .* got shape \(1, 3\)"),
        ("prelu", (X, X[0].double()), "weight: expected input's torch.float32, got torch.float64"),
        ("prelu", (X, 0.25), "weight: expected a tensor, got a float"),
        ("prelu", (X, X[0].to("meta")), "weight: expected a tensor on cpu, got one on meta"),
        ("add_n", ([],), "tensors: expected at least one"),
        ("add_n", ([X, X[0]],), r"tensors\[1\]: expected shape \(2, 3\), got \(3,\)"),
        ("add_n", ([X, X], [1]), "scales: expected one for each of 2"),
        ("add_n", ([X], torch.ones(1, requires_grad=True)), "scales: expected numbers"),
        ("add_n", ([X], ["2"]), "scales: expected numbers, got a str"),
        ("add_n", ([X], 2.0), "scales: expected a sequence, got a float"),
        ("add_n", (None,), "tensors: expected a sequence"),
        ("convert", (X,), "model: expected a torch.nn.Module"),
        ("gelu", (X, "erf"), "approximate: expected 'none' or 'tanh', got 'erf'"),
        ("gelu", ([1.0],), "input: expected a tensor, got a list"),
        ("softmax", (X.long(), 0), "input: expected a floating-point tensor, got torch.int64"),
        ("softmax", (X, 2), r"dim: expected -2 to 1, as input has shape \(2, 3\), got 2"),
        ("softmax", (X, 1.0), "dim: expected -2 to 1, .* got 1.0"),
        ("log_softmax", (X, 0, 3, torch.int32), "dtype: expected a floating-point type"),
        ("layer_norm", (X, 3), "normalized_shape: expected a sequence"),
        ("layer_norm", (X, (2,)), r"normalized_shape: .* shape \(2, 3\), got \(2,\)"),
        ("layer_norm", (X, ()), r"normalized_shape: .* got \(\)"),
        ("layer_norm", (X, (3,), X), r"weight: expected shape \(3,\), got \(2, 3\)"),
        ("layer_norm", (X, (3,), None, X[0].to("meta")), "bias: expected a tensor on cpu"),
        ("rms_norm", (X, (3,), None, -1.0), "eps: expected a number that is not negative"),
    ],
)
def test_bad_input_is_explained(name, arguments, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        getattr(dnnl.torch, name)(*arguments)
