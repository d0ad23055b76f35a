"""A problem's text becomes the descriptor and the arguments that it names."""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, post_ops
from dnnl.testing.errors import Skipped

from .faults import CPU, described, execute, prepared


def args_of(line):
    return prepared(line)[1]


@pytest.mark.parametrize(
    ("tag", "rank", "spelled"),
    [
        ("abx", 1, "a"),
        ("axb", 2, "ab"),
        ("axb", 5, "acdeb"),
        ("xba", 4, "cdba"),
        ("xcab", 5, "decab"),
        ("aBx16b", 4, "aBcd16b"),
        ("ABx8a2b", 1, "A8a"),
        ("aBxC16b4c", 5, "aBdeC16b4c"),
        ("aby", 4, "abdc"),
        ("gOIhw2i4o2i", 5, "aBCde2c4b2c"),
        ("x", 1, "a"),
    ],
)
def test_tags(tag, rank, spelled):
    dims = (17, 33, 9, 4, 5)[:rank]
    pd = described(f"--reorder --stag={tag} {'x'.join(map(str, dims))}")
    assert pd.src_desc() == MemoryDesc(dims, "f32", spelled)


def test_reduction():
    chain = "sum:0.5:3+LINEAR:2:1e+1+tanh_dst+mul:s8:per_oc+add:f16:per_tensor:axb+prelu:1"
    pd = described(
        "--reduction --alg=NORM_LP_MAX --p=3 --eps=0.5 --sdt=BF16 --ddt=f16 --stag=axb"
        f" --attr-post-ops={chain} --attr-deterministic=true 2x3x4x5:2x3x4x1"
    )
    steps = [
        post_ops.Sum(0.5, 3),
        post_ops.Eltwise("linear", 2, 10),
        post_ops.Eltwise("tanh_use_dst_for_bwd"),
        post_ops.Binary("mul", MemoryDesc((1, 3, 1, 1), "s8")),
        post_ops.Binary("add", MemoryDesc((2, 3, 4, 1), "f16", "acdb")),
        post_ops.Prelu(1),
    ]
    src, dst = MemoryDesc((2, 3, 4, 5), "bf16", "acdb"), MemoryDesc((2, 3, 4, 1), "f16", "acdb")
    attr = dnnl.PrimitiveAttr(post_ops=steps, deterministic=True)
    assert pd == dnnl.Reduction.PrimitiveDesc(CPU, "norm_lp_max", src, dst, 3, 0.5, attr=attr)


def test_a_binary_post_op_may_have_strides():
    (step,) = described("--eltwise --attr-post-ops=add:s8:5:abc:9x9x2 2x3x4")._attr.post_ops
    assert step.src1_desc == MemoryDesc((2, 1, 4), "s8", strides=(9, 9, 2))


def test_prelu():
    src, weights = MemoryDesc((2, 3, 4), "bf16", "acb"), MemoryDesc((1, 3, 4), "f32", "abc")
    text = "--sdt=bf16:f32 --stag=axb:abx 2x3x4:1x3x4"
    forward = dnnl.PreluForward.PrimitiveDesc(CPU, "forward_inference", src, weights, src)
    backward = dnnl.PreluBackward.PrimitiveDesc(CPU, src, weights, src, weights, src)
    assert described(f"--prelu --dir=FWD_I {text}") == forward
    assert described(f"--prelu --dir=BWD_DW {text}") == backward


@pytest.mark.parametrize(
    ("text", "scales", "src_types", "dst_type"),
    [
        ("", [1, 1], ["f32", "f32"], "f32"),
        ("--sdt=s8:u8:f16 --scales=2 --ddt=bf16", [2, 2, 2], ["s8", "u8", "f16"], "s8"),
        ("--sdt=s8:u8 --scales=2:3 --ddt=bf16 --dtag=any", [2, 3], ["s8", "u8"], "bf16"),
        ("--sdt=f16 --inputs=4", [0.25, 0.5, 0.75, 1], ["f16"] * 4, "f16"),
    ],
)
def test_sum(text, scales, src_types, dst_type):
    srcs = [MemoryDesc((5,), each) for each in src_types]
    expected = dnnl.Sum.PrimitiveDesc(CPU, MemoryDesc((5,), dst_type), scales, srcs)
    assert described(f"--sum {text} 5") == expected


