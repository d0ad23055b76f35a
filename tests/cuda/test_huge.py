"""Tensors past 2^31 and 2^32 elements, through every kernel family. PyTorch checks the results."""

from math import prod

import pytest

import dnnl
from dnnl import Arg, MemoryDesc

pytestmark = [pytest.mark.gpu, pytest.mark.huge]

# Odd, so that nothing is aligned, and each longer than a grid's y and z.
SHAPES = [(32_771, 65_539), (65_539, 65_537)]


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    yield torch
    torch.cuda.empty_cache()


@pytest.fixture(params=SHAPES, ids=["past 2^31", "past 2^32"])
def x(request, torch):
    return torch.randint(-3, 4, request.param, dtype=torch.int8, device="cuda")


def desc(tensor):
    return dnnl.Memory.from_array(tensor).desc


def each_result(primitive, pd, args, outputs):
    """Runs every implementation in turn on spoiled outputs, and yields its plan."""
    for each in pd.implementations():
        for arg in outputs:
            args[arg].fill_(99)
        primitive(each).execute(dnnl.Stream(dnnl.Engine("gpu")), args)
        yield each.explain()


@pytest.mark.parametrize("transposed", [False, True])
def test_reorder(gpu, torch, x, transposed):
    y = torch.empty_like(x).view(x.shape[::-1]).T if transposed else torch.empty_like(x)
    pd = dnnl.Reorder.PrimitiveDesc(gpu, desc(x), gpu, desc(y))
    assert len(pd.implementations()) == 3 - transposed
    for plan in each_result(dnnl.Reorder, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert torch.equal(x, y), plan


def test_long_sum(gpu, torch, x):
    y = torch.empty_like(x)
    pd = dnnl.Sum.PrimitiveDesc(gpu, desc(y), range(9), [desc(x)] * 9)
    args = {Arg.DST: y} | {Arg.MULTIPLE_SRC + i: x for i in range(9)}
    for plan in each_result(dnnl.Sum, pd, args, [Arg.DST]):
        assert torch.equal(y, x * 36), plan


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
def test_long_reductions(gpu, torch, x, axes):
    expected = x.sum(axes, keepdim=True, dtype=torch.int32)
    y = torch.empty_like(expected)
    pd = dnnl.Reduction.PrimitiveDesc(gpu, "sum", desc(x), desc(y))
    for plan in each_result(dnnl.Reduction, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert torch.equal(y, expected), plan


@pytest.mark.parametrize(("length", "impl"), [(3, "cuda:reduce_tiles"), (4, "cuda:reduce_packs")])
def test_short_reduction(gpu, torch, x, length, impl):
    x = x.flatten()[: x.numel() // length * length].view(-1, length)
    expected = x.amax(1, keepdim=True)
    y = torch.empty_like(expected)
    pd = dnnl.Reduction.PrimitiveDesc(gpu, "max", desc(x), desc(y))
    assert pd.impl_info_str() == impl
    for plan in each_result(dnnl.Reduction, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert torch.equal(y, expected), plan


@pytest.mark.parametrize("axis", [0, 1])
def test_prelu_backward(gpu, torch, x, axis):
    dy, dx = torch.randint_like(x, -3, 4), torch.empty_like(x)
    expected = (x.clamp(max=0) * dy).sum(axis, keepdim=True, dtype=torch.int32)
    weights, dw = torch.randint_like(expected, -3, 4).to(torch.int8), torch.empty_like(expected)
    args = {Arg.SRC: x, Arg.WEIGHTS: weights, Arg.DIFF_SRC: dx, Arg.DIFF_WEIGHTS: dw}
    args[Arg.DIFF_DST] = dy
    pd = dnnl.PreluBackward.PrimitiveDesc(gpu, *map(desc, args.values()))
    for plan in each_result(dnnl.PreluBackward, pd, args, [Arg.DIFF_SRC, Arg.DIFF_WEIGHTS]):
        assert torch.equal(dw, expected), plan
        assert torch.equal(dx, torch.where(x > 0, dy, dy * weights)), plan


def test_only_the_last_element_is_set(gpu, torch):
    x = torch.zeros((40000, 400, 200), dtype=torch.int8, device="cuda")
    x[-1, -1, -1] = 1
    y = torch.empty((40000, 400, 1), dtype=torch.int32, device="cuda")
    pd = dnnl.Reduction.PrimitiveDesc(gpu, "sum", desc(x), desc(y))
    for plan in each_result(dnnl.Reduction, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert (y.nonzero().tolist(), y.max().item()) == ([[39999, 399, 0]], 1), plan


def test_the_mean_of_two_billion_ones_is_one(gpu, torch):
    x, y = torch.ones(2**31, dtype=torch.bfloat16, device="cuda"), torch.empty(1, device="cuda")
    pd = dnnl.Reduction.PrimitiveDesc(gpu, "mean", desc(x), MemoryDesc((1,), "f32"))
    for plan in each_result(dnnl.Reduction, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert y.item() == 1, plan


def test_eltwise(gpu, torch, x):
    y = torch.empty_like(x)
    pd = dnnl.EltwiseBackward.PrimitiveDesc(gpu, "square", desc(y), desc(x), desc(x))
    args = {Arg.SRC: x, Arg.DIFF_DST: x, Arg.DIFF_SRC: y}
    for plan in each_result(dnnl.EltwiseBackward, pd, args, [Arg.DIFF_SRC]):
        assert torch.equal(y, 2 * x * x), plan
    pd = dnnl.EltwiseForward.PrimitiveDesc(gpu, "forward", "abs", desc(x), desc(y))
    for plan in each_result(dnnl.EltwiseForward, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert torch.equal(y, x.abs()), plan


def test_binary(gpu, torch, x):
    args = {Arg.SRC_0: x[:, :1].clone(), Arg.SRC_1: x[:1].clone(), Arg.DST: torch.empty_like(x)}
    pd = dnnl.Binary.PrimitiveDesc(gpu, "select", *map(desc, args.values()), src2_desc=desc(x))
    for plan in each_result(dnnl.Binary, pd, {**args, Arg.SRC_2: x}, [Arg.DST]):
        assert torch.equal(args[Arg.DST], torch.where(x != 0, x[:, :1], x[:1])), plan


@pytest.mark.parametrize("axis", [0, 1])
def test_concat(gpu, torch, x, axis):
    srcs, y = [part.contiguous() for part in x.tensor_split([5, 32_000], axis)], torch.empty_like(x)
    pd = dnnl.Concat.PrimitiveDesc(gpu, desc(y), axis, map(desc, srcs))
    assert len(pd.implementations()) == 2
    args = {Arg.DST: y, **dict(enumerate(srcs, Arg.MULTIPLE_SRC))}
    for plan in each_result(dnnl.Concat, pd, args, [Arg.DST]):
        assert torch.equal(y, x), plan


def as_rows(x, shape):
    whole = -prod(shape)
    return x.flatten()[: x.numel() // whole * whole].view(shape)


def assert_close(torch, result, formula, *inputs):
    """Within bf16's rounding of the formula in f32, which is taken a part at a time."""
    parts = (each.chunk(16) for each in (result, *inputs))
    for got, *given in zip(*parts, strict=True):
        want = formula(*(each.float() for each in given))
        assert ((got - want).abs() <= 2**-8 * want.abs() + 2**-16 * want.abs().max()).all()


@pytest.mark.parametrize("shape", [(-1, 7), (-1, 50_257), (-1, 21, 1001)], ids=str)
def test_softmax(gpu, torch, x, shape):
    x, axis = as_rows(x, shape).bfloat16(), 1
    y, dx = torch.empty_like(x), torch.empty_like(x)
    pd = dnnl.SoftmaxForward.PrimitiveDesc(gpu, "forward", "accurate", desc(x), desc(y), axis)
    assert len(pd.implementations()) == 2
    for _ in each_result(dnnl.SoftmaxForward, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert_close(torch, y, lambda x: x.softmax(axis), x)
    pd = dnnl.SoftmaxBackward.PrimitiveDesc(gpu, "accurate", desc(dx), desc(x), desc(y), axis)
    args = {Arg.DST: y, Arg.DIFF_DST: x, Arg.DIFF_SRC: dx}
    for _ in each_result(dnnl.SoftmaxBackward, pd, args, [Arg.DIFF_SRC]):
        assert_close(torch, dx, lambda y, dy: y * (dy - (y * dy).sum(axis, keepdim=True)), y, x)


def test_softmax_of_one_row(gpu, torch, x):
    x = x.flatten()
    y = torch.empty_like(x, dtype=torch.bfloat16)
    total = sum(part.double().exp().sum() for part in x.chunk(16)).item()
    pd = dnnl.SoftmaxForward.PrimitiveDesc(gpu, "forward", "accurate", desc(x), desc(y), 0)
    for _ in each_result(dnnl.SoftmaxForward, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert_close(torch, y, lambda x: x.exp() / total, x)


def test_layer_normalization(gpu, torch, x):
    x, flags = as_rows(x, (-1, 768)), "use_shift"
    y, shift = torch.empty_like(x, dtype=torch.bfloat16), torch.randn(768, device="cuda")
    stats = {arg: torch.empty(len(x), device="cuda") for arg in (Arg.MEAN, Arg.VARIANCE)}

    def normalized(x):
        return torch.nn.functional.layer_norm(x, (768,))

    forward = dnnl.LayerNormalizationForward
    pd = forward.PrimitiveDesc(gpu, "forward", desc(x), desc(y), 1e-5, flags)
    args = {Arg.SRC: x, Arg.DST: y, Arg.SHIFT: shift, **stats}
    for _ in each_result(forward, pd, args, [Arg.DST, *stats]):
        assert_close(torch, y, lambda x: normalized(x) + shift, x)

    backward, dy = dnnl.LayerNormalizationBackward, torch.randint_like(x, -3, 4)
    pd = backward.PrimitiveDesc(gpu, "backward", desc(y), desc(dy), desc(x), 1e-5, flags)
    args = {Arg.SRC: x, Arg.DIFF_DST: dy, Arg.DIFF_SRC: y, Arg.DIFF_SHIFT: shift, **stats}
    for plan in each_result(backward, pd, args, [Arg.DIFF_SRC, Arg.DIFF_SHIFT]):
        assert torch.equal(shift, sum(part.float().sum(0) for part in dy.chunk(16))), plan
        assert_close(torch, y, lambda x, dy: torch.func.vjp(normalized, x)[1](dy)[0], x, dy)


@pytest.mark.parametrize("channels_last", [False, True])
def test_group_and_batch_normalization(gpu, torch, x, channels_last):
    x = as_rows(x, (-1, 64, 1024)).bfloat16()
    x = x.view(-1, 1024, 64).transpose(1, 2) if channels_last else x
    y, inference = torch.empty_like(x), "forward_inference"
    args = {Arg.SRC: x, Arg.DST: y}
    forward = dnnl.GroupNormalizationForward
    pd = forward.PrimitiveDesc(gpu, inference, desc(x), desc(y), 8, 1e-5, 0)
    for _ in each_result(forward, pd, args, [Arg.DST]):
        assert_close(torch, y, lambda x: torch.nn.functional.group_norm(x, 8), x)

    mean, square = (
        sum(part.double().pow(power).sum((0, 2)) for part in x.chunk(16)) * 64 / x.numel()
        for power in (1, 2)
    )
    mean, deviation = mean.float()[:, None], (square - mean**2).sqrt().float()[:, None]
    forward = dnnl.BatchNormalizationForward
    pd = forward.PrimitiveDesc(gpu, inference, desc(x), desc(y), 0, 0)
    for _ in each_result(forward, pd, args, [Arg.DST]):
        assert_close(torch, y, lambda x: (x - mean) / deviation, x)


def test_pooling_and_its_gradient(gpu, torch, x):
    x = x[None, None]
    y = torch.empty_like(x[..., 1:, 1:]).contiguous()
    winners, window = torch.empty_like(y, dtype=torch.uint8), ([1, 1], [2, 2], None, [0, 0], [0, 0])
    pd = dnnl.PoolingForward.PrimitiveDesc(gpu, "forward", "max", desc(x), desc(y), *window)
    expected = torch.maximum(x[..., 1:, :], x[..., :-1, :])
    expected = torch.maximum(expected[..., 1:], expected[..., :-1])
    args = {Arg.SRC: x, Arg.DST: y, Arg.WORKSPACE: winners}
    for plan in each_result(dnnl.PoolingForward, pd, args, [Arg.DST, Arg.WORKSPACE]):
        assert torch.equal(y, expected), plan

    dx, expected = torch.empty_like(x), torch.zeros_like(x)
    for tap in range(4):
        expected[..., tap // 2 :, tap % 2 :][..., : y.shape[2], : y.shape[3]] += y * (
            winners == tap
        )
    pd = dnnl.PoolingBackward.PrimitiveDesc(gpu, "max", desc(dx), desc(y), *window)
    args = {Arg.DIFF_DST: y, Arg.WORKSPACE: winners, Arg.DIFF_SRC: dx}
    for plan in each_result(dnnl.PoolingBackward, pd, args, [Arg.DIFF_SRC]):
        assert torch.equal(dx, expected), plan


def test_resampling(gpu, torch, x):
    x, size = x[:, None], x.shape[1] + 5
    y = x.new_empty((len(x), 1, size))
    nearest = (2 * torch.arange(size, device="cuda") + 1) * x.shape[2] // (2 * size)
    pd = dnnl.ResamplingForward.PrimitiveDesc(gpu, "forward", "nearest", desc(x), desc(y))
    for plan in each_result(dnnl.ResamplingForward, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert torch.equal(y, x[..., nearest]), plan


def test_lrn(gpu, torch, x):
    """With a beta of -1, it multiplies by the sum of three squares."""
    y, squares = torch.empty_like(x), torch.nn.functional.pad(x * x, (1, 1))
    given = "forward", "across_channels", desc(x), desc(y), 3, 3, -1, 0
    expected = x * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:])
    pd = dnnl.LrnForward.PrimitiveDesc(gpu, *given)
    for plan in each_result(dnnl.LrnForward, pd, {Arg.SRC: x, Arg.DST: y}, [Arg.DST]):
        assert torch.equal(y, expected), plan


@pytest.mark.parametrize("format", ["contiguous_format", "channels_last"])
def test_convolution_of_one_image_past_2_31_elements(gpu, torch, format):
    x = torch.zeros((1, 33, 8192, 8192), dtype=torch.float16, device="cuda")
    x = x.contiguous(memory_format=getattr(torch, format))
    x[0, -1], w, y = 1, x.new_ones((1, 33, 3, 3)), x.new_empty((1, 1, 8192, 8192))
    x[0, -1, -1, -1], window = 2, ([1, 1], None, [1, 1], [1, 1])
    taps = torch.nn.functional.pad(x.new_full((8190,), 3), (1, 1), value=2)
    expected = taps[:, None] * taps
    expected[-2:, -2:] += 1
    given = "forward", "direct", desc(x), desc(w), None, desc(y), *window
    pd = dnnl.ConvolutionForward.PrimitiveDesc(gpu, *given)
    args = {Arg.SRC: x, Arg.WEIGHTS: w, Arg.DST: y}
    for plan in each_result(dnnl.ConvolutionForward, pd, args, [Arg.DST]):
        assert torch.equal(y[0, 0], expected), plan

    y.zero_()[..., -1, -1] = 1
    pd = dnnl.ConvolutionBackwardWeights.PrimitiveDesc(gpu, *given[1:])
    args = {Arg.SRC: x, Arg.DIFF_DST: y, Arg.DIFF_WEIGHTS: (dw := torch.empty_like(w))}
    for plan in each_result(dnnl.ConvolutionBackwardWeights, pd, args, [Arg.DIFF_WEIGHTS]):
        assert dw[0, -1].tolist() == [[1, 1, 0], [1, 2, 0], [0, 0, 0]], plan
        assert not dw[0, :-1].any(), plan

    pd = dnnl.ConvolutionBackwardData.PrimitiveDesc(
        gpu, "direct", desc(x), desc(w), desc(y), *window
    )
    args = {Arg.DIFF_SRC: x, Arg.WEIGHTS: w, Arg.DIFF_DST: y}
    for plan in each_result(dnnl.ConvolutionBackwardData, pd, args, [Arg.DIFF_SRC]):
        assert x[..., -2:, -2:].eq(1).all(), plan
        assert x.count_nonzero() == 33 * 4, plan


@pytest.mark.parametrize(("groups", "taps"), [(1, 1), (1, 3), (8, 3), (64, 3)])
def test_convolution_of_a_batch_past_2_32_elements(gpu, torch, groups, taps):
    """Each image is one of three, so PyTorch convolves only those."""
    few, w = (
        torch.randint(-1, 2, shape, device="cuda").half().movedim(-1, 1)
        for shape in [(3, 56, 56, 64), (64, taps, taps, 64 // groups)]
    )
    x = few.movedim(1, -1).repeat(7135, 1, 1, 1).movedim(-1, 1)
    y, weights = torch.empty_like(x), w.unflatten(0, (groups, -1))
    expected = torch.nn.functional.conv2d(few.double(), w.double(), None, 1, "same", 1, groups)
    window = [1, 1], None, *[[taps // 2] * 2] * 2
    given = "forward", "direct", desc(x), desc(weights), None, desc(y), *window
    pd = dnnl.ConvolutionForward.PrimitiveDesc(gpu, *given)
    args = {Arg.SRC: x, Arg.WEIGHTS: weights, Arg.DST: y}
    for plan in each_result(dnnl.ConvolutionForward, pd, args, [Arg.DST]):
        assert y.unflatten(0, (-1, 3)).eq(expected.half()).all(), plan


def test_matmul_of_rows_and_of_a_depth_past_2_32_elements(gpu, torch):
    few, w = (torch.randint(-1, 2, (rows, 72), device="cuda").half() for rows in (3, 72))
    x = few.repeat(19_900_001, 1)
    y = torch.empty_like(x)
    pd = dnnl.Matmul.PrimitiveDesc(gpu, desc(x), desc(w), None, desc(y))
    args = {Arg.SRC: x, Arg.WEIGHTS: w, Arg.DST: y}
    for plan in each_result(dnnl.Matmul, pd, args, [Arg.DST]):
        assert y.unflatten(0, (-1, 3)).eq(few @ w).all(), plan

    y.zero_()[-3:] = few
    pd = dnnl.Matmul.PrimitiveDesc(gpu, desc(x.T), desc(y), None, desc(w))
    args = {Arg.SRC: x.T, Arg.WEIGHTS: y, Arg.DST: w}
    for plan in each_result(dnnl.Matmul, pd, args, [Arg.DST]):
        assert torch.equal(w, few.T @ few), plan


def test_attention_of_a_batch_past_2_32_elements(gpu, torch):
    few = torch.randn((3, 8, 128, 64), device="cuda").half()
    x = few.repeat(21_847, 1, 1, 1)
    y = torch.empty_like(x)
    expected = torch.nn.functional.scaled_dot_product_attention(*[few.float()] * 3)
    pd = dnnl.SdpaForward.PrimitiveDesc(gpu, "forward_inference", *[desc(x)] * 3, desc(y))
    args = {Arg.QUERIES: x, Arg.KEYS: x, Arg.VALUES: x, Arg.DST: y}
    for plan in each_result(dnnl.SdpaForward, pd, args, [Arg.DST]):
        torch.testing.assert_close(y[:3].float(), expected, rtol=2**-9, atol=2**-9, msg=plan)
        assert y.unflatten(0, (-1, 3)).eq(y[:3]).all(), plan
