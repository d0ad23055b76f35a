"""The rewrites spare kernels and memory, and change no result."""

import math
import random

import numpy as np
import pytest

from dnnl import Arg, DataType
from dnnl.graph import layers
from dnnl.primitives.sdpa import SdpaBackwardOp

from . import formulas
from .running import H100, executable_of, implementations, rewritten, run, shaped

S64, U8 = DataType.s64, DataType.u8


def random_integers(g, seed):
    """Arithmetic on positions, of which some can be worked out."""
    choose, dims = random.Random(seed).choice, (3, 4)
    values = [g.iota(dims, 0), g.iota(dims, 1), g.reshape(g.iota([12], 0), dims)]
    values.append(g.reshape(g.iota((4, 3), 1), dims))

    def number():
        return choose([-3, -1, 0, 0, 1, 1, 2, 3, 4, 11, 100])

    steps = [
        lambda a, b: g.map(choose(["add", "sub", "mul", "and", "or"]), a, choose([b, number()])),
        lambda a, b: g.map(choose(["eq", "ne", "lt", "le", "gt", "ge"]), a, choose([b, number()])),
        lambda a, b: g.cast(a, choose([U8, DataType.s8, S64]), wrap=choose([False, True])),
        lambda a, b: g.map("neg", a),
        lambda a, b: g.where(a, b, choose([b, a, number()])),
        lambda a, b: g.expand(g.reduce("sum", a, [choose([0, 1])]), dims),
        lambda a, b: g.slice(a, 1, 3, -1, -1),
        lambda a, b: g.slice(g.concat([g.sub(g.slice(a, 1, 0, 1), 1, a.type), a], 1), 1, 0, 4),
        lambda a, b: g.gather(a, [choose([b, values[0]]), choose([b, values[1]])]),
    ]
    for _ in range(10):
        values.append(choose(steps)(choose(values), choose(values)))
    return g.concat([g.cast(each, S64) for each in values], 0)


def test_integers_that_are_worked_out_are_those_that_would_be_computed(cpu):
    for seed in range(60):

        def formula(g, seed=seed):
            return random_integers(g, seed)

        np.testing.assert_array_equal(rewritten(cpu, formula), run(cpu, formula)[0], f"{seed}")


def test_a_gather_by_positions_is_a_view():
    def formula(g, x, w):
        return layers.matmul(g, g.take(x, g.add(g.mul(g.iota([64], 0), 2), 1), 0), w)

    assert implementations(formula, shaped((128, 64), "bf16"), shaped((64, 64), "bf16")) == [
        "gemm_wgmma"
    ]


def test_a_gather_by_positions_does_not_see_a_later_update(cpu):
    def formula(g, x):
        taken = g.take(x, g.iota([2], 0), 0)
        g.update(x, 9.0)
        return g.add(taken, g.slice(x, 0, 0, 2))

    assert rewritten(cpu, formula, np.arange(4, dtype=np.float32)).tolist() == [9, 10]


def test_what_is_written_twice_is_computed_once():
    def formula(g, x, w):
        return [layers.matmul(g, g.map("tanh", g.mul(x, scale)), w) for scale in (2.0, 2.0, 3.0)]

    steps = executable_of(H100, formula, *[shaped((2048, 2048), "bf16")] * 2).plan.steps
    assert sum(len(each.written) for each in steps) == 2 + 3


def test_outputs_that_are_equal_have_memory_of_their_own():
    outputs = executable_of(H100, lambda g, x: [g.add(x, 1), g.add(x, 1)], shaped((8,))).outputs
    assert outputs[0][0] != outputs[1][0]


def picked_log_softmax(g, x, labels):
    y = layers.log_softmax(g, g.cast(x, DataType.f32), 1)
    return g.gather(y, [g.iota(labels.dims, 0), g.cast(labels, S64)])


def test_a_loss_stores_no_log_probabilities(cpu):
    plan = executable_of(H100, picked_log_softmax, shaped((64, 4096), "bf16"), shaped((64,))).plan
    assert plan.arena_bytes < 4096
    x = np.random.default_rng(0).standard_normal((4, 32), np.float32)
    labels = np.array([0, 31, -2, 32], np.float32)
    expected = run(cpu, picked_log_softmax, x, labels)[0]
    assert np.isnan(expected).tolist() == [False, False, False, True]
    np.testing.assert_array_equal(rewritten(cpu, picked_log_softmax, x, labels), expected)


def test_terms_of_two_sums_are_not_stored_by_the_product_before_them():
    def formula(g, dy, w, x, mean, factor, scale):
        dy = g.cast(formulas.linear(g, dy, w), DataType.f32)
        return formulas.layer_norm_backward(g, dy, x, mean, factor, scale)

    dims = 8, 512, 768
    given = shaped(dims, "bf16"), shaped((768, 768), "bf16"), shaped(dims)
    given += shaped((8, 512, 1)), shaped((8, 512, 1)), shaped((768,))
    assert implementations(formula, *given) == ["gemm_wgmma", "rows_on_chip"]


def test_padding_in_two_dims_copies_nothing():
    def formula(g, x):
        return g.pad(g.map("exp", x), [(0, 0), (1, 1), (1, 1), (0, 0)])

    assert executable_of(H100, formula, shaped((2, 8, 8, 64))).plan.arena_bytes == 0


