from functools import partial

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from tests.helpers import DTYPES, assert_same, whole_numbers
from tests.primitives import formulas
from tests.primitives.calls import concat
from tests.primitives.exact import rounded
from tests.primitives.layouts import DIMS, LAYOUTS


def check(engine, arrays, axis, *specs, expected=None, **options):
    results = concat(engine, arrays, axis, *specs, **options)
    assert results
    for result in results:
        assert_same(result, np.concatenate(arrays, axis) if expected is None else expected)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_an_input_in_each_layout(real_engine, axis):
    arrays = [whole_numbers(DIMS, seed=seed) for seed in range(len(LAYOUTS))]
    check(real_engine, arrays, axis, list(LAYOUTS.values()))


@pytest.mark.parametrize("dst", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("axis", "cuts"), [(0, [1]), (1, [8]), (1, [3, 3, 4, 9]), (3, [0, 2, 5])])
def test_pieces_that_share_blocks_or_are_empty(real_engine, dst, axis, cuts):
    check(real_engine, np.split(whole_numbers(DIMS), cuts, axis), axis, "f32", dst)


@pytest.mark.parametrize("data_type", DTYPES)
def test_a_copy_keeps_every_bit(real_engine, data_type):
    bits = np.random.default_rng(0).integers(0, 256, (3, 1024), np.uint8)
    bits[0, :8] = 255  # a NaN with a payload
    for result in concat(real_engine, np.split(bits.view(DTYPES[data_type]), [5], 1), 1, data_type):
        assert result.tobytes() == bits.tobytes()


@pytest.mark.parametrize("dst", ["s64", "s8", "f32"])
def test_mixed_types_convert_as_in_a_reorder(real_engine, dst):
    arrays = [[2**53 + 1, -(2**63)], [2.5, float("nan"), -1e30], [200]]
    expected = [rounded(value, dst) for array in arrays for value in array]
    check(real_engine, arrays, 0, ["s64", "f64", "u8"], dst, expected=expected)


def test_scales_stay_with_their_inputs(real_engine):
    arrays = [whole_numbers((2, index % 3), seed=index) for index in range(20)]
    scales = {index: index / 2 for index in range(20) if index % 4}
    attr = PrimitiveAttr(scales_masks={Arg.MULTIPLE_SRC + index: 0 for index in scales})
    more = {Arg.ATTR_SCALES | Arg.MULTIPLE_SRC + i: [scale] for i, scale in scales.items()}
    exact = np.concatenate([x * scales.get(index, 1) for index, x in enumerate(arrays)], 1)
    expected = formulas.elementwise(partial(rounded, data_type="s8"), exact)
    check(real_engine, arrays, 1, "s8", expected=expected, attr=attr, more=more)


def test_the_most_inputs(real_engine):
    arrays = [np.full((2, 1 + index % 2), index) for index in range(3072)]
    check(real_engine, arrays, 1, "s32")


def test_the_last_of_the_most_inputs_takes_a_scale(cpu):
    last, md = Arg.MULTIPLE_SRC + 3071, MemoryDesc((1,), "f32")
    attr = PrimitiveAttr(scales_masks={last: 0})
    pd = dnnl.Concat.PrimitiveDesc(cpu, None, 0, [md] * 3072, attr=attr)
    assert pd.src_desc(3071) == pd.arg_desc(Arg.ATTR_SCALES | last) == md


def test_an_empty_input_has_no_say_in_the_layout_of_dst(cpu):
    srcs = [MemoryDesc((2, 0, 3, 4), "f16", "nChw8c"), MemoryDesc((2, 5, 3, 4), "f16", "nhwc")]
    assert dnnl.Concat.PrimitiveDesc(cpu, None, 1, iter(srcs)).dst_desc() == srcs[1]
