"""cuda:gemm_wgmma. If test_wgmma_tma.py or test_wgmma_instruction.py fails, mend that first."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver import compiler
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.runtime.engine import OfflineEngine

from ..conftest import GPU_OR_SWEEP, new_device, serving
from ..host_device import SMALL_GPU, FaultyDevice
from .compare import case_of, check
from .test_gemm import NEVER_IN_PLACE, planned

SHAPES = "64x64", "64x128", "128x64", "128x128", "128x192", "128x256"
MULTICASTS = [
    (down, across) for down in (1, 2, 4, 8) for across in (1, 2, 4, 8) if down * across <= 8
]
SHAPES_OF_BYTES = "64x128", "128x128", "128x256"


def small(shape, multicast=(2, 1), splits=1, multiprocessors=4, in_cluster=False):
    """Few multiprocessors, so that a small problem gives each several tiles of this shape."""
    rows, columns = map(int, shape.split("x"))
    shapes = ((rows, columns, columns > 128),)
    tuning = WgmmaTuning(shapes=shapes, multicasts=(multicast,), splits=(splits,), cut_cycles=10**9)
    if splits > 1:
        area = 0 if in_cluster else rows * columns
        tuning = attrs.evolve(tuning, max_split_area=area, min_split_steps=2)
    sizes = dict.fromkeys(["multiprocessors", "clustered_multiprocessors"], multiprocessors)
    return {**sizes, "tunings": (tuning, NEVER_IN_PLACE)}


def check_on(device, options, *words, **changes):
    if device.properties.architecture != 90:
        pytest.skip("needs sm_90a")
    with serving(device) as engine:
        (pd,) = check(engine, f"--matmul --impl=gemm_wgmma {options}", **changes)
    assert all(word in pd._plan.describe() for word in words), pd._plan.describe()


# Each has ragged edges, and tiles that go round the ring more than once.
PING_PONG = "--dt=bf16 --stag=acb --wtag=acb --attr-post-ops=add:bf16:7 3x264x200:3x200x136"
COOPERATIVE = "--dt=bf16 --stag=ba --wtag=ab 264x330:330x264"
PATHS = [
    ("64x128", "--dt=f16 --bia-dt=f32 --attr-post-ops=gelu_erf 300x200:200x264", "in fragments"),
    ("128x128", PING_PONG, "ping-pong, multicast in 2x1 blocks, epilogue in fragments"),
    ("128x256", COOPERATIVE, "cooperative, multicast in 2x1 blocks"),
    ("128x256", "--dt=f8_e4m3:f8_e5m2:f32 --wtag=ba 260x400:400x260", "f8_e4m3 by f8_e5m2"),
    *(
        pytest.param(*each, marks=GPU_OR_SWEEP)
        for each in [
            (
                "128x192",
                "--dt=f16 --attr-post-ops=mul:f16:1+add:f16:2 300x199:199x397",
                "fragments",
            ),
            ("128x128", "--dt=f16 --strides=::401x1 --attr-post-ops=add:f16:3 300x8:8x200", "frag"),
            ("64x64", "--dt=f16 --dtag=bac --attr-post-ops=add:f32:1 3x70x8:1x8x72", "fragments"),
            ("64x128", "--dt=f16 --wtag=ba 70x8:8x136", "32-bit"),
            ("64x128", "--dt=f16 --stag=acbd --wtag=abdc 2x3x70x72:2x1x72x40", "ping-pong"),
            ("128x128", "--dt=bf16:bf16:f32 --dtag=ba 263x131:131x397", "then gemm_wgmma"),
            ("128x128", "--dt=bf16 --attr-post-ops=sum 2x200x64:1x64x136", "ping-pong"),
            ("128x128", "--dt=u8:s8:s32 --attr-zero-points=src:common:3 260x400:400x136", "u8 by"),
            ("128x128", "--dt=bf16 --attr-dropout=0.5:7 260x72:72x136", "ping-pong"),
            ("128x192", "--dt=f8_e4m3:f8_e4m3:f16 --wtag=ba 260x400:400x397", "fragments"),
            ("128x128", "--dt=bf16:bf16:f4_e2m1 260x72:72x136", "ping-pong"),
            ("128x256", "--dt=f16 --wtag=ba 2400x72:72x520", "cooperative"),
        ]
    ),
]


@pytest.mark.parametrize(("shape", "options", "words"), PATHS)
def test_a_path_matches_the_reference(shape, options, words):
    check_on(new_device(**small(shape)), options, f"tiles of {shape}x", words)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        pytest.param(shape, each, marks=GPU_OR_SWEEP)
        for shape in SHAPES
        for each in [
            *(f"--dt=f16 --stag={a} --wtag={b}" for a in ("ab", "ba") for b in ("ab", "ba")),
            "--dt=s8:u8:f32 --wtag=ba",
            "--dt=f8_e5m2:f8_e4m3:bf16 --wtag=ba",
        ]
        if "8" not in each or shape in SHAPES_OF_BYTES or ("f8" in each and shape == "128x192")
    ],
)
def test_each_shape_takes_each_type_and_major(shape, options):
    check_on(new_device(**small(shape)), f"{options} 392x560:560x392", f"tiles of {shape}x")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "sharers", "options", "words"),
    [
        ("64x128", 1, "--dt=f16 --bia-dt=f32 --attr-post-ops=gelu_erf 20x650:650x200", "6 splits"),
        ("128x256", 2, "--dt=bf16 --stag=ba --wtag=ab 1800x136:136x136", "in the last wave"),
        ("128x128", 1, "--dt=f16 --attr-post-ops=sum 136x200:200x896", "in the last wave"),
        ("64x128", 2, "--dt=s8:s8:s32 100x800:800x72", "4 splits"),
    ],
)
def test_the_last_wave_splits_k(shape, sharers, options, words):
    check_on(new_device(**small(shape, (sharers, 1), 8, multiprocessors=12)), options, words)


@pytest.mark.parametrize(
    ("shape", "multicast", "tags"),
    [
        ("128x192", (2, 2), "--stag=ab --wtag=ab"),
        *(
            pytest.param(shape, each, f"--stag={tag} --wtag={tag}", marks=GPU_OR_SWEEP)
            for shape in ("64x64", "128x128", "128x192", "128x256")
            for each in MULTICASTS[1:]
            for tag in ("ab", "ba")
        ),
    ],
)
def test_blocks_share_both_factors(shape, multicast, tags):
    """Some blocks of the last groups have a part of a tile, and some none."""
    device = new_device(**small(shape, multicast, multiprocessors=8))
    options = f"--dt=f16 --attr-post-ops=add:f16:3 {tags} 296x328:328x408"
    check_on(device, options, "multicast in {}x{} blocks".format(*multicast))


@pytest.mark.parametrize(
    ("multicast", "in_cluster"),
    [
        ((1, 2), True),
        *(
            pytest.param(each, in_cluster, marks=GPU_OR_SWEEP)
            for each in [(2, 1), (2, 2), (4, 1), (1, 4)]
            for in_cluster in (True, False)
        ),
    ],
)
def test_blocks_that_share_also_split_k(multicast, in_cluster):
    device = new_device(**small("128x192", multicast, 2, 24, in_cluster))
    words = "merged in a cluster" if in_cluster else "merged in order"
    check_on(device, "--dt=f16 --attr-post-ops=add:f16:3 200x456:456x392", words)


def cutting(sharers):
    shapes = (64, 128, False), (128, 192, True), (128, 256, True)
    tuning = WgmmaTuning(
        shapes=shapes, multicasts=((sharers, 1),), cut_cycles=-(10**9), min_split_steps=2
    )
    return new_device(multiprocessors=4, tunings=(tuning, NEVER_IN_PLACE))


@pytest.mark.parametrize(
    ("sharers", "options", "rest"),
    [
        (1, "--dt=f16 --attr-post-ops=sum+add:f16:2 530x200:200x248", "18x248"),
        *(
            pytest.param(*each, marks=GPU_OR_SWEEP)
            for each in [
                (2, "--dt=bf16 --wtag=ba --bia-dt=f32 250x264:264x533", "250x21"),
                (2, "--dt=bf16 --stag=ba --attr-post-ops=mul:f32:1 600x136:136x240", "88x240"),
                (1, "--dt=f16:f16:f32 --attr-post-ops=add:f32:7 2x120x72:2x72x550", "120x166"),
            ]
        ),
    ],
)
def test_a_second_launch_takes_what_would_not_fill_a_wave(sharers, options, rest):
    check_on(cutting(sharers), options, "then gemm_wgmma", f"for {rest} of the results")


@pytest.mark.parametrize(
    ("sizes", "launches"),
    [("2337x14336:14336x4096", 2), ("8192x8192:8192x8192", 1), ("2337x64:64x4096", 1)],
)
def test_a_second_launch_must_repay_its_start(sizes, launches):
    assert len(planned(f"--dt=bf16 --wtag=ba {sizes}")._plan.kernels) == launches


@pytest.mark.parametrize(
    ("options", "multicast"),
    [
        ("--wtag=ba 8192x8192:8192x8192", "2x1"),  # larger clusters leave multiprocessors idle
        ("--stag=ba --wtag=ba 12648x4264:4264x280", "4x2"),  # whose lines start on 16 bytes
    ],
)
def test_more_blocks_share_what_is_costly_to_fetch(options, multicast):
    assert f"multicast in {multicast}" in planned(f"--dt=f16 {options}")._plan.describe()


def test_a_gpu_that_has_no_large_clusters_gets_none():
    case = case_of("--matmul --dt=f16 --stag=ba --wtag=ba 12648x4264:4264x280")
    gpu = attrs.evolve(TYPICAL_GPUS[90], clustered_multiprocessors=0)
    kernels = case.primitive_desc(OfflineEngine(OfflineDevice(gpu)))._plan.kernels
    assert {each.cluster for each in kernels} == {2}


IN_CLUSTER = "--dt=f16 --attr-post-ops=add:f16:7 5x100x456:5x456x184"


@pytest.mark.parametrize(
    "options",
    [
        IN_CLUSTER,
        *(
            pytest.param(each, marks=GPU_OR_SWEEP)
            for each in [
                "--dt=bf16 --stag=ba --wtag=ab 712x330:330x184",
                "--dt=f16 --wtag=ba --bia-dt=f32 129x72:72x192",
                "--dt=f16 --wtag=ba 321x2101:2101x381",
                "--dt=bf16:bf16:f32 --attr-post-ops=sum 200x328:328x136",
                "--dt=f32 --attr-fpmath=tf32 --wtag=ba 1160x100:100x190",
            ]
        ),
    ],
)
def test_two_splits_join_in_a_cluster(options):
    check_on(
        new_device(**small("128x192", (1, 1), 2, in_cluster=True)), options, "merged in a cluster"
    )


@pytest.mark.sweep
@pytest.mark.parametrize("line", ["turns()->wait_or_trap(0);", "buffer.full->wait(buffer.phase);"])
def test_a_join_that_does_not_wait_fails_on_the_host_device(line):
    gpu = attrs.evolve(SMALL_GPU, **small("128x192", (1, 1), 2, in_cluster=True))
    with pytest.raises((AssertionError, dnnl.DeviceError), match=r"dnnl_gemm_wgmma: |got"):
        check_on(FaultyDevice(line, "", gpu), IN_CLUSTER)


@pytest.mark.parametrize("shifts", [pytest.param(each, marks=GPU_OR_SWEEP) for each in (1, 8)])
def test_operands_may_be_misaligned(shifts):
    check_on(new_device(**small("128x256")), COOPERATIVE, shifts=shifts)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(100))
def test_a_random_problem_matches_the_reference(seed):
    rng = random.Random(seed)
    m, n = (rng.choice([1, 8, 16]) * rng.randint(17, 40) for _ in range(2))
    k = rng.choice([1, 16]) * rng.randint(2, 70)
    batches = rng.choice([(2, 2), (3, 1), (1, 3)])
    m = max(m, 65)  # with fewer, folded batches could leave too few tiles
    types = rng.choice(["f16", "bf16", "bf16:bf16:f32", "u8:s8:s32", "f8_e4m3:f8_e4m3:f16"])
    tags = (f"--{it}tag={rng.choice(['abc', 'acb', 'bac'])}" for it in "swd")
    options = f"--dt={types} {' '.join(tags)} {batches[0]}x{m}x{k}:{batches[1]}x{k}x{n}"
    shape = rng.choice(SHAPES_OF_BYTES if "8" in types else SHAPES)
    tuned = small(shape, rng.choice(MULTICASTS), 8, rng.choice([8, 16]), in_cluster=seed % 2)
    device = new_device(**tuned)
    post_ops = rng.choice(["relu", "sum", "add:f16:7+mul:f32:4", "add:f32:2"])
    options = f"--attr-post-ops={post_ops} {options}"
    check_on(device, options, shifts=rng.choice([0, 0, 1]))


@pytest.mark.parametrize(
    ("shape", "line", "fault"),
    [
        ("128x256", "ring.full().spin(ring.phase);", ""),
        ("128x256", "wgmma_wait<GROUPS>();", "wgmma_wait<2 * GROUPS>();"),
        *(
            pytest.param(*each, marks=pytest.mark.sweep)
            for each in [
                ("128x256", "wgmma_wait<0>();", ""),
                ("128x256", " wgmma_fence();", ""),
                ("128x256", "            ring.wait_until_empty();", ""),
                ("128x256", "if (stage < STAGES) ring.wait_until_empty();", ""),
                ("128x256", "? SLOTS - 1 : 0>();", "? SLOTS : 0>();"),
                ("128x128", "epilogue.finish_copy(buffer);", ""),
                ("128x128", "turns()[consumer].wait_or_trap(turn + 1 - consumer);", ";"),
            ]
        ),
    ],
)
def test_a_missing_wait_fails_on_the_host_device(shape, line, fault):
    device = FaultyDevice(line, fault, attrs.evolve(SMALL_GPU, **small(shape)))
    options = COOPERATIVE if shape == "128x256" else PING_PONG.replace("x200", "x456")
    with pytest.raises((AssertionError, dnnl.DeviceError), match=r"dnnl_gemm_wgmma: |got"):
        check_on(device, options)


# At a barrier of its own, a warp gives all the others a turn.
DELAY = "for (int i = 0; i < 200; ++i) named_barrier(8 + warp, WARP);"


@pytest.mark.parametrize("shape", ["128x128", pytest.param("64x64", marks=pytest.mark.sweep)])
def test_a_consumer_may_release_its_last_stage_long_after_the_other_has_gone_on(shape):
    """As after a miss in the instruction cache. These rings have an odd number of stages."""
    line = "if (!has_tile) break;"
    gpu = attrs.evolve(SMALL_GPU, **small(shape, (1, 1), multiprocessors=1))
    device = FaultyDevice(line, f"if (!consumer) {DELAY} {line}", gpu)
    stages = "5 stages" if shape == "128x128" else "13 stages"
    check_on(device, "--dt=f16 --attr-post-ops=add:f16:3 130x1800:1800x128", stages)


@pytest.mark.parametrize(
    ("multicast", "slow", "sizes"),
    [
        ((2, 2), 0, "128x640:640x256"),
        pytest.param((4, 2), 1, "384x640:640x320", marks=pytest.mark.sweep),
    ],
)
def test_blocks_outside_the_matrix_do_not_run_ahead_of_their_group(multicast, slow, sizes):
    """They wait for no data, so only the releases hold them back."""
    line, is_slow = "ring.full().spin(ring.phase);", f"multicast.in_group() == {slow} && step == 2"
    gpu = attrs.evolve(SMALL_GPU, **small("128x256", multicast, multiprocessors=8))
    device = FaultyDevice(line, f"{line} if ({is_slow}) {DELAY}", gpu)
    check_on(device, f"--dt=f16 --wtag=ba {sizes}", "multicast in {}x{}".format(*multicast))


@pytest.mark.parametrize(
    ("options", "architecture", "reason"),
    [
        ("--dt=f16 2048x64:64x2048", 80, "it needs wgmma of sm_90a"),
        ("--dt=f16 2048x64:64x2048", 100, "it needs wgmma of sm_90a"),
        ("--dt=f16 --impl=wgmma,mma 8x1x64:8x64x4096", 90, "at least 2 rows and columns"),
        ("--dt=f16 2048x0:0x2048", 90, "nothing to multiply"),
        ("--dt=f16 32x2147483648:2147483648x8192", 90, "too large for TMA"),
    ],
)
def test_it_declines_with_a_reason(options, architecture, reason):
    assert re.search(f"cuda:gemm_wgmma: .*{reason}", planned(options, architecture).explain())


@pytest.mark.parametrize("strides", [(0, 1), (8, 1), (-64, 1)])
def test_it_declines_rows_that_overlap_or_run_backwards(strides):
    src = dnnl.MemoryDesc((2048, 64), "f16", strides=strides)
    weights, dst = dnnl.MemoryDesc((64, 2048), "f16"), dnnl.MemoryDesc((2048, 2048), "f16")
    pd = dnnl.Matmul.PrimitiveDesc(offline_gpu(90), src, weights, None, dst)
    assert "overlapping or negative strides" in pd.explain()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--dt=bf16 8192x8192:8192x8192", "128x256x64, 4 stages, cooperative"),
        ("--dt=bf16 --bia-dt=bf16 --attr-post-ops=gelu_erf 32768x768:768x3072", "128x128x64"),
        ("--dt=f8_e4m3:f8_e4m3:bf16 --wtag=ba 4096x7168:7168x2048", "128x256x128"),
        pytest.param("--dt=f16 384x4096:4096x4096", "merged in a cluster", marks=GPU_OR_SWEEP),
        pytest.param("--dt=f16 1024x1024:1024x1024", "64x128x64", marks=GPU_OR_SWEEP),
        pytest.param(
            "--dt=s8:s8:f32 --wtag=ba 4096x4096:4096x4096", "s8 by s8", marks=GPU_OR_SWEEP
        ),
    ],
)
def test_an_h100s_kernel_keeps_its_sums_in_registers_and_its_wgmmas_in_flight(options, words):
    plan = planned(options)._plan
    assert words in plan.describe()
    _, log = compiler.compile_source(plan.sources()[-1], 90, "--ptxas-options=-v")
    assert not re.search(r"warning|\(C75\d\d\)", log)
    assert " 0 bytes stack frame" in log
    assert "Used 168 registers" in log  # with fewer, setmaxnreg would wait for ever


def on_the_whole_gpu(m, n, k):
    """The engine, the primitive, and what makes arguments with the result that they should give."""
    cupy, engine = pytest.importorskip("cupy"), dnnl.Engine("gpu")
    descs = [dnnl.MemoryDesc(*it) for it in [((m, k), "f16"), ((k, n), "f16"), ((m, n), "f32")]]
    pd = dnnl.Matmul.PrimitiveDesc(engine, *descs[:2], None, descs[2])
    if new_device().properties.architecture != 90:
        pytest.skip("needs sm_90a")
    assert pd.impl_info_str() == "cuda:gemm_wgmma"

    def arguments(seed):
        rng = np.random.default_rng(seed)
        a, b = (rng.integers(-3, 4, it, "i1").astype("f") for it in [(m, k), (k, n)])
        arrays = [cupy.asarray(each) for each in (a.astype("e"), b.astype("e"))]
        arrays.append(cupy.zeros((m, n), "f"))
        cupy.cuda.Device().synchronize()
        return dict(zip([Arg.SRC, Arg.WEIGHTS, Arg.DST], arrays, strict=True)), a @ b

    return engine, dnnl.Matmul(pd), arguments


@pytest.mark.gpu
@pytest.mark.parametrize(
    "sizes", [(1000, 1000, 1000), (5000, 3000, 776), (1152, 4096, 4096), (4096, 4096, 4096)]
)
def test_a_full_gpu_gives_the_exact_product_each_time(sizes):
    engine, primitive, arguments = on_the_whole_gpu(*sizes)
    args, product = arguments(0)
    for _ in range(3):
        args[Arg.DST].fill(np.nan)
        primitive.execute(stream := dnnl.Stream(engine), args)
        stream.wait()
        assert np.array_equal(args[Arg.DST].get(), product)


@pytest.mark.gpu
def test_threads_and_graphs_keep_their_own_tensor_maps():
    cupy = pytest.importorskip("cupy")
    engine, primitive, arguments = on_the_whole_gpu(2048, 2048, 128)
    captured, *others = map(arguments, range(4))
    with cupy.cuda.Stream(non_blocking=True) as handle:
        stream = dnnl.Stream(engine, handle)
        handle.begin_capture()
        primitive.execute(stream, captured[0])
        graph = handle.end_capture()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: primitive.execute(dnnl.Stream(engine), each[0]), others))
    graph.launch(handle)
    cupy.cuda.Device().synchronize()
    for args, product in (captured, *others):
        assert np.array_equal(args[Arg.DST].get(), product)


@pytest.mark.gpu
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_product_that_starts_early_waits_for_the_one_before(is_captured):
    """Each shifts the last one's columns, and overwrites what that one read."""
    cupy, engine = pytest.importorskip("cupy"), dnnl.Engine("gpu")
    first = np.random.default_rng(0).integers(-99, 99, (200, 2048)).astype("e")
    shift = cupy.asarray(np.roll(np.eye(2048, dtype="e"), 100, axis=1))
    x, y = cupy.asarray(first), cupy.zeros(first.shape, "e")
    descs = [dnnl.MemoryDesc(each.shape, "f16") for each in (x, shift)]
    primitive = dnnl.Matmul(dnnl.Matmul.PrimitiveDesc(engine, *descs, None, descs[0]))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as handle:
        stream = dnnl.Stream(engine, handle)
        calls = [
            primitive.bind(stream, {Arg.SRC: src, Arg.WEIGHTS: shift, Arg.DST: dst})
            for src, dst in [(x, y), (y, x)]
        ]
        if is_captured:
            handle.begin_capture()
        for call in calls * 50:
            call()
        if is_captured:
            handle.end_capture().launch(handle)
        handle.synchronize()
    assert np.array_equal(x.get(), np.roll(first, 100 * 100, axis=1))