def test_reorder_and_its_arguments():
    text = (
        "--reorder --sdt=s8 --ddt=u8 --strides=:1x4 --attr-scales=src:common:2.5+dst:per_dim_01"
        " --attr-zero-points=src:per_dim_1+dst:common:-3 2x30"
    )
    src, dst = MemoryDesc((2, 30), "s8"), MemoryDesc((2, 30), "u8", strides=(1, 4))
    attr = dnnl.PrimitiveAttr(
        scales_masks={"src": 0, "dst": 3}, zero_points_masks={"src": 2, "dst": 0}
    )
    assert described(text) == dnnl.Reorder.PrimitiveDesc(CPU, src, CPU, dst, attr=attr)
    memories = args_of(text)
    assert memories[Arg.ATTR_SCALES | Arg.SRC].numpy() == [2.5]
    assert memories[Arg.ATTR_ZERO_POINTS | Arg.DST].numpy() == [-3]
    assert len(np.unique(memories[Arg.ATTR_SCALES | Arg.DST].numpy())) > 20


def test_eltwise():
    md = MemoryDesc((5, 3, 4), "f16", "acb")
    text = "--eltwise --dt=f16 --tag=axb --alg=ELU_DST --alpha=2 --mb=5 --dir={} 2x3x4"
    algorithm = "elu_use_dst_for_bwd"
    forward = dnnl.EltwiseForward.PrimitiveDesc(CPU, "forward_inference", algorithm, md, md, 2)
    backward = dnnl.EltwiseBackward.PrimitiveDesc(CPU, algorithm, md, md, md, 2)
    assert [described(text.format(each)) for each in ("FWD_I", "BWD_D")] == [forward, backward]


def test_binary_broadcasts_both_sources_and_pads_the_second():
    pd = described("--binary --alg=SELECT --sdt=bf16:f32 --stag=axb 1x3x4:2x3")
    src0, src1 = MemoryDesc((1, 3, 4), "bf16", "acb"), MemoryDesc((2, 3, 1), "f32")
    dst, condition = MemoryDesc((2, 3, 4), "f32", "acb"), MemoryDesc((1, 3, 4), "s8", "acb")
    assert pd == dnnl.Binary.PrimitiveDesc(CPU, "select", src0, src1, dst, src2_desc=condition)


@pytest.mark.parametrize(("tag", "dst_type"), [("undef", "s8"), ("any", "f16")])
def test_concat(tag, dst_type):
    srcs = [MemoryDesc((2, extent), "s8") for extent in (3, 1, 4)]
    expected = dnnl.Concat.PrimitiveDesc(CPU, MemoryDesc((2, 8), dst_type), 1, srcs)
    assert described(f"--concat --sdt=s8 --ddt=f16 --dtag={tag} 2x3:2x1:2x4") == expected


def test_softmax_backward_gets_a_forward_result():
    text = "--softmax --dir=BWD_D --alg=LOGSOFTMAX --sdt=f16 --stag=aBx4b 2x7x3"
    dx, dst = (MemoryDesc((2, 7, 3), each, "aBc4b") for each in ("f16", "f32"))
    assert described(text) == dnnl.SoftmaxBackward.PrimitiveDesc(CPU, "log", dx, dst, dst, 1)
    assert np.exp(args_of(text)[Arg.DST].numpy()).sum(1) == pytest.approx(1)


def test_lnorm_backward_gets_the_statistics_of_src():
    text = "--lnorm --dir=BWD_DW --dt=bf16:f32 --stat_tag=ba --ss_dt=f16 --flags=C 2x3x9"
    src, dy = MemoryDesc((2, 3, 9), "bf16"), MemoryDesc((2, 3, 9), "f32")
    types = dict.fromkeys(("scale_shift_data_type", "diff_scale_shift_data_type"), "f16")
    stat = MemoryDesc((2, 3), "f32", "ba")
    assert described(text) == dnnl.LayerNormalizationBackward.PrimitiveDesc(
        CPU, "backward", src, dy, src, 1 / 16, "use_scale", stat_desc=stat, **types
    )
    arrays = {arg: each.numpy().astype(float) for arg, each in args_of(text).items()}
    assert arrays[Arg.MEAN] == pytest.approx(arrays[Arg.SRC].mean(-1))
    assert arrays[Arg.VARIANCE] == pytest.approx(arrays[Arg.SRC].var(-1))


