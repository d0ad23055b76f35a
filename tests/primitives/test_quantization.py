"""Groups, dynamic scales and numbers as arguments, against values worked out by hand."""

import pickle

import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, Memory, MemoryDesc, PrimitiveAttr, Quantization

from .test_small_types import holding

SRC_SCALES, DST_SCALES = Arg.ATTR_SCALES | Arg.SRC, Arg.ATTR_SCALES | Arg.DST
SRC_ZERO_POINTS = Arg.ATTR_ZERO_POINTS | Arg.SRC
MX = Quantization(3, (1, 32), mode="dynamic_mx")


def reorder_of(engine, dims=(2, 4), src_type="s8", dst_type="f32", **attributes):
    src, dst = MemoryDesc(dims, src_type), MemoryDesc(dims, dst_type)
    return dnnl.Reorder.PrimitiveDesc(engine, src, engine, dst, attr=PrimitiveAttr(**attributes))


def results(pd, inputs, *outputs):
    args = {arg: holding(pd.engine, it, pd.arg_desc(arg).data_type) for arg, it in inputs.items()}
    args |= {arg: Memory(pd.arg_desc(arg), pd.engine) for arg in outputs}
    dnnl.Reorder(pd).execute(dnnl.Stream(pd.engine), args)
    return [args[arg].numpy().astype(np.float64) for arg in outputs]


def test_groups_whose_last_is_short(engine):
    scales, zero_points = Quantization(3, (1, 2), "bf16"), Quantization(2, (3,), "s4")
    pd = reorder_of(engine, (2, 5), "u4", scales={"src": scales}, zero_points={"src": zero_points})
    assert pd.arg_desc(SRC_SCALES) == MemoryDesc((6,), "bf16")
    assert pd.arg_desc(SRC_ZERO_POINTS) == MemoryDesc((2,), "s4")
    inputs = {Arg.SRC: [[1, 2, 3, 4, 5]] * 2, SRC_SCALES: range(1, 7), SRC_ZERO_POINTS: [1, -2]}
    (dst,) = results(pd, {arg: list(it) for arg, it in inputs.items()}, Arg.DST)
    assert dst.tolist() == [[0, 1, 4, 12, 21], [0, 4, 10, 30, 42]]


def test_dynamic_mx_scales(engine):
    x = np.zeros((2, 64))
    x[0, :3], x[0, 32:34], x[1, 32] = (15.5, -3, 1), (-0.5, 0.25), np.nan
    pd = reorder_of(engine, x.shape, "f32", "f4_e2m1", scales={Arg.DST: MX})
    dst, scales = results(pd, {Arg.SRC: x}, Arg.DST, DST_SCALES)
    np.testing.assert_array_equal(scales, [2, 1 / 8, 2.0**-127, np.nan])
    assert dst[0, [0, 1, 2, 32, 33]].tolist() == [6, -1.5, 0.5, -4, 2]
    assert np.count_nonzero(dst) == 5


def test_dynamic_fp_scales_are_clamped_and_rounded_before_use(engine):
    x = np.zeros((1, 33))
    x[0, [0, 1, 16, 32]] = 448 * 3.1, 3, 2, -1e9
    scales = {Arg.DST: Quantization(3, (1, 16), mode="dynamic_fp")}
    pd = reorder_of(engine, x.shape, "f32", "f8_e4m3", scales=scales)
    dst, scales = results(pd, {Arg.SRC: x}, Arg.DST, DST_SCALES)
    assert scales.tolist() == [3, 1 / 8, 448]
    assert dst[0, [0, 1, 16, 32]].tolist() == [448, 1, 16, -448]


def test_a_sum_reads_dst_as_its_own_type(engine):
    pd = reorder_of(engine, (2,), "s8", "u8", post_ops=[dnnl.post_ops.Sum(data_type="s8")])
    src, dst = holding(engine, [5, 5], "s8"), holding(engine, [255, 1], "u8")
    dnnl.Reorder(pd).execute(dnnl.Stream(engine), src, dst)
    assert dst.numpy().tolist() == [4, 6]


def test_numbers_and_memories_serve_one_primitive_in_turn(engine):
    scales, stream = {Arg.SRC: Quantization(0, data_type="bf16")}, dnnl.Stream(engine)
    pd = reorder_of(engine, (2,), scales=scales, zero_points_masks={Arg.SRC: 0})
    reorder, dst = dnnl.Reorder(pd), Memory(pd.dst_desc(), engine)
    args = {Arg.SRC: holding(engine, [3, 5], "s8"), Arg.DST: dst, SRC_ZERO_POINTS: 1}
    for scale, factor in [(0.5, 0.5), (1.001, 1), (holding(engine, [4], "bf16"), 4), (3, 3)]:
        reorder.execute(stream, args | {SRC_SCALES: scale})
        assert dst.numpy().tolist() == [2 * factor, 4 * factor]
    reorder.bind(stream, args | {SRC_SCALES: np.float32(8), SRC_ZERO_POINTS: -1})()
    assert dst.numpy().tolist() == [32, 48]
    for wrong in (2**31, 0.5):
        with pytest.raises(InvalidArgumentsError, match=r"ZERO_POINTS \| Arg.SRC: expected an int"):
            reorder.execute(stream, args | {SRC_SCALES: 0.5, SRC_ZERO_POINTS: wrong})
    assert dst.numpy().tolist() == [32, 48]


