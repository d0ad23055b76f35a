"""Reduction and PReLU backward against the reference engine."""

import re

import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.core.layout import dims_text
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.runtime.engine import device_of
from dnnl.testing.checker import DyadicChecker
from dnnl.testing.comparer import Comparer
from dnnl.testing.options import algorithms
from dnnl.testing.values import Values, among
from tests.helpers import DTYPES

from ..conftest import GPU_OR_SWEEP, new_device, serving
from .compare import broadcasts, case_of, cases, check

TYPES = ",".join(DTYPES)
OTHER_TYPES = ",".join([*DTYPES][3:] + [*DTYPES][:3])
KEPT = broadcasts(6, 20, 37)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    list(
        cases(
            f"--reduction --alg={','.join(algorithms('reduction'))} --sdt=f32,s8 --p=2.5 --eps=0.5"
            " --impl=cuda:reduce 40001x4:1x4"
        )
    ),
)
def test_every_algorithm_split_across_blocks(small_gpu, case):
    ran = check(small_gpu, case)
    assert all("splits merged" in pd._plan.describe() for pd in ran)
    assert any("atomic" in pd.impl_info_str() for pd in ran) == (case["alg"] != "reduction_mul")


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    list(
        cases(
            "--reduction --alg=norm_lp_max,norm_lp_power_p_sum --p=1,2,3 --eps=4 --sdt=f64"
            " --ddt=f64 --impl=tiles 300x3:300x1",
            f"--reduction --sdt={TYPES} --ddt={OTHER_TYPES} --impl=tiles 90x7:90x1",
            f"--reduction --alg=min --sdt={TYPES} --ddt={TYPES} --impl=cuda:reduce 150001:1",
            f"--reduction --sdt=f16 --stag=abc,aBc8b --impl=cuda:reduce {KEPT}",
            "--reduction 2x3x2x2x2x3x2x2x3x3x2x2:2x1x2x1x2x1x2x1x3x1x2x1",
            "--reduction --ddt=f16 --dtag=aBc8b --attr-post-ops=sum:0.5:1+prelu:2+mul:s8:6:acb"
            "+linear:0.5:2+sum:-2 9001x3x4:1x3x4",
            "--reduction --alg=max,sum,mul,mean,norm_lp_sum --sdt=s8 --eps=4 5x0:5x1 0x5:0x1",
            f"--prelu --dir=BWD_DW --sdt=bf16:f32 --stag=abc,aBc8b --impl=ordered {KEPT}",
            *(
                f"--prelu --dir=BWD_DW --sdt={it}:f16:{it}:{it} --impl=ordered 70x32:1x32"
                for it in DTYPES
            ),
            "--prelu --dir=BWD_DW --sdt=f32:f16:bf16:f32:f32 --stag=abc:bac:acb:aBc16b"
            " --strides=::::0x0x0 5x24x31:5x24x1",
            "--prelu --dir=BWD_DW 0x7:1x7",
        )
    ),
)
def test_axes_layouts_types_and_attributes(small_gpu, case):
    check(small_gpu, case)


REALIGNED = [
    "--impl=reduce_ordered 37x5x401x3:1x5x1x3",
    "--impl=reduce_packs 9x3x137:9x1x137",
    "--impl=reduce_packs 7x1001:1x1001",
    "--impl=reduce_packs 3x5x2x131:1x5x1x131",
    "--impl=reduce_ordered 9x7x17x13x3:1x7x1x13x1",
]


@pytest.mark.parametrize(
    ("data_type", "options", "shift"),
    [
        pytest.param(data_type, options, shift, marks=GPU_OR_SWEEP * (number != turn or shift != 3))
        for turn, data_type in enumerate(["f16", "s8", "f32", "bf16", "u8"])
        for number, options in enumerate(REALIGNED)
        for shift in (0, 3, 6)
    ],
)
def test_steps_that_move_the_alignment_keep_whole_vectors(small_gpu, data_type, options, shift):
    """The host device also fails a load that passes the tensor's last byte."""
    line = f"--reduction --alg=sum --sdt={data_type} --ddt=f32 {options}"
    (pd,) = check(small_gpu, line, shifts={Arg.SRC: shift})
    assert "realigned" in pd._plan.describe()


