import itertools
from functools import partial
from math import inf, nan

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from tests.helpers import INTEGERS, assert_same, broadcasts, whole_numbers
from tests.primitives import formulas
from tests.primitives.calls import binary
from tests.primitives.exact import INTEGER_RANGES, rounded
from tests.primitives.layouts import DIMS

COMPARISONS = ["ge", "gt", "le", "lt", "eq", "ne"]


def stored(algorithm, a, b, data_type):
    function = formulas.BINARY[algorithm]
    return formulas.elementwise(lambda a, b: rounded(function(a, b) + 0, data_type), a, b)


@pytest.mark.parametrize("algorithm", formulas.BINARY)
@pytest.mark.parametrize("dst", ["f32", "s8"])
def test_every_algorithm(real_engine, algorithm, dst):
    a, b = np.arange(-100, 101)[:, None], np.array([[-7, -2, 1, 2, 4, 100]])
    result = binary(real_engine, algorithm, [a, b], ["bf16", "s8"], dst)
    assert_same(result, stored(algorithm, a, b, dst))


def test_either_source_broadcasts(real_engine):
    for first, second in itertools.product(broadcasts((3, 4, 2)), repeat=2):
        a, b = whole_numbers(first), whole_numbers(second, seed=1)
        assert_same(binary(real_engine, "sub", [a, b]), a - b)


def test_both_sources_broadcast_along_one_dim(real_engine):
    result = binary(real_engine, "sub", [[[5, 7]], [[1]]], dst=MemoryDesc((3, 2), "f32"))
    assert_same(result, [[4, 6]] * 3)


@pytest.mark.parametrize("algorithm", ["max", "min", *COMPARISONS])
def test_nan_on_either_side(engine, algorithm):
    expected = algorithm == "ne" if algorithm in COMPARISONS else nan
    assert_same(binary(engine, algorithm, [[nan, 1, nan], [1, nan, nan]]), [expected] * 3)


def test_infinities_and_signed_zeros(real_engine):
    result = binary(real_engine, "div", [[1, 1, 0, inf, -0.0], [0, -0.0, 0, inf, 1]])
    assert_same(result, [inf, -inf, nan, nan, 0])
    assert np.signbit(result[-1])
    assert_same(binary(real_engine, "eq", [[0, inf], [-0.0, inf]]), [1, 1])


def test_integer_division_rounds_to_even_and_saturates(engine):
    result = binary(engine, "div", [[7, 5, 1, -1, 0, -(2**31)], [2, 2, 0, 0, 0, -1]], "s32", "s32")
    assert_same(result, [4, 2, 2**31 - 1, -(2**31), 0, 2**31 - 1])


@pytest.mark.parametrize("data_type", INTEGERS)
@pytest.mark.parametrize("algorithm", [name for name in formulas.BINARY if name != "div"])
def test_integers_are_exact_and_then_saturate(real_engine, algorithm, data_type):
    low, high = INTEGER_RANGES[data_type]
    if data_type == "s64" and algorithm in ("add", "sub"):  # whose total must fit in 64 bits
        low, high = low // 2, high // 2
    a = np.array([low, low + 1, 0, 1, 3, high // 3, high - 1, high])[:, None]
    result = binary(real_engine, algorithm, [a, a.T], data_type, data_type)
    assert_same(result, stored(algorithm, a, a.T, data_type))


def test_s64_does_not_pass_through_f64(engine):
    a, b = [2**53 + 1, 2**31 + 1, -(2**62)], [1, 2**31 + 3, 4]
    expected = [2**53 + 1, 2**62 + 2**33 + 3, -(2**63)]
    assert_same(binary(engine, "mul", [a, b], "s64", "s64"), expected)
    assert_same(binary(engine, "gt", [[2**53 + 1], [2**53]], "s64", "u8"), [1])


def test_select_is_a_select_and_not_arithmetic(engine):
    a, b, condition = [1, nan, -inf, -0.0, 5, 6], [inf, 2, 3, nan, 0, 0], [1, 0, 0, -2, 0.25, nan]
    result = binary(engine, "select", [a, b, condition])
    assert_same(result, [1, 2, 3, 0, 5, 6])
    assert np.signbit(result[3])


@pytest.mark.parametrize(("condition", "true"), [("u8", 1), ("f32", 0.25), ("f64", 1e-300)])
def test_select_keeps_s64(real_engine, condition, true):
    arrays = [2**63 - 1], [-(2**53) - 1], [true, 0]
    result = binary(real_engine, "select", arrays, ["s64", "s64", condition], "s64")
    assert_same(result, [2**63 - 1, -(2**53) - 1])


@pytest.mark.usefixtures("chunks")
def test_each_source_of_select_broadcasts(real_engine):
    for shapes in itertools.permutations([(3, 1, 2), (1, 4, 1), (3, 4, 2)]):
        arrays = [whole_numbers(dims, -1, 1, seed) for seed, dims in enumerate(shapes)]
        expected = formulas.elementwise(lambda a, b, condition: a if condition else b, *arrays)
        assert_same(binary(real_engine, "select", arrays, ["f32", "f16:cba", "s8:any"]), expected)


@pytest.mark.parametrize("algorithm", ["sub", "max", "gt"])
def test_scales_come_before_the_function(real_engine, algorithm):
    a, b = whole_numbers((2, 4, 3))
    attr = PrimitiveAttr(scales_masks={Arg.SRC_0: 0, Arg.SRC_1: 0})
    more = {Arg.ATTR_SCALES | Arg.SRC_0: [0.5], Arg.ATTR_SCALES | Arg.SRC_1: [-3]}
    result = binary(real_engine, algorithm, [a, b], "s8", attr=attr, more=more)
    assert_same(result, stored(algorithm, a / 2, -3 * b, "f32"))


def test_any_follows_src0_even_where_that_broadcasts(cpu):
    free = partial(MemoryDesc, data_type="s8", tag="any")
    for tag in ("nchw", "nhwc", "nChw8c"):
        src0 = MemoryDesc((1, 10, 1, 1), "f32", tag)
        pd = dnnl.Binary.PrimitiveDesc(cpu, "add", src0, free(DIMS), free(DIMS))
        assert pd.src_desc(1) == pd.dst_desc() == MemoryDesc(DIMS, "s8", tag)
