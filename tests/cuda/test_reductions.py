"""Reduction and PReLU backward against the reference engine."""

import numpy as np
import pytest

import dnnl
from dnnl import Algorithm, Arg, MemoryDesc, post_ops

from .compare import TYPES, check, prelu_backward, reduction
from .paths import md

NORMS = ["norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum"]
ELTWISE = [each for each in Algorithm if each.startswith("eltwise")]
BINARY = [each for each in Algorithm if each.startswith("binary") and each != "binary_select"]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 1.5, 2.5, -2.5, 1e-30, 30, -30, 200, -200]


def masked(desc, mask, data_type="f32"):
    dims = [extent if mask >> dim & 1 else 1 for dim, extent in enumerate(desc.dims)]
    return MemoryDesc(dims, data_type, "any")


@pytest.mark.parametrize("algorithm", ["max", "min", "sum", "mul", "mean", *NORMS])
@pytest.mark.parametrize("data_type", ["f32", "s8"])
def test_every_algorithm_split_across_blocks(small_gpu, algorithm, data_type):
    case = reduction(algorithm, md("40001x4", data_type), md("1x4"), p=2.5, eps=0.5)
    ran = check(small_gpu, case, only="cuda:reduce")
    assert all("splits merged" in pd._plan.describe() for pd in ran)
    assert any("atomic" in pd.impl_info_str() for pd in ran) == (algorithm != "mul")


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("algorithm", ["norm_lp_max", "norm_lp_power_p_sum"])
def test_norms_with_eps_among_the_results(gpu, algorithm, p):
    case = reduction(algorithm, md("300x3", "f64"), md("300x1", "f64"), p=p, eps=4.0)
    check(gpu, case, only="tiles")


@pytest.mark.parametrize("data_type", TYPES)
def test_every_type(small_gpu, data_type):
    dst_type = TYPES[(TYPES.index(data_type) + 3) % len(TYPES)]
    check(small_gpu, reduction("sum", md("90x7", data_type), md("90x1", dst_type)), only="tiles")
    case = reduction("min", md("150001", data_type), md("1", data_type))
    check(small_gpu, case, only="cuda:reduce")


@pytest.mark.parametrize("mask", range(8))
@pytest.mark.parametrize("tag", ["abc", "aBc8b"])
def test_every_set_of_axes(gpu, mask, tag):
    src = md("6x20x37", "f16", tag)
    check(gpu, reduction("sum", src, masked(src, mask)), only="cuda:reduce")


def test_twelve_dims_with_every_other_one_reduced(gpu):
    src = MemoryDesc((2, 3, 2, 2, 2, 3, 2, 2, 3, 3, 2, 2), "f32")
    check(gpu, reduction("sum", src, masked(src, 0b010101010101)))


def special_then_ordinary(random, desc):
    values = random.integers(-24, 25, desc.dims) / 8
    values.flat[: len(SPECIAL)] = SPECIAL
    return values


@pytest.mark.parametrize("data_type", ["f32", "f64"])
@pytest.mark.parametrize("algorithm", ELTWISE)
def test_every_eltwise_post_op(gpu, algorithm, data_type):
    desc, values = md("200", data_type), {Arg.SRC: special_then_ordinary}
    for alpha, beta in ((0.25, 1.5), (0.0 if "relu" in algorithm else 1.25, 2.0)):
        if (algorithm, alpha) != (Algorithm.eltwise_soft_relu, 0.0):
            chain = [post_ops.Eltwise(algorithm, alpha, beta)]
            case = reduction("max", desc, desc, exact=False, values=values, post_ops=chain)
            check(gpu, case, only="tiles")


@pytest.mark.parametrize("algorithm", BINARY)
def test_every_binary_post_op(gpu, algorithm):
    other = Arg.post_op(0) | Arg.SRC_1
    case = reduction(
        "max",
        md("40x1x40"),
        md("40x1x40"),
        values=dict.fromkeys([Arg.SRC, other], special_then_ordinary)
        | {Arg.SRC: lambda random, desc: np.resize(np.repeat([*SPECIAL, 1], 40), desc.dims)},
        post_ops=[post_ops.Binary(algorithm, md("1x1x40", "bf16"))],
    )
    check(gpu, case, only="tiles")


def test_a_chain_of_every_kind_of_post_op_after_a_split(small_gpu):
    chain = [
        post_ops.Sum(0.5, 1),
        post_ops.Prelu(2),
        post_ops.Binary("mul", md("1x3x4", "s8", "acb")),
        post_ops.Eltwise("linear", 0.5, 2),
        post_ops.Sum(-2),
    ]
    dst = md("1x3x4", "f16", "aBc8b")
    check(small_gpu, reduction("sum", md("9001x3x4"), dst, post_ops=chain))


