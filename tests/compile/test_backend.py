"""`torch.compile(model, backend="dnnl")` gives what eager PyTorch gives."""

import copy
import subprocess
import sys
import weakref
from functools import partial

import pytest

import dnnl
from tests.conftest import GPU_OR_SWEEP
from tests.helpers import logged

from .cases import (
    F,
    SmallTransformer,
    assert_close,
    assert_same_as_eager,
    compiled,
    nn,
    small_cnn,
    torch,
)

slow = pytest.mark.slow
# For the tests that compile many kernels.
on_few_devices = pytest.mark.parametrize(
    "device", ["reference", pytest.param("fused", marks=GPU_OR_SWEEP)], indirect=True
)


def losses(model, run, x, steps=6):
    labels = torch.arange(len(x), device=x.device) % 4
    optimizer, found = torch.optim.SGD(model.parameters(), 0.2), []
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := run(lambda x, labels: F.cross_entropy(model(x), labels))(x, labels)).backward()
        optimizer.step()
        found.append(loss.item())
    return found


@slow
@pytest.mark.parametrize("kind", ["cnn", "transformer"])
@on_few_devices
def test_a_small_network_trains_to_eagers_loss_curve(kind, device):
    if kind == "cnn":
        ours, x = small_cnn(), torch.randn(4, 3, 8, 8).to(memory_format=torch.channels_last)
    else:
        ours, x = SmallTransformer(), torch.randint(11, (4, 5))
    theirs, x = copy.deepcopy(ours.to(device)), x.to(device)
    got, expected = losses(ours, compiled, x), losses(theirs, lambda it: it, x)
    assert got == pytest.approx(expected, rel=1e-4)
    assert got[-1] < got[0]
    assert_close(ours.state_dict(), theirs.state_dict(), 1e-4)


def test_weights_may_change_between_calls_by_any_means():
    model, x = small_cnn().eval().requires_grad_(False), torch.randn(2, 3, 8, 8)
    run = compiled(model)
    assert_close(run(x), model(x))
    model[0].weight.data.mul_(2)
    model[1].running_var.numpy()[:] = 3
    model[-1].weight = nn.Parameter(torch.randn(4, 8), requires_grad=False)
    assert_close(run(x), model(x))


@slow
@pytest.mark.parametrize(
    ("norm_first", "masks"),
    [
        (False, {"src_key_padding_mask": torch.arange(5) >= torch.tensor([[5], [3]])}),
        (True, {"src_mask": torch.ones(5, 5, dtype=torch.bool).triu(1)}),
    ],
)
def test_an_encoder_layer_needs_no_fallback_in_inference(norm_first, masks):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=norm_first).eval()
    x = torch.randn(2, 5, 16)
    with torch.no_grad():
        assert_close(compiled(layer)(x, **masks), layer(x, **masks))


@slow
def test_sizes_vary_without_tracing_again(device):
    def function(x, weight, past, start):
        keys = torch.cat([past, x @ weight])
        places = torch.arange(start, start + len(keys), device=x.device)
        return (keys * places[:, None] / len(keys)).softmax(-1)[1:].T, keys.view(-1)

    run, weight = (
        compiled(function, dynamic=True),
        torch.randn(8, 8, device=device).requires_grad_(),
    )
    for step, (rows, earlier) in enumerate([(3, 5), (4, 7), (6, 9), (5, 17)]):
        x, past = (torch.randn(n, 8, device=device) for n in (rows, earlier))
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            got, expected = (each(x, weight, past, step + 2) for each in (run, function))
        assert_close(got, expected)
        assert_close(*(torch.autograd.grad(it[0][0].sum(), weight) for it in (got, expected)), 1e-4)


@slow
def test_arithmetic_on_a_float_that_varies():
    def function(x, scale):
        return x * (scale / 3) + (1 - scale) / (scale + 2)

    run, x = compiled(function, dynamic=True), torch.randn(3)
    for scale in (0.5, 1.5):
        assert_close(run(x, scale), function(x, scale))


