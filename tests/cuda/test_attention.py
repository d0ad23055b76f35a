"""The portable attention kernels, on each path through them."""

import pytest

from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver import compiler
from dnnl.engines.cuda.schedules.attention.tuning import AttentionTuning

from ..conftest import GPU_OR_SWEEP, new_device, serving
from .compare import case_of, check

SLOW = [pytest.mark.slow]


def dims(batch, heads, kv_heads, queries, keys, size, value_size=None):
    """benchdnn's problem."""
    kv = f"{batch}x{kv_heads}x"
    return f"{batch}x{heads}x{queries}x{size}:{kv}{size}x{keys}:{kv}{keys}x{value_size or size}"


def paths(marks, *rows):
    """Each row has the options, the sizes, and words of the plan."""
    lines = ((f"--sdpa --ktag=abdc {options} {dims(*sizes)}", it) for options, sizes, *it in rows)
    return [pytest.param(line, words, id=line, marks=marks) for line, words in lines]


DECODE, MMA, SIMT = "--impl=decode --dt=bf16", "--impl=attention_mma", "--impl=simt"
BACKWARD, END = f"{SIMT} --dir=BWD_D", "--causal=bottom_right"
GRADIENTS = "--impl=backward_mma --dir=BWD_D --dt=bf16"
PATHS = [
    *paths(
        [],
        (f"{DECODE} --dir=FWD_D", (2, 8, 2, 1, 70, 32), "16 queries"),
        (DECODE, (1, 4, 1, 1, 1500, 32), "4 splits"),
        (f"{DECODE} {END}", (1, 3, 1, 5, 600, 24), "2 splits"),
        (f"{DECODE} {END}", (1, 1, 1, 9, 4, 32)),
        (f"{DECODE} --ktag=adbc --vtag=acbd", (2, 4, 2, 1, 130, 32)),
    ),
    *paths(
        SLOW,
        (f"{DECODE} --mask=buffer --mdt=u8", (1, 2, 1, 2, 530, 64), "2 splits"),
        (f"{DECODE} {END}", (1, 4, 1, 7, 600, 128), "32 queries", "2 splits"),
        (f"{DECODE} --dir=FWD_D", (1, 40, 1, 1, 1000, 16), "64 queries", "3 splits"),
        (DECODE, (1, 2, 1, 1, 70, 320, 288), "on 2 x"),
        (f"{MMA} --dt=f16 --causal=top_left", (1, 2, 1, 150, 140, 32), "128 queries"),
        (f"{MMA} --dt=bf16 --mask=buffer_2d --dir=FWD_D", (2, 1, 1, 70, 90, 80, 20), "64 queries"),
        (f"{SIMT} --dir=FWD_D {END}", (1, 4, 2, 50, 131, 72, 140), "64 queries"),
        (f"{SIMT} --mask=buffer_1d", (1, 2, 1, 1, 5000, 8), "8 queries", "splits"),
        (f"{SIMT} --dt=f64 --dir=FWD_D --scale=-0.5", (1, 1, 1, 40, 70, 6), "f64"),
        (f"{GRADIENTS} {END}", (1, 4, 2, 70, 131, 24, 40)),
        (f"{GRADIENTS} {END}", (1, 1, 1, 140, 66, 24, 40)),
        (f"{GRADIENTS} --mask=buffer --diff-mdt=bf16 {END}", (1, 2, 1, 40, 90, 16)),
        (f"{BACKWARD} {END}", (1, 4, 2, 70, 131, 72, 140)),
        (f"{BACKWARD} {END}", (1, 1, 1, 140, 66, 72, 140)),
        (f"{BACKWARD} --mask=buffer_2d --diff-mdt=f32", (2, 2, 1, 9, 70, 8), "then reduce"),
    ),
    *paths(
        GPU_OR_SWEEP,
        (f"{MMA} --dt=f16:f16:f16:f32 --ktag=abx --dtag=abdc", (1, 2, 2, 33, 67, 12), "then"),
        ("--dt=f32:f16:bf16:f16 --qtag=aBcd4b --dtag=abCd8c", (1, 2, 1, 20, 9, 5), "then"),
        (f"{BACKWARD} --dt=bf16 --mask=buffer --diff-mdt=f32 {END}", (1, 2, 1, 9, 70, 8)),
        (f"{GRADIENTS} --dt=f16 --mask=buffer_1d --mdt=u8", (1, 2, 1, 40, 70, 300, 100), "on 6 x"),
        (f"{BACKWARD} --dt=f64", (1, 2, 1, 40, 70, 70)),
    ),
]


@pytest.mark.parametrize(("line", "words"), PATHS)
def test_a_path_matches_the_reference(small_gpu, line, words):
    plan = check(small_gpu, line)[0]._plan.describe()
    assert [word for word in words if word not in plan] == [], plan


@pytest.mark.slow
def test_splits_that_are_joined_in_three_levels_with_one_left_over():
    with serving(new_device(tunings=(AttentionTuning(fan_in=3),))) as gpu:
        line = f"--sdpa --ktag=abdc {DECODE} --dir=FWD_D {dims(1, 3, 1, 1, 2560, 32)}"
        assert "10 splits" in check(gpu, line)[0]._plan.describe()


@pytest.mark.parametrize(("batch", "splits"), [(1, 32), (9, 7), (32, 1), (35, 3), (500, 1)])
def test_splits_of_a_long_cache_fill_whole_waves(batch, splits):
    case = case_of(f"--sdpa --ktag=abdc {DECODE} {dims(batch, 32, 8, 1, 8192, 128)}")
    assert case.describe(offline_gpu(90))._plan.kernels[0].blocks == batch * 8 * splits


@pytest.mark.parametrize("architecture", [75, 80, 86, 90, 120])
def test_every_head_size_fits_every_gpu(architecture):
    gpu = offline_gpu(architecture)
    room = case_of(f"--sdpa {dims(*[1] * 6)}").describe(gpu)._plan._device.properties
    for options in ("--dt=f16", "--dt=f64", "--dt=f64 --dir=BWD_D"):
        for queries, size in ((1, 64), (1, 256), (1, 512), (9000, 128), (9000, 256), (9000, 512)):
            pd = case_of(f"--sdpa {options} {dims(4, 4, 4, queries, 900, size)}").describe(gpu)
            assert max(each.shared_bytes for each in pd._plan.kernels) <= room.max_shared_bytes
            is_simt = "f64" in options or architecture == 75
            assert ("simt" in pd.impl_info_str()) == is_simt, pd.explain()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "queries", "architecture"),
    [
        (DECODE, 1, 120),
        (f"{MMA} --dt=f16 --mask=buffer", 64, 80),
        (SIMT, 1, 75),
        (BACKWARD, 9, 75),
        (GRADIENTS, 9, 80),
    ],
)
def test_a_kernel_compiles_without_a_warning(options, queries, architecture):
    case = case_of(f"--sdpa --ktag=abdc {options} {dims(1, 1, 1, queries, 64, 64)}")
    source = case.primitive_desc(offline_gpu(architecture))._plan.sources()[-1]
    assert not compiler.compile_source(source, architecture)[1].strip("\0\n ")
