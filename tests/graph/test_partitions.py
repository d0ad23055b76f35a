"""Where a graph is cut, and what it keeps in memory."""

import numpy as np
import pytest

from dnnl import DataType
from dnnl.graph import layers

from . import formulas
from .formulas import NHWC
from .running import H100, executable_of, implementations, run, shaped

X, W = shaped((8, 6, 6, 64), "bf16"), shaped((64, 64), "bf16")


def reasons(formula, *arrays):
    return [each.reason for each in executable_of(H100, formula, *arrays).partitions()][1:]


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        (
            lambda g, x, w: g.reduce("sum", g.reduce("max", x, [3]), [1]),
            "it reduces the results of a reduction",
        ),
        (
            lambda g, x, w: [g.reduce("max", x, [it]) for it in (1, 3)],
            "it reduces along other axes",
        ),
        (
            lambda g, x, w: g.cast(formulas.linear(g, x, w), DataType.s64),
            "this epilogue takes no s64",
        ),
        (
            lambda g, x, w: g.add(formulas.linear(g, x, w), g.slice(x, 2, 0, 1)),
            "it splits a dim of the matmul",
        ),
        (lambda g, x, w: g.update(w, layers.matmul(g, w, w)) or [], "it overwrites a factor"),
    ],
)
def test_the_reason_for_a_boundary(formula, reason):
    assert reasons(formula, X, W) == [reason]


def test_products_share_the_copy_of_a_view_that_has_no_strides():
    def formula(g, x, w):
        def windows():
            return g.reshape(
                g.permute(g.reshape(x, (8, 2, 3, 2, 3, 64)), (0, 1, 3, 2, 4, 5)), (288, 64)
            )

        return layers.matmul(g, windows(), w), layers.matmul(
            g, g.permute(windows(), (1, 0)), windows()
        )

    steps = executable_of(H100, formula, X, W).plan.steps
    assert [len(each.written) for each in steps] == [1, 1, 1]


def test_appending_to_two_caches_takes_two_launches():
    def formula(g, keys, values, new):
        halves = g.slice(new, -1, 0, 64), g.slice(new, -1, 64, 128)
        return [g.concat(pair, 1) for pair in zip((keys, values), halves, strict=True)]

    cache, new = shaped((12, 100, 64)), shaped((12, 1, 128))
    assert implementations(formula, cache, cache, new) == ["vector_map"] * 2


def test_a_network_stays_channels_last_and_reuses_its_memory():
    def formula(g, x, weights):
        for _ in range(8):
            x = g.map("max", formulas.convolution(g, x, weights), 0)
        return x

    x, weights = shaped((8, 64, 16, 16), "bf16"), shaped((64, 64, 3, 3), "bf16", NHWC)
    plan = executable_of(H100, formula, x, weights).plan
    assert (len(plan.steps), len(plan.problems), plan.arena_bytes) == (8, 2, 2 * x.nbytes)
    assert plan.outputs[0][1].strides[1] == 1


@pytest.mark.parametrize(("is_read_later", "first_result"), [(False, 1), (True, 0)])
def test_a_weights_gradient_runs_first_if_that_frees_the_activation(is_read_later, first_result):
    def formula(g, dy, x, w):
        dx, dw = layers.matmul(g, dy, w), layers.matmul(g, g.permute(dy, (1, 0)), x)
        return dx, dw, *[g.reduce("sum", x, [0])] * is_read_later

    dy, x, w = (shaped(dims, "bf16") for dims in ((4096, 64), (4096, 256), (64, 256)))
    plan = executable_of(H100, formula, dy, x, w).plan
    slot, _ = plan.outputs[first_result]
    assert plan.lifetimes[slot] == (0, 0)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1)])
def test_an_output_lies_in_the_copy_that_a_product_needed(cpu, order):
    def formula(g, x):
        heads = g.permute(g.slice(g.map("neg", x), 3, 4, 8), (0, 2, 1, 3))
        rows = g.reshape(heads, (6, 5, 4))
        g.output(g.permute(rows, order), is_separate=True)
        return layers.matmul(g, rows, g.permute(rows, (0, 2, 1)))

    x = np.arange(240, dtype=np.float32).reshape(2, 5, 3, 8)
    assert len(implementations(formula, x)) == 2
    rows = -x[..., 4:].transpose(0, 2, 1, 3).reshape(6, 5, 4)
    np.testing.assert_array_equal(run(cpu, formula, x)[0], rows.transpose(order))