@slow
@on_few_devices
def test_autocast_gives_eagers_types(device):
    ours = nn.Sequential(small_cnn(), nn.LayerNorm(4)).to(device)
    theirs, x = copy.deepcopy(ours), torch.randn(4, 3, 8, 8, device=device)
    with torch.autocast(device, torch.bfloat16):
        got, expected = compiled(ours)(x), theirs(x)
    assert_close(got, expected, 0.1)
    for each in (got, expected):
        each[:, 0].sum().backward()
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert mine.grad.dtype is torch.float32
        assert (mine.grad - other.grad).norm() <= 0.15 * other.grad.norm()


def swap(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)
    return old


def write_a_slice(x, y):
    x[1:3].mul_(y[0])
    x[:, 0] = 7
    return x.sum(0)


def read_then_write(x, y):
    before = x.T * 2
    x.add_(y)
    return before, x, x + 1


def read_through_a_view_of_pytorchs(x, y):
    x.copy_(y + x.diagonal())


def transpose_in_place(x, y):
    x.copy_(x.T + y)


@slow
@pytest.mark.parametrize(
    "function",
    [swap, write_a_slice, read_then_write, read_through_a_view_of_pytorchs, transpose_in_place],
)
def test_in_place_updates(function, device):
    assert_same_as_eager(function, *(torch.randn(4, 4, device=device) for _ in range(2)))


@slow
@pytest.mark.parametrize("by_index", [False, True])
def test_a_cache_is_written_only_where_it_changes(by_index, fused_device, monkeypatch):
    def append(cache, at, keys):
        cache[:, at if by_index else slice(3, 4)] = keys
        return cache.sum(1)

    monkeypatch.setattr("dnnl.torch.backend.in_place._MAX_REWRITTEN_ELEMENTS", 0)
    given = [
        each.to(fused_device)
        for each in (torch.randn(2, 9, 4), torch.tensor([3]), torch.randn(2, 1, 4))
    ]
    assert_same_as_eager(append, *given)
    report = dnnl.torch.explain(append, *given)
    left = "aten.index_put_: PyTorch's kernel writes only what changes"
    assert [str(each) for each in report.fallbacks] == [left] * by_index
    assert len(report.partitions) == 2 - by_index


@slow
@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizers_step(foreach):
    import dnnl.torch  # noqa: F401

    ours, theirs = (nn.Parameter(torch.arange(6.0)) for _ in range(2))
    first, second = (torch.optim.AdamW([it], 0.1, foreach=foreach) for it in (ours, theirs))
    step = torch.compile(lambda: first.step(), backend="dnnl", options={"fallback": False})
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(6)
        step()
        second.step()
    assert_close(ours, theirs)


@slow
def test_a_cast_to_8_bits_overflows_as_pytorchs_does(device):
    def function(x):
        return [x.to(each).float() for each in (torch.float8_e4m3fn, torch.float8_e5m2)]

    x = torch.tensor([0.1, 449, -480, 1e6, torch.inf, torch.nan], device=device)
    torch.testing.assert_close(compiled(function)(x), function(x), rtol=0, atol=0, equal_nan=True)


@slow
def test_inputs_that_share_memory():
    def function(a, b):
        a.add_(1)
        return b * 2

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    with pytest.warns(UserWarning, match="as_strided_scatter"):
        got = compiled(function, fallback=True)(ours[:4], ours[2:])
    assert_close((got, ours), (function(theirs[:4], theirs[2:]), theirs))


@slow
def test_results_alias_as_in_eager(device):
    def function(x):
        y = x + 1
        return y, y.T[1:], y.clone(), x[0], x.clone(), x.expand(2, 3, 4).contiguous()

    x = torch.randn(4, 3, device=device).T
    assert_same_as_eager(function, x)
    memory = [each.untyped_storage().data_ptr() for each in (x, *compiled(function)(x))]
    assert [memory.index(each) for each in memory] == [0, 1, 1, 3, 0, 5, 6]


