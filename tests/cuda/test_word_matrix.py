"""Factors with few uses whose lines start on only 4 bytes, which gemm_mma reads in place."""

import random

import pytest

from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning

from ..conftest import GPU_OR_SWEEP, new_device, serving
from .compare import check
from .test_gemm import planned


@pytest.fixture
def eager_gpu():
    """It takes any factor for large."""
    tuning = GemmTuning(
        min_word_lines=0, min_word_elements=0, min_word_depth_per_column=0, max_word_uses=128
    )
    with serving(new_device(multiprocessors=4, tunings=(tuning,))) as engine:
        yield engine


def check_in_place(engine, options, **changes):
    (pd,) = check(engine, f"--matmul --impl=gemm_mma {options}", **changes)
    assert "stages, in words" in pd._plan.describe()


@pytest.mark.parametrize(
    "options",
    [
        # What lies between the lines is NaN.
        "--dt=bf16 --strides=334x1:22x1: --attr-post-ops=relu 259x323:323x21",
        *(
            pytest.param(each, marks=GPU_OR_SWEEP)
            for each in [
                "--dt=bf16 --wtag=ab 9x328:328x258",
                "--dt=f16 --wtag=ba 60x2114:2114x130",
                "--dt=f16:f16:f32 --stag=ba 258x136:136x20",
                "--dt=bf16 --wtag=acb 3x5x66:3x66x129",
                "--dt=f16 --stag=ba 10x136:136x258",
                "--dt=f16 --wtag=ba 700x42:42x100",
                "--dt=u8:s8:s32 --wtag=ba 140x300:300x40",
                "--attr-fpmath=tf32 --stag=ba 141x67:67x43",
            ]
        ),
    ],
)
def test_a_path_matches_the_reference(eager_gpu, options):
    check_in_place(eager_gpu, options)


def test_a_matrix_may_start_on_any_word(eager_gpu):
    check(eager_gpu, "--matmul --impl=gemm_mma --dt=bf16 --wtag=ab 9x72:72x264", shifts=2)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(60))
def test_a_random_problem_matches_the_reference(eager_gpu, seed):
    rng = random.Random(seed)
    few, many, k = rng.randint(2, 64), rng.randint(17, 400), rng.randint(2, 900)
    pitch = 8 * rng.randint(113, 120) + rng.choice([2, 4, 6])
    strides, types = rng.choice([f"{pitch}x1", f"1x{pitch}"]), rng.choice(["f16", "bf16:bf16:f32"])
    options = f"{strides}:: {many}x{k}:{k}x{few}", f":{strides}: {few}x{k}:{k}x{many}"
    check_in_place(eager_gpu, f"--dt={types} --strides={rng.choice(options)}")


@pytest.mark.parametrize(
    ("sizes", "is_copied"),
    [
        ("100000x300:300x64", False),
        ("256x1000x116:256x116x22", False),
        ("100000x300:300x1024", True),
        ("700x454:454x4", True),
        ("100000x301:301x64", True),
    ],
)
def test_only_a_large_factor_with_few_uses_is_read_in_place(sizes, is_copied):
    pd = planned(f"--dt=bf16 {sizes}")
    assert ("realign_lines" in pd._plan.describe()) == is_copied
    assert ("its few uses would not repay" in pd.explain()) != is_copied
