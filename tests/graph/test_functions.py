"""Every scalar function and reduction, at the edges of its types."""

import itertools
import math

import numpy as np
import pytest

import dnnl
from dnnl import DataType
from dnnl.core.data_type import NUMPY_TYPES
from dnnl.graph import functions, layers

from .running import run

FLOATS = [0.0, -0.0, 0.3, -0.4, 1.0, 2.5, -3.5, 7.0, 40.0, -40.0, math.inf, -math.inf, math.nan]
APART = {"cast", "copy", "wrap", "philox", "is_kept", "quick_exp", *functions.BITWISE}


def pairs(values, data_type):
    return [
        np.array(it).astype(NUMPY_TYPES[DataType(data_type)])
        for it in zip(*itertools.product(values, values), strict=True)
    ]


def applying(names):
    def formula(g, a, b):
        def arguments(name):
            is_gradient = name.endswith(("_diff", "_from_dst"))
            tensors = [a] if name in functions.ELTWISE else [a, b] if is_gradient else [a, b, a]
            return [*tensors, 0.5, 2.0][: functions.ARITIES[name]]

        return [g.map(name, *arguments(name)) for name in names]

    return formula


@pytest.mark.slow
@pytest.mark.parametrize(("data_type", "bound"), [("f32", 1e-5), ("bf16", 2**-7)])
def test_floats(cpu, gpu, data_type, bound):
    names, arrays = sorted(set(functions.ARITIES) - APART), pairs(FLOATS, data_type)
    is_finite = np.isfinite(arrays[0].astype(float))
    results = (run(engine, applying(names), *arrays) for engine in (gpu, cpu))
    for name, actual, expected in zip(names, *results, strict=True):
        # An infinite dy times a slope that underflows in f32, but not in f64, is NaN.
        kept = is_finite if name.endswith("_diff") else ...
        actual, expected = actual.astype(float)[kept], expected.astype(float)[kept]
        np.testing.assert_allclose(actual, expected, bound, 1e-30, err_msg=name)


@pytest.mark.parametrize(
    "data_type", ["s32", *(pytest.param(it, marks=pytest.mark.slow) for it in ("s64", "s8", "u8"))]
)
def test_integers_wrap_around(engine, data_type):
    limits = np.iinfo(NUMPY_TYPES[DataType(data_type)])
    a, b = pairs([0, 1, -1, 7, -7, 2, limits.min, limits.max], data_type)
    with np.errstate(all="ignore"):
        expected = {
            "add": a + b,
            "sub": a - b,
            "mul": a * b,
            "neg": -a,
            "abs": abs(a),
            "and": a & b,
        }
        expected |= {
            "or": a | b,
            "xor": a ^ b,
            "fmod": np.fmod(a, b),
            "floor_div": a // b,
            "lt": a < b,
        }
        expected |= {"div": (a - np.fmod(a, b)) // b, "max": np.maximum(a, b), "square": a * a}
    for name, actual in zip(expected, run(engine, applying([*expected]), a, b), strict=True):
        np.testing.assert_array_equal(actual, expected[name], err_msg=name)


def test_casts_saturate_or_wrap(engine):
    def formula(g, x):
        whole = g.cast(x, DataType.s32, wrap=True)
        narrow = (
            g.cast(x, DataType.u8),
            g.cast(x, DataType.u8, wrap=True),
            g.cast(whole, DataType.s8),
        )
        return whole, *narrow, g.sub(g.cast(g.cast(x, DataType.bf16), DataType.f32), x)

    x = np.array([2.75, -2.75, 257, 300.5], np.float32)
    expected = (
        [2, -2, 257, 300],
        [3, 0, 255, 255],
        [2, 254, 1, 44],
        [2, -2, 127, 127],
        [0, 0, -1, -0.5],
    )
    assert [each.tolist() for each in run(engine, formula, x)] == list(expected)


def test_a_comparison_sees_the_rounded_value(engine):
    def formula(g, x):
        third = g.div(x, 3)
        return g.map("eq", third, g.reduce("max", third, [0])), *layers.arg_extreme(
            g, "min", third, 0
        )

    x = np.array([5, 1, 7, 1, 7], NUMPY_TYPES[DataType.bf16])
    is_largest, _, first_smallest = run(engine, formula, x)
    assert (is_largest.tolist(), first_smallest.tolist()) == ([0, 0, 1, 0, 1], [1])


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions(engine, axis):
    names = sorted(functions.REDUCTIONS)
    x = np.random.default_rng(0).uniform(0.9, 1.1, (300, 40)).astype(np.float32)
    results = run(
        engine,
        lambda g, x: [g.reduce(it, g.add(x, 1e4 * (it == "var")), [axis]) for it in names],
        x,
    )
    for name, actual in zip(names, results, strict=True):
        given = (x + np.float32(1e4 * (name == "var"))).astype(float)
        np.testing.assert_allclose(
            actual, getattr(np, name)(given, axis, keepdims=True), 1e-3 if name == "var" else 1e-5
        )


def test_a_gather_never_leaves_its_table(engine):
    table, index = np.arange(6, dtype=np.float32).reshape(3, 2), np.array([2, -3, 3, -4, 2**62])
    (rows,) = run(engine, lambda g, table, index: g.take(table, index, 0), table, index)
    np.testing.assert_array_equal(rows, [[4, 5], [0, 1], *[[np.nan] * 2] * 3])


@pytest.mark.slow
def test_dropout_keeps_the_same_elements_on_both_engines(cpu, gpu):
    def formula(g, x, seed):
        return *layers.dropout(g, x, 0.25, seed, 3), layers.uniform(g, x.dims, seed)

    arrays = np.ones((50, 41), np.float32), np.array(2**40 + 5)
    (y, kept, uniform), expected = run(gpu, formula, *arrays), run(cpu, formula, *arrays)
    np.testing.assert_allclose(np.stack([y, kept, uniform]), np.stack(expected), 1e-6)
    assert abs(kept.mean() - 0.75) < 0.04
    assert abs(uniform.mean() - 0.5) < 0.03


def test_empty_tensors(engine):
    def formula(g, x, w):
        return g.map("exp", x), g.reduce("max", x, [1]), layers.matmul(g, x, w)

    nothing, peaks, product = run(
        engine, formula, np.ones((2, 0), np.float32), np.ones((0, 3), np.float32)
    )
    assert (nothing.shape, peaks.tolist(), product.tolist()) == (
        (2, 0),
        [[-math.inf]] * 2,
        [[0] * 3] * 2,
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda g, x: g.add(x, g.permute(x, (1, 0))), "shapes: expected ones that broadcast"),
        (lambda g, x: g.reshape(x, (5,)), "shape: expected 6 elements"),
        (lambda g, x: g.slice(x, 1, 1, 4), "slice: expected indices below 3"),
        (lambda g, x: g.update(g.map("neg", x), 0), "only an input"),
    ],
)
def test_a_malformed_node_is_refused(cpu, formula, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        run(cpu, formula, np.ones((2, 3), np.float32))
