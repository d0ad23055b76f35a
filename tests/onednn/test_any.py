"""The layouts that `any` becomes, against oneDNN's."""

from itertools import product

import pytest

from dnnl.core.layout import dims_text
from tests.helpers import broadcasts
from tests.onednn import oracle, ours
from tests.onednn.test_layouts import SHAPES, TAGS, layout
from tests.onednn.test_refusals import TRAINING, request


def check(*specs, **options):
    [make] = request(*specs, **options).values
    theirs = make(oracle)
    for arg, md in make(ours)._problem.own_tensors.items():
        assert layout(md) == layout(theirs.arg_desc(arg)), (specs, arg)


@pytest.mark.parametrize(("dims", "tag"), list(product(SHAPES, TAGS)))
def test_beside_one_definite_tensor(dims, tag):
    data, free = (f"{dims_text(dims)}:f32:{each}" for each in (tag, "any"))
    check("eltwise_forward", TRAINING, "relu", data, free)
    check("eltwise_backward", "relu", free, free, data)
    check("softmax_forward", TRAINING, "log", data, free, 1)
    check("softmax_backward", "log", free, free, data, 1)
    check("norm_forward", TRAINING, data, free, 1e-5, 0)
    check("norm_backward", "backward", free, free, data, 1e-5, 0)
    for kept in broadcasts(dims):
        weights, bytes_ = (f"{dims_text(kept)}:{each}:any" for each in ("f32", "s8"))
        check("prelu_forward", data, weights, free)
        check("prelu_backward", data, weights, free, weights, free)
        check("binary", "add", data, bytes_, free)
        if kept != dims:
            check("sum", data, bytes_)


def test_diff_src_beside_a_diff_dst_of_another_layout():
    descs = "2x3x4:f32:any", "2x3x4", "2x3x4:f32:bac"
    check("softmax_backward", "log", *descs, 1)
    check("norm_backward", "backward", *descs, 1e-5, 0)


@pytest.mark.parametrize("tag", ["abc", "bac", "cba", "aBc8b", "ABc8a8b", "aCB8b8c"])
@pytest.mark.parametrize("stat", [None, "9x20:f32:any"])
def test_the_statistics(tag, stat):
    check("norm_forward", TRAINING, *[f"9x20x17:f32:{tag}"] * 2, 1e-5, 0, stat_desc=stat)


@pytest.mark.parametrize("dst", [None, "2x20x3x5:f32:any"])
def test_a_sum(dst):
    for tags in product(["abcd", "acdb", "aBcd8b", "ABcd8a8b"], repeat=3):
        check("add", dst, *map("2x20x3x5:{}:{}".format, ("s8", "f32", "u8"), tags))


@pytest.mark.parametrize("extents", [(16, 16), (8, 8), (16, 3), (3, 16), (3, 5), (16, 8, 5)])
@pytest.mark.parametrize(("axis", "spec"), [(1, "8x{}x3x5:s8:{}"), (2, "8x16x{}x5:s8:{}")])
def test_a_concat(extents, axis, spec):
    for tags in product(["abcd", "acdb", "aBcd8b", "aBcd16b"], repeat=len(extents)):
        check("concat", None, axis, list(map(spec.format, extents, tags)))