@slow
def test_empty_and_0d_tensors(device):
    def function(empty, number):
        return empty.sum(0) + number, empty.exp(), number * 2, torch.zeros(2, device=device)

    assert_same_as_eager(function, torch.ones(0, 3, device=device), torch.tensor(2.0))


@slow
def test_dropout_follows_the_seed_and_its_gradient_the_mask(device):
    run = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    x = torch.ones(64, 64, device=device, requires_grad=True)
    torch.manual_seed(1)
    (first, second), later = run(x), run(x)[0]
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    for other in (second, later):  # independent masks agree at 10 places in 16
        assert (first == other).float().mean().item() == pytest.approx(0.625, abs=0.04)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(1)
    assert torch.equal(run(x)[0], first)


@slow
def test_attention_with_dropout_needs_no_fallback():
    model = SmallTransformer(dropout=0.5)
    compiled(model)(torch.randint(11, (2, 5))).sum().backward()
    assert model.layer.self_attn.in_proj_weight.grad.abs().sum() > 0


@slow
@on_few_devices
def test_saved_tensors_may_come_back_in_another_layout(device):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Tanh(), nn.Conv2d(4, 4, 1)).to(device)
    x = torch.randn(2, 4, 3, 3, device=device).to(memory_format=torch.channels_last)
    with torch.autograd.graph.saved_tensors_hooks(lambda it: it.contiguous(), lambda it: it):
        results = [each(x).square().sum() for each in (compiled(model), model)]
    assert_close(*(torch.autograd.grad(each, model.parameters()) for each in results))


@slow
@on_few_devices
def test_repeated_heads_are_not_saved(device):
    def function(q, k):
        k = (k * 2)[:, :, None].expand(1, 2, 4, 8, 16).reshape(1, 8, 8, 16)
        return F.scaled_dot_product_attention(q, k, k)

    saved = []
    inputs = [
        torch.randn(1, n, size, 16, device=device).requires_grad_() for n, size in [(8, 3), (2, 8)]
    ]
    with torch.autograd.graph.saved_tensors_hooks(lambda it: saved.append(it) or it, lambda it: it):
        got = compiled(function)(*inputs)
    assert max(each.numel() for each in saved) == inputs[0].numel()
    assert_close(*(torch.autograd.grad(it.sum(), inputs) for it in (got, function(*inputs))))


@slow
def test_a_loss_saves_its_logits_and_not_their_wider_log_probabilities():
    def function(x, labels):
        return F.cross_entropy(x.float(), labels)

    x, labels = torch.randn(4, 64).bfloat16().requires_grad_(), torch.tensor([0, 63, -100, 5])
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda it: saved.append(it) or it, lambda it: it):
        got = compiled(function)(x, labels)
    assert max(each.nbytes for each in saved) == x.nbytes
    expected = function(x, labels)
    assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, x) for each in (got, expected)))