@pytest.mark.parametrize(
    ("data_type", "extreme", "shapes"),
    [
        ("s8", -128, "90x211:90x1"),
        ("u8", 255, "700x48:1x48"),
        ("u8", 255, "2x40003:2x1"),  # whose totals pass 2^31
        pytest.param("s8", -128, "140003x2:1x2", marks=GPU_OR_SWEEP),
        pytest.param("u8", 255, "5x208:1x208", marks=GPU_OR_SWEEP),
    ],
)
def test_the_squares_of_bytes_are_summed_in_words(small_gpu, data_type, extreme, shapes):
    case = case_of(f"--reduction --alg=norm_lp_power_p_sum --p=2 --sdt={data_type} {shapes}")
    pd, rng = case.describe(small_gpu), np.random.default_rng(0)
    dims, kept = case.shapes
    src = np.where(rng.random(dims) < 0.9, extreme, rng.integers(0, 128, dims))
    args = Comparer(DyadicChecker(pd._problem), {Arg.SRC: src}).upload(pd)
    dnnl.Reduction(pd).execute(dnnl.Stream(small_gpu), args)
    exact = (src**2).sum(kept.index(1), keepdims=True)
    np.testing.assert_array_equal(args[Arg.DST].numpy(), exact.astype(np.float32))
    assert f"BYTE_SQUARES, {data_type}" in pd._plan.sources()[0]


def test_a_split_of_the_squares_of_bytes_fits_s32():
    """A partial takes a word of them in each step."""
    assert ReduceTuning().max_steps_per_split * 4 * 255**2 < 2**31


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ("632x13688:1x13688", "window of 32x64, .* unsplit"),
        ("768x3072:1x3072", "window of 64x32, .* unsplit"),
        ("28504x336:1x336", r" (\d\d) splits merged in order, (32|64) at a time"),
        ("768x292969:1x292969", r"on \d{4} x"),
    ],
)
def test_small_column_sums_spare_an_h100_the_levels_of_a_merge(shapes, expected):
    pd = case_of(f"--reduction --alg=sum --sdt=f16 --ddt=f16 {shapes}").describe(offline_gpu(90))
    assert re.search(expected, pd._plan.describe())


def test_the_tallest_column_tile():
    with serving(new_device(multiprocessors=8, tunings=())) as engine:
        (pd,) = check(engine, "--reduction --alg=sum --impl=cuda:reduce_ordered 300x88:1x88")
    assert re.search("window of 64x.* unsplit", pd._plan.describe())


def test_a_reduction_with_the_longest_chain(gpu):
    chain = "+".join(["add:f32:1", "prelu:1"] * 16)
    signs = {Arg.post_op(i) | Arg.WEIGHTS: Values(among(-1, 1)) for i in range(1, 32, 2)}
    check(gpu, f"--reduction --attr-post-ops={chain} --impl=plain 5x9:5x1", signs)


@pytest.mark.parametrize("algorithm", ["max", "min", "sum", "mean"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 1e-41])
def test_special_values_cross_blocks(small_gpu, algorithm, special):
    src = np.zeros((40001, 4))
    src[:, 0] = src[23456, 1] = special
    src[:, 2] = -special
    check(
        small_gpu, f"--reduction --alg={algorithm} --impl=cuda:reduce 40001x4:1x4", {Arg.SRC: src}
    )


@pytest.mark.parametrize(("algorithm", "bits"), [("sum", 47), ("max", 62), ("min", 62)])
def test_64_bit_integers_stay_exact(small_gpu, algorithm, bits):
    src = np.random.default_rng(0).integers(-(2**bits), 2**bits, (30001, 2)) | 1
    check(
        small_gpu, f"--reduction --alg={algorithm} --sdt=s64 --ddt=s64 30001x2:1x2", {Arg.SRC: src}
    )


WORD_LAYOUTS = [
    *(("ordered", (90, length), 1, 0) for length in (96, 211)),
    ("ordered", (70, 48), 0, 0),
    ("ordered", (99, 37), 0, 5),
    ("packs", (90, 48), 1, 0),
    ("packs", (5, 208), 0, 0),
]


