"""Attention's kernels for Hopper. If test_wgmma_instruction.py fails, mend that first."""

import random
import re

import attrs
import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver import compiler
from dnnl.engines.cuda.schedules.attention.tma_tuning import WgmmaAttentionTuning

from ..conftest import GPU_OR_SWEEP, new_device, serving
from ..host_device import SMALL_GPU, FaultyDevice
from .compare import case_of, check
from .test_attention import END, SLOW, dims

TOP, BACKWARD, ORDERED = "--causal=top_left", "--dir=BWD_D", "--attr-deterministic=true"
BSHD = "--qtag=acbd --ktag=adbc --vtag=acbd"


def line_of(options, sizes):
    return f"--sdpa --impl=wgmma --dt=bf16 --ktag=abdc {options} {dims(*sizes)}"


def small(multiprocessors=2, owns=False, **tuning):
    """Few multiprocessors, so that each takes several tiles of a small problem."""
    tunings = (WgmmaAttentionTuning(min_split_steps=1, owned_l2_share=9 * owns, **tuning),)
    return {"multiprocessors": multiprocessors, "l2_bytes": 1 << 19, "tunings": tunings}


def check_on(device, options, sizes, *words, **changes):
    if device.properties.architecture != 90:
        pytest.skip("needs sm_90a")
    with serving(device) as engine:
        (pd,) = check(engine, line_of(options, sizes), **changes)
    assert all(word in pd._plan.describe() for word in words), pd._plan.describe()


def paths(marks, *rows):
    """Each row has the device, the options, the sizes, and words of the plan."""
    return [pytest.param(*it[:3], it[3:], id=line_of(*it[1:3]), marks=marks) for it in rows]


ONE, TWO, THREE, FOUR = (small(rows=(64 * consumers,)) for consumers in (1, 2, 3, 4))
FORWARD_PATH = f"--dir=FWD_D {END}", (1, 3, 3, 150, 300, 32)
BACKWARD_PATH = f"{BACKWARD} {END}", (1, 4, 2, 150, 140, 32)
PATHS = [
    *paths(
        [],
        (TWO, *FORWARD_PATH, "128 queries by 128 keys"),
        (TWO, *BACKWARD_PATH, "bulk"),
    ),
    *paths(
        SLOW,
        (ONE, f"--dt=f16 {BSHD}", (2, 2, 1, 70, 197, 64), "32 queries of 2 heads"),
        (THREE, f"--dir=FWD_D {END}", (1, 6, 2, 100, 40, 24, 40), "64 queries of 3 heads"),
        (FOUR, TOP, (1, 1, 1, 300, 200, 64), "256 queries by 64 keys"),
        (TWO, f"--dir=FWD_D --mask=buffer {TOP}", (1, 2, 1, 70, 136, 128), "of 2 heads"),
        (TWO, "--mask=buffer_2d --mdt=u8", (1, 1, 1, 130, 141, 192, 200), "then attention_wgmma"),
        (TWO, "--mask=buffer --mmask=11 --mdt=f16", (2, 2, 1, 9, 136, 8), "128 queries by"),
        (TWO, f"{BACKWARD} {ORDERED} {TOP} {BSHD}", (1, 2, 2, 200, 400, 16), "ordered"),
        (TWO, f"{BACKWARD} --dt=f16 --mask=buffer_1d --mdt=u8", (1, 1, 1, 70, 150, 128, 72)),
        (TWO, f"{BACKWARD} --mask=buffer {END}", (1, 1, 1, 70, 90, 136, 64), "64 keys"),
        (small(8), f"{BACKWARD} {ORDERED} {TOP}", (1, 2, 1, 300, 260, 16), "splits"),
        (small(owns=True), f"{BACKWARD} {END}", (2, 4, 2, 400, 300, 72), "a block for each head"),
        (small(owns=True), f"{BACKWARD} {TOP}", (1, 2, 2, 150, 400, 72), "a block for each head"),
        (small(8), BACKWARD, (1, 2, 2, 300, 77, 72), "a block for each head, 4 splits"),
    ),
]


@pytest.mark.parametrize(("device", "options", "sizes", "words"), PATHS)
def test_a_path_matches_the_reference(device, options, sizes, words):
    check_on(new_device(**device), options, sizes, *words)


@pytest.mark.slow
@pytest.mark.parametrize("path", [FORWARD_PATH, BACKWARD_PATH], ids=["forward", "backward"])
def test_operands_may_be_misaligned(path):
    check_on(new_device(**TWO), *path, shifts={Arg.KEYS: 1, Arg.DST: 3})


