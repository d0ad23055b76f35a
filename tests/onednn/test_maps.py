"""The values of eltwise, binary, concat and shuffle against oneDNN's, as in test_values."""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, PrimitiveAttr
from dnnl.post_ops import Binary, Eltwise, Sum
from tests.helpers import assert_same, broadcasts, sum_inputs, whole_numbers
from tests.onednn.test_values import DIMS, TAGS, both, values_for
from tests.primitives import formulas
from tests.primitives.calls import assert_close

# The kinks of every function fall on eighths.
PARAMETERS = pytest.mark.parametrize(("alpha", "beta"), [(0.25, 0.5), (2, 3), (0, 0), (0.5, 1)])


def arguments_of(algorithm):
    is_partial = algorithm.partition("_")[0] in ("sqrt", "log", "pow")
    return np.arange(1 if is_partial else -48, 49) / 8


@PARAMETERS
@pytest.mark.parametrize("algorithm", formulas.ELTWISE_NAMES)
def test_eltwise_forward(algorithm, alpha, beta):
    x = arguments_of(algorithm)

    def describe(side):
        md = side.MemoryDesc(x.shape, "f32")
        return side.eltwise_forward("forward_training", algorithm, md, md, alpha, beta)

    # oneDNN's f32 formulas cancel, as in 1 + erf(x), so their error scales with the input.
    assert_close(*both(describe, {Arg.SRC: x}), 4, size=x.max())


@PARAMETERS
@pytest.mark.parametrize("algorithm", [name for name in formulas.ELTWISE_NAMES if name != "round"])
def test_eltwise_backward(algorithm, alpha, beta):
    x = arguments_of(algorithm)
    inputs = {Arg.DST if "use_dst" in algorithm else Arg.SRC: x, Arg.DIFF_DST: np.cos(x)}

    def describe(side):
        md = side.MemoryDesc(x.shape, "f32")
        return side.eltwise_backward(algorithm, md, md, md, alpha, beta)

    assert_close(*both(describe, inputs, arg=Arg.DIFF_SRC), 4, size=x.max())


@pytest.mark.parametrize("data_type", ["s32", "s8", "u8"])
@pytest.mark.parametrize(("algorithm", "alpha"), [("relu", 0.5), ("linear", 1.5)])
def test_eltwise_of_integers(algorithm, alpha, data_type):
    def describe(side):
        md = side.MemoryDesc(DIMS, data_type, "aBcd8b")
        return side.eltwise_forward("forward_inference", algorithm, md, md, alpha, 2)

    assert_same(*both(describe, {Arg.SRC: values_for(data_type)}))


def test_eltwise_with_a_post_op():
    attr = PrimitiveAttr(post_ops=[Binary("sub", dnnl.MemoryDesc((1, 19, 1, 1), "f32"))])
    inputs = {Arg.SRC: values_for("f32"), Arg.post_op(0) | Arg.SRC_1: whole_numbers((1, 19, 1, 1))}

    def describe(side):
        md = side.MemoryDesc(DIMS, "f32")
        return side.eltwise_forward("forward_inference", "square", md, md, attr=attr)

    assert_same(*both(describe, inputs))


def combined(algorithm, inputs, types=("f32", "f32", "f32"), tag="abcd", attr=None):
    def describe(side):
        shapes = inputs[Arg.SRC_0].shape, inputs[Arg.SRC_1].shape, DIMS
        descs = map(side.MemoryDesc, shapes, types, (tag, "abcd", tag))
        condition = side.MemoryDesc(inputs[Arg.SRC_2].shape, "s8") if Arg.SRC_2 in inputs else None
        return side.binary(algorithm, *descs, src2_desc=condition, attr=attr)

    return both(describe, inputs)


