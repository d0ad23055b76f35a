"""What is particular to the matrix kernels. Their paths are in paths.py."""

import random

import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS
from dnnl.engines.cuda.driver.properties import RESERVED_SHARED_BYTES
from dnnl.engines.cuda.schedules.gemm.in_place_tuning import InPlaceTuning

from ..conftest import serving
from ..host_device import FaultyDevice, HostDevice
from .compare import case_of, check

NEVER_IN_PLACE = InPlaceTuning(max_uses=0, max_short_bytes=0)


def planned(line, architecture=90):
    return case_of(f"--matmul {line}").describe(offline_gpu(architecture))


@pytest.mark.parametrize(("depth", "tiles"), [(2048, "32x64x32"), (32, "64x64x16")])
def test_few_columns_of_f32_become_rows_if_k_repays_that(depth, tiles):
    assert f"tiles of {tiles}" in planned(f"20000x{depth}:{depth}x24", 80)._plan.describe()


def test_a_missing_wait_in_the_pipeline_fails_on_the_host_device():
    line = "--matmul --impl=gemm_mma --dt=f16 --wtag=ba --attr-post-ops=relu 5x400:400x40"
    with serving(HostDevice()) as engine:
        check(engine, line)
    faulty = FaultyDevice("cp_async_wait_group<STAGES - 2>();", "")
    with serving(faulty) as engine, pytest.raises(AssertionError, match="got: nan"):
        check(engine, line)


@pytest.mark.parametrize(
    "line",
    [
        "--dt=f16 --wtag=ba {m}x4096:4096x4096",
        "--dt=bf16 --bia-dt=bf16 --attr-post-ops=gelu_erf {m}x768:768x3072",
        "--dt=f32 {m}x1000:1000x1000",
        "--dt=f16 --wtag=ba {m}x4095:4095x4099",
        "--dt=f16 --wtag=ba {m}x768:768x50257",
        "--dt=bf16:u4:bf16 --attr-scales=wei:per_ocic:bf16:128x1 --attr-fpmath=bf16:true"
        " {m}x4096:4096x4096",
        "--dt=bf16:u4:bf16 --attr-scales=wei:per_ocic:bf16:128x1 --attr-fpmath=bf16:true"
        " {m}x4096:4096x14336",
        "--dt=bf16:s8:bf16 --attr-scales=wei:per_oc --bia-dt=bf16 {m}x4096:4096x4096",
        "--dt=bf16 {m}x128:128x151937",
        "--dt=f32 --wtag=ba {m}x4095:4095x4099",
        "--dt=f8_e4m3:f8_e4m3:bf16 --wtag=ba {m}x4096:4096x4096",
    ],
)
def test_thousands_of_row_counts_need_few_kernels(line):
    plans = (planned(line.format(m=m))._plan for m in (*range(1, 20), *range(20, 4097, 43)))
    assert len({spec for plan in plans for spec in plan.specs()}) <= 6


@pytest.mark.parametrize(
    ("line", "architecture", "name", "reason"),
    [
        ("--dt=f32 64x64:64x64", 90, "gemm_mma", "fpmath_mode forbids"),
        ("--dt=f64 64x64:64x64", 90, "gemm_mma", "do not add floats up in f64"),
        ("--dt=f16 64x64:64x64", 75, "gemm_mma", "sm_80"),
        ("--dt=s8 --wtag=ab 4x64:64x999", 90, "gemm_mma", "its 4 uses would not repay"),
        ("--dt=f16 8x1x64:1x64x64", 90, "gemv", "several vectors share one matrix"),
        ("--dt=f16:s8:f16 --wtag=ab 4x64:64x64", 90, "gemm_weight_only", "do not lie along K"),
        ("--dt=f16:s8:f16 4097x64:64x64", 90, "gemm_weight_only", "up to 4096 rows"),
        ("--dt=f16:s8:f16 --dtag=ba 999x64:64x64", 90, "gemm_weight_only", "up to 320 rows"),
        ("--dt=f16:s8:f16 999x64:64x64", 80, "gemm_weight_only", "up to 192 rows"),
    ],
)
def test_an_implementation_says_why_it_declines(line, architecture, name, reason):
    lines = planned(line, architecture).explain().splitlines()
    assert any(f"cuda:{name}: declines" in each and reason in each for each in lines), lines


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(150))
def test_random_quantized_weights_match_the_reference(request, seed):
    rng = random.Random(seed)
    src, weights = rng.choice(["f16", "bf16"]), rng.choice(["u4", "s4", "s8", "u8", "f4_e2m1"])
    m, n = rng.choice([1, 3, 8, 9, 16, 30, 64, 70, 150]), rng.choice([20, 33, 136, 300])
    k, group = rng.choice([32 * rng.randint(1, 150), rng.randint(1, 999)]), 16 << rng.randrange(5)
    along_k = [f"wei:per_ocic:{{}}:{group}x1"] * 3
    scales = rng.choice(["wei:per_oc:{}", *along_k]).format(rng.choice(["f32", src]))
    zero_points = rng.choice(["", "wei:per_oc:{}", *along_k] if weights != "f4_e2m1" else [""])
    zero_points = zero_points.format(rng.choice(["u4", "u8", "s8", "s32"]))
    is_exact = not zero_points or (src == "f16" and "s32" not in zero_points)
    line = (
        f"--matmul --impl=weight_only --dt={src}:{weights}:f32 --attr-zero-points={zero_points}"
        f" --attr-fpmath={rng.choice([src, 'strict']) if is_exact else src}:true"
        f" --attr-scales={scales} --strides=:1x{k + -k % 32}: {m}x{k}:{k}x{n}"
    )
    check(request.getfixturevalue("small_gpu" if seed % 2 else "gpu"), line)


