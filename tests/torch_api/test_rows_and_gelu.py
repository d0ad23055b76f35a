"""softmax, the normalizations and gelu against PyTorch's own, with their gradients."""

import contextlib
import warnings

import pytest

import dnnl

from .cases import DEVICES, assert_close, executed, random, torch, with_gradients

F = torch.nn.functional
ROWS, MATRIX, VECTOR = (2, 3, 4), (3, 4), (4,)
# A call, given the module that holds the function, and the shapes of its tensors.
CALLS = {
    "gelu": (lambda f, x: f.gelu(x), [ROWS]),
    "gelu tanh": (lambda f, x: f.gelu(x, approximate="tanh"), [ROWS]),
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
    return f.gelu(x), f.softmax(x, 0), f.log_softmax(x, -1), *norms


def summed_block(f):
    return lambda *inputs: sum(block(f, *inputs))


def block_inputs(x):
    vectors = random(2, x.shape[-1], device=x.device, dtype=x.dtype).detach()
    return [each.detach().requires_grad_() for each in (x, *vectors)]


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
    gelu, *rows = block(dnnl.torch, *inputs)
    assert gelu.stride() == torch.empty_like(inputs[0]).stride()
    assert {each.stride() for each in rows} == {torch.empty(gelu.shape).stride()}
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
    # The gradients that can be differentiated again are computed in another way.
    plain, again = (
        torch.autograd.grad(function(*inputs).square().sum(), inputs, create_graph=flag)
        for flag in (False, True)
    )
    assert_close(again, plain)


def test_masked_entries_get_no_weight_and_no_gradient():
    x = torch.tensor([1, -torch.inf, 2], requires_grad=True)
    y, grad = with_gradients(lambda x: dnnl.torch.softmax(x, 0), x)
    assert (y[1], grad[1]) == (0, 0)
    assert_close([y, grad], with_gradients(lambda x: F.softmax(x, 0), x))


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


def operator_calls(x, weight, bias):
    assert dnnl.torch  # registers the operators
    operators, grad, half = torch.ops.dnnl, random(*x.shape).detach(), torch.bfloat16
    _, mean, variance = operators.normalize(x, weight, bias, 0.1, False, x.dtype)
    saved = x.detach(), grad, variance
    return [
        (operators.gelu, (x, "tanh")),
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
        x = random(batch, 8, device=device, dtype=torch.float32)
        inputs = [each.detach().clone().requires_grad_() for each in block_inputs(x)]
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


X = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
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