@pytest.mark.parametrize(
    "text",
    [
        "--eltwise --alg=log --dir=BWD_D 300",
        "--eltwise --alg=sqrt_dst --dir=BWD_D --dt=bf16 300",
        "--eltwise --alg=pow --alpha=1 --beta=-1 --dt=f16 300",
        "--eltwise --alg=pow --alpha=1 --beta=0.5 --dt=s8:f32 300",
        "--binary --alg=div --sdt=u8:s8 300:300",
        "--softmax --sdt=u8 30x10",
        "--lnorm --flags=G 30x10",
    ],
)
def test_inputs_lie_in_the_functions_domain(text):
    comparer, memories = prepared(text)
    execute(text, memories)
    results = memories[comparer.problem.outputs[0]].numpy().astype(np.float64)
    assert np.isfinite(results).all()
    assert len(np.unique(results)) > 40


def test_in_place_shares_the_first_input():
    memories = args_of("--sum --inplace=true 3")
    memories[Arg.DST].copy_from([1, 2, 3])
    assert memories[Arg.MULTIPLE_SRC].numpy().tolist() == [1, 2, 3]


def test_data_is_the_same_each_time_and_differs_between_inputs():
    first, again = ({a: m.numpy() for a, m in args_of("--sum 100").items()} for _ in range(2))
    assert np.array_equal(first[Arg.MULTIPLE_SRC], again[Arg.MULTIPLE_SRC])
    assert not np.array_equal(first[Arg.MULTIPLE_SRC], first[Arg.MULTIPLE_SRC + 1])


@pytest.mark.parametrize("alg", ["sum", "mul", "max", "min", "mean", "norm_lp_power_p_sum"])
@pytest.mark.parametrize("data_type", ["f16", "bf16", "s8", "u8"])
def test_long_reductions_give_varied_finite_results(alg, data_type):
    text = f"--reduction --alg={alg} --p=2 --sdt={data_type} --ddt={data_type} 64x600:64x1"
    execute(text, memories := args_of(text))
    results = memories[Arg.DST].numpy().astype(np.float64)
    assert np.isfinite(results).all()
    assert len(np.unique(results)) > 4


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("--reorder --ddt=s2 2", "not offered: 2-bit types"),
        ("--reorder --ddt=s8 --oflag=s8s8_comp:1+zp_comp:1 2", "not offered: compensation flags"),
        ("--reorder --attr-scales=src:per_oc:f32::sbzp 2", "not offered: scales that apply"),
        ("--reorder --attr-oscale=common:2 2", "not offered: the output scales of oneDNN 2"),
        ("--reorder --attr-zero-points=dst:common:1 2", "invalid: zero points on a float"),
        ("--sum --inplace=true --ddt=s8 --dtag=abx 2", "invalid: in place with unequal"),
        ("--reduction --alg=norm_lp_sum --p=0 2:1", "invalid: a norm with p below 1"),
        ("--eltwise --alg=clip --alpha=1 2", "invalid: alpha or beta does not suit"),
        ("--softmax --alg=SOFTMAX_INF_AS_ZERO 2x2", "not offered: softmax_inf_as_zero"),
        ("--binary --inplace=true 1x3:2x3", "invalid: in place with unequal"),
        ("--sum --impl=jit 2", "no implementation passes"),
        ("--sum --skip-impl=simple,ref 2", "no implementation passes"),
        ("--sum --impl=many 2", "ref:sum_many_inputs declines: 8 inputs or fewer"),
    ],
)
def test_skips(text, reason):
    with pytest.raises(Skipped, match=reason):
        described(text)
