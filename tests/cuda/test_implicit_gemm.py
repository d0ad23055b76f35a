"""Convolutions on matmul's mainloops, and conv_halo."""

import random
import re

import numpy as np
import pytest

from dnnl import Arg
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver import compiler

from ..conftest import new_device, serving
from .compare import case_of, check


def run(line, multiprocessors=4, **changes):
    """The plans that were checked."""
    device = new_device(multiprocessors=multiprocessors, tunings=())
    if re.search("halo|wgmma|as_gemm", line) and device.properties.architecture != 90:
        pytest.skip("needs sm_90a")
    with serving(device) as engine:
        return [pd._plan.describe() for pd in check(engine, line, **changes)]


def planned(line, architecture=90):
    return case_of(f"--conv {line}").describe(offline_gpu(architecture))


# An implementation and a problem, and then what its plan must say.
QUICK = """
halo --conv --dt=bf16 --attr-post-ops=relu mb5_ic32oc40_ih15kh3ph1 | squares of pixels by 64
halo --conv --dir=BWD_W --dt=f16 mb4_ic3oc40_ih32kh7sh2ph3 | 3 channels as 4 | 2 x 2 products
wgmma --deconv --dt=bf16 --attr-post-ops=sum mb2_ic72oc40_ih5oh10kh3sh2ph1 | then conv_wgmma
mma --conv --dt=f16 g2mb2_ic48oc80_ih9kh3sh2ph1_iw7kw2dw1pw0 | conv_mma
"""
SLOW = """
halo --conv --dt=bf16 mb2_ic3oc32_ih31kh7sh2ph3 | 3 channels as 4 | of 32 channels
halo --conv --dir=BWD_D --dt=f16 mb2_ic32oc128_id3kd2_ih8kh3ph1_iw15kw3pw1 | of 64 channels
halo --conv --dt=f16:f16:f32 mb3_ic48oc99_iw120kw5dw2pw3 | runs of pixels by 128 | of 16 channels
halo --deconv --dt=bf16 mb4_ic256oc128_ih16kh4sh2ph1 | streamed
halo --conv --dt=f16 mb5_ic160oc96_id3kd2_ih8kh3ph1_iw15kw3pw1 | 32 channels, streamed
halo --conv --dt=bf16 --stag=abx --dtag=abx mb2_ic32oc64_ih31kh3sh2ph1 | resident.*tiled_map
halo --conv --dt=f16 mb3_ic192oc64_ih12kh3ph1 | runs.*streamed
halo --conv --dir=BWD_D --dt=f16 mb2_ic144oc24_id3kd2pd1_ih9kh3ph2_iw10kw2dw1pw1 | runs.*160
halo --conv --dt=f16 mb1_ic8oc264_ih16kh3ph1 | on 3 x.*by 96
halo --conv --dt=f16 mb3_ic128oc224_ih16kh3ph1 | on 4 x.*by 128.*streamed
halo --deconv --dt=bf16 mb2_ic16oc24_ih8kh2sh2ph0 | by 96
halo --conv --dir=BWD_WB --dt=bf16 mb2_ic32oc24_id4kd3pd1_ih8kh3ph1_iw16kw3pw1 | 3 x 6 products
halo --conv --dir=BWD_W --dt=bf16 mb8_ic56oc64_ih16kh3dh1ph2 | 3 x 3 products
halo --conv --dir=BWD_W --dt=bf16 mb4_ic16oc16_ih16kh3ph1 | 3 x 1 products
wgmma --conv --dt=f16 --stag=abx --dtag=abx mb3_ic40oc72_iw150kw3sw2pw1 | tiled_map
wgmma --conv --dt=f16 g2mb2_ic128oc48_id4kd2_ih5kh3ph2oh5_iw6kw3dw1pw3ow9 | conv_wgmma
wgmma --conv --dir=BWD_D --dt=bf16 mb2_ic40oc64_ih9kh1sh2ph0 | then vector_map
wgmma --conv --dt=bf16 --attr-post-ops=sum mb2_ic256oc360_ih14kh3sh2ph1 | merged in a cluster
wgmma --conv --dir=BWD_D --dt=bf16 mb2_ic320oc64_ih16kh3ph1 | 128x320
wgmma --conv --dir=BWD_WB --dt=bf16 g2mb9_ic80oc80_ih24kh1ph1 | then reduce_columns
wgmma --conv --dir=BWD_W --dt=bf16 mb2_ic128oc136_ih7kh3sh2ph1 | conv_wgmma
wgmma --conv --dt=u8:s8:s8 --attr-zero-points=src:per_dim_1 mb2_ic96oc40_ih7kh3ph1 | u8 by s8
wgmma --conv --dt=f8_e4m3:f8_e5m2:f16 mb2_ic80oc40_ih7kh2ph1 | f8_e4m3 by f8_e5m2
wgmma --conv --dir=BWD_D --attr-fpmath=tf32 mb2_ic24oc42_ih9kh3sh2ph1 | f32 by f32
mma --conv --dir=BWD_D --attr-fpmath=tf32 mb2_ic24oc42_ih9kh3sh3dh1ph1 | f32 by f32
mma --conv --dir=BWD_W --attr-fpmath=tf32 mb9_ic22oc40_ih15kh3ph1 | splits of K
mma --conv --dir=BWD_W --dt=bf16 g2mb2_ic36oc44_ih9kh3ph1 | then conv_mma
mma --conv --dt=bf16 --stag=axb --wtag=axb mb2_ic3oc24_ih32kh16sh16ph0 | ^conv_mma
mma --conv --dt=s8:s8:f32 --stag=aBx16b --dtag=aBx16b mb2_ic40oc9_ih9kh3ph1 | 16x128 | then
simt --conv --dir=BWD_W mb2_ic3oc50_ih21kh7sh2ph3 | padded_rows
simt --deconv --dt=f64 mb2_ic7oc50_ih5kh3sh2ph1 | then conv_simt
as_gemm --conv --dt=bf16 --stag=abx --dtag=abx --attr-post-ops=sum mb3_ic72oc40_ih8kh1 | gemm_wgmma
as_gemm --conv --attr-fpmath=tf32 --stag=abx --dtag=abx mb3_ic72oc40_ih6kh1 | ^gemm_mma
as_gemm --conv --dir=BWD_W --dt=bf16 --stag=abx --dtag=abx mb3_ic32oc64_ih16kh1 | reduce
"""