@slow
@on_few_devices
@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize(
    "activation",
    [nn.SiLU(), nn.Hardswish(inplace=True), nn.ReLU6(), nn.Sequential(nn.ReLU(), nn.MaxPool2d(2))],
    ids=["silu", "hardswish", "relu6", "pooled relu"],
)
def test_a_batch_norms_result_is_not_saved_beside_its_input(activation, affine, device):
    model = nn.Sequential(nn.BatchNorm2d(4, affine=affine), activation).to(device)
    for each in model.parameters():
        nn.init.normal_(each)
    x, saved = torch.randn(3, 4, 5, 5, device=device, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda it: saved.append(it) or it, lambda it: it):
        got = compiled(model)(x)
    assert [each.data_ptr() for each in saved if each.numel() == x.numel()] == [x.data_ptr()]
    expected, leaves = copy.deepcopy(model), [x, *model.parameters()]
    gradients = torch.autograd.grad(got.square().sum(), leaves)
    y, leaves = expected(x), [x, *expected.parameters()]
    assert_close((got, gradients), (y, torch.autograd.grad(y.square().sum(), leaves)), 1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("dynamic", [False, True])
def test_indices_on_the_cpu_reach_into_a_tensor_on_the_gpu(dynamic):
    def function(x, rows):
        return (x * 2)[rows] + 1, x.index_put([rows + 1], x[0])

    x, rows = torch.randn(6, 5, device="cuda"), torch.tensor([4, 1, 0, 2, 2, 0])[::2]
    assert_same_as_eager(function, x, rows, dynamic=dynamic)


@slow
def test_the_terms_of_a_narrow_loss_are_not_rounded_before_they_cancel():
    x, target, weights = torch.tensor([[1, 1 + 2**-7], [0, 0], [256, -256]]).bfloat16()
    loss = partial(F.binary_cross_entropy_with_logits, reduction="sum")
    expected = loss(x.double(), target.double(), weights.double()).bfloat16()
    torch.testing.assert_close(compiled(loss)(x, target, weights), expected)


def scaled_by(q, count):
    return q * (count * 2.0)


def masked_by(q, count):
    return F.scaled_dot_product_attention(q, q, q, torch.arange(5)[None] < count)


@slow
@pytest.mark.parametrize("function", [scaled_by, masked_by])
def test_gradients_follow_an_input_as_it_was_before_it_was_written(function):
    def step(q, count):
        y = function(q, count)
        count += 1
        return y.square().sum()

    q = torch.randn(1, 2, 5, 4, requires_grad=True)
    assert_close(*(torch.autograd.grad(it(q, torch.tensor(2)), q) for it in (compiled(step), step)))


@slow
def test_the_copy_that_a_product_needs_is_the_one_that_is_saved(fused_device):
    def function(x):
        q, k = (x @ x[0].T @ x[1]).unflatten(2, (2, 3, 16)).permute(2, 0, 3, 1, 4)
        return q @ k.mT

    x = (torch.randn(2, 8, 96, device=fused_device) / 8).requires_grad_()
    forward = str(dnnl.torch.explain(function, x)).partition("backward:")[0]
    assert "_map" not in forward.rpartition("gemm")[2]
    results = compiled(function)(x), function(x)
    assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in results), 1e-4)


@slow
def test_a_causal_mask_is_built_in_neither_pass(fused_device):
    def function(q):
        mask = torch.ones(64, 64, dtype=torch.bool, device=q.device).tril()
        return F.scaled_dot_product_attention(q, q.detach(), q.detach(), mask)

    # On CUDA, PyTorch gives the result this order whatever the query's.
    q = torch.randn(1, 64, 2, 16, device=fused_device).transpose(1, 2).requires_grad_()
    assert [each.operators for each in dnnl.torch.explain(function, q).partitions] == [
        ("dnnl.attention",),
        ("dnnl.attention_backward",),
    ]


@slow
def test_the_backward_pass_of_an_nchw_network_stays_channels_last(fused_device):
    """Even beside an operator of PyTorch's."""
    layers = (it for _ in range(3) for it in (nn.Conv2d(16, 16, 1, bias=False), nn.Tanh()))
    model = nn.Sequential(*layers).to(fused_device, torch.bfloat16)
    x = torch.randn(2, 16, 8, 8).to(fused_device, torch.bfloat16)
    report = dnnl.torch.explain(lambda x: model(x).mean((2, 3)).sort().values.atan(), x)
    assert "aten.sort" in str(report)
    gradients = [it.operators for it in report.partitions if "aten.tanh_backward" in it.operators]
    assert [("aten.convolution_backward" in each) for each in gradients] == [False, True, True]


@slow
def test_large_inner_tensors_live_only_while_they_are_needed(fused_device, monkeypatch):
    from dnnl.torch.backend import running

    alive, counts, allocator = weakref.WeakSet(), [], running.torch_allocator

    def counted(*given):
        def allocate():
            alive.add((tensor := allocator(*given)()).untyped_storage())
            counts.append(len(alive))
            return tensor

        return allocate

    monkeypatch.setattr(running, "torch_allocator", counted)
    x, w = torch.randn(1100, 16, device=fused_device), torch.randn(16, 16, device=fused_device) / 4
    assert_same_as_eager(lambda x: x @ w @ w @ w @ w @ w, x)
    assert counts == [1, 2, 2, 2, 2]


