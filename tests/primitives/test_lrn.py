import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc
from tests.helpers import assert_same, desc, run, whole_numbers


def normalized(engine, algorithm, x, *numbers, data_type="f32"):
    md = desc(x, data_type)
    pd = dnnl.LrnForward.PrimitiveDesc(engine, "forward", algorithm, md, md, *numbers)
    return run(engine, pd, {Arg.SRC: x})


def by_hand(algorithm, x, size, alpha, beta, k):
    axes, half = [1] if algorithm == "across_channels" else range(2, x.ndim), (size - 1) // 2
    y = np.zeros_like(x)
    for at in np.ndindex(x.shape):
        near = (slice(max(i - half, 0), i + half + 1) if a in axes else i for a, i in enumerate(at))
        y[at] = x[at] / (k + alpha / size ** len(axes) * np.sum(x[tuple(near)] ** 2)) ** beta
    return y


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("algorithm", ["across_channels", "within_channel"])
@pytest.mark.parametrize(
    ("dims", "size", "beta"),
    [((2, 9), 5, 0.75), ((1, 6, 7), 4, 0.5), ((2, 3, 4, 3), 3, 1), ((1, 2, 3, 2, 4), 5, 1.3)],
)
def test_values_are_the_formula_s_and_gradients_its_derivative(
    real_engine, algorithm, dims, size, beta
):
    x, dy, numbers = whole_numbers(dims) / 2, whole_numbers(dims, seed=1), (size, 0.7, beta, 2)
    y = normalized(real_engine, algorithm, x, *numbers, data_type="f64")
    np.testing.assert_allclose(y, by_hand(algorithm, x, *numbers), rtol=1e-14)
    pd = dnnl.LrnBackward.PrimitiveDesc(real_engine, algorithm, *[desc(x, "f64")] * 3, *numbers)
    dx = run(real_engine, pd, {Arg.SRC: x, Arg.DIFF_DST: dy})
    for step in np.random.default_rng(0).standard_normal((3, *dims)):
        # A complex step gives a derivative with no cancellation.
        slope = by_hand(algorithm, x + 1e-30j * step, *numbers).imag * 1e30
        assert np.vdot(dx, step) == pytest.approx(np.vdot(dy, slope), abs=1e-12)


def test_a_window_wider_than_the_tensor(engine):
    y = normalized(engine, "across_channels", [[[1], [2], [3]]], 7, 7, 0.5, 2)
    assert_same(y, [[[0.25], [0.5], [0.75]]])


def test_a_large_neighbour_leaves_no_trace_outside_its_windows(engine):
    x = np.array([[1e18, *[1.0] * 11]])[..., None]
    y = normalized(engine, "across_channels", x, 3, 3, 0.75, 13)
    np.testing.assert_allclose(y[0, 2:-1], 1 / 8, rtol=1e-6)


@pytest.mark.parametrize(
    ("src", "dst", "size", "complaint"),
    [
        ((4,), (4,), 5, "src_desc: expected N, C and up to 3 spatial dims, got 4"),
        ((2, 4), (2, 5), 5, "dst_desc: expected the dims of src_desc, 2x4, got 2x5"),
        ((2, 4), (2, 4), 0, "local_size: expected an integer from 1"),
    ],
)
def test_a_bad_shape_is_named(cpu, src, dst, size, complaint):
    descs = MemoryDesc(src, "f32"), MemoryDesc(dst, "f32")
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"^{complaint}"):
        dnnl.LrnForward.PrimitiveDesc(cpu, "forward", "across_channels", *descs, size, 1, 1, 1)
