"""Tiles in shared memory: how transposes find their elements, and how strided rows are shared."""

import random
import re
from math import prod

import pytest

from dnnl.engines.cuda.diagnostics import kernel_sources, offline_gpu
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning

from ..conftest import new_device, serving
from .compare import case_of, check

BYTES = "--reorder --sdt=u8 --ddt=u8 --impl=tiled_map"
HALVES = "--softmax --sdt=f16 --ddt=f16 --impl=rows_on_chip"
TRANSPOSES = {
    f"{BYTES} --dtag=ecdba 47x5x5x3x40": "HoistedIndexer<true",
    f"{BYTES} --stag=dbca --dtag=dcba 5x16x3x700": "HoistedIndexer<false",
    f"{BYTES} --dtag=ba --strides=-4096x1: 35x4096": "HoistedIndexer<false",
    f"{BYTES} --dtag=bac 13x5x197": "SplitIndexer<1",
    f"{BYTES} --stag=cabd --dtag=bdac 3x5x100x128": "SplitIndexer<4",
    f"{BYTES} --dtag=ba 401x128": "Swizzle<124>",
}


@pytest.mark.parametrize("shift", [0, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("line", TRANSPOSES)
def test_each_way_to_find_a_transposes_elements(small_gpu, line, shift):
    (pd,) = check(small_gpu, line, shifts=shift)
    assert TRANSPOSES[line] in kernel_sources(pd)[0]


@pytest.mark.parametrize("shift", [0, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("options", "is_flattened"),
    [
        ("--strides=900x70x1:1x53x583", True),  # whose gaps are NaN
        ("--strides=67x0x1:1x53x583", True),
        ("--strides=737x-67x1:1x53x583", False),
        ("--strides=1474x134x2:1x53x583", False),
        ("--strides=737x67x1:1x55x605", False),
    ],
)
def test_odd_rows_are_flattened_if_they_adjoin_and_the_input_ascends(
    small_gpu, options, is_flattened, shift
):
    line = f"--reorder --sdt=f16 --ddt=f16 --impl=tiled_map {options} 53x11x67"
    (pd,) = check(small_gpu, line, shifts=shift)
    assert ("flattened" in pd._plan.describe()) == is_flattened


@pytest.mark.parametrize("shift", [0, 3])
def test_a_realigned_tile_swizzles_words_as_it_is_stored(small_gpu, shift):
    (pd,) = check(small_gpu, f"{BYTES} --dtag=cba 47x21x127", shifts=shift)
    assert re.search(r"= Swizzle<124>.*= RealignedTileCopy", kernel_sources(pd)[0], re.DOTALL)


def test_a_realigned_tile_may_start_before_the_tensor():
    """Its halo lies on the input's inner axis."""
    tuning = TransposeTuning(
        min_stored_row_bytes=16384, min_run_beside_rows=80, flattened_runs=(64,), min_fullness=0
    )
    with serving(new_device(tunings=(tuning,))) as engine:
        line = "--reorder --sdt=f64 --ddt=f64 --impl=tiled_map --stag=adcb --dtag=abcd 3x17x2x67"
        (pd,) = check(engine, line)
    assert re.search("9x134 with a halo.*flattened", pd._plan.describe())


@pytest.mark.parametrize("shift", [0, 5])
@pytest.mark.parametrize("in_place", ["false", "true"])
def test_a_halo_of_strided_rows_is_stored_once(small_gpu, in_place, shift):
    """In place, a block that runs later finds its neighbour's results in its halo."""
    (pd,) = check(small_gpu, f"{HALVES} --inplace={in_place} 2x150x361", shifts=shift)
    assert "on 8 x 256 threads (2 threads a row, 128 rows a tile" in pd.explain()


def test_a_norm_in_place_keeps_no_statistics_of_its_halo(small_gpu):
    (pd,) = check(small_gpu, "--lnorm --impl=rows_on_chip --inplace=true --tag=acb 2x185x140")
    assert "on 8 x 256 threads (4 threads a row, 64 rows a tile" in pd.explain()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{HALVES} 100000x12x7", r"short_rows.*1 threads a row, 511 rows"),
        # These planes start in two banks only.
        (f"{HALVES} 100000x32x7", r"short_rows.*2 threads a row"),
        ("--softmax 100x81x1024", "short_rows"),
        ("--softmax 100x10x1024", "rows side by side"),
        ("--softmax 100000x8x4", "4 threads a row.*4 rows side by side"),
        ("--softmax --sdt=f16 --ddt=f16 20x4096x1369", "faster to read twice"),
        ("--softmax --dir=BWD_D 47x4096x196", "rows_on_chip: chosen.*1024 threads"),
        (f"{BYTES} --dtag=acb 4096x225x244", "tiles of 128x225"),
        # Seven blocks would fit, and leave L1 no room.
        (f"{BYTES} --dtag=ecdba 49x5x24x197x197", "flattened.* 32384 bytes shared"),
        (f"{BYTES} --stag=dcba --dtag=bcad 2x459184x5x49", "tiles of 64x5x2x49"),
        (f"{BYTES} --stag=cbfdae --dtag=feacdb 17x225x5x56x100x2", "100x2x152 .*flattened"),
        ("--reorder --sdt=s8 --stag=afebdc --dtag=decfab 53x2x2x32x67x197", "flattened"),
        ("--reduction 7x40000x784:1x40000x1", r"\(64 threads an output"),
        ("--reduction 7x400x784:1x400x1", r"\(256 threads an output"),
        ("--reorder --sdt=u8 --ddt=u8 --dtag=bac 64x1000x197", "end inside the output's vectors"),
        ("--reorder --sdt=u8 --ddt=u8 --dtag=bac 64x10x197", "vector_map: chosen"),
    ],
)
def test_the_plan_for_an_h100(line, expected):
    assert re.search(expected, case_of(line).describe(offline_gpu(90)).explain())


def random_dims(draw, rank, count):
    while True:
        dims = draw.choices([2, 3, 4, 5, 7, 12, 16, 24, 49, 67, 100, 128, 197, 256], k=rank)
        if count // 4 <= prod(dims) <= count:
            return "x".join(map(str, dims))


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(200))
def test_a_random_transpose(small_gpu, seed):
    draw = random.Random(seed)
    rank = draw.randint(2, 5)
    src, dst = ("".join(draw.sample("abcde"[:rank], rank)) for _ in range(2))
    types = draw.choice([("u8", "u8"), ("u8", "u8"), ("u8", "f16"), ("f16", "f16"), ("f32", "s8")])
    line = "--reorder --sdt={} --ddt={} --impl=tiled_map".format(*types)
    dims = random_dims(draw, rank, 250_000 if rank > 2 else 65_536)
    check(small_gpu, f"{line} --stag={src} --dtag={dst} {dims}", shifts=draw.choice([0, 0, 1, 6]))


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(60))
def test_a_random_softmax_down_planes(small_gpu, seed):
    draw = random.Random(seed)
    kind = draw.choice(["f32", "f16", "bf16"])
    options = f"--dir={draw.choice(['FWD_I', 'BWD_D'])} --inplace={draw.choice(['true', 'false'])}"
    dims = random_dims(draw, 3, 200_000) + draw.choice(["", "x3"])
    check(small_gpu, f"--softmax --sdt={kind} --ddt={kind} {options} {dims}", shifts=seed % 3)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(40))
def test_a_random_norm_down_planes(small_gpu, seed):
    draw = random.Random(seed)
    options = f"--dir={draw.choice(['FWD_D', 'BWD_D'])} --inplace={draw.choice(['true', 'false'])}"
    options += f" --dt={draw.choice(['f32', 'bf16'])} --flags={draw.choice(['', 'CH'])}"
    check(
        small_gpu, f"--lnorm --tag=acb {options} {random_dims(draw, 3, 150_000)}", shifts=seed % 3
    )
