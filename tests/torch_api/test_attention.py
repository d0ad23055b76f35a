"""Attention against PyTorch's own."""

import pytest

import dnnl

from .cases import DEVICES, assert_close, assert_equal, executed, random, torch, with_gradients

F = torch.nn.functional
Q, K, V = (2, 4, 5, 8), (2, 4, 7, 8), (2, 4, 7, 8)
GROUPED = Q, (2, 2, 7, 8), (2, 2, 7, 3)
# The shapes of the inputs, a float mask among them, and the options.
CALLS = {
    "plain": ((Q, K, V), {}),
    "causal": ((Q, K, V), {"is_causal": True, "scale": 0.7}),
    "grouped": (GROUPED, {"enable_gqa": True}),
    "a whole mask": (((2, 4, 5, 8), K, V, (2, 4, 5, 7)), {}),
    "a mask for all heads": ((*GROUPED, (5, 7)), {"enable_gqa": True}),
    "a mask of keys": ((Q, K, V, (2, 1, 1, 7)), {}),
    "no batch": ((Q[1:], K[1:], V[1:], (4, 1, 7)), {}),
    "one head": ((Q[2:], K[2:], V[2:]), {"is_causal": True}),
    "two batch dims": (((3, *Q), (3, *K), (3, *V), (3, 1, 1, 5, 7)), {}),
    "shared keys": ((Q, (1, 1, 7, 8), (7, 8)), {}),
    "shared queries": (((5, 8), K, V), {}),
}


def ours(*inputs, **options):
    return dnnl.torch.scaled_dot_product_attention(*inputs, **options)


def theirs(*inputs, **options):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(*inputs, **options)


def inputs_of(shapes, **where):
    return [
        (random(3, *it, **where)[i % 3]).detach().requires_grad_() for i, it in enumerate(shapes)
    ]


def compare(inputs, **options):
    found = (with_gradients(lambda *xs, f=f: f(*xs, **options), *inputs) for f in (ours, theirs))
    assert_close(*found)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("shapes", "options"), CALLS.values(), ids=CALLS)
def test_results_and_gradients_are_pytorch_s(device, shapes, options):
    with executed() as kinds:
        compare(inputs_of(shapes, device=device), **options)
    assert kinds == ["sdpa", "sdpa"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_boolean_mask_with_a_row_that_sees_nothing(device):
    mask = random(5, 7, device=device) > 0
    mask[2] = False
    compare(inputs_of((Q, K, V), device=device), attn_mask=mask)


@pytest.mark.parametrize("device", DEVICES)
def test_heads_cut_from_one_projection_give_a_result_that_joins_them_for_free(device):
    q, k, v = random(2, 5, 3, 4, 8, device=device).permute(2, 0, 3, 1, 4)
    compare([q, k, v], is_causal=True)
    assert ours(q, k, v).transpose(1, 2).is_contiguous()


@pytest.mark.parametrize(("name", "diagonal"), [("lower_right", 2), ("upper_left", 0)])
def test_a_causal_bias(name, diagonal):
    from torch.nn.attention import bias

    inputs, mask = inputs_of((Q, K, V)), torch.ones(5, 7, dtype=torch.bool).tril(diagonal)
    assert_close([ours(*inputs, getattr(bias, f"causal_{name}")(5, 7))], [theirs(*inputs, mask)])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("queries", "size"), [(1, 128), (200, 64), (130, 256), (70, 512), (99, 36)]
)
def test_16_bits_are_about_as_exact_as_one_rounding(dtype, queries, size):
    shapes = (2, 8, queries, size), (2, 2, 1500, size), (2, 2, 1500, size)
    inputs = inputs_of(shapes, device="cuda", dtype=dtype)
    exact = with_gradients(lambda *xs: theirs(*xs, enable_gqa=True), *(x.double() for x in inputs))
    found = with_gradients(lambda *xs: ours(*xs, enable_gqa=True), *inputs)
    for got, want in zip(found, exact, strict=True):
        assert (got - want).norm() < torch.finfo(dtype).eps * want.norm()


def test_second_derivatives():
    inputs = inputs_of([(1, 2, 2, 2), (1, 1, 3, 2), (1, 1, 3, 2), (2, 3)])
    assert torch.autograd.gradgradcheck(lambda *xs: ours(*xs, is_causal=True), inputs)


def test_autocast_lowers_the_inputs():
    inputs = inputs_of((Q, K, V, (5, 7)), dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        result = ours(*inputs)
    assert_equal(result, ours(*(each.bfloat16() for each in inputs)))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["causal", "a mask for all heads"])
def test_compiled(device, name):
    shapes, options = CALLS[name]
    inputs = inputs_of(shapes, device=device)

    def attend(*xs):
        return ours(*xs, **options)

    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    assert_equal(with_gradients(compiled, *inputs), with_gradients(attend, *inputs))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"dropout_p": 0.1}, dnnl.UnimplementedError, "dropout_p"),
        ({"key": random(2, 2, 7, 8)}, dnnl.InvalidArgumentsError, "do not broadcast"),
        ({"key": random(*K, dtype=torch.float32)}, dnnl.InvalidArgumentsError, "key: .*float64"),
        ({"value": random(8)}, dnnl.InvalidArgumentsError, "value: .*2 dims"),
        ({"attn_mask": torch.ones(5, 7).long()}, dnnl.InvalidArgumentsError, "attn_mask: .*bool"),
        ({"attn_mask": torch.ones(5, 6)}, dnnl.InvalidArgumentsError, "mask: .*broadcasts"),
    ],
)
def test_what_is_refused_is_named(change, error, message):
    with pytest.raises(error, match=message):
        ours(**{"query": random(*Q), "key": random(*K), "value": random(*V)} | change)
