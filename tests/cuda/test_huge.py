"""Tensors past 2^31 and 2^32 elements, through every kernel family. PyTorch checks the results."""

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
