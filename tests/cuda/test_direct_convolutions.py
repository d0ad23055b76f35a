"""What is particular to the depthwise and small-group kernels. Their paths are in paths.py."""

import random

import numpy as np
import pytest

from dnnl import Arg
from dnnl.engines.cuda.diagnostics import offline_gpu

from ..conftest import new_device, serving
from ..helpers import run
from ..host_device import FaultyDevice
from .compare import case_of, check
from .raw import launch, source_of

LAST = "--stag=axb --dtag=axb"


def planned(line, architecture=90):
    return case_of(f"--conv {line}").describe(offline_gpu(architecture))


def spread_of_an_infinity(engine, impl, group, taps):
    """The results of ones, and what they should be, where one element of src is infinite."""
    line = f"--dir=FWD_D --dt=f16 {LAST} g{16 // group}mb2_ic16oc16_ih9kh{taps}ph{taps // 2}"
    pd = case_of(f"--conv {line}").describe(engine)
    assert pd.impl_info_str() == f"cuda:{impl}"
    src = np.ones(pd.src_desc().dims)
    src[1, 5, 2, 1] = np.inf
    got = run(engine, pd, {Arg.SRC: src, Arg.WEIGHTS: np.ones(pd.weights_desc().dims)})
    padded = np.pad(src, [(0, 0), (0, 0), *[(taps // 2, taps // 2)] * 2])
    sums = np.lib.stride_tricks.sliding_window_view(padded, (taps, taps), (2, 3)).sum((4, 5))
    return got, sums.reshape(2, -1, group, 9, 9).sum(2).repeat(group, 1)


@pytest.mark.parametrize(
    ("impl", "group", "taps"),
    [("conv_grouped", 4, 3), pytest.param("conv_banded", 1, 5, marks=pytest.mark.slow)],
)
def test_an_infinity_reaches_only_its_own_group_and_windows(gpu, impl, group, taps):
    np.testing.assert_array_equal(*spread_of_an_infinity(gpu, impl, group, taps))


@pytest.mark.slow
def test_an_infinity_would_leak_if_no_sum_were_doubted():
    with serving(FaultyDevice("return total != total;", "return false;")) as engine:
        got, _ = spread_of_an_infinity(engine, "conv_grouped", 4, 3)
    assert np.isnan(got[1, :4]).any()


def test_a_conditional_load_gives_its_bytes_or_zeros():
    source = source_of(
        "include/arch/conditional_loads.cuh",
        """
struct Parameters { const uint4* in; uint4* out; };

template <int BYTES> DEVICE void load(const uint4* in, uint4* out) {
    const auto word = load_if<BYTES>(threadIdx.x & 6, in);
    memcpy(out, &word, sizeof word);
}

extern "C" __global__ void kernel(const Parameters p) {
    const uint4* const in = p.in + threadIdx.x;
    uint4 *const out = p.out + threadIdx.x, *const slot = shared_at<uint4>(0) + threadIdx.x;
    load<1>(in, out), load<2>(in, out + 32), load<4>(in, out + 64);
    load<8>(in, out + 96), load<16>(in, out + 128);
    *slot = {9, 9, 9, 9};
    cp_async_if(threadIdx.x & 6, slot, in);
    cp_async_wait();
    out[160] = *slot;
}""",
    )
    given = np.random.default_rng(0).integers(1, 256, (32, 16), np.uint8)
    _, got = launch(new_device(), source, [given, np.zeros((6, 32, 16), np.uint8)], 1, 32, 512)
    is_loaded = np.arange(16) < np.array([1, 2, 4, 8, 16, 16])[:, None, None]
    np.testing.assert_array_equal(got, given * is_loaded * (np.arange(32)[:, None] & 6 > 0))


@pytest.mark.slow
def test_a_copy_changes_no_byte_of_a_permutation():
    source = source_of(
        "include/arch/pairs.cuh",
        """
struct Parameters { u32* out; };
extern "C" __global__ void kernel(const Parameters p) {
    p.out[threadIdx.x] = permuted_copy(0x83828180, 0x87868584, 0x7610, threadIdx.x);
}""",
    )
    (got,) = launch(new_device(), source, [np.zeros(32, np.uint32)])
    assert (got == 0x87868180).all()


@pytest.mark.parametrize(
    ("line", "architecture", "name", "reason"),
    [
        ("--dt=f16 g8ic32oc32ih9kh3", 75, "conv_grouped", "sm_80"),
        ("--dt=f32 g8ic32oc32ih9kh3", 90, "conv_grouped", "f16 or bf16"),
        ("--dt=f16 g2ic48oc48ih9kh3", 90, "conv_grouped", "a power of two"),
        ("--dt=f16 g3ic12oc12ih9kh3", 90, "conv_grouped", "do not start on 16 bytes"),
        ("--dt=f16 g8ic8oc8ih9kh3", 90, "conv_banded", "fewer than 5 taps"),
        ("--dir=BWD_W g8ic8oc8ih40kh31", 90, "conv_sliding", "registers do not hold"),
        ("--dir=BWD_D g8ic8oc8ih9kh3sh2dh1", 90, "conv_depthwise", "a stride and a dilation"),
        ("g2ic32oc2ih9kh3", 90, "conv_depthwise", "more than 8 input channels"),
    ],
)
def test_an_implementation_says_why_it_declines(line, architecture, name, reason):
    lines = planned(line, architecture).explain().splitlines()
    assert any(f"cuda:{name}: declines" in each and reason in each for each in lines), lines


@pytest.mark.parametrize(
    "line",
    [
        f"--dt=bf16 {LAST} g96mb{{n}}_ic96oc96_ih{{size}}kh3ph1",
        f"--dt=bf16 {LAST} g96mb{{n}}_ic96oc96_ih{{size}}kh7ph3",
        f"--dt=bf16 {LAST} --dir=BWD_W g32mb{{n}}_ic128oc128_ih{{size}}kh3ph1",
    ],
)
def test_many_batches_and_sizes_need_few_kernels(line):
    plans = (planned(line.format(n=n, size=28 + 3 * n))._plan for n in range(1, 60, 2))
    assert len({it for plan in plans for it in plan.specs() if "conv" in it.family}) <= 5


def random_line(seed):
    """Mostly within the reach of these kernels, with every kind of window."""
    draw = random.Random(seed)
    is_grouped = seed % 3 == 0
    narrow = [(1, 1)] * 5 + [(1, 2), (2, 1), (2, 2), (1, 3), (3, 2), (4, 4), (1, 8)]
    wide = [(4, 4), (4, 4), (8, 8), (16, 16), (32, 32), (8, 4), (4, 8), (16, 32), (32, 16)]
    inputs, outputs = draw.choice(wide if is_grouped else narrow)
    groups = draw.choice([2, 3, 4, 6] if is_grouped else [2, 3, 4, 6, 8, 20, 36])
    if is_banded := seed % 6 == 1:
        inputs, outputs, groups = 1, 1, draw.choice([8, 32, 40])
    names, shape = "dhw"[draw.choice([0, 1, 1, 1, 1, 2]) :], ""
    for name in names:
        most = {"d": 2, "h": 3 if inputs > 1 else 7, "w": 3 if inputs > 1 else 7}[name]
        kernel, stride = draw.randint(1, most), draw.choice([1, 1, 1, 2, 2, 3])
        kernel += 4 * (is_banded and name == "w")
        dilation = draw.choice([0, 0, 0, 0, 1, 2])
        reach, padding = (kernel - 1) * (dilation + 1) + 1, draw.choice([kernel // 2] * 3 + [0, 4])
        sizes = {"d": [1, 2, 3], "h": range(1, 12), "w": [*range(1, 20), 8, 16, 24, 40, 70]}
        x = max(draw.choice(sizes[name]), reach - padding)
        y = (x + padding - reach) // stride + 1 + draw.choice([0, 1, 1, 3])
        keys = zip("ioksdp", (x, y, kernel, stride, dilation, padding), strict=True)
        shape += "_" + "".join(f"{key}{name}{value}" for key, value in keys)
    driver, direction = "conv", draw.choice(["FWD_B", "FWD_B", "BWD_D", "BWD_WB"])
    if draw.random() < 0.25:
        driver, shape = "deconv", shape.translate(str.maketrans("io", "oi"))
    types = ["bf16", "f16"] + ["f32", "f64"] * (not is_grouped and not is_banded)
    src, dst = draw.choice([("axb", "axb")] * 5 + [("abx", "abx")] * 4 + [("abx", "aBx8b")])
    attr = ""
    if direction == "FWD_B":
        types += ["u8:s8:s32"] * (not is_grouped)
        attr = draw.choice(["", "--attr-post-ops=sum:2+relu", "--attr-post-ops=mul:f32:3"])
    return (
        f"--{driver} --dir={direction} --dt={draw.choice(types)} --stag={src} --dtag={dst} {attr}"
        f" --wtag={draw.choice(['any', 'abx'])}"
        f" g{groups}mb{draw.randint(1, 4)}_ic{groups * inputs}oc{groups * outputs}{shape}"
    )


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(600))
def test_random_windows_match_the_reference(request, seed):
    gpu = request.getfixturevalue("gpu" if seed % 5 == 0 else "small_gpu")
    check(gpu, random_line(seed), shifts=(0, 0, 0, 0, 0, 1, 2)[seed % 7])


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["FWD_B", "BWD_D", "BWD_W"])
@pytest.mark.parametrize("rows", ["", "ih6kh3ph1"])
@pytest.mark.parametrize("columns", ["iw1ow4kw4pw3", "iw4ow1kw4pw0"])
def test_a_row_of_one_element_is_reached_from_its_padding(small_gpu, direction, rows, columns):
    sizes = f"g8mb2_ic8oc8_{rows}{columns}"
    check(small_gpu, f"--conv --dir={direction} --dt=f16 --stag=abx --dtag=abx {sizes}")