def paths(table, marks=()):
    lines = (line.split(" | ") for line in table.strip().splitlines())
    return [pytest.param(line, words, id=line, marks=marks) for line, *words in lines]


@pytest.mark.parametrize(("line", "words"), paths(QUICK) + paths(SLOW, [pytest.mark.slow]))
def test_a_path_matches_the_reference(line, words):
    name, driver, options = line.split(" ", 2)
    (plan,) = run(f"{driver} --impl=conv_{name} {options}")
    assert all(re.search(word, plan) for word in words), plan


@pytest.mark.slow
@pytest.mark.parametrize(
    "sizes", ["mb1_ic3oc32_ih31kh7sh2ph3", "g2mb1_ic80oc80_ih15kh3ph1", "mb1_ic40oc32_ih15kh3ph1"]
)
def test_an_infinity_reaches_only_the_results_that_read_it(sizes):
    line = f"--conv --dt=bf16 --skip-impl=generic,simt {sizes}"
    src = np.ones(case_of(line).describe(offline_gpu(90)).src_desc().dims, "f4")
    src[0, -1, 8, 8] = src[0, src.shape[1] // 2, 2, 12] = np.inf
    run(line, data={Arg.SRC: src})


@pytest.mark.parametrize(
    ("line", "name", "words"),
    [
        ("mb256_ic3oc64_ih224kh7sh2ph3", "halo", "padded_rows"),
        ("mb256_ic64oc64_ih56kh3ph1", "halo", "^conv_halo[^(]*.[^(]*$"),
        ("--dir=BWD_W mb256_ic64oc64_ih56kh3ph1", "halo", "^conv_halo_weights"),
        ("mb256_ic256oc256_ih14kh3ph1", "wgmma", "^conv_wgmma.*128x256"),
        ("--dir=BWD_D mb256_ic256oc256_ih14kh3ph1", "wgmma", "^conv_wgmma.*128x256"),
        ("--dir=BWD_D mb32_ic128oc256_ih128kh4sh2ph1", "halo", "streamed"),
        ("mb16_ic320oc320_ih64kh3ph1", "wgmma", "128x320"),
        ("mb128_ic24oc144_ih56kh1", "halo", "^conv_halo"),
        ("mb128_ic112oc672_ih14kh1", "wgmma", "^conv_wgmma"),
        ("mb64_ic72oc216_ih56kh1sh2", "wgmma", "^conv_wgmma"),
        ("--attr-post-ops=sum mb128_ic40oc240_ih28kh1", "wgmma", "^conv_wgmma"),
        ("--dir=BWD_D mb128_ic96oc192_ih56kh2sh2ph0", "wgmma", "^conv_wgmma[^(]*.[^(]*$"),
    ],
)
def test_an_h100_takes_common_layers_so(line, name, words):
    pd = planned(f"--dt=bf16 {line}")
    assert pd.impl_info_str() == f"cuda:conv_{name}"
    assert re.search(words, pd._plan.describe()), pd._plan.describe()


@pytest.mark.parametrize(
    "line",
    [
        "--dt=bf16 mb128_ic64oc64_ih16kh3ph1",
        "--dt=bf16 mb128_ic32oc64_ih16kh3ph1",
        "--dt=bf16 mb64_ic256oc256_ih14kh3ph1",
        "--dt=f32 mb64_ic32oc32_ih32kh3ph1",
    ],
)
def test_the_partial_sums_of_a_weights_gradient_take_about_as_much_as_its_inputs(line):
    pd = planned(f"--dir=BWD_W {line}")
    assert pd._plan.scratch_size < 1.5 * (pd.src_desc().size + pd.diff_dst_desc().size)


@pytest.mark.parametrize(
    ("line", "architecture", "name", "reason"),
    [
        ("--dt=f16 ic64oc64_ih56kh3ph1", 80, "halo", "sm_90a"),
        ("--dt=f16 mb1ic256oc64_ih56kh3ph1", 90, "halo", "would not repay streaming"),
        ("--dt=f16 mb256ic512oc512_ih7kh3ph1", 90, "halo", "im2col would be quicker"),
        ("--dt=f16 ic64oc64_ih99kh3sh9ph1", 90, "wgmma", "strides up to 8"),
        ("--dt=f16 ic64oc64_ih400kh3dh150ph1", 90, "wgmma", "windows up to 256"),
        ("--dt=f16 g2ic96oc96_ih9kh3ph1", 90, "wgmma", "reach into the next group"),
        ("--dt=f16 ic64oc64_ih9kh3ph1", 75, "mma", "sm_80"),
        ("--dt=f32 ic64oc64_ih9kh3ph1", 90, "mma", "fpmath_mode forbids"),
        ("--dt=f16 g64ic64oc64_ih9kh3ph1", 90, "mma", "groups of 1 channels"),
    ],
)
def test_an_implementation_says_why_it_declines(line, architecture, name, reason):
    lines = planned(line, architecture).explain()
    assert re.search(f"cuda:conv_{name}: declines: .*{reason}", lines), lines


def test_dozens_of_image_sizes_need_few_kernels():
    plans = (planned(f"--dt=f16 mb4_ic256oc256_ih{n}kh3ph1")._plan for n in range(3, 200, 7))
    assert len({spec for plan in plans for spec in plan.specs()}) <= 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "architecture"),
    [
        ("--dt=bf16 mb64_ic3oc64_ih224kh7sh2ph3", 90),
        ("--dt=bf16 mb64_ic128oc128_ih56kh3ph1", 90),
        ("--dt=bf16 --dir=BWD_W mb64_ic64oc64_ih56kh3ph1", 90),
        ("--dt=bf16 --dir=BWD_W mb64_ic128oc128_ih28kh3ph1", 90),
        ("--dt=f16 mb16_ic320oc320_ih64kh3ph1", 90),
        ("--dt=f16 mb64_ic128oc128_ih28kh3ph1", 80),
        ("--attr-fpmath=tf32 --dir=BWD_W mb64_ic64oc64_ih28kh3ph1", 120),
        ("--dt=f64 mb64_ic128oc128_ih28kh3ph1", 75),
    ],
)
def test_a_kernel_compiles_cleanly_and_keeps_its_sums_in_registers(line, architecture):
    for source in planned(line, architecture)._plan.sources():
        if "schedules/implicit_gemm" in source:
            _, log = compiler.compile_source(source, architecture, "--ptxas-options=-v")
            assert not re.search(r"warning|\(C75\d\d\)", log)
            assert " 0 bytes stack frame" in log


