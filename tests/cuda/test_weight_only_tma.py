"""cuda:gemm_weight_only with many rows on sm_90, where it runs on gemm_wgmma's mainloop."""

import random
import re

import attrs
import numpy as np
import pytest

import dnnl
from dnnl.engines.cuda.driver import compiler
from dnnl.engines.cuda.schedules.gemm.tuning import WeightOnlyTmaTuning

from ..conftest import GPU_OR_SWEEP, new_device, serving
from ..host_device import SMALL_GPU, FaultyDevice
from .compare import check
from .test_gemm import planned

SHAPES = {each.rows: each for each in WeightOnlyTmaTuning().shapes}


def small(rows, splits=1, multiprocessors=3, in_cluster=False):
    """Few multiprocessors, so that a small problem gives each several tiles of so many rows."""
    shape = SHAPES[rows]._replace(min_memory_join_depth=10**6 * in_cluster)
    tuning = WeightOnlyTmaTuning(shapes=(shape,), splits=(splits,))
    tuning = attrs.evolve(tuning, min_split_depth=0) if splits > 1 else tuning
    return {"multiprocessors": multiprocessors, "tunings": (tuning,)}


def check_on(device, options, *words):
    if device.properties.architecture != 90:
        pytest.skip("needs sm_90a")
    with serving(device) as engine:
        (pd,) = check(engine, f"--matmul --impl=weight_only {options}")
    plan = pd._plan.describe()
    assert all(word in plan for word in ("gemm_weight_only_tma", *words)), plan


def in_groups(types, scales, group, zero_points=None):
    options = f"--dt={types} --attr-fpmath={types.split(':')[0]}:true"
    options += f" --attr-scales=wei:per_ocic:{scales}:{group}x1"
    return options + f" --attr-zero-points=wei:per_ocic:{zero_points}:{group}x1" * bool(zero_points)


U4 = in_groups("bf16:u4:bf16", "bf16", 128, "u8")
BYTES = "--dt=f16:s8:f16 --attr-fpmath=f16:true --attr-scales=wei:per_oc"
# Each has ragged edges, and most have tiles that go round the ring more than once.
LONG = f"{U4} 300x640:640x200"
PATHS = [
    (256, LONG, "256x128x64"),
    (64, f"{in_groups('f16:s8:f32', 'f32', 16)} 70x400:400x183", "in patches"),
    *(
        pytest.param(*each, marks=GPU_OR_SWEEP)
        for each in [
            (128, f"{U4} --bia-dt=f32 --attr-post-ops=gelu_erf 200x1152:1152x136", "128x128x128"),
            (192, "--dt=bf16:f8_e4m3:bf16 --attr-post-ops=add:bf16:3 300x400:400x184", "f8_e4m3"),
            (128, f"{BYTES} --attr-post-ops=sum 130x400:400x136", "3 stages"),
            (256, f"{BYTES} --attr-post-ops=mul:f16:1 260x144:144x131", "in fragments"),
            (
                64,
                f"{in_groups('f16:s4:f16', 'f16', 32, 's32')} --strides=:1x192: 70x171:171x40",
                "",
            ),
            (192, f"{in_groups('bf16:f4_e2m1:f32', 'e8m0', 32)} 200x352:352x130", "f4_e2m1"),
            (128, f"{in_groups('f16:u8:f16', 'f16', 64, 'u8')} 3x70x256:3x256x72", "f16 by u8"),
            (128, f"{U4} --stag=ba 130x256:256x72", "then gemm_weight_only_tma"),
        ]
    ),
]


@pytest.mark.parametrize(("rows", "options", "words"), PATHS)
def test_a_path_matches_the_reference(rows, options, words):
    check_on(new_device(**small(rows)), options, f"tiles of {rows}x", words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "splits", "sizes"),
    [(64, 8, "20x1024:1024x72"), (128, 3, "130x768:768x136"), (256, 2, "200x256:256x900")],
)
def test_splits_of_k_may_take_several_waves(rows, splits, sizes):
    device = new_device(**small(rows, splits, multiprocessors=6))
    check_on(device, f"{U4} {sizes}", f"{splits} splits")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (128, f"{U4} 100x384:384x40"),
        (192, f"{BYTES} --attr-post-ops=add:f16:3 200x336:336x264"),
        (256, f"{U4} --bia-dt=f32 250x640:640x650"),
    ],
)
def test_two_splits_join_in_a_cluster(rows, options):
    check_on(new_device(**small(rows, 2, 4, in_cluster=True)), options, "merged in a cluster")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(100))
