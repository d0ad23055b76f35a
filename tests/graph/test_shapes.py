"""New sizes run the builder and the planners only once for each class of shapes."""

import numpy as np
import pytest

import dnnl
from dnnl.graph import layers
from dnnl.graph.problems import ProblemFamily

from . import formulas
from .running import function_of, launched, run, sizes_of


def appended_and_averaged(g, cache, new, weights):
    """Sizes appear as offsets, as extents and as numbers."""
    length = cache.dims[0]
    joined = g.concat([cache, g.add(new, length)], 0)
    return joined, g.div(g.reduce("sum", g.mul(joined, weights), [1]), length + 1)


def test_a_growing_dim_is_soon_neither_recorded_nor_planned(gpu, monkeypatch):
    counts = {"recorded": 0, "planned": 0}

    def formula(g, *inputs):
        counts["recorded"] += 1
        return appended_and_averaged(g, *inputs)

    def descriptor(self, sizes, original=ProblemFamily.descriptor):
        counts["planned"] += 1
        return original(self, sizes)

    monkeypatch.setattr(ProblemFamily, "descriptor", descriptor)
    function = function_of(formula, gpu, [dnnl.DataType.f32] * 3)
    for length in range(33, 60):
        arrays = [np.arange(n * 16, dtype=np.float32).reshape(n, 16) % 7 for n in (length, 1, 1)]
        joined, mean = launched(function.executable(sizes_of(arrays)), arrays)[0]
        np.testing.assert_array_equal(joined, np.concatenate([arrays[0], arrays[1] + length]))
        np.testing.assert_allclose(mean, joined @ arrays[2].T / (length + 1), rtol=1e-6)
    assert counts["recorded"] <= 3
    assert counts["planned"] <= 16


def decoder(g, x, keys, values, scale, shift, weights):
    heads, _, size = keys.dims[1:]
    h = formulas.linear(g, formulas.layer_norm(g, x, scale, shift)[0], weights)
    query = g.permute(g.reshape(h, (1, x.dims[0], heads, size)), (0, 2, 1, 3))
    (y,) = layers.attention(g, query, keys, values, causal="bottom_right")
    return g.add(x, g.reshape(g.permute(y, (0, 2, 1, 3)), x.dims))


@pytest.mark.slow
def test_a_traced_plan_gives_the_bits_of_a_fresh_one(gpu):
    random, function = np.random.default_rng(0), function_of(decoder, gpu, [dnnl.DataType.f32] * 6)
    for tokens, length in [(3, 9), (3, 10), (3, 11), (5, 12), (6, 40), (1, 41), (1, 42), (5, 13)]:
        shapes = (tokens, 32), (1, 2, length, 16), (1, 2, length, 16), (32,), (32,), (32, 32)
        arrays = [random.standard_normal(each, np.float32) for each in shapes]
        (traced,) = launched(function.executable(sizes_of(arrays)), arrays)[0]
        np.testing.assert_array_equal(traced, run(gpu, decoder, *arrays)[0])
    assert function._classes.is_traceable
