"""eltwise, binary and concat against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import dnnl
from dnnl import ops

from .libraries import BF16, STRIDED, assert_same, give, ramp, take

UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
}
TYPES = ["f8", "f4", "f2", "i8", "i4", "i1", "u1", "?"]


def ours(result):
    """NumPy's result, in the next type that dnnl has."""
    result = np.asarray(result)
    return result.astype({"bool": "u1", "int16": "i4"}.get(result.dtype.name, result.dtype))


@settings(max_examples=60, deadline=None)
@given(
    hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_dims=4),
    st.sampled_from(list(UFUNCS)),
)
def test_either_operand_broadcasts(shapes, algorithm):
    x, y = (ramp(*shape[::-1]).T for shape in shapes.input_shapes)
    with np.errstate(all="ignore"):
        assert_same(ops.binary(x, y, algorithm), ours(UFUNCS[algorithm](x, y)))


def test_arrays_promote_as_in_numpy():
    for pair in itertools.combinations_with_replacement(TYPES, 2):
        x, y = (np.ones(2, dtype) for dtype in pair)
        assert_same(ops.binary(x, y, "mul"), ours(x * y))
        assert_same(ops.binary(x, y, "div"), x / y)
        assert_same(ops.concat([x, y]), ours(np.concatenate([x, y])))
        assert_same(ops.add_n([y, x]), 2 * ours(x * y))
    assert ops.binary(np.ones(2, BF16), np.ones(2, "f2"), "add").dtype == "f4"


@pytest.mark.parametrize("number", [True, 3, 0.5, np.float64(0.5), np.int32(3), np.True_])
def test_python_numbers_are_weak_and_numpy_s_are_not(number):
    for x in (np.ones(2, dtype) for dtype in TYPES):
        assert_same(ops.binary(number, x, "mul"), ours(number * x))
        assert_same(ops.binary(x, number, "div"), x / number)
    assert_same(ops.binary(2, number, "mul"), np.multiply(2, number))


@pytest.mark.parametrize("library", STRIDED)
def test_a_number_loses_no_precision(library):
    def result(values, given_type, number, algorithm, **keywords):
        x = give(library, np.array(values, given_type))
        return take(ops.binary(x, number, algorithm, **keywords)).tolist()

    assert result([1], "f8", 0.1, "add") == [1.1]
    assert result([0], "f4", 0.1, "add", dtype="f64") == [0.1]
    assert result([2**-10], "f2", 2.0**20, "mul") == [1024]  # though f16 has no 2^20
    assert result([1], "i8", 2**62 + 1, "add") == [2**62 + 2]
    assert result([2**62, 2**62 + 1], "i8", 2**62 + 1, "eq") == [0, 1]
    assert result([0, 200], "u1", -100, "add") == [0, 100]
    assert result([255], "u1", 256, "lt") == [1]
    assert result([1], "f8", 2**70, "mul") == [2.0**70]
    assert [result([1], "f4", zero, "div") for zero in (0.0, -0.0)] == [[np.inf], [-np.inf]]


@pytest.mark.parametrize("dtype", ["f4", "f2", BF16, ml_dtypes.float8_e4m3fn])
def test_a_comparison_rounds_a_number_as_the_array_was(dtype):
    x = np.array([0.1, 0.2], dtype)
    assert ops.binary(x, 0.1, "eq").tolist() == [1, 0]
    assert ops.binary(x, 1e6, "lt").tolist() == [1, 1]


def test_one_plan_serves_every_number():
    x = ramp(3, 5)
    ops.binary(x, 0.5, "add")
    before = dnnl.cache_info()
    assert_same(ops.binary(x, 1.5, "add"), x + 1.5)
    assert dnnl.cache_info() == before


@pytest.mark.parametrize("library", STRIDED)
def test_out_may_be_either_operand_or_both(library):
    first, second = ramp(2, 3) + 0.5, ramp(3, 2).T + 0.5
    for algorithm, ufunc in UFUNCS.items():
        for left, right in [(0, 1), (1, 0), (0, 0)]:
            host = first, second
            arrays = [give(library, each) for each in host]
            out = arrays[0][:]  # the same memory, in another object
            assert ops.binary(arrays[left], arrays[right], algorithm, out=out) is out
            assert_same(arrays[0], ufunc(host[left], host[right]).astype("f"))


def test_select_broadcasts_all_three_and_may_overwrite_any():
    host = ramp(2, 3), ramp(3, 2).T, ramp(2, 3)[::-1] % 2
    for index in range(3):
        x, y, mask = arrays = [each.copy() for each in host]
        ops.binary(x, y, "select", condition=mask, out=arrays[index])
        assert_same(arrays[index], np.where(host[2], *host[:2]))
    assert_same(ops.binary([1, 2], 0, "select", condition=[[True], [False]]), [[1, 2], [0, 0]])
    assert_same(ops.binary(1, 0.5, "select", condition=[True, False]), [1, 0.5])


def test_eltwise_keeps_the_type_and_tells_its_parameters_apart():
    assert_same(ops.eltwise(np.array([-3, 100], "i1"), "square"), np.array([9, 127], "i1"))
    assert_same(ops.eltwise([4, 2], dnnl.Algorithm.eltwise_sqrt, dtype="f64"), np.sqrt([4, 2]))
    assert_same(ops.eltwise(-2.0, "RELU", 0.25), -0.5)
    x = np.array(3.0)
    assert [ops.eltwise(x, "linear", *pair) for pair in [(1, 2), (2, 2), (2, 1)]] == [5, 8, 7]


def test_concat_takes_any_iterable_and_fills_a_view():
    out = np.zeros((3, 4), "i4")
    ops.concat(([n, -n] for n in (1, 2)), out=out[1, ::-1])
    assert out.tolist() == [[0] * 4, [-2, 2, -1, 1], [0] * 4]
    assert_same(ops.concat([np.zeros((0, 2))] * 2, 1), np.zeros((0, 4)))
