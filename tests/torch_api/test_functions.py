"""dnnl.torch's functions against PyTorch's own, under autograd, autocast and torch.compile."""

import numpy as np
import pytest

import dnnl

from .cases import DEVICES, assert_equal, quarters, random, torch, with_gradients

F = torch.nn.functional
LAYOUTS = {
    "row-major": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "stepped": lambda x: x.transpose(2, 3)[:, :, ::2],
    "broadcast": lambda x: x.transpose(2, 3)[:1, :, :, :1].expand(2, -1, -1, 3),
    "one row": lambda x: x[:1, :, :1].permute(3, 1, 2, 0),
    "empty": lambda x: x[:0],
}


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


@pytest.mark.parametrize("check", [torch.autograd.gradcheck, torch.autograd.gradgradcheck])
def test_first_and_second_derivatives_match_finite_differences(check):
    assert check(dnnl.torch.prelu, (random(2, 3, 2), random(3)))
    assert check(dnnl.torch.prelu, (random(4), random()))
    assert check(lambda *terms: dnnl.torch.add_n(terms, [1, -0.5]), (random(3), random(3)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_opcheck(layout):
    assert dnnl.torch  # registers the operators
    x = LAYOUTS[layout](random(2, 3, 4, 5)).detach().requires_grad_()
    other, operators = random(*x.shape), torch.ops.dnnl
    # Tracing is slow, and only the strides differ between layouts.
    checks = {} if layout == "channels last" else {"test_utils": "test_faketensor"}
    for operator, arguments in [
        (operators.prelu, (x, random(3))),
        (operators.prelu_backward, (x, random(3), other)),
        (operators.add_n, ([x, other], [1.0, -2.0], torch.float64)),
    ]:
        assert set(torch.library.opcheck(operator, arguments, **checks).values()) == {"SUCCESS"}
    y = dnnl.torch.prelu(x, weight := random(3))
    assert y.stride() == torch.empty_like(x).stride()
    assert_equal(y, F.prelu(x, weight))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("lower", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_autocast_gives_pytorch_s_types(device, lower, dtype):
    inputs = quarters(2, 3, device=device, dtype=dtype), quarters(3, device=device, dtype=dtype)

    def block(prelu, add_n):
        def forward(x, weight):
            with torch.autocast(device, lower):
                y = prelu(x, weight)
                assert y.dtype == (lower if dtype == torch.float32 else dtype)
                return add_n([y, x])

        return with_gradients(forward, *inputs)

    assert_equal(block(dnnl.torch.prelu, dnnl.torch.add_n), block(F.prelu, sum))


@pytest.mark.parametrize(
    ("device", "backend"),
    [("cpu", "aot_eager"), pytest.param("cuda", "inductor", marks=pytest.mark.gpu)],
)
def test_one_compiled_graph_serves_every_batch_size(device, backend):
    prelu, add_n = dnnl.torch.prelu, dnnl.torch.add_n

    def ours(x, weight):
        with torch.autocast(device, torch.bfloat16):
            return add_n([prelu(x, weight), x], [2, 0.5])

    def theirs(x, weight):
        with torch.autocast(device, torch.bfloat16):
            return 2 * F.prelu(x, weight) + 0.5 * x

    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend=backend)
    for batch, stance in [(2, "default"), (5, "fail_on_recompile")]:
        inputs = quarters(batch, 3, device=device), quarters(3, device=device)
        with torch.compiler.set_stance(stance):
            assert_equal(with_gradients(compiled, *inputs), with_gradients(theirs, *inputs))


def test_a_forward_mode_gradient_is_refused_rather_than_lost():
    forward_ad, x = torch.autograd.forward_ad, torch.ones(2, 3)
    with forward_ad.dual_level(), pytest.raises(dnnl.InvalidArgumentsError, match="forward"):
        dnnl.torch.prelu(forward_ad.make_dual(x, x), torch.ones(3))
    with pytest.raises(dnnl.InvalidArgumentsError, match="forward"):
        torch.func.jvp(lambda x: dnnl.torch.add_n([x, x]), (x,), (x,))


def test_a_compiled_function_may_call_dnnl_ops_between_its_graphs():
    compiled = torch.compile(lambda x: 2 * dnnl.ops.sum(x + 1, 0), backend="eager")
    for rows in (2, 2, 5):
        assert compiled(torch.ones(rows, 3)).tolist() == [4 * rows] * 3


@pytest.mark.parametrize("way", ["tensors", "memories", "bind", "bound", "ops", "copies"])
def test_a_compiled_function_may_run_a_primitive_between_its_graphs(way):
    engine, x, y = dnnl.Engine("cpu"), torch.ones(2, 3), torch.empty(1, 3)
    descs = [dnnl.MemoryDesc(each.shape, "f32") for each in (x, y)]
    primitive = dnnl.Reduction(dnnl.Reduction.PrimitiveDesc(engine, "sum", *descs))
    stream, args = dnnl.Stream(engine), {dnnl.Arg.SRC: x, dnnl.Arg.DST: y}
    memories = {arg: dnnl.Memory.from_array(tensor) for arg, tensor in args.items()}

    def summed():
        primitive.execute(stream, memories)
        return memories[dnnl.Arg.DST].numpy()

    run = {
        "tensors": lambda: primitive.execute(stream, args),
        "memories": lambda: primitive.execute(stream, memories),
        "bind": lambda: primitive.bind(stream, memories)(),
        "copies": lambda: memories[dnnl.Arg.DST].copy_from(summed()),
        "ops": lambda: dnnl.ops.sum(x, 0, keepdims=True, out=y),
        "bound": primitive.bind(stream, args),
    }[way]
    graphs = []
    torch.compiler.reset()

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def step():
        x.mul_(2)
        run()
        return y + 1

    assert [step().tolist() for _ in range(2)] == [[[5] * 3], [[9] * 3]]
    assert len(graphs) == 2  # before and after: none of dnnl's own code


@pytest.mark.parametrize("scale", [2, np.int64(2), 0.5, np.float32(0.5)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int64, torch.float16])
def test_a_scale_promotes_as_in_a_product(dtype, scale):
    x = torch.ones(3, dtype=dtype)
    assert_equal(dnnl.torch.add_n([x, x], [scale, 1]), x * scale + x)


def test_add_n_keeps_a_type_that_pytorch_cannot_promote():
    x = torch.ones(3).to(torch.float8_e4m3fn)
    total = dnnl.torch.add_n([x, x])
    assert (total.dtype, total.tolist()) == (x.dtype, [2] * 3)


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
    ],
)
def test_bad_input_is_explained(name, arguments, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        getattr(dnnl.torch, name)(*arguments)
