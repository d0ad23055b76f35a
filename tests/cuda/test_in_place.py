"""gemm_mma on factors as they are stored, whose lines may start anywhere."""

import itertools
import random

import attrs
import pytest

from dnnl import Arg
from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.schedules.gemm.in_place_tuning import InPlaceTuning
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix
from dnnl.engines.cuda.schedules.gemm.mma import gemm_mma
from dnnl.runtime.engine import device_of

from ..conftest import GPU_OR_SWEEP, new_device, serving
from .compare import case_of, check
from .test_gemm import planned

TUNING = InPlaceTuning()
SHAPES = {
    "bf16": (*TUNING.shapes, *TUNING.short_shapes),
    "f32": (*TUNING.f32_shapes, *TUNING.f32_short_shapes),
    "f64": TUNING.f64_shapes,
}


def check_in_place(options, shape=None, **changes):
    """On a GPU that takes every copy for slow, and has only this shape if one is given."""
    tuning = InPlaceTuning(copy_cycles=1 << 40, join_cycles=0)
    if shape:
        shape = shape._replace(min_columns=1, max_columns=1000)
        lists = dict.fromkeys(["f64_shapes", "short_shapes", "f32_short_shapes"], (shape,))
        tuning = attrs.evolve(tuning, **lists, max_short_bytes=1 << 20)
    device = new_device(name="H100", multiprocessors=4, tunings=(tuning,))
    in_f64 = options.startswith(("--dt=f32 ", "--dt=f64 "))
    if in_f64 and not device.properties.has_fast_dmma:
        pytest.skip("needs sm_90")
    with serving(device) as engine:
        name = "gemm_dmma" if in_f64 else "gemm_mma"
        (pd,) = check(engine, f"--matmul --impl={name} {options}", **changes)
    assert pd._plan.describe().startswith("gemm_mma")
    return pd._plan.describe()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        # What lies between the lines is NaN.
        ("--dt=bf16 --strides=:1x333: --attr-post-ops=relu 9x323:323x259", "start on 2 bytes"),
        ("--dt=bf16 --strides=334x1:23x1: 259x323:323x21", "start on 2 bytes"),
        ("--dt=f64 --strides=1x31:1x333: 30x331:331x10", "splits of K"),
        *(
            pytest.param(*each, marks=GPU_OR_SWEEP)
            for each in [
                ("--dt=bf16 --wtag=ab 9x328:328x258", "start on 2 bytes"),
                ("--dt=f16 --wtag=ba 60x2114:2114x130", "start on 4 bytes"),
                ("--dt=f16:f16:f32 --stag=ba 259x136:136x20", "start on 2 bytes"),
                ("--dt=bf16 --wtag=acb 3x5x67:3x67x129", "start on 2 bytes"),
                ("--dt=f16 --wtag=ba 1x331:331x130", "start on 2 bytes"),
                ("--dt=f16 --dtag=ba 700x42:42x100", "start on 2 bytes"),
                ("--dt=f16 --bia-dt=f16 300x24:24x136", "x16, 4 stages"),
                ("--dt=f16 --strides=3x1:1x9: 300x1:1x136", "x16, 4 stages"),
                ("--dt=f32 --strides=1x9:1x300: 1x300:300x70", "start on 4 bytes"),
                ("--dt=f16 --strides=1x9:1x304: 1x300:300x70", "start on 2 bytes"),
                ("--dt=u8:s8:s32 --wtag=ba 140x300:300x40", "start on 4 bytes"),
                ("--dt=s8:s8:s32 --wtag=ba 140x44:44x13", "x32, 4 stages"),
                ("--attr-fpmath=tf32 --stag=ba 141x67:67x43", "start on 4 bytes"),
                ("--attr-fpmath=tf32 --stag=ba 141x11:11x13", "x8, 4 stages"),
                ("--dt=f32 --stag=ba --attr-post-ops=add:f32:3 141x67:67x43", "start on 4 bytes"),
                ("--dt=f32 --wtag=acb 3x150x12:3x12x20", "x8, 4 stages"),
                ("--dt=f64 --wtag=ba 40x700:700x50", "splits of K"),
            ]
        ),
    ],
)
def test_a_path_matches_the_reference(options, words):
    assert words in check_in_place(options)