@slow
def test_activation_checkpointing():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 4)), torch.randn(3, 4)

    def function(x):
        return torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False).square().sum()

    results = compiled(function)(x), function(x)
    assert_close(*(torch.autograd.grad(each, model.parameters()) for each in results))


def around_a_sort(x):
    return (x * 2).sort().values.relu() + x.T.T


def test_a_missing_operator_runs_in_pytorch_and_is_reported():
    with pytest.warns(UserWarning, match=r"leaves to PyTorch: aten\.sort \(dnnl has no such"):
        assert_same_as_eager(around_a_sort, torch.randn(3, 4), fallback=True)
    report = dnnl.torch.explain(around_a_sort, torch.randn(3, 4))
    assert [each.operator for each in report.fallbacks] == ["aten.sort"]
    assert [each.operators for each in report.partitions] == [
        ("aten.mul",),
        ("aten.relu", "aten.add"),
    ]
    assert "in PyTorch: aten.sort: dnnl has no such operator" in str(report)


def test_without_fallback_the_error_names_the_operator():
    with pytest.raises(dnnl.UnimplementedError, match=r"aten\.sort") as caught:
        compiled(around_a_sort)(torch.randn(3, 4))
    assert list(caught.value.reasons) == ["aten.sort"]


@slow
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.to(torch.int16) + 1, "a tensor of torch.int16"),
        (lambda x: torch.view_as_complex(x).abs(), "a tensor of torch.complex64"),
        (lambda x: x[x > 0].exp(), "depends on data"),
        (lambda x: x.long() @ x.long().T, "a product of integers"),
    ],
)
def test_what_a_rule_cannot_take_has_a_reason(function, reason):
    with pytest.warns(UserWarning, match=reason):
        assert_same_as_eager(function, torch.randn(3, 2) * 4, fallback=True)


@slow
def test_views_that_have_no_rule_are_no_fallbacks():
    assert_same_as_eager(
        lambda x: (x + 1).diagonal() * x.unfold(0, 1, 1)[0, :, 0], torch.randn(3, 3)
    )


@slow
def test_explain_has_both_passes_and_may_be_asked_again_and_again(fused_device):
    def function(x, weight):
        return F.gelu(x @ weight).softmax(-1)

    weight = torch.randn(16, 16, device=fused_device, requires_grad=True)
    with torch._dynamo.config.patch(recompile_limit=1), logged("profile_exec") as events:
        for rows in (8, 24):
            report = dnnl.torch.explain(
                function, torch.randn(rows, 16, device=fused_device), weight
            )
    assert events == []
    assert all(
        each.implementation.startswith("cuda:") and each.kernels for each in report.partitions
    )
    assert "graph 0, forward: 2 partitions" in str(report)
    assert "graph 0, backward: 2 partitions" in str(report)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"options": {"cuda_graph": True}},
            "options: expected fallback or cuda_graphs.*cuda_graphs",
        ),
        ({"options": {"fallback": "no"}}, "fallback: expected"),
        ({"mode": "fastest"}, "mode: expected one of default"),
    ],
)
def test_a_bad_option_is_refused(given, message):
    import dnnl.torch

    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        torch.compile(lambda x: x + 1, backend="dnnl", **given)(torch.ones(1))


@slow
def test_importing_dnnl_torch_registers_the_name_and_does_not_import_dynamo():
    script = """if True:
        import sys, torch, dnnl.torch
        assert "torch._dynamo" not in sys.modules
        assert torch.compile(lambda x: x + 1, backend="dnnl")(torch.ones(1)).item() == 2
    """
    subprocess.run([sys.executable, "-c", script], check=True)
