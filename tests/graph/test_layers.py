"""Layers fuse into few partitions, which agree with the reference engine."""

from itertools import chain

import numpy as np
import pytest

from dnnl.core.data_type import NUMPY_TYPES, DataType
from dnnl.engines.cuda import diagnostics
from dnnl.graph import layers
from dnnl.graph.executor import Executable

from . import formulas
from .formulas import NHWC
from .running import H100, executable_of, implementations, launched, shaped

IMAGES, ROWS, C = (4, 16, 20, 20), (2, 12, 64), (16,)
LAYERS = {
    # The inputs, and the implementation of each partition on an H100.
    formulas.add_rms_norm: ([ROWS, ROWS, (64,)], ["rows_on_chip"]),
    formulas.layer_norm: ([ROWS, (64,), (64,)], ["rows_on_chip"]),
    formulas.layer_norm_backward: ([ROWS, ROWS, (2, 12, 1), (2, 12, 1), (64,)], ["rows_on_chip"]),
    formulas.rotary: ([ROWS, (12, 64), (12, 64)], ["vector_map"]),
    formulas.masked_softmax: ([ROWS, (2, 1, 64)], ["rows_on_chip"]),
    formulas.log_softmax_loss: ([(5, 1001), (5, 1001)], ["rows_on_chip"]),
    formulas.quantize_rows: ([ROWS], ["rows_on_chip"]),
    formulas.group_norm_silu: ([IMAGES, C, C], ["channel_tiles"]),
    formulas.channel_norm: ([IMAGES, C, C], ["rows_on_chip"]),
    formulas.batch_norm_add_relu: ([IMAGES, IMAGES, C, C, C], ["channel_tiles"]),
    formulas.batch_norm_backward: ([IMAGES, IMAGES, IMAGES, C, C, C], ["channel_tiles"]),
    formulas.adam: ([(1000,)] * 4, ["vector_map"]),
    formulas.mlp: ([ROWS, (96, 64), (96,), (64, 96)], ["gemm", "gemm"]),
    formulas.residual_block: (
        [IMAGES, (16, 16, 3, 3), C, C, C, C],
        ["map", "conv", "conv", "reduce"],
    ),
    formulas.strided_convolution_backward: (
        [(4, 8, 10, 10), (2, 4, 8, 3, 3), IMAGES, IMAGES],
        ["conv"],
    ),
    formulas.embedding_norm: ([(2, 12), (50, 64), (12, 64), (64,), (64,)], ["rows_on_chip"]),
}
QUICK = formulas.add_rms_norm, formulas.rotary, formulas.adam, formulas.mlp


def inputs_of(formula, data_type):
    arrays, random = [], np.random.default_rng(0)
    for dims in LAYERS[formula][0]:
        arrays.append(shaped(dims, data_type, NHWC if len(dims) == 4 else None))
        arrays[-1][...] = random.standard_normal(dims) * (0.1 if dims[-1] in (3, 96) else 1)
    if formula is formulas.embedding_norm:
        arrays[0] = random.integers(-50, 50, arrays[0].shape)
    return arrays


@pytest.mark.parametrize("formula", LAYERS)
def test_a_layer_takes_few_partitions(formula):
    found, expected = implementations(formula, *inputs_of(formula, "bf16")), LAYERS[formula][1]
    assert len(found) == len(expected)
    assert all(map(str.__contains__, found, expected)), found


@pytest.mark.parametrize(
    ("formula", "data_type"),
    [
        pytest.param(it, kind, marks=() if it in QUICK and kind == "f32" else pytest.mark.slow)
        for it in LAYERS
        for kind in ("f32", "bf16")
    ],
)
def test_a_fused_layer_agrees_with_the_reference(cpu, gpu, formula, data_type):
    arrays = inputs_of(formula, data_type)
    fused, unfused = (launched(executable_of(on, formula, *arrays), arrays) for on in (gpu, cpu))
    for actual, expected in zip(chain(*fused), chain(*unfused), strict=True):
        assert (actual.dtype, actual.strides) == (expected.dtype, expected.strides)
        # The reference rounds at every node, and a kernel only at its stores.
        is_f8 = actual.dtype == NUMPY_TYPES[DataType.f8_e4m3]
        bound = 2e-2 if is_f8 or data_type == "bf16" else 1e-5
        actual, expected = actual.astype(float), expected.astype(float)
        assert np.linalg.norm(actual - expected) <= bound * np.linalg.norm(expected)