def random_problem(seed):
    """Most have enough channels for tensor cores, and some have a first layer's few."""
    rng = random.Random(seed)
    rank, groups = rng.choice([1, 2, 2, 2, 3]), rng.choice([1, 1, 1, 1, 2, 3])
    is_deconv, direction = rng.random() < 0.25, rng.choice(["FWD_B", "FWD_B", "BWD_D", "BWD_WB"])
    channels = [1, 3, 4, 8, 12, 16, 24, 32, 35, 48, 64, 64, 72, 128, 136]
    sizes = f"g{groups}mb{rng.randint(1, 3)}"
    sizes += "".join(f"{key}{groups * rng.choice(channels)}" for key in ("ic", "oc"))
    for name in "dhw"[3 - rank :]:
        k, d = rng.choice([1, 2, 3, 3, 3, 4, 7][: 9 - 2 * rank + 2]), rng.choice([0, 0, 0, 1, 2])
        s, reach = rng.choice([1, 1, 1, 2, 2, 3, 9][: 8 - rank]), (k - 1) * (d + 1) + 1
        o = rng.choice(
            [rng.randint(1, [0, 150, 17, 7][rank]), 8 * rng.randint(1, [0, 16, 2, 1][rank])]
        )
        p = rng.randint(0, reach)
        i = max((o - 1) * s + reach - p - rng.randint(1 - s, reach), 1)
        o = max(o, (i + p - reach) // s + 1)
        i, o = (o, i) if is_deconv else (i, o)
        sizes += f"_i{name}{i}o{name}{o}k{name}{k}s{name}{s}d{name}{d}p{name}{p}"
    types = ["f16", "bf16", "bf16", "bf16:bf16:f32", "f32 --attr-fpmath=tf32", "f32"]
    if direction == "FWD_B":
        types += ["u8:s8:f32", "s8:s8:s8 --attr-zero-points=src:common:2", "f8_e4m3:f8_e4m3:f16"]
    options = [f"--dt={rng.choice(types if direction == 'FWD_B' else types[:3] + types[4:])}"]
    options += (f"--{it}tag={rng.choice(['axb'] * 5 + ['abx', 'abx', 'aBx16b'])}" for it in "sd")
    options.append(f"--wtag={rng.choice(['any', 'any', 'abx'])}")
    if direction == "FWD_B" and rng.random() < 0.5:
        options.append(f"--attr-post-ops={rng.choice(['relu', 'sum', 'add:f16:per_tensor:axb'])}")
    return f"--{'de' * is_deconv}conv --dir={direction} {' '.join(options)} {sizes}"


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(200))
def test_a_random_problem_matches_the_reference(seed):
    run(random_problem(seed), (4, 132)[seed % 2], shifts=int(seed % 5 == 0))
