import itertools
from functools import partial
from math import inf, nan

import numpy as np
import pytest

from dnnl import Algorithm
from tests.helpers import DTYPES, assert_same, broadcasts, reduce, whole_numbers
from tests.primitives.exact import rounded
from tests.primitives.formulas import REDUCTIONS, grouped
from tests.primitives.layouts import DIMS, LAYOUTS

ALGORITHMS = [name.removeprefix("reduction_") for name in Algorithm if name.startswith("reduction")]
NORMS = [name for name in ALGORITHMS if name.startswith("norm")]


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_over_every_set_of_axes(cpu, algorithm):
    values = np.random.default_rng(0).uniform(0.5, 1.5, DIMS)
    values *= 1 if algorithm in ("sum", "mean") else whole_numbers(DIMS, 0, 1) * 2 - 1
    for kept in broadcasts(DIMS):
        result = reduce(cpu, algorithm, values, kept, "f64", "f64", p=2.5, eps=4)
        expected = grouped(partial(REDUCTIONS[algorithm], p=2.5, eps=4), values, kept)
        np.testing.assert_allclose(result, expected, rtol=(values.size + 8) * 2.0**-52)


@pytest.mark.parametrize(("src", "dst"), list(itertools.product(DTYPES, repeat=2)))
def test_every_pair_of_types(cpu, src, dst):
    values = whole_numbers((6, 4), 0 if src == "u8" else -8, 8)
    for algorithm in ("max", "min", "sum", "mul", "mean", "norm_lp_power_p_sum"):
        exact = grouped(partial(REDUCTIONS[algorithm], p=2, eps=0), values, (6, 1))
        expected = [[rounded(value, dst)] for (value,) in exact.tolist()]
        assert_same(reduce(cpu, algorithm, values, src=src, dst=dst), expected)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_padding_is_not_read(cpu, layout):
    values = whole_numbers(DIMS, -99, -1)  # below both zero and the dirt in the padding
    for kept in [(1, 10, 1, 1), (3, 1, 2, 5), (1, 1, 1, 1)]:
        result = reduce(cpu, "max", values, kept, LAYOUTS[layout], "f32:any")
        assert_same(result, grouped(max, values, kept))
    assert_same(reduce(cpu, "sum", values, DIMS, dst=LAYOUTS[layout]), values)


@pytest.mark.parametrize("kept", [(700, 1), (1, 600), (1, 1)])
def test_a_tensor_of_several_full_sized_boxes(cpu, kept):
    values = whole_numbers((700, 600))
    axes = tuple(axis for axis, extent in enumerate(kept) if extent == 1)
    assert_same(reduce(cpu, "sum", values, kept), values.sum(axes, keepdims=True))


@pytest.mark.parametrize(
    ("algorithm", "p", "eps", "expected"),
    [
        ("norm_lp_max", 2, 100, 10),
        ("norm_lp_max", 1, 0, 7),
        ("norm_lp_sum", 2, 100, 11.180339887),
        ("norm_lp_sum", 2.5, 0, 4.688140842),
        ("norm_lp_power_p_max", 2, 100, 100),
        ("norm_lp_power_p_sum", 2, 100, 125),
    ],
)
def test_norms_of_three_and_minus_four(engine, algorithm, p, eps, expected):
    result = reduce(engine, algorithm, [3, -4], p=p, eps=eps)
    np.testing.assert_allclose(result, [expected], rtol=4 * 2.0**-23)


def test_a_norm_takes_the_most_negative_integer(engine):
    assert reduce(engine, "norm_lp_sum", [-128, 0], src="s8", p=1).tolist() == [128]


@pytest.mark.parametrize("algorithm", NORMS)
def test_a_norm_propagates_nan_past_eps(engine, algorithm):
    assert_same(reduce(engine, algorithm, [[3, nan], [3, -inf]], eps=1), [[nan], [inf]])


def test_only_norms_read_p_and_eps(cpu):
    assert reduce(cpu, "sum", [3, -4], p=nan, eps=100).tolist() == [-1]


@pytest.mark.parametrize("length", [3, 7, 41, 255])
def test_the_mean_of_bytes_is_the_rounded_quotient(engine, length):
    totals = np.arange(0, 255 * length + 1, 1 + length // 10)
    src = (totals[:, None] + np.arange(length)) // length
    result = reduce(engine, "mean", src, src="u8")
    assert_same(np.ravel(result), totals.astype("f") / np.float32(length))