@pytest.mark.parametrize(("activation", "kernels"), [("relu", 1), ("swish", 2), ("elu", 2)])
def test_a_large_norm_reads_twice_before_a_slow_activation(activation, kernels):
    def formula(g, x):
        grouped = g.reshape(x, (16, 32, 10, 96 * 96))
        mean, _, factor = layers.statistics(g, grouped, [2, 3], 1e-5)
        y = g.reshape(layers.normalize(g, grouped, mean, factor), x.dims)
        return g.map(activation, y, 1.0)

    x = shaped((16, 320, 96, 96), "bf16", NHWC)
    assert [each.kernels for each in executable_of(H100, formula, x).partitions()] == [kernels]


@pytest.mark.parametrize(("data_type", "is_quick"), [("f8_e4m3", True), ("f32", False)])
def test_a_clipped_quotient_is_exact_only_if_its_result_can_show_that(data_type, is_quick):
    def formula(g, x, y):
        return g.cast(g.map("clip", g.div(x, y), -448, 448), DataType(data_type))

    ((family, sizes),) = executable_of(H100, formula, shaped(ROWS), shaped(ROWS)).plan.problems
    (source,) = diagnostics.kernel_sources(family.descriptor(sizes))
    assert ("op::div(" not in source) == is_quick


@pytest.mark.slow
def test_a_large_scratchpad_is_held_only_during_its_step(small_gpu):
    def formula(g, x):
        return g.reduce("sum", g.map("neg", g.reduce("sum", x, [0])), [1])

    x = np.random.default_rng(0).integers(-3, 4, (9000, 8)).astype(np.float32)
    shared = executable_of(small_gpu, formula, x)
    shared.load()
    own = Executable(shared.plan._replace(large_bytes=shared._scratch_bytes - 1), small_gpu, None)
    assert launched(own, [x])[0][0].item() == -x.sum()
    assert own._scratch_bytes < shared._scratch_bytes


def residual_backward(g, first, second, y, x, *per_channel):
    dy = g.map("relu_from_dst", g.add(first, second), y, 0)
    axes = [0, 2, 3]
    return dy, *layers.normalize_backward(
        g, dy, x, *formulas.per_channel(g, *per_channel), axes, axes
    )


def sum_and_its_norm(g, a, b):
    mean, _, factor = layers.statistics(g, total := g.add(a, b), [0, 2, 3], 1e-5)
    return total, layers.normalize(g, total, mean, factor)


def rounded_sum_and_its_norm(g, a, b):
    total, normalized = sum_and_its_norm(g, a, b)
    return g.cast(total, DataType.bf16), normalized


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "images", "vectors", "is_early"),
    [
        (residual_backward, 4, 3, True),
        (sum_and_its_norm, 2, 0, True),
        (rounded_sum_and_its_norm, 2, 0, False),
    ],
)
def test_the_first_of_two_passes_stores_what_the_second_would_compute_again(
    cpu, small_gpu, formula, images, vectors, is_early
):
    random = np.random.default_rng(0)
    arrays = [shaped((6, 16, 45, 45), "f32", NHWC) for _ in range(images)]
    arrays += [shaped(C) for _ in range(vectors)]
    for each in arrays:
        each[...] = random.standard_normal(each.shape)
    fused, unfused = (executable_of(on, formula, *arrays) for on in (small_gpu, cpu))
    ((family, sizes),) = fused.plan.problems
    reducing, _ = diagnostics.kernel_sources(family.descriptor(sizes))
    assert ("StoringLoop<" in reducing) == is_early
    for actual, expected in zip(
        launched(fused, arrays)[0], launched(unfused, arrays)[0], strict=True
    ):
        actual, expected = actual.astype(float), expected.astype(float)
        assert np.linalg.norm(actual - expected) <= 1e-5 * np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.parametrize("width", [768, 1024])
def test_a_transformers_norm_keeps_its_sums_in_registers_in_its_backward_pass(width):
    pytest.importorskip("cupy")

    def formula(g, residual, *given):
        dx, *sums = formulas.layer_norm_backward(g, *given)
        return (total := g.add(dx, residual)), *sums, g.reduce("sum", total, [0, 1])

    rows, statistics = shaped((16, 512, width), "bf16"), shaped((16, 512, 1))
    given = rows, rows, rows, statistics, statistics, shaped((width,), "bf16")
    ((family, sizes),) = executable_of(H100, formula, *given).plan.problems
    sources = diagnostics.kernel_sources(family.descriptor(sizes))
    rows, totals = (diagnostics.resources(each, H100).spill_stores for each in sources)
    assert rows < 32  # one vector of sums; NVRTC 13.0 spills 16 bytes, and 13.5 none
    assert totals == 0
