"""Reorder, sum and PReLU forward against the reference engine."""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, post_ops

from .compare import TYPES, check, prelu_forward, reorder, total
from .paths import md

TAGS = ["nchw", "nhwc", "chwn", "nChw8c", "nChw16c", "ABcd4b16a4b", "Acdb24a"]


@pytest.mark.parametrize("dst_tag", TAGS)
@pytest.mark.parametrize("src_tag", ["nchw", "nChw8c", "ABcd4b16a4b"])
def test_reorder_between_layouts(gpu, src_tag, dst_tag):
    check(gpu, reorder(md("18x35x3x5", "f16", src_tag), md("18x35x3x5", "f32", dst_tag)))


@pytest.mark.parametrize("mask", [0, 2, 5, 7])
@pytest.mark.parametrize("dst_tag", ["abc", "acb"])
def test_reorder_with_scales_zero_points_and_sum(gpu, mask, dst_tag):
    masks = {Arg.SRC: mask, Arg.DST: 7 - mask}
    attr = {"scales_masks": masks, "zero_points_masks": masks, "post_ops": [post_ops.Sum(0.5, 3)]}
    check(gpu, reorder(md("5x24x13", "u8"), md("5x24x13", "s8", dst_tag), **attr))


def test_reorder_of_twelve_dims(gpu):
    dims = (2, 3, 1, 2, 2, 3, 2, 2, 1, 3, 2, 2)
    check(gpu, reorder(MemoryDesc(dims, "s8"), MemoryDesc(dims, "bf16", "ljhfdbacegik")))


@pytest.mark.parametrize("strides", [(0, 1), (1, 0), (0, 0), (1, 1), (-2, -200)])
def test_reorder_from_broadcast_overlapping_and_reversed_sources(gpu, strides):
    check(gpu, reorder(md("70x45", strides=strides), md("70x45")))


def test_zero_points_stay_exact_beyond_f32(gpu):
    values = {Arg.SRC: lambda random, desc: random.integers(2**60, 2**61, desc.dims)}
    masks = {Arg.SRC: 1, Arg.DST: 0}
    check(gpu, reorder(md("99", "s64"), md("99", "s64"), values=values, zero_points_masks=masks))


@pytest.mark.parametrize("dst_type", TYPES)
def test_sum_of_mixed_types(gpu, dst_type):
    first = TYPES.index(dst_type)
    srcs = [md("3x211", each) for each in (TYPES * 2)[first + 1 : first + 4]]
    check(gpu, total(srcs, md("3x211", dst_type)), only="vector_map")


@pytest.mark.parametrize("count", [1, 8, 9, 16, 65])
@pytest.mark.parametrize("mixed", [False, True])
def test_sum_of_many_inputs_in_place(gpu, count, mixed):
    srcs = [md("19x40", tag="ba" if mixed and i % 3 == 1 else "ab") for i in range(count)]
    for index in {0, (count - 1) // 3 * 3}:
        check(gpu, total(srcs, srcs[0]), aliases={Arg.DST: Arg.MULTIPLE_SRC + index})


@pytest.mark.parametrize(("count", "impl"), [(512, "cuda:single_pass"), (513, "ref:sum_many")])
def test_the_chain_takes_over_where_the_parameters_end(gpu, count, impl):
    assert check(gpu, total([md("21", "f64")] * count, None))[0].impl_info_str().startswith(impl)


def test_unscaled_integers_add_exactly(gpu):
    case = total([md("301", "s64")] * 11, None, [1.0] * 11)
    for arg in range(Arg.MULTIPLE_SRC, Arg.MULTIPLE_SRC + 11):
        case.values[arg] = lambda random, desc: random.integers(-(2**59), 2**59, desc.dims)
    check(gpu, case)


def test_inputs_that_are_each_aligned_differently(gpu):
    shifts = {Arg.MULTIPLE_SRC + i: i for i in range(10)} | {Arg.DST: 3}
    check(gpu, total([md("1001", "bf16")] * 10, None), shifts)


@pytest.mark.parametrize("mask", range(8))
@pytest.mark.parametrize("tag", ["abc", "aBc8b"])
def test_prelu_with_every_broadcast(gpu, mask, tag):
    src = md("3x20x36", "bf16", tag)
    dims = [extent if mask >> dim & 1 else 1 for dim, extent in enumerate(src.dims)]
    check(gpu, prelu_forward(src, MemoryDesc(dims, "f32"), src))


@pytest.mark.parametrize("data_type", TYPES)
def test_prelu_in_place_in_every_type(gpu, data_type):
    src = md("3x17x11", data_type, "acb")
    case = prelu_forward(src, md("1x17x1", "f16"), src)
    check(gpu, case, aliases={Arg.DST: Arg.SRC}, only="vector_map")


def test_empty_tensors_launch_nothing(gpu):
    empty = md("4x0x3")
    for case in (reorder(empty, md("4x0x3", "s8", "aBc8b")), total([empty] * 20, None)):
        assert all("threads" not in pd.explain() for pd in check(gpu, case))
    (pd,) = check(gpu, prelu_forward(empty, md("4x1x3"), empty))
    assert "nothing to write" in pd.explain()


def test_subnormals_survive_arithmetic(gpu):
    src, dst = dnnl.Memory(md("1"), gpu), dnnl.Memory(md("1"), gpu)
    src.copy_from(np.array([1e-40], np.float32))
    primitive = dnnl.Sum(dnnl.Sum.PrimitiveDesc(gpu, None, [2.0], [src.desc]))
    primitive.execute(dnnl.Stream(gpu), {Arg.MULTIPLE_SRC: src, Arg.DST: dst})
    assert dst.numpy()[0] == 2 * np.float32(1e-40) != 0