@pytest.mark.parametrize("types", [("f32", "f32", "f32"), ("s8", "u8", "s8"), ("s32", "s8", "u8")])
@pytest.mark.parametrize("algorithm", formulas.BINARY)
def test_binary(algorithm, types):
    for number, kept in enumerate(broadcasts(DIMS)):
        inputs = {Arg.SRC_0: whole_numbers(DIMS, -50, 50), Arg.SRC_1: whole_numbers(kept, 1, 9, 1)}
        assert_same(*combined(algorithm, inputs, types, TAGS[number % 3]))


def test_both_sources_broadcast():
    inputs = {Arg.SRC_0: whole_numbers((2, 1, 3, 1)), Arg.SRC_1: whole_numbers((1, 19, 3, 4))}
    assert_same(*combined("sub", inputs))


@pytest.mark.parametrize("algorithm", ["sub", "max", "ge", "select"])
def test_binary_scales_come_before_the_function_and_post_ops_after(algorithm):
    inputs = {arg: whole_numbers(DIMS, seed=arg) for arg in (Arg.SRC_0, Arg.SRC_1, Arg.DST)}
    inputs |= {Arg.ATTR_SCALES | Arg.SRC_0: [0.5], Arg.ATTR_SCALES | Arg.SRC_1: [-3]}
    if algorithm == "select":
        inputs[Arg.SRC_2] = whole_numbers(DIMS, -1, 2)
    chain = [Sum(2), Eltwise("relu", 0.25)]
    attr = PrimitiveAttr(post_ops=chain, scales_masks={Arg.SRC_0: 0, Arg.SRC_1: 0})
    assert_same(*combined(algorithm, inputs, attr=attr))


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize(("src", "dst"), [("f32", "f32"), ("f32", "s8"), ("u8", "s32")])
@pytest.mark.parametrize("scaled", [[], [0, 3]])
def test_concat(axis, src, dst, scaled):
    shapes = [(*DIMS[:axis], extent, *DIMS[axis + 1 :]) for extent in (3, 8, 0, 5)]
    inputs = sum_inputs(values_for(src, dims, seed) for seed, dims in enumerate(shapes))
    inputs |= {Arg.ATTR_SCALES | Arg.MULTIPLE_SRC + index: [index + 2.5] for index in scaled}
    attr = PrimitiveAttr(scales_masks={Arg.MULTIPLE_SRC + index: 0 for index in scaled})

    def describe(side):
        srcs = [side.MemoryDesc(dims, src, TAGS[i % 3]) for i, dims in enumerate(shapes)]
        joined = side.MemoryDesc((*DIMS[:axis], 16, *DIMS[axis + 1 :]), dst, "acdb")
        return side.concat(joined, axis, srcs, attr=attr)

    assert_same(*both(describe, inputs, reference=False))


@pytest.mark.parametrize("tag", ["abc", "acb", "aBc8b"])
@pytest.mark.parametrize(("axis", "group_size"), [(0, 2), (1, 3), (1, 4), (2, 5)])
@pytest.mark.parametrize("is_forward", [True, False])
def test_shuffle(is_forward, axis, group_size, tag):
    def describe(side):
        md = side.MemoryDesc((6, 12, 10), "f32", tag)
        make = side.shuffle_forward if is_forward else side.shuffle_backward
        return make(md, md, axis, group_size)

    src, dst = (Arg.SRC, Arg.DST) if is_forward else (Arg.DIFF_DST, Arg.DIFF_SRC)
    assert_same(*both(describe, {src: whole_numbers((6, 12, 10))}, arg=dst))


def test_the_select_post_op():
    mds = dnnl.MemoryDesc((1, 19, 1, 1), "f32"), dnnl.MemoryDesc(DIMS, "s8")
    inputs = {arg: whole_numbers(DIMS, seed=arg) for arg in (Arg.SRC_0, Arg.SRC_1)}
    inputs[Arg.post_op(0) | Arg.SRC_1] = whole_numbers(mds[0].dims, 100, 200)
    inputs[Arg.post_op(0) | Arg.SRC_2] = whole_numbers(DIMS, -1, 1)
    assert_same(*combined("sub", inputs, attr=PrimitiveAttr(post_ops=[Binary("select", *mds)])))
