"""eltwise, binary and concat against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import dnnl
from dnnl import InvalidArgumentsError, ops

from .libraries import BF16, EVERY, STRIDED, assert_same, give, permuted, ramp, take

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


@pytest.mark.parametrize("library", EVERY)
def test_every_library_gets_its_own_kind(library):
    host = ramp(2, 3)
    x, row, mask = give(library, host), give(library, host[0]), give(library, host > 0)
    for number in (2, -4):  # planned, then remembered
        for result, expected in [
            (ops.eltwise(x, "linear", 0.5, number), host / 2 + number),
            (ops.binary(row, x, "sub"), host[0] - host),
            (ops.binary(x, number, "div"), host / number),
            (ops.binary(number / 4, x, "lt"), ours(number / 4 < host)),
            (ops.binary(x, np.float32(number), "max"), np.maximum(host, number)),
            (ops.binary(x, -np.inf, "select", condition=mask), np.where(host > 0, host, -np.inf)),
            (ops.concat([x, x[:, :0], x[:, 1:]], -1), np.hstack([host, host[:, 1:]])),
        ]:
            assert (type(result), result.device) == (type(x), x.device)
            assert_same(result, expected)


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
    x = give(library, first)
    assert_same(ops.binary(1, x, "sub", out=x), 1 - first)
    assert_same(ops.eltwise(x, "abs", out=x), abs(1 - first))


def test_select_broadcasts_all_three_and_may_overwrite_any():
    host = ramp(2, 3), ramp(3, 2).T, ramp(2, 3)[::-1] % 2
    for index in range(3):
        x, y, mask = arrays = [each.copy() for each in host]
        ops.binary(x, y, "select", condition=mask, out=arrays[index])
        assert_same(arrays[index], np.where(host[2], *host[:2]))
    assert_same(ops.binary([1, 2], 0, "select", condition=[[True], [False]]), [[1, 2], [0, 0]])
    assert_same(ops.binary(1, 0.5, "select", condition=[True, False]), [1, 0.5])


@pytest.mark.parametrize("library", STRIDED)
def test_results_keep_the_axis_order(library):
    x = permuted(give(library, ramp(2, 4, 5, 3)), (0, 3, 1, 2))
    bias, row_major = give(library, ramp(3, 1, 1)), ops.reorder(x)
    for result in [
        ops.eltwise(x, "relu"),
        ops.binary(x, row_major, "add"),
        ops.binary(bias, x, "add"),
        ops.binary(1, x, "sub"),
        ops.concat([x, row_major], 1),
        ops.softmax(x, 1),
        ops.layer_norm(x),
    ]:
        assert take(permuted(result, (0, 2, 3, 1))).flags.c_contiguous


def test_eltwise_keeps_the_type_and_tells_its_parameters_apart():
    assert_same(ops.eltwise(np.array([-3, 100], "i1"), "square"), np.array([9, 127], "i1"))
    assert_same(ops.eltwise([4, 2], dnnl.Algorithm.eltwise_sqrt, dtype="f64"), np.sqrt([4, 2]))
    assert_same(ops.eltwise(-2.0, "RELU", 0.25), -0.5)
    assert_same(ops.eltwise(np.zeros((0, 2)), "exp"), np.zeros((0, 2)))
    x = np.array(3.0)
    assert [ops.eltwise(x, "linear", *pair) for pair in [(1, 2), (2, 2), (2, 1)]] == [5, 8, 7]


def test_concat_takes_any_iterable_and_fills_a_view():
    out = np.zeros((3, 4), "i4")
    ops.concat(([n, -n] for n in (1, 2)), out=out[1, ::-1])
    assert out.tolist() == [[0] * 4, [-2, 2, -1, 1], [0] * 4]
    assert_same(ops.concat([np.zeros((0, 2))] * 2, 1), np.zeros((0, 4)))


X = ramp(2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.eltwise(X, "gelu"), "algorithm: expected one of relu, .*got 'gelu'"),
        (lambda: ops.eltwise(X, ["relu"]), "algorithm: expected one of"),
        (lambda: ops.eltwise(X, "swish"), "eltwise_swish requires alpha"),
        (lambda: ops.eltwise(X, "elu", "1"), "alpha: expected a real number"),
        (lambda: ops.binary(X, X, "pow"), "algorithm: expected one of add, "),
        (lambda: ops.binary(X, X.T, "add"), r"y: .* broadcasts with \(2, 3\), got \(3, 2\)"),
        (lambda: ops.binary(X, None, "add"), "y: expected a NumPy, CuPy, PyTorch or JAX array"),
        (lambda: ops.binary(X, 1j, "add"), "y: .*expected one of f64"),
        (lambda: ops.binary(X, np.int16(1), "add"), "y: expected one of f64"),
        (lambda: ops.binary(2**63, [1], "add"), "x: expected a number that s64 can hold"),
        (lambda: ops.binary(X, 10**400, "add"), "y: expected a number that f32 can hold"),
        (lambda: ops.binary(X, X, "select"), "condition: expected the array"),
        (lambda: ops.binary(X, X, "add", condition=X), "condition: expected None"),
        (lambda: ops.binary(X, 1, "add", out=X[0]), r"out: expected shape \(2, 3\), got \(3,\)"),
        (lambda: ops.binary(X + 1, X[1], "add", out=X), "^out overlaps y: "),
        (lambda: ops.binary(X[::-1], X, "add", out=X), "^out overlaps x: "),
        (lambda: ops.binary(X, X, "sub", out=X, dtype="f64"), "out: expected dtype f64, got f32"),
        (lambda: ops.concat([]), "arrays: expected at least one"),
        (lambda: ops.concat([1, 2]), r"arrays\[0\]: expected at least one dim"),
        (lambda: ops.concat([X, X.T]), r"arrays\[1\]: .* \(2, 3\) but for axis 0, got \(3, 2\)"),
        (lambda: ops.concat([X[0], 1]), r"arrays\[1\]: .* got \(\)"),
        (lambda: ops.concat([X], 2), r"axis: expected -2 to 1, as arrays\[0\] has shape"),
        (lambda: ops.concat([X], None), "axis: expected an integer, got None"),
        (lambda: ops.concat([X[1], X[0]], out=X.ravel()), r"^out overlaps arrays\[0\]: "),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(call, message):
    with pytest.raises(InvalidArgumentsError, match=message):
        call()
    assert_same(X, ramp(2, 3))
