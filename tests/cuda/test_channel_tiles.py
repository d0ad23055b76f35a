"""The schedule of batch and group normalization, on the layouts that networks use."""

import math
import random

import pytest

import dnnl
from dnnl import Arg
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice

from ..conftest import serving
from .compare import case_of, check

SEEDS = [pytest.param(seed, marks=[pytest.mark.sweep] * (seed >= 6)) for seed in range(600)]


@pytest.fixture
def h100():
    with serving(OfflineDevice(TYPICAL_GPUS[90])) as engine:
        yield engine


def random_line(draw):
    while True:
        batch = draw.choice([1, 2, 3, 5, 8, 33, 200])
        channels = draw.choice([2, 3, 6, 8, 16, 24, 32, 40, 64, 96, 130, 320, 2100])
        image = draw.choices([2, 3, 4, 7, 8, 9, 16, 31, 64, 100], k=2)
        if batch * channels * math.prod(image) < draw.choice([3_000, 40_000, 250_000]):
            break
    groups = draw.choice([0, 0, *(n for n in (1, 2, 3, 8, 32, channels) if channels % n == 0)])
    options = {
        "dir": ["FWD_D", "FWD_I", "BWD_DW", "BWD_DW", "BWD_D"],
        "dt": ["bf16", "f16", "f32"],
        "tag": ["abx", "abx", "axb", "axb", "aBx8b"],
        "inplace": ["true", "false"],
        "flags": ["CH", "CH", "GCH", "CH" if groups else "CHA"],
    }
    chosen = " ".join(f"--{name}={draw.choice(values)}" for name, values in options.items())
    head = f"--gnorm {chosen} g{groups}" if groups else f"--bnorm {chosen} "
    return f"{head}mb{batch}ic{channels}ih{image[0]}iw{image[1]}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_images(small_gpu, seed):
    draw = random.Random(seed)
    check(small_gpu, f"--skip-impl=rows {random_line(draw)}", shifts=draw.choice([0, 0, 1, 4]))


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["FWD_D", "BWD_DW"])
@pytest.mark.parametrize(
    ("problem", "most"),
    [("--bnorm --tag=axb ", 4), ("--bnorm ", 10), ("--gnorm --tag=axb g32", 6), ("--gnorm g32", 8)],
)
def test_few_kernels_serve_every_image_and_batch(h100, direction, problem, most):
    driver, _, rest = problem.partition(" ")
    lines = (
        f"{driver} --dir={direction} --dt=f16 --flags=CH --impl=tiles {rest}mb{batch}ic256ih{side}"
        for batch in (2, 7, 32)
        for side in (*range(6, 20), 28, 35, 56, 112)
    )
    specs = {spec for line in lines for spec in case_of(line).primitive_desc(h100)._specs()}
    assert len(specs) <= most


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--bnorm --tag=aBx8b mb2ic12ih4", "a dim is padded"),
        ("--bnorm --dt=f16 --tag=axb mb3ic3ih41", "in words of 4 bytes or more"),
        ("--bnorm --dir=BWD_DW --flags=GC mb2ic8ih4", "one pass can both reduce and map"),
        ("--gnorm g2mb8ic64", "a channel has only one element"),
        ("--gnorm --tag=axb g8mb2ic64ih8", "a row has runs of only 32 bytes"),
        ("--gnorm --flags=C g8mb2ic64ih33", "the scale would change within a vector"),
    ],
)
def test_it_says_why_it_declines(h100, line, reason):
    assert reason in case_of(line).describe(h100).explain()


@pytest.mark.gpu
def test_blocks_that_wait_for_each_other_share_the_gpu_with_other_streams(gpu):
    cupy = pytest.importorskip("cupy")
    pd = case_of("--gnorm --tag=axb --dir=FWD_I g32mb16ic256ih64").describe(gpu)
    assert all(word in pd.explain().splitlines()[2] for word in ("splits merged", "holding"))
    primitive = dnnl.GroupNormalizationForward(pd)
    x = cupy.random.default_rng(0).random((16, 64, 64, 256), "f").transpose(0, 3, 1, 2)
    expected, *results = (cupy.zeros_like(x) for _ in range(5))
    primitive.execute(dnnl.Stream(gpu), {Arg.SRC: x, Arg.DST: expected})
    cupy.cuda.Device().synchronize()
    streams = [dnnl.Stream(gpu, cupy.cuda.Stream(non_blocking=True)) for _ in results]
    calls = [
        primitive.bind(stream, {Arg.SRC: x, Arg.DST: y})
        for stream, y in zip(streams, results, strict=True)
    ]
    for call in calls * 50:
        call()
    cupy.cuda.Device().synchronize()
    assert all(cupy.array_equal(each, expected) for each in results)