def test_a_random_problem_matches_the_reference(seed):
    rng = random.Random(seed)
    src, weights = rng.choice(["f16", "bf16"]), rng.choice(["u4", "s4", "s8", "u8", "f4_e2m1"])
    m, n = rng.randint(17, 600), rng.choice([1, 8]) * rng.randint(2, 50)
    k = rng.choice([1, 32]) * rng.randint(2, 40)
    zero_points = None if weights == "f4_e2m1" else rng.choice([None, "u4", "u8", "s8", "s32"])
    if weights in ("s8", "u8") and zero_points:  # or 16 bits might not hold the difference
        zero_points = weights
    elif zero_points == "s32":
        zero_points = "s4"
    types = f"{src}:{weights}:{rng.choice([src, 'f32'])}"
    options = in_groups(types, rng.choice(["f32", src]), 16 << rng.randrange(5), zero_points)
    post_ops = rng.choice(["relu", "sum", f"add:{src}:3+mul:f32:2", "add:f32:1"])
    options += f" --attr-post-ops={post_ops} --strides=:1x{k + -k % 32}: {m}x{k}:{k}x{n}"
    tuned = small(rng.choice([*SHAPES]), rng.choice([1, 2, 8]), rng.choice([3, 14]), seed % 2)
    check_on(new_device(**tuned), options)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("wgmma_wait<1>();  // for the last", "// for the last"),
        *(
            pytest.param(*each, marks=pytest.mark.sweep)
            for each in [
                ("1 + HAS_COEFFICIENTS * WARP", "1"),
                ("            ring.wait_until_empty();", ""),
                ("turn % 2;\n            named_barrier(barrier, WARPGROUP);", "turn % 2;"),
            ]
        ),
    ],
)
def test_a_missing_wait_fails_on_the_host_device(line, fault):
    device = FaultyDevice(line, fault, attrs.evolve(SMALL_GPU, **small(256)))
    with pytest.raises((AssertionError, dnnl.DeviceError), match=r"weight_only_tma: |got"):
        check_on(device, LONG)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        (f"{U4} 1024x4096:4096x4096", 256),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                (f"{U4} 64x8192:8192x28672", 64),
                (f"{U4} 256x4096:4096x4096", 128),
                (f"{in_groups('f16:s8:f16', 'f32', 32)} 192x4096:4096x14336", 192),
            ]
        ),
    ],
)
def test_an_h100s_kernel_keeps_its_sums_in_registers_and_its_wgmmas_in_flight(options, rows):
    plan = planned(options)._plan
    assert f"tiles of {rows}x" in plan.describe()
    (source,) = plan.sources()
    _, log = compiler.compile_source(source, 90, "--ptxas-options=-v")
    assert not re.search(r"warning|\(C75\d\d\)", log)
    assert " 0 bytes stack frame" in log
    assert "Used 168 registers" in log  # with fewer, setmaxnreg would wait for ever


def test_a_prompt_needs_no_decompressed_copy_of_the_weights():
    assert planned(f"{U4} 4096x8192:8192x28672")._plan.scratch_size < 8192 * 28672 // 4


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [33, 128, 192, 250, 1000, 4096])
def test_a_full_gpu_gives_the_exact_product_each_time(rows):
    cupy, rng = pytest.importorskip("cupy"), np.random.default_rng(rows)
    a = rng.integers(-3, 4, (rows, 8192), "i1").astype("f")
    b = rng.integers(-7, 8, (8192, 4096), "i1")
    b[::128] = 7  # which gives every group the scale 1
    x, product = cupy.asarray(a.astype("e")), a @ b.astype("f")
    weights = dnnl.ops.quantize(cupy.asarray(b.astype("e")), "s4", axis=0, group=128)
    for _ in range(3):
        assert np.array_equal(dnnl.ops.matmul(x, weights, dtype="f32").get(), product)