@pytest.mark.parametrize(
    ("algorithm", "data_type", "impl", "dims", "axis", "shift"),
    [
        ("min", "s8", "ordered", (150, 83), 1, 3),
        ("sum", "u8", "ordered", (301, 37), 0, 0),
        ("max", "s8", "packs", (7, 208), 0, 0),
        *(
            pytest.param(algorithm, data_type, *layout, marks=GPU_OR_SWEEP)
            for algorithm in ("max", "min", "sum")
            for data_type in ("s8", "u8")
            for layout in WORD_LAYOUTS
        ),
    ],
)
def test_bytes_are_reduced_in_words(small_gpu, algorithm, data_type, impl, dims, axis, shift):
    """Each result has its own level and one peak each way, so no byte may be lost or stray."""
    rng, kept = np.random.default_rng(0), (*dims[:axis], 1, *dims[axis + 1 :])
    src = np.broadcast_to(rng.integers(3, 253, kept) - 128 * (data_type == "s8"), dims).copy()
    for peak in (-3, 3):
        src += peak * (np.indices(dims)[axis] == rng.integers(0, dims[axis], kept))
    line = f"--reduction --alg={algorithm} --sdt={data_type} --ddt=s32 --impl=reduce_{impl}"
    line += f" {dims_text(dims)}:{dims_text(kept)}"
    (pd,) = check(small_gpu, line, {Arg.SRC: src}, {Arg.SRC: shift})
    is_in_words = algorithm == "sum" or device_of(small_gpu).properties.architecture >= 90
    assert (f"BYTE_{algorithm.upper()}, {data_type}" in pd._plan.sources()[0]) == is_in_words


@pytest.mark.parametrize(
    ("option", "reason"),
    [("--alg=mul", "multiplication"), ("--attr-deterministic=true", "deterministic")],
)
def test_the_atomic_implementation_says_why_it_declines(gpu, option, reason):
    with pytest.raises(dnnl.UnimplementedError) as caught:
        case_of(f"--reduction {option} 9:1").describe(gpu, impl="cuda:reduce_atomic")
    assert reason in caught.value.reasons["cuda:reduce_atomic"]


def test_the_ordered_merge_gives_the_same_bits_in_any_order_of_blocks(small_gpu):
    case = case_of(
        "--reduction --alg=mean --attr-scratchpad=user --attr-deterministic=1 60001x3:1x3"
    )
    pd, results = case.describe(small_gpu), set()
    src = np.random.default_rng(0).normal(size=(60001, 3)).astype(np.float32)
    comparer = Comparer(DyadicChecker(pd._problem), {Arg.SRC: src})
    for _ in range(10):
        dnnl.Reduction(pd).execute(dnnl.Stream(small_gpu), args := comparer.upload(pd))
        results.add(args[Arg.DST].numpy().tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(args[Arg.DST].numpy()[0], src.mean(0, np.float64), atol=1e-7)


@pytest.mark.parametrize("source", [Arg.SRC, Arg.DIFF_DST])
def test_prelu_backward_in_place(small_gpu, source):
    in_place = {Arg.DIFF_SRC: source, Arg.DIFF_WEIGHTS: Arg.WEIGHTS}
    check(small_gpu, "--prelu --dir=BWD_DW --sdt=f16:f32 20x3x2001:1x3x1", None, 1, in_place)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("reduce_packs", "--sdt=f16 --ddt=f16 --stag=abc 40x5x89:40x1x89"),
        ("reduce_tiles", "--sdt=f16 --stag=abcd 32x4x3x2022:1x4x1x2022"),
    ],
)
def test_a_pin_takes_what_is_otherwise_left_to_a_faster_kernel(small_gpu, name, options):
    line = f"--reduction --alg=sum {options}"
    explained = case_of(line).primitive_desc(small_gpu).explain()
    assert f"cuda:{name}: declines: unless pinned" in explained
    (pd,) = check(small_gpu, line.replace("--alg", f"--impl={name} --alg"))
    assert pd.impl_info_str() == f"cuda:{name}"
