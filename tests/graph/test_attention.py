"""Attention that is written out becomes the primitive, and only if that changes nothing."""

import math

import numpy as np
import pytest

from dnnl import Arg
from dnnl.graph import layers
from dnnl.primitives.sdpa import SdpaBackwardOp

from .running import implementations, rewritten, run

B, H, SQ, SKV, D = 2, 4, 5, 7, 8
SCORES = B, H, SQ, SKV


def causal(g, function, shift, flipped=False):
    row, column = g.add(g.iota((SQ, SKV), 0), shift), g.iota((SQ, SKV), 1)
    return g.map(function, *((column, row) if flipped else (row, column)))


def is_set(g, mask):
    return g.map("gt", mask, -1.0)


RECOGNIZED = {
    "plain": lambda g, s, m, c: s,
    "scaled and masked": lambda g, s, m, c: g.add(m, g.div(s, 2.0)),
    "masked and scaled": lambda g, s, m, c: g.mul(g.sub(s, m), 0.5),
    "scaled by a tensor": lambda g, s, m, c: g.div(g.add(g.mul(c, s), m), c),
    "top left": lambda g, s, m, c: g.where(causal(g, "ge", 0), g.mul(s, 0.5), -math.inf),
    "hidden above": lambda g, s, m, c: g.where(causal(g, "gt", 0, True), -math.inf, s),
    "strictly": lambda g, s, m, c: g.where(causal(g, "lt", 1, True), s, -3e38),
    "bottom right": lambda g, s, m, c: g.add(g.where(causal(g, "ge", SKV - SQ), s, -math.inf), m),
    "another diagonal": lambda g, s, m, c: g.where(causal(g, "ge", 1), s, -math.inf),
    "the other side": lambda g, s, m, c: g.where(causal(g, "le", 0), s, -math.inf),
    "kept": lambda g, s, m, c: g.add(g.where(is_set(g, m), s, -math.inf), m),
    "all hidden by a number": lambda g, s, m, c: g.where(g.map("gt", m, 9.0), s, -3e38),
}
LEFT = {
    "capped": lambda g, s, m, c: g.map("tanh", s),
    "filled with a score": lambda g, s, m, c: g.where(causal(g, "ge", 0), s, 0.0),
    "filled from a tensor": lambda g, s, m, c: g.where(is_set(g, m), s, c),
    "weighted": lambda g, s, m, c: g.mul(s, m),
    "negated once hidden": lambda g, s, m, c: g.mul(g.where(causal(g, "ge", 0), s, -math.inf), c),
}


def written_out(middle, kv_heads=H):
    def formula(g, q, k, v, mask, scale):
        def repeated(x):  # as a framework does for grouped queries, and then for a batched product
            dims = B, kv_heads, H // kv_heads, SKV, D
            return g.reshape(
                g.copy(g.expand(g.reshape(x, (B, kv_heads, 1, SKV, D)), dims)), (B * H, SKV, D)
            )

        keys = g.permute(repeated(k), (0, 2, 1))
        scores = g.reshape(layers.matmul(g, g.reshape(q, (B * H, SQ, D)), keys), SCORES)
        weights = layers.softmax(g, middle(g, scores, mask, scale), -1)
        return layers.matmul(g, g.reshape(weights, (B * H, SQ, SKV)), repeated(v))

    return formula


def inputs(kv_heads=H):
    shapes = (B, H, SQ, D), (B, kv_heads, SKV, D), (B, kv_heads, SKV, D), (B, 1, 1, SKV), (1,)
    arrays = [
        np.random.default_rng(n).standard_normal(it, np.float32) for n, it in enumerate(shapes)
    ]
    arrays[-1][...] = 0.7
    return arrays


@pytest.mark.parametrize("kv_heads", [H, 2, 1])
@pytest.mark.parametrize("name", RECOGNIZED)
def test_it_is_recognized_and_gives_the_same(cpu, name, kv_heads):
    formula, arrays = written_out(RECOGNIZED[name], kv_heads), inputs(kv_heads)
    found = implementations(formula, *arrays)
    assert [each for each in found if "map" not in each] == ["attention_simt"]
    np.testing.assert_allclose(
        rewritten(cpu, formula, *arrays), run(cpu, formula, *arrays)[0], atol=2e-6
    )


@pytest.mark.parametrize("name", ["plain", "top left", "hidden above", "strictly"])
def test_a_causal_mask_and_repeated_heads_take_no_memory(name):
    assert implementations(written_out(RECOGNIZED[name], 2), *inputs(2)) == ["attention_simt"]


def test_factors_that_are_scaled_first_are_read_as_they_were(cpu):
    def formula(g, q, k, *others):
        return written_out(RECOGNIZED["plain"])(g, g.mul(q, 0.3), g.div(k, 2.0), *others)

    arrays = inputs()
    assert implementations(formula, *arrays) == ["attention_simt"]
    np.testing.assert_allclose(
        rewritten(cpu, formula, *arrays), run(cpu, formula, *arrays)[0], atol=2e-6
    )


@pytest.mark.parametrize("name", LEFT)
def test_anything_else_stays_as_it_is_written(name):
    assert not any("attention" in it for it in implementations(written_out(LEFT[name]), *inputs()))


def test_scores_that_are_needed_elsewhere_are_computed_once():
    def formula(g, *arrays):
        kept = []
        result = written_out(lambda g, scores, *_: kept.append(scores) or scores)(g, *arrays)
        return result, kept[0]

    assert implementations(formula, *inputs()) == ["gemm_dmma", "rows_on_chip", "gemm_dmma"]


def test_gradients_that_are_summed_over_repeated_heads_are_found_so(cpu):
    def formula(g, q, k, v, *_):
        grouped = B, 2, H // 2, SKV, D
        k, v = (
            g.reshape(g.copy(g.expand(g.reshape(it, (B, 2, 1, SKV, D)), grouped)), (B, H, SKV, D))
            for it in (k, v)
        )
        y, log_sum = layers.attention(g, q, k, v, is_training=True)
        given = {Arg.QUERIES: q, Arg.KEYS: k, Arg.VALUES: v, Arg.DST: y, Arg.WORKSPACE: log_sum}
        wanted = {Arg.DIFF_QUERIES: q, Arg.DIFF_KEYS: k, Arg.DIFF_VALUES: v}
        shapes = {arg: (each.dims, each.type) for arg, each in wanted.items()}
        found = g.call(SdpaBackwardOp, given | {Arg.DIFF_DST: q}, shapes, scale=None, causal=None)
        dk, dv = (g.reduce("sum", g.reshape(found[it], grouped), [2]) for it in [*wanted][1:])
        return g.concat([g.reshape(it, [it.size]) for it in (found[Arg.DIFF_QUERIES], dk, dv)], 0)

    arrays = inputs(2)
    assert not any("reduce" in each for each in implementations(formula, *arrays))
    np.testing.assert_allclose(
        rewritten(cpu, formula, *arrays), run(cpu, formula, *arrays)[0], atol=1e-5
    )
