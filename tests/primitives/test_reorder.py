import itertools
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Sum
from tests.helpers import DTYPES, FLOATS, Buffer, assert_same, broadcasts, reorder, whole_numbers
from tests.primitives.exact import rounded, telling_values
from tests.primitives.formulas import elementwise
from tests.primitives.layouts import DIMS, LAYOUTS


@cache
def telling_values_of(data_type):
    distinct = {repr(value := rounded(each, data_type)): value for each in telling_values()}
    return list(distinct.values())


@pytest.mark.parametrize(("src", "dst"), list(itertools.product(DTYPES, repeat=2)))
def test_every_conversion_rounds_once(cpu, src, dst):
    values = telling_values_of(src)
    result = reorder(cpu, values, src, dst).astype(np.float64 if dst in FLOATS else np.int64)
    # As text, so that the sign of a zero counts and NaN equals itself.
    assert list(map(repr, result.tolist())) == [repr(rounded(value, dst)) for value in values]


@pytest.mark.parametrize("data_type", ["f32", "f16", "bf16", "f8_e4m3", "f8_e5m2"])
def test_a_change_of_layout_keeps_every_bit(cpu, data_type):
    bits = np.random.default_rng(0).bytes(4096)
    values = np.frombuffer(bits, DTYPES[data_type]).reshape(8, -1)
    assert reorder(cpu, values, data_type, f"{data_type}:bA4a").tobytes() == bits


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("src", LAYOUTS)
def test_any_layout_to_any_other(cpu, src):
    values = np.arange(1, 301).reshape(DIMS)
    for dst in LAYOUTS.values():
        assert_same(reorder(cpu, values, LAYOUTS[src], dst), values)


def test_blocks_are_where_the_tag_says(cpu):
    dst = Buffer(MemoryDesc((3, 3), "s8", "BA2a2b"), cpu)
    dst.memory.copy_from([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    assert dst.flat().tolist() == [1, 2, 4, 5, 7, 8, 0, 0, 3, 0, 6, 0, 9, 0, 0, 0]


@pytest.mark.parametrize("dims", [(0, 3), (3, 0)])
def test_empty_tensors(engine, dims):
    scales = np.ones((dims[0], 1))
    assert reorder(engine, np.zeros(dims), "f32", "s8:aB8b", src_scales=scales).shape == dims


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("shape", broadcasts(DIMS))
def test_scales_zero_points_and_sum_with_every_mask(cpu, shape):
    other = tuple(extent if kept == 1 else 1 for extent, kept in zip(DIMS, shape, strict=True))
    x, before = whole_numbers(DIMS, 0, 255), whole_numbers(DIMS, -128, 127, seed=1)
    quantization = {
        "src_scales": whole_numbers(shape, 1, 9, seed=2) / 4,
        "src_zero_points": whole_numbers(other, 100, 150, seed=3),
        "dst_scales": whole_numbers(other, 1, 7, seed=4),
        "dst_zero_points": whole_numbers(shape, seed=5),
    }

    def formula(x, before, src_scale, src_zero, dst_scale, dst_zero):
        total = Fraction(src_scale) * (x - src_zero) + Fraction(before - 3, 2)
        return rounded(total / dst_scale + dst_zero, "s8")

    layouts = "u8:nhwc", "s8:nChw8c"
    result = reorder(cpu, x, *layouts, post_ops=[Sum(0.5, 3)], before=before, **quantization)
    assert_same(result, elementwise(formula, x, before, *quantization.values()))


def test_source_scales_multiply_and_destination_scales_divide(engine):
    options = {"src_scales": [2], "dst_scales": [4], "before": [40]}
    assert reorder(engine, [20], post_ops=[Sum(0.5)], **options).tolist() == [15]
    assert reorder(engine, [20], post_ops=[Sum(0.5, 4)], before=[40]).tolist() == [38]


def test_a_destination_scale_is_a_true_division(engine):
    values = np.arange(1000)
    expected = [rounded(Fraction(value, 3), "f32") for value in range(1000)]
    assert reorder(engine, values, dst_scales=[3]).tolist() == expected


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("given", ["cpu", "gpu"])
def test_between_engines_on_either_stream(cpu, gpu, direction, given):
    first, second = (cpu, gpu) if direction == "up" else (gpu, cpu)
    x, before, scales = whole_numbers(DIMS), whole_numbers(DIMS, seed=1), np.arange(1, 6)
    src, dst = Buffer(LAYOUTS["flipped"], first, x), Buffer(LAYOUTS["gapped"], second, before)
    attr = PrimitiveAttr(post_ops=[Sum()], scales_masks={Arg.SRC: 8})
    pd = dnnl.Reorder.PrimitiveDesc(first, src.md, second, dst.md, attr=attr)
    stream = dnnl.Stream(dnnl.Engine(given))
    factors = Buffer(pd.arg_desc(Arg.ATTR_SCALES | Arg.SRC), stream.engine, scales)
    args = {Arg.SRC: src.memory, Arg.DST: dst.memory, Arg.ATTR_SCALES | Arg.SRC: factors.memory}
    dnnl.Reorder(pd).execute(stream, args)
    stream.wait()
    assert_same(dst.result(), x * scales + before)
