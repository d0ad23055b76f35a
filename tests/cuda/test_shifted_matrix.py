"""A few rows by a large matrix with misaligned lines, which gemm_mma reads in place."""

import random

import pytest

from dnnl import Arg
from dnnl.engines.cuda.schedules.gemm.mma import gemm_mma
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.runtime.engine import device_of

from ..conftest import GPU_OR_SWEEP, new_device, serving
from .compare import check
from .test_gemm import planned


@pytest.fixture
def eager_gpu():
    """It takes any matrix for large."""
    tuning = GemmTuning(min_shifted=0, min_shifted_depth_per_use=0)
    with serving(new_device(multiprocessors=4, tunings=(tuning,))) as engine:
        yield engine


def check_in_place(engine, options, **changes):
    (pd,) = check(engine, f"--matmul --impl=gemm_mma {options}", **changes)
    assert "stages, misaligned" in pd._plan.describe()


@pytest.mark.parametrize(
    "options",
    [
        # What lies between the lines is NaN.
        "--dt=bf16 --strides=:1x333: --attr-post-ops=relu 9x323:323x259",
        *(
            pytest.param(each, marks=GPU_OR_SWEEP)
            for each in [
                "--dt=bf16 --wtag=ab 9x328:328x259",
                "--dt=f16 --wtag=ba 60x2115:2115x130",
                "--dt=f16:f16:f32 --stag=ba 259x136:136x20",
                "--dt=bf16 --wtag=acb 3x5x67:3x67x129",
            ]
        ),
    ],
)
def test_a_path_matches_the_reference(eager_gpu, options):
    check_in_place(eager_gpu, options)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(60))
def test_a_random_problem_matches_the_reference(eager_gpu, seed):
    rng = random.Random(seed)
    m, (k, n) = rng.randint(2, 64), (rng.randint(129, each) for each in (2500, 400))
    pitch = 8 * rng.randint(313, 320) + rng.randint(1, 7)
    strides, types = rng.choice([f"{pitch}x1", f"1x{pitch}"]), rng.choice(["f16", "bf16:bf16:f32"])
    options = f"--dt={types} --strides=:{strides}: {m}x{k}:{k}x{n}"
    check_in_place(eager_gpu, options)


@pytest.mark.parametrize("sizes", ["9x72:72x259", "9x72:72x256"])
def test_a_matrix_may_start_inside_a_vector(eager_gpu, sizes):
    (pd,) = check(eager_gpu, f"--matmul --impl=gemm_mma --dt=bf16 {sizes}", shifts={Arg.WEIGHTS: 1})
    fusion, gpu = pd._plan._fusion, device_of(eager_gpu).properties
    (kernel,) = gemm_mma(fusion, gpu, {fusion.inputs[1]: 2})
    assert "misaligned" in kernel.note


@pytest.mark.parametrize(
    ("sizes", "is_copied"),
    [
        ("2x768:768x50257", False),
        ("64x768:768x50257", False),
        ("65x768:768x50257", True),
        ("200000x67:67x64", True),
        ("256x85x1471:256x1471x24", False),
        ("256x85x1471:256x1471x48", True),
        ("256x32x1649:256x1649x24", True),
    ],
)
def test_only_many_rows_or_many_results_repay_a_copy(sizes, is_copied):
    pd = planned(f"--dt=bf16 --wtag=abx {sizes}")
    assert ("realign_lines" in pd._plan.describe()) == is_copied
    assert ("its few uses would not repay" in pd.explain()) != is_copied