@pytest.mark.parametrize("step", [0.1, -0.1, 2.0**30])
def test_scores_may_grow_or_fall_from_key_to_key(step):
    """Past the softmax's headroom, and past where the scale can be folded into the maximum."""
    *_, keys, size = FORWARD_PATH[1]
    ramp = np.ones((1, 3, keys, size)) * (np.arange(keys)[:, None] * step)
    check_on(new_device(**TWO), *FORWARD_PATH, data={Arg.KEYS: ramp})


@pytest.mark.slow
def test_the_lowest_float_hides_keys_unless_it_fills_their_row():
    mask = np.where(np.arange(200) < 20 * np.arange(12)[:, None], np.finfo("f4").min, 0)
    data = {Arg.ATTN_MASK: mask[None, None]}
    check_on(new_device(**TWO), "--mask=buffer", (1, 1, 1, 12, 200, 16), data=data)


def random_problem(seed):
    pick = random.Random(seed)
    size = pick.choice([8, 32, 64, 64, 64, 72, 96, 128, 128, 128, 160, 256])
    value_size = pick.choice([size] * 5 + [40, 128, 192])
    queries, keys = (pick.choice([pick.randint(1, 400), 64 * pick.randint(1, 6)]) for _ in "qk")
    kv_heads = pick.randint(1, 2)
    options = [
        pick.choice(["--dir=FWD_I", "--dir=FWD_D", BACKWARD, f"{BACKWARD} {ORDERED}"]),
        pick.choice(["", "", TOP, END]),
        pick.choice(["", "", "--dt=f16"]),
        pick.choice(["", BSHD]),
    ]
    if pick.random() < 0.3:
        kind = pick.choice(["u8", "bf16", "f32"])
        options.append(f"--mask=buffer --mdt={kind} --mmask={8 + pick.randrange(8)}")
    heads = kv_heads * pick.choice([1, 1, 2, 3, 4])
    rows = 64, pick.choice([128, 192, 256])
    device = small(pick.choice([1, 3, 16]), pick.random() < 0.5, rows=rows)
    sizes = pick.randint(1, 2), heads, kv_heads, queries, keys, size, value_size
    return device, " ".join(options), sizes


@pytest.mark.parametrize("seed", [pytest.param(n, marks=GPU_OR_SWEEP) for n in range(40)])
def test_a_random_problem_matches_the_reference(seed):
    device, options, sizes = random_problem(seed)
    check_on(new_device(**device), options, sizes)


@pytest.mark.slow
def test_the_parts_of_a_split_gradient_are_not_rounded():
    """Each half of the queries gives the values 80,000, which f16 lacks, and the halves cancel."""
    zeros, diff_dst = np.zeros((1, 1, 128, 16)), np.full((1, 1, 128, 16), 20_000.0)
    diff_dst[..., 64:, :] *= -1
    keys = zeros[..., :16, :]
    data = {Arg.QUERIES: zeros, Arg.KEYS: keys, Arg.VALUES: keys, Arg.DIFF_DST: diff_dst}
    options, sizes = f"{BACKWARD} --dt=f16", (1, 1, 1, 128, 16, 16)
    check_on(new_device(**small()), options, sizes, "2 splits", data=data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "line", "fault"),
    [
        (FORWARD_PATH, "wgmma_wait<1>();\n            const bool rescales", "const bool rescales"),
        (BACKWARD_PATH, "if (p == 0) rings.score.wait_until_full();", ""),
        (BACKWARD_PATH, "64);\n        wait_for_warps_stores();", "64);"),
    ],
)
def test_a_missing_step_fails_on_the_host_device(path, line, fault):
    device = FaultyDevice(line, fault, attrs.evolve(SMALL_GPU, **TWO), only="wgmma")
    with pytest.raises((AssertionError, dnnl.DeviceError)):
        check_on(device, *path)


@pytest.mark.parametrize(
    ("options", "size", "architecture", "reason"),
    [
        ("", 64, 80, "needs wgmma of sm_90a"),
        ("", 20, 90, "heads of 8, 16, ... 256"),
        ("", 264, 90, "heads of 8, 16, ... 256"),
        ("--scale=-1", 64, 90, "scale is not positive"),
        ("--dt=bf16:bf16:bf16:f32", 64, 90, "dst is not bf16"),
        ("--mask=buffer --mmask=7", 64, 90, "the same for all keys"),
        (f"{BACKWARD} --mask=buffer --diff-mdt=f32", 64, 90, "no gradient of the mask"),
    ],
)
def test_it_declines_with_a_reason(options, size, architecture, reason):
    case = case_of(line_of(options, (2, 2, 2, 99, 99, size)))
    assert re.search(f"wgmma: .*{reason}", case.describe(offline_gpu(architecture)).explain())