def test_a_number_reaches_the_children_of_a_concat(engine):
    src, attr = holding(engine, [1, 2], "f32"), PrimitiveAttr(scales_masks={Arg.MULTIPLE_SRC: 0})
    pd = dnnl.Concat.PrimitiveDesc(engine, None, 0, [src.desc] * 2, attr=attr)
    args = {Arg.MULTIPLE_SRC + i: src for i in (0, 1)} | {Arg.DST: Memory(pd.dst_desc(), engine)}
    dnnl.Concat(pd).execute(dnnl.Stream(engine), args | {Arg.ATTR_SCALES | Arg.MULTIPLE_SRC: 3.0})
    assert args[Arg.DST].numpy().tolist() == [3, 6, 1, 2]


def test_a_number_cannot_stand_for_several_values(cpu):
    pd = reorder_of(cpu, (2,), scales_masks={Arg.SRC: 1})
    args = {Arg.SRC: np.zeros(2, np.int8), Arg.DST: np.zeros(2, np.float32), SRC_SCALES: 2.0}
    with pytest.raises(InvalidArgumentsError, match=r"ATTR_SCALES \| Arg.SRC"):
        dnnl.Reorder(pd).execute(dnnl.Stream(cpu), args)


def test_a_mask_is_short_for_a_quantization():
    full = PrimitiveAttr(scales={"src": Quantization(2)}, rounding_modes={"dst": "environment"})
    assert full == PrimitiveAttr(scales_masks={Arg.SRC: 2})
    assert repr(full) == "PrimitiveAttr(scales_masks={Arg.SRC: 2})"


def test_every_attribute_survives_its_repr_and_a_pickle():
    attr = PrimitiveAttr(
        post_ops=[dnnl.post_ops.Sum(2, 1, "s8")],
        scales={Arg.WEIGHTS: Quantization(3, (32, 1), "f16"), Arg.DST: MX},
        zero_points={Arg.WEIGHTS: Quantization(2, data_type="u4")},
        precomputed_reductions={Arg.SRC: Quantization(3, (1, 32))},
        fpmath_apply_to_int=True,
        rounding_modes={Arg.DST: "stochastic"},
        dropout=dnnl.Dropout(MemoryDesc((2, 3), "u8", "any"), "s32", True),
    )
    assert attr.scales_masks == {Arg.DST: 3, Arg.WEIGHTS: 3}
    assert eval(repr(attr), vars(dnnl) | {"Sum": dnnl.post_ops.Sum}) == attr
    assert pickle.loads(pickle.dumps(attr)) == attr


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda _: Quantization(1, (0,)), "groups: expected an integer from 1"),
        (lambda _: Quantization(1, mode="mx"), "mode: expected one of static_sazp"),
        (lambda _: PrimitiveAttr(scales={"src": 2}), "scales: expected a dnnl.Quantization"),
        (lambda _: PrimitiveAttr(scales={"src": Quantization(0, (), "s8")}), "among f32, bf16"),
        (lambda _: PrimitiveAttr(zero_points={"dst": MX}), "only scales are computed"),
        (lambda _: PrimitiveAttr(scales={"dst": MX}, scales_masks={"dst": 0}), "as well"),
        (lambda _: PrimitiveAttr(rounding_modes={"dst": "up"}), "one of environment, stochastic"),
        (lambda _: dnnl.Dropout(MemoryDesc((2,), "f32")), "mask_desc: expected the data type u8"),
        (lambda _: dnnl.Dropout(seed_data_type="u8"), "seed_data_type: expected s64 or s32"),
        (lambda it: reorder_of(it, scales={"src": Quantization(3, (1, 1, 2))}), "at most 2 dims"),
        (lambda it: reorder_of(it, post_ops=[dnnl.post_ops.Sum(1, 0, "u8")]), "size of dst's"),
    ],
)
def test_malformed_attributes(cpu, make, complaint):
    with pytest.raises(InvalidArgumentsError, match=complaint):
        make(cpu)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"scales": {"src": MX}}, "no dynamic mode for Arg.SRC"),
        ({"scales": {"dst": MX}}, "only with the types f8_e4m3"),
        ({"scales": {"dst": Quantization(1, mode="dynamic_mx")}, "dst_type": "f8_e5m2"}, "1, 32"),
        ({"rounding_modes": {"src": "stochastic"}}, "rounds Arg.SRC only to nearest"),
        ({"rounding_modes": {"dst": "stochastic"}}, "is to one of f16"),
        ({"precomputed_reductions": {"src": Quantization(3)}}, "takes none for Arg.SRC"),
        ({"dropout": dnnl.Dropout()}, "unsupported dropout"),
    ],
)
def test_what_is_not_taken_is_refused_with_the_reason(cpu, attributes, reason):
    with pytest.raises(dnnl.UnimplementedError, match=reason):
        reorder_of(cpu, **attributes)


def test_an_op_without_groups_refuses_other_types_of_scales(cpu):
    md, attr = MemoryDesc((2,), "f32"), PrimitiveAttr(scales={"src": Quantization(0, (), "f16")})
    with pytest.raises(dnnl.UnimplementedError, match="only f32 without groups"):
        dnnl.SoftmaxForward.PrimitiveDesc(cpu, "forward", "accurate", md, md, 0, attr=attr)