@pytest.mark.parametrize(
    ("data_type", "shape"),
    [pytest.param(name, it, marks=GPU_OR_SWEEP) for name, own in SHAPES.items() for it in own],
)
@pytest.mark.parametrize("tag", ["abc", "acb"])
@pytest.mark.parametrize("more", [3, 6, 8])
def test_each_shape_takes_factors_that_lie_either_way(data_type, shape, tag, more):
    depth = shape.step_bytes // ITEM_SIZES[data_type]
    m, n, k = shape.rows + more, shape.columns + more, 5 * depth + more
    options = f"--dt={data_type} --stag={tag} --wtag={tag} 2x{m}x{k}:2x{k}x{n}"
    note = check_in_place(options, shape)
    assert f"tiles of {shape.rows}x{shape.columns}x{depth}" in note


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(150))
def test_a_random_problem_matches_the_reference(seed):
    rng = random.Random(seed)
    few, many, k = (round(2 ** rng.uniform(1, top)) for top in (7, 9, 9.7))
    pitch = 8 * rng.randint(113, 120) + rng.randint(1, 7)
    strides = rng.choice([f"{pitch}x1", f"1x{pitch}"])
    options = f"{strides}:: {many}x{k}:{k}x{few}", f":{strides}: {few}x{k}:{k}x{many}"
    types = rng.choice(["f16", "bf16:bf16:f32", "f32", "f64"])
    check_in_place(f"--dt={types} --strides={rng.choice(options)}", shifts=rng.choice([0, 0, 1]))


@pytest.mark.parametrize(("shift", "words"), [(1, "start on 2 bytes"), (2, "start on 4 bytes")])
def test_a_matrix_may_start_inside_a_vector(small_gpu, shift, words):
    line = "--matmul --impl=gemm_mma --dt=bf16 --wtag=ba 9x72:72x256"
    (pd,) = check(small_gpu, line, shifts={Arg.WEIGHTS: shift})
    fusion, gpu = pd._plan._fusion, device_of(small_gpu).properties
    (kernel,) = gemm_mma(fusion, gpu, {fusion.inputs[1]: 2 * shift})
    assert words in kernel.note


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(
    ("options", "is_copied"),
    [
        ("--dt=bf16 2x768:768x50257", False),
        ("--dt=bf16 64x768:768x50257", False),
        ("--dt=bf16 257x768:768x50257", True),
        ("--dt=bf16 100000x300:300x64", False),
        ("--dt=bf16 100000x300:300x1024", True),
        ("--dt=bf16 256x32x1649:256x1649x24", False),
        ("--dt=bf16 32x472x4218:32x4218x88", False),
    ],
)
def test_only_many_uses_repay_a_copy(architecture, options, is_copied):
    pd = planned(f"--wtag=abx {options}", architecture)
    assert ("realign_lines" in pd._plan.describe()) == is_copied


@pytest.mark.parametrize(("rows", "is_copied"), [(16, False), (4095, True)])
def test_a_large_product_of_f32_copies_its_misaligned_factors(rows, is_copied):
    assert ("realign_lines" in planned(f"{rows}x4095:4095x4095")._plan.describe()) == is_copied