def on_an_h100(options, sizes):
    pd = case_of(line_of(options, sizes)).describe(offline_gpu(90))
    assert "wgmma" in pd.impl_info_str(), pd.explain()
    return pd._plan


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["", BACKWARD])
@pytest.mark.parametrize("strides", ["0x1x198x2", "0x0x99x1", "99x0x0x1"])
def test_an_expanded_mask_is_realigned(direction, strides):
    options = f"{direction} --mask=buffer --mstrides={strides}"
    check_on(new_device(**TWO), options, (2, 2, 2, 70, 99, 16), "_wgmma", shifts=1)


def test_realigning_a_mask_does_not_expand_it():
    """As T5's, whose heads are innermost."""
    options = "--mask=buffer --mdt=bf16 --mstrides=0x1x4096x8"
    pd = case_of(line_of(options, (16, 8, 8, 512, 512, 64))).describe(offline_gpu(90))
    assert "then attention_wgmma" in pd._plan.describe()
    assert pd._plan.scratch_size == 2 * 8 * 512 * 512


def test_every_head_size_and_mask_fits_in_shared_memory():
    for options in ("", "--mask=buffer", BACKWARD, f"{BACKWARD} --mask=buffer"):
        for size, value_size in ((8, 256), (256, 8), (128, 128), (192, 128), (256, 256)):
            plan = on_an_h100(options, (8, 8, 8, 999, 1000, size, value_size))
            assert max(each.shared_bytes for each in plan.kernels) <= 227 << 10


@pytest.mark.parametrize(
    ("options", "sizes", "words"),
    [
        pytest.param(*each, marks=SLOW if number < 6 else GPU_OR_SWEEP)
        for number, each in enumerate(
            [
                (TOP, (8, 32, 8, 2048, 2048, 128), "32 queries of 4 heads by 128 keys"),
                (TOP, (8, 16, 16, 2048, 2048, 64), "192 queries by 128 keys"),
                ("", (256, 12, 12, 197, 197, 64), "256 queries by 64 keys"),
                ("", (8, 8, 8, 2048, 2048, 256), "128 queries by 64 keys"),
                (BACKWARD, (8, 16, 16, 2048, 2048, 64), "128 keys"),
                (BACKWARD, (8, 16, 16, 2048, 2048, 128), "128 keys"),
                *((BACKWARD, (1, 8, 8, 4096, 300, size), "splits") for size in (64, 128, 256)),
                *(
                    (f"{direction} {mask}", (8, 16, 16, 2048, 2048, size), "")
                    for direction in ("", BACKWARD, f"{BACKWARD} {ORDERED}")
                    for mask, size in [
                        ("", 96),
                        ("", 192),
                        ("--mask=buffer", 64),
                        ("--mask=buffer", 128),
                    ]
                ),
            ]
        )
    ],
    ids=str,
)
def test_an_h100s_kernel_keeps_its_sums_in_registers_and_its_wgmmas_in_flight(
    options, sizes, words
):
    plan = on_an_h100(options, sizes)
    assert words in plan.describe()
    (spec,) = (each for each in plan.specs() if "wgmma" in each.family)
    _, log = compiler.compile_source(spec.source(), 90, "--ptxas-options=-v")
    assert not re.search(r"warning|\(C75\d\d\)", log)
    assert " 0 bytes stack frame" in log
    # With fewer, setmaxnreg would wait for ever.
    assert f"Used {65536 // spec.bounds.threads // 8 * 8} registers" in log


@pytest.mark.gpu
def test_ordered_gradients_have_the_same_bits_each_time():
    with serving(new_device()) as engine:
        case = case_of(line_of(f"{BACKWARD} {ORDERED} {TOP}", (2, 8, 4, 2048, 2048, 64)))
        pd, stream = case.describe(engine), dnnl.Stream(engine)
        args = {arg: dnnl.Memory(md, engine) for arg, md in pd._problem.tensors.items()}
        for arg, memory in args.items():
            noise = np.random.default_rng(arg).standard_normal(memory.desc.dims, "f4")
            memory.copy_from((noise + 8 * (arg == Arg.WORKSPACE)).astype(memory.numpy().dtype))
        results = set()
        for _ in range(20):
            dnnl.SdpaBackward(pd).execute(stream, args)
            results.add(args[Arg.DIFF_QUERIES].numpy().tobytes())
        assert len(results) == 1