def test_the_longest_chain(gpu):
    chain = [post_ops.Binary("add", md("5x1")), post_ops.Prelu(1)] * 16
    values = {
        Arg.post_op(i) | Arg.WEIGHTS: lambda r, d: r.choice([-1, 1], d.dims) for i in range(32)
    }
    check(gpu, reduction("sum", md("5x9"), md("5x1"), values=values, post_ops=chain), only="plain")


@pytest.mark.parametrize("algorithm", ["max", "min", "sum", "mean"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 1e-41])
def test_special_values_cross_blocks(small_gpu, algorithm, special):
    def values(random, desc):
        column = np.zeros(desc.dims)
        column[:, 0] = column[random.integers(desc.dims[0]), 1] = special
        column[:, 2] = -special
        return column

    exact = algorithm != "mean"
    case = reduction(algorithm, md("40001x4"), md("1x4"), exact=exact, values={Arg.SRC: values})
    check(small_gpu, case, only="cuda:reduce")


@pytest.mark.parametrize("algorithm", ["sum", "max", "min"])
def test_64_bit_integers_stay_exact(small_gpu, algorithm):
    bits = 47 if algorithm == "sum" else 62
    values = {Arg.SRC: lambda random, desc: random.integers(-(2**bits), 2**bits, desc.dims) | 1}
    check(small_gpu, reduction(algorithm, md("30001x2", "s64"), md("1x2", "s64"), values=values))


@pytest.mark.parametrize("algorithm", ["max", "sum", "mul", "mean", "norm_lp_sum"])
def test_an_empty_axis_gives_the_identity(gpu, algorithm):
    check(gpu, reduction(algorithm, md("5x0", "s8"), md("5x1"), eps=4.0))
    check(gpu, reduction(algorithm, md("0x5", "s8"), md("0x1")))


def test_the_atomic_implementation_says_why_it_declines(gpu):
    def reason(algorithm, **attr):
        with pytest.raises(dnnl.UnimplementedError) as caught:
            dnnl.Reduction.PrimitiveDesc(
                gpu, algorithm, md("9"), md("1"), attr=dnnl.PrimitiveAttr(**attr), impl=name
            )
        return caught.value.reasons[name]

    name = "cuda:reduce_atomic"
    assert "multiplication" in reason("mul")
    assert "deterministic" in reason("sum", deterministic=True)


def test_the_ordered_merge_gives_the_same_bits_in_any_order_of_blocks(small_gpu):
    attr = dnnl.PrimitiveAttr(deterministic=True, scratchpad_mode="user")
    pd = dnnl.Reduction.PrimitiveDesc(small_gpu, "mean", md("60001x3"), md("1x3"), attr=attr)
    args = {arg: dnnl.Memory(desc, small_gpu) for arg, desc in pd._arguments.items()}
    values = np.random.default_rng(0).normal(size=(60001, 3)).astype(np.float32)
    args[Arg.SRC].copy_from(values)
    results = set()
    for _ in range(10):
        args[Arg.SCRATCHPAD].copy_from(np.full(pd.scratchpad_desc().dims, 0xFF, np.uint8))
        dnnl.Reduction(pd).execute(dnnl.Stream(small_gpu), args)
        results.add(args[Arg.DST].numpy().tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(args[Arg.DST].numpy()[0], values.mean(0, np.float64), atol=1e-7)


@pytest.mark.parametrize("mask", range(8))
@pytest.mark.parametrize("tag", ["abc", "aBc8b"])
def test_backward_with_every_broadcast(gpu, mask, tag):
    src = md("6x20x37", "bf16", tag)
    check(gpu, prelu_backward(src, masked(src, mask)), only="ordered")


@pytest.mark.parametrize("data_type", TYPES)
def test_backward_in_every_type(gpu, data_type):
    case = prelu_backward(md("70x32", data_type), md("1x32", "f16"), None, md("1x32", data_type))
    check(gpu, case, only="ordered")


@pytest.mark.parametrize("source", [Arg.SRC, Arg.DIFF_DST])
def test_backward_in_place(small_gpu, source):
    aliases = {Arg.DIFF_SRC: source, Arg.DIFF_WEIGHTS: Arg.WEIGHTS}
    check(small_gpu, prelu_backward(md("20x3x2001", "f16"), md("1x3x1")), 1, aliases)


def test_backward_with_a_layout_for_each_tensor(gpu):
    case = prelu_backward(
        md("5x24x31"),
        md("5x24x1", "f16", "bac"),
        md("5x24x31", "bf16", "acb"),
        md("5x24x1", "f32", "aBc16b"),
        md("5x24x31", strides=(0, 0, 0)),
    )
    check(gpu, case)


def test_backward_over_an_empty_batch_zeroes_diff_weights(gpu):
    check(gpu, prelu_backward(md("0x7"), md("1x7")))
