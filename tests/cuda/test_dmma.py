"""Products of f32 and f64 on the tensor cores for f64."""

import random

import attrs
import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.engines.cuda.diagnostics import OfflineEngine, offline_gpu
from dnnl.engines.cuda.driver import compiler
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.engines.cuda.schedules.gemm.tuning import DmmaTuning

from ..conftest import GPU_OR_SWEEP, new_device, serving
from .compare import case_of, check
from .raw import launch, source_of
from .test_gemm import planned
from .test_mma import GROUP, THREAD

SOURCE = source_of(
    "include/arch/dmma.cuh",
    """
struct Parameters { const f64* factors; f64 (*sums)[4]; };

extern "C" __global__ void kernel(const Parameters p) {
    const f64* const own = p.factors + 9 * threadIdx.x;
    dmma(p.sums[threadIdx.x], {own[0], own[1]}, own[2]);
    dmma(p.sums[threadIdx.x], {own[3], own[4], own[6], own[7]}, {own[5], own[8]});
}
""",
)


@pytest.fixture
def device():
    tuning = DmmaTuning(min_realigned_reuse=64, min_realigned_products=1 << 16)
    if not (device := new_device(name="H100", tunings=(tuning,))).properties.has_fast_dmma:
        pytest.skip("needs sm_90")
    return device


@pytest.fixture
def hopper(device):
    with serving(device) as engine:
        yield engine


def test_dmma_adds_one_product_or_two(device):
    rng = np.random.default_rng(0)
    a, b, c = (
        rng.integers(-(2**24), 2**24, it).astype("f8") for it in [(16, 12), (12, 8), (16, 8)]
    )
    rows, parts = GROUP + 8 * np.arange(2), (THREAD + k for k in (0, 4, 8))
    factors = np.hstack([each for k in parts for each in (a[rows, k], b[k, GROUP])])
    places = GROUP + np.arange(4) // 2 * 8, THREAD * 2 + np.arange(4) % 2
    assert np.array_equal(launch(device, SOURCE, [factors, c[places]])[1], (c + a @ b)[places])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        # Factors of one type go to the kernel of test_in_place.py.
        ("--matmul --dt=f32:f16:f32 --wtag=ba --attr-post-ops=add:f32:3 380x36:36x252", "64x64x16"),
        ("--matmul --dt=f64:f32:f64 --dtag=ba 13x2100:2100x33", "16x64x16, 12 splits"),
        *(
            pytest.param(*each, marks=GPU_OR_SWEEP)
            for each in [
                ("--matmul --dt=f32:f16:f32 --bia-dt=f32 5x777:777x133", "16x64x32"),
                ("--matmul --dt=f32:f16:f32 --stag=ba 30x776:776x380", "32x64x32"),
                ("--matmul --dt=f32:bf16:f16 2x380x77:2x77x24", "64x32x32"),
                ("--matmul --dt=f32:f16:f32 2x70x37:1x37x67", "one factor"),
                ("--matmul --dt=f32:f64:f64 --wtag=ba 190x50:50x190", "64x64x16"),
                ("--matmul --dt=f64:f32:f64 --stag=ba 380x50:50x126", "128x64x8"),
                ("--conv --attr-post-ops=relu mb2_ic16oc32_ih9kh3ph1", "conv_dmma"),
                ("--conv --dir=BWD_W mb2_ic3oc50_ih21kh7sh2ph3", "conv_dmma"),
                ("--deconv --dt=f64 mb2_ic7oc50_ih5kh3sh2ph1", "conv_dmma"),
            ]
        ),
    ],
)
def test_a_path_matches_the_reference(hopper, line, words):
    (pd,) = check(hopper, line.replace(" ", " --impl=dmma ", 1))
    assert words in pd._plan.describe()


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(80))
def test_a_random_problem_matches_the_reference(hopper, seed):
    rng = random.Random(seed)
    m, n, k = (round(2 ** rng.uniform(0, top)) * rng.choice([1, 4]) for top in (6.5, 6.5, 8))
    tags = " ".join(f"--{it}tag={rng.choice(['abc', 'acb'])}" for it in "swd")
    types, batch = rng.choice(["f32", "f32", "f64", "bf16:f32:f32"]), rng.choice([1, 3])
    line = f"--matmul --impl=dmma --dt={types} {tags} {batch}x{m}x{k}:{batch}x{k}x{n}"
    check(hopper, line, shifts=rng.choice([0, 0, 1]))


@pytest.mark.parametrize(
    ("row", "total"),
    [
        ([2.0**40, 1, -(2.0**40), 0], 1),  # sums of f32 would lose the 1
        ([2.0**-149, 2.0**-149, 0, 0], 2.0**-148),
        ([3e38, 3e38, 0, 0], np.inf),
        ([np.inf, 1, -np.inf, 0], np.nan),
    ],
)
def test_f32_is_rounded_once(hopper, row, total):
    descs = [dnnl.MemoryDesc(dims, "f32") for dims in [(2, 4), (4, 2), (2, 2)]]
    pd = dnnl.Matmul.PrimitiveDesc(hopper, *descs[:2], None, descs[2], impl="cuda:gemm_dmma")
    src, weights, dst = (dnnl.Memory(each, hopper) for each in descs)
    src.copy_from(np.float32([row, [1, 2, 3, 4]]))
    weights.copy_from(np.ones((4, 2), "f4"))
    dnnl.Matmul(pd).execute(dnnl.Stream(hopper), {Arg.SRC: src, Arg.WEIGHTS: weights, Arg.DST: dst})
    np.testing.assert_equal(dst.numpy(), np.float32([[total] * 2, [10] * 2]))


@pytest.mark.parametrize(
    ("card", "name"),
    [
        ("NVIDIA H100 80GB HBM3", "dmma"),
        ("NVIDIA GH200 480GB", "dmma"),
        ("NVIDIA H800", "simt"),
        ("NVIDIA H20", "simt"),
    ],
)
def test_a_hopper_that_is_slow_in_f64_keeps_to_ordinary_cores(card, name):
    engine = OfflineEngine(OfflineDevice(attrs.evolve(TYPICAL_GPUS[90], name=card)))
    assert case_of("--matmul 512x512:512x512").describe(engine).impl_info_str().endswith(name)


def test_a_plan_for_fewer_multiprocessors_is_that_of_such_an_h100():
    assert case_of("--matmul 512x512:512x512").describe(offline_gpu(90, 114)).impl_info_str() == (
        "cuda:gemm_dmma"
    )


def test_integers_are_declined():
    assert "gemm_dmma: declines: it takes no product of integers" in (
        planned("--dt=s8 64x64:64x64").explain()
    )


@pytest.mark.parametrize(
    "options",
    [
        "--wtag=ba",
        *(
            pytest.param(f"--dt={it}", marks=GPU_OR_SWEEP)
            for it in ("f64", "f32:f16:f32", "f64:f32:f64")
        ),
    ],
)
def test_the_largest_tiles_fit_their_registers(options):
    (source,) = planned(f"--impl=dmma {options} 4096x4096:4096x4096")._plan.sources()
    assert " 0 bytes spill stores" in compiler.compile_source(source, 90, "--ptxas-options=-v")[1]