@pytest.mark.parametrize(
    ("name", "sizes", "reason"),
    [
        ("gemm_wgmma", "64x768:768x50257", "which needs no copy of misaligned factors"),
        ("gemm_wgmma", "256x5863x8:256x8x8", "which has smaller tiles"),
        ("gemm_wgmma", "256x264x16:256x16x3592", "which has smaller tiles"),
        ("gemv", "1x768:768x50257", "a matrix with misaligned lines"),
        ("gemv", "--strides=:4096x1: 1x4096:4096x4095", "a matrix with misaligned lines"),
    ],
)
def test_what_gives_way_to_it_says_why_and_can_be_pinned(name, sizes, reason):
    pd = planned(options := f"--dt=bf16 --wtag=abx {sizes}")
    assert pd.impl_info_str() == "cuda:gemm_mma"
    pinned = case_of(f"--matmul --impl={name} {options}").primitive_desc(offline_gpu(90))
    assert pinned.impl_info_str() == f"cuda:{name}"
    assert any(name in line and reason in line for line in pd.explain().splitlines())


@pytest.mark.parametrize(
    ("strides", "name"),
    [("1x1:1x4096:", "gemv"), ("1x9:3376x1:", "gemv"), ("1x9:1x4096:", "gemm_dmma")],
)
def test_gemv_does_not_gather_a_vector_for_each_result(strides, name):
    assert planned(f"--strides={strides} 1x4096:4096x3376").impl_info_str() == f"cuda:{name}"


@pytest.mark.parametrize(
    ("types", "mirrored"), [("bf16", "bf16"), ("f32", "f32"), ("s8:u8:s32", "u8:s8:s32")]
)
def test_a_column_major_dst_is_planned_as_its_transpose(types, mirrored):
    own = planned(f"--dt={types} --stag=ab --wtag=ba --dtag=ba 64x300:300x100000")
    other = planned(f"--dt={mirrored} --stag=ab --wtag=ba --dtag=ab 100000x300:300x64")
    assert own._plan.describe() == other._plan.describe()
    assert own._plan.describe().startswith("gemm_mma")


@pytest.mark.parametrize(
    ("sizes", "name"),
    [
        ("256x11x16:256x16x1458", "gemm_mma"),
        ("256x11x64:256x64x1458", "gemm_mma"),
        ("256x11x64:256x64x1456", "gemm_wgmma"),
        ("256x11x512:256x512x1458", "gemm_wgmma"),
    ],
)
def test_a_batch_of_few_misaligned_rows_takes_mma(sizes, name):
    assert planned(f"--dt=bf16 --wtag=acb {sizes}").impl_info_str() == f"cuda:{name}"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--dt=f32 --wtag=ba 9132x16:16x128", [False, True]),  # a small factor, by a short K
        ("--dt=f32 --wtag=ba 9132x128:128x128", [False, False]),
        ("--dt=bf16 8x3488:3488x11081", [False, True]),  # misaligned lines
        ("--dt=f16 32x40x320:32x320x13557", [False, False]),  # whose stages crowd L1 out
    ],
)
def test_which_factors_pass_through_l1(options, expected, monkeypatch):
    seen, to_struct = [], Matrix.to_struct
    monkeypatch.setattr(Matrix, "to_struct", lambda it: seen.append(it.via_l1) or to_struct(it))
    case_of(f"--matmul {options}").describe(offline_gpu(90))
    assert seen[-2:] == expected


def test_a_gpu_without_cp_async_keeps_a_misaligned_matrix_for_gemv():
    assert planned("--dt=f16 --wtag=ab 1x768:768x50257", 75).impl_info_str() == "cuda:gemv"


@pytest.mark.parametrize("data_type", ["bf16", pytest.param("f32", marks=pytest.mark.slow)])
def test_rows_need_few_kernels_whatever_the_other_sizes(data_type):
    for n, k, tag in itertools.product((24, 101, 776, 4099), (7, 770), ("ab", "ba")):
        rows = 1, 9, 20, 50, 100, 200, 400, 1000, 4096
        plans = (planned(f"--dt={data_type} --wtag={tag} {m}x{k}:{k}x{n}")._plan for m in rows)
        assert len({spec for plan in plans for spec in plan.specs()}) <= 6, (n, k, tag)