def test_batches_that_share_weights_are_rows_of_one_product():
    folded, flat = (planned(f"--dt=f32 {it}") for it in ("4x3x5x64:1x1x64x64", "60x64:64x64"))
    assert folded._plan.describe() == flat._plan.describe()


@pytest.mark.parametrize("depth", [4096, 2**24])
def test_splitting_k_needs_little_scratch(depth):
    plan = planned(f"--dt=bf16 256x{depth}:{depth}x256", 80)._plan
    assert "splits of K" in plan.describe()
    assert plan.scratch_size <= 16 << 20


@pytest.mark.parametrize("depth", [37, 38, 39])
@pytest.mark.parametrize("transposes", [False, True])
def test_a_copied_line_takes_nothing_from_the_next(small_gpu, depth, transposes):
    a, b = np.ones((70, depth), "f"), np.ones((depth, 68), "f")
    a[1::2] = np.inf
    arrays = {
        Arg.SRC: a,
        Arg.WEIGHTS: np.asfortranarray(b) if transposes else b,
        Arg.DST: np.zeros((70, 68), "f"),
    }
    src, weights, dst = (
        dnnl.MemoryDesc(it.shape, "f32", "ba" if it.flags.f_contiguous else "ab")
        for it in arrays.values()
    )
    pd = dnnl.Matmul.PrimitiveDesc(small_gpu, src, weights, None, dst)
    assert "realign_lines" in pd._plan.describe()
    args = {arg: dnnl.Memory(pd.arg_desc(arg), small_gpu) for arg in arrays}
    for arg, array in arrays.items():
        args[arg].copy_from(array)
    dnnl.Matmul(pd).execute(dnnl.Stream(small_gpu), args)
    expected = np.broadcast_to(a[:, :1] * depth, (70, 68))
    np.testing.assert_array_equal(args[Arg.DST].numpy(), expected)


@pytest.mark.parametrize("shape", ["30x1344:1344x588", "16x512:512x4096", "24x64:64x256"])
def test_one_wave_on_ordinary_cores_cannot_crowd_a_multiprocessor(shape):
    gpu, (kernel,) = TYPICAL_GPUS[90], planned(shape)._plan.kernels
    fitting = gpu.shared_bytes_per_sm // (kernel.shared_bytes + RESERVED_SHARED_BYTES)
    resident = min(fitting, kernel.bounds.min_blocks_per_sm)
    assert kernel.bounds.starts_early
    assert resident == -(-kernel.blocks // gpu.multiprocessors)


def test_a_narrow_factor_across_k_loads_slowly_enough_to_repay_a_split():
    assert "splits of K" in planned("--dt=bf16 2584x7360:7360x24")._plan.describe()


@pytest.mark.parametrize(("columns", "pitch"), [(21, 48), (7, 16), (37, 80), (65, 256)])
def test_a_copy_leaves_no_gaps_between_short_lines(columns, pitch):
    case = case_of(f"--matmul --impl=gemm_wgmma --dt=f16 256x200x952:256x952x{columns}")
    pd = case.primitive_desc(offline_gpu(90))
    (copy,) = pd._plan.kernels[0].temporaries
    assert copy.desc.size == 256 * 952 * pitch