def packed_gradients(g, packed, w):
    """As where one projection gives the queries, the keys and the values."""
    batch, length, _, heads, size = packed.dims
    stacked = g.permute(packed, (2, 0, 3, 1, 4))
    q, k, v = (g.reshape(g.slice(stacked, 0, i, i + 1), stacked.dims[1:]) for i in range(3))
    y, log_sum = layers.attention(g, q, k, v, is_training=True)
    given = {Arg.QUERIES: q, Arg.KEYS: k, Arg.VALUES: v, Arg.DST: y, Arg.WORKSPACE: log_sum}
    wanted = dict.fromkeys((Arg.DIFF_QUERIES, Arg.DIFF_KEYS, Arg.DIFF_VALUES), (q.dims, q.type))
    found = g.call(SdpaBackwardOp, given | {Arg.DIFF_DST: q}, wanted, scale=None, causal=None)
    joined = g.concat([g.reshape(found[each], (1, *q.dims)) for each in wanted], 0)
    rows = g.reshape(g.permute(joined, (1, 3, 0, 2, 4)), (batch * length, 3 * heads * size))
    return layers.matmul(g, rows, w)


def test_attentions_gradients_are_written_into_their_concatenation():
    given = shaped((8, 256, 3, 4, 64), "bf16"), shaped((768, 64), "bf16")
    expected = ["attention_wgmma", "attention_backward_wgmma", "gemm_wgmma"]
    assert implementations(packed_gradients, *given) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("data_type", "length"), [("f32", 9), ("f16", 130)])
def test_they_are_the_same_there(cpu, gpu, data_type, length):
    packed = shaped((1, length, 3, 2, 64), data_type)
    packed[...] = np.random.default_rng(0).standard_normal(packed.shape)
    given = packed, np.eye(384, dtype=packed.dtype)
    assert len(implementations(packed_gradients, *given)) == 3
    got, expected = (run(each, packed_gradients, *given)[0] for each in (gpu, cpu))
    bound = 16 * np.finfo(packed.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(got, expected, atol=bound)


B, H, S, D = 2, 2, 6, 8
SCORES = B, 1, S, S


def is_before(g, function="le"):
    return g.map(function, g.iota(SCORES, 3), g.iota(SCORES, 2))


def is_real(g, padding):
    """As `transformers` looks it up."""
    return g.gather(g.map("ne", padding, 0), [g.iota((B, 1, 1, 1), 0), g.iota((1, 1, 1, S), 3)])


def in_one_sequence(g, _):
    """As it finds sequences that are packed into one row, from where their positions jump."""
    positions = g.iota((B, S), 1)
    longer = g.concat([g.sub(g.slice(positions, 1, 0, 1), 1), positions], 1)
    jumps = g.map("ne", g.sub(g.slice(longer, 1, 1, S + 1), g.slice(longer, 1, 0, S)), 1)
    terms = g.where(is_before(g), g.reshape(jumps, (B, 1, 1, S)), 0)
    number = g.reduce("sum", terms, [3], S64)
    return g.map("and", is_before(g), g.map("eq", number, g.permute(number, (0, 1, 3, 2))))


def both(g, padding):
    return g.map("and", is_before(g), is_real(g, padding))


def triangle(g):
    return g.where(is_before(g), 1.0, 0.0)


def everywhere(g):
    return g.map("ge", g.iota(SCORES, 2), 0)


# Each with the corner that the primitive gets, and the elements of its mask.
MASKS = {
    "causal": (lambda g, _: is_before(g), "top_left", None),
    "packed": (in_one_sequence, "top_left", None),
    "nothing": (lambda g, _: everywhere(g), None, None),
    "a triangle": (lambda g, _: g.map("ne", triangle(g), 0), "top_left", None),
    "its opposite": (lambda g, _: g.map("eq", triangle(g), 0), None, B * S * S),
    "not above": (lambda g, _: g.map("xor", is_before(g, "gt"), 1), "top_left", None),
    "filled": (lambda g, _: g.where(g.map("eq", triangle(g), 0), -1e38, 0.0), "top_left", None),
    "padding": (lambda g, it: g.map("and", everywhere(g), is_real(g, it)), None, B * S),
    "both": (both, "top_left", B * S),
    "added": (lambda g, _: g.where(is_before(g), 0.0, -3e38), "top_left", None),
    "both added": (lambda g, it: g.where(both(g, it), 0.0, -math.inf), "top_left", B * S),
    "both, by a number": (lambda g, it: g.where(both(g, it), 0.0, -3e38), None, B * S * S),
    "a bias": (lambda g, _: g.where(is_before(g), 0.0, -1.0), None, B * S * S),
    "another diagonal": (lambda g, _: is_before(g, "lt"), None, B * S * S),
    "either": (lambda g, it: g.map("or", is_before(g), is_real(g, it)), None, B * S * S),
}


@pytest.mark.parametrize("name", MASKS)
def test_attention_gets_the_least_mask_that_hides_the_same(cpu, name):
    mask, corner, size = MASKS[name]

    def formula(g, q, k, padding):
        return layers.attention(g, q, k, k, mask(g, padding))[0]

    given = [*np.random.default_rng(0).standard_normal((2, B, H, S, D), np.float32)]
    given.append(np.array([[1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1]], np.uint8))
    plan = executable_of(H100, formula, *given).plan
    problem = plan.problems[plan.steps[-1].problem][0].recipe.problem()
    assert (problem.causal, math.prod(problem.mask.dims) if problem.mask else None) == (
        corner,
        size,
    )
    np.testing.assert_allclose(
        rewritten(cpu, formula, *given), run(cpu, formula, *given)[0], 0, 1e-6
    )


def test_heads_that_are_repeated_and_then_converted_are_converted_once():
    def formula(g, q, k):
        repeated = g.reshape(g.expand(g.reshape(k, (1, 2, 1, 256, 64)), (1, 2, 4, 256, 64)), q.dims)
        return layers.attention(g, q, *[g.cast(repeated, q.type)] * 2)

    k = shaped((1, 2, 256, 64))
    plan = executable_of(H100, formula, shaped((1, 8, 256, 64), "bf16"), k).plan
    assert plan.arena_bytes == k.nbytes // 2
