"""NVRTC needs no GPU, so every kernel family is compiled for every architecture anywhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import dnnl
from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver import compiler
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.engines.cuda.plan import FusionPlan
from dnnl.ir.fusion import Fusion
from dnnl.ir.values import call, load

from ..conftest import serving
from .compare import case_of
from .paths import CLUSTER_PATHS, PATHS
from .test_fusions import operand, plan_of

CUDA = Path(dnnl.__file__).parent / "engines" / "cuda"
HEADERS = {it.relative_to(CUDA).as_posix(): it.read_text("utf-8") for it in CUDA.rglob("*.cuh")}
FAMILIES = {
    "map with a tail": "cuda:vector_map",
    "tiles of a flipped source into padding": "cuda:tiled_map",
    "odd rows that a tile cuts, of an input that is realigned": "cuda:tiled_map",
    "blocks that do not nest, in 64 bits": "cuda:plain_map",
    "a long sum in one pass": "cuda:single_pass_sum",
    "pairs, a vector at a time": "cuda:reduce_packs",
    "odd lines of results, whose vectors run on into the next": "cuda:reduce_packs",
    "columns whose outer steps would move the alignment": "cuda:reduce_ordered",
    "three bytes to a result": "cuda:reduce_tiles",
    "short rows": "cuda:reduce_tiles",
    "ragged rows of several warps": "cuda:reduce_ordered",
    "three columns, split": "cuda:reduce_atomic",
    "backward along rows": "cuda:reduce_ordered",
    "a reduction between blocks that do not nest": "cuda:plain_reduce",
    "a concat of odd pieces": "cuda:single_pass_concat",
    "softmax over warps, with edges, in 64 bits": "cuda:rows_on_chip",
    "three planes of bytes, interleaved": "cuda:single_pass_concat",
    "a norm of short rows that widens": "cuda:rows_on_chip",
    "a norm's gradients, summed by several row groups": "cuda:rows_on_chip",
    "a channel's gradients in two kernels": "cuda:channel_tiles",
    "strips of paired maxima and their taps": "cuda:window_strips",
    "gradients of maxima, into padding": "cuda:window_strips",
    "tiles of odd images, with a ragged vector": "cuda:window_tiles",
    "gradients of upsampling, in a loop": "cuda:window_strips",
    "lrn across blocked channels": "cuda:plain_window",
    "f64 into columns, with K split": "cuda:gemm_simt",
    "few rows, with K split and merged twice": "cuda:gemm_mma",
    "8-bit weights with a zero point": "cuda:gemm_weight_only",
    "bytes with scales in groups": "cuda:gemm_block_scaled",
    "any convolution's weights, in parts": "cuda:conv_generic",
    "depthwise planes through shared memory": "cuda:conv_depthwise",
    "tall windows that slide": "cuda:conv_sliding",
    "groups of four on tensor cores": "cuda:conv_grouped",
    "bands of seven taps": "cuda:conv_banded",
}
# The tests of the products, the convolutions and attention compile these kernels.
COMPILED_ELSEWHERE = [
    "--matmul --dt=f16 1024x1023:1023x1024",
    "--matmul --dt=f64 1024x1024:1024x1024",
    "--matmul --dt=f64:f32:f64 1024x1024:1024x1024",
    "--matmul --dt=f16 --attr-dropout=0.5:1 1024x1024:1024x1024",
    "--matmul --dt=f16:u4:f16 --attr-fpmath=f16:true 128x1024:1024x1024",
    "--matmul --dt=f16:u4:f16 --attr-fpmath=f16:true --dtag=ba 128x1024:1024x1024",
    "--conv --dt=f16 mb64_ic3oc64_ih224kh7sh2ph3",
    "--conv --dt=f16 mb64_ic64oc64_ih56kh3ph1",
    "--conv --dt=f16 --dir=BWD_W mb64_ic64oc64_ih56kh3ph1",
    "--sdpa --dt=f16 9x9x256x64:9x9x64x256:9x9x256x64",
    "--sdpa --dt=f16 --dir=BWD_D 9x9x256x64:9x9x64x256:9x9x256x64",
]


def sources_of(engine, name):
    accepted = PATHS[name][0].describe(engine).implementations()
    (plan,) = (pd._plan for pd in accepted if pd.impl_info_str() == FAMILIES[name])
    assert isinstance(plan, FusionPlan)
    return plan.sources()


def architectures_of(family):
    needs_mma = family in ("cuda:gemm_mma", "cuda:gemm_weight_only", "cuda:gemm_block_scaled")
    needs_mma |= family in ("cuda:conv_grouped", "cuda:conv_banded")
    return [80, 90, 120] if needs_mma else [75, 80, 90, 120]


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        pytest.param(name, each, marks=[pytest.mark.slow] * (each != 90))
        for name, family in FAMILIES.items()
        for each in architectures_of(family)
    ],
)
def test_the_kernel_compiles_without_a_warning(small_gpu, name, architecture):
    for source in sources_of(small_gpu, name):
        cubin, log = compiler.compile_source(source, architecture)
        assert cubin.startswith(b"\x7fELF")
        assert not log.strip("\0\n ")


@pytest.mark.parametrize("architecture", [75, 86])
def test_a_map_asks_for_no_more_blocks_than_a_multiprocessor_holds(architecture):
    with serving(OfflineDevice(TYPICAL_GPUS[architecture])) as engine:
        source = case_of("--eltwise --alg=abs 64").describe(engine)._plan.sources()[0]
    assert "warning" not in compiler.compile_source(source, architecture)[1]


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_a_kernel_that_holds_tiles_asks_for_the_blocks_that_fit(architecture):
    with serving(OfflineDevice(TYPICAL_GPUS[architecture])) as engine:
        source = case_of("--gnorm --tag=axb g8mb2ic64ih64").describe(engine)._plan.sources()[0]
    assert "= SplitSlabs<" in source
    assert not compiler.compile_source(source, architecture)[1].strip("\0\n ")


@pytest.mark.parametrize("name", ["softmax in a cluster", "a norm in a cluster"])
def test_a_cluster_compiles_and_keeps_its_rows_in_registers(name):
    with serving(OfflineDevice(TYPICAL_GPUS[90])) as engine:
        source = CLUSTER_PATHS[name][0].describe(engine)._plan.sources()[0]
    _, log = compiler.compile_source(source, 90, "--ptxas-options=-v")
    assert "__cluster_dims__" in source
    assert "warning" not in log
    assert " 0 bytes stack frame" in log


@pytest.mark.parametrize(
    "name", ["ragged wide columns", "three columns, split", "columns of bytes"]
)
def test_running_values_stay_in_registers(small_gpu, name):
    for pd in PATHS[name][0].describe(small_gpu).implementations():
        _, log = compiler.compile_source(pd._plan.sources()[0], 90, "--ptxas-options=-v")
        assert re.findall(r"(\d+) bytes stack frame", log)[0] == "0", pd.explain()


@pytest.mark.parametrize(
    "line",
    [
        "--lnorm --dir=BWD_DW --dt=bf16 --flags=CH 16384x768",
        "--softmax --sdt=f16 --ddt=f16 --axis=1 64x64x128x128",
    ],
)
@pytest.mark.slow
def test_crowded_rows_stay_in_registers(line):
    source = case_of(line).describe(offline_gpu(90))._plan.sources()[0]
    assert " 0 bytes stack frame" in compiler.compile_source(source, 90, "--ptxas-options=-v")[1]


def test_a_source_has_only_the_headers_and_the_paths_that_it_needs():
    plain, odd = (
        case_of(line).describe(offline_gpu(90))._plan.sources()[0]
        for line in ("--binary 64x64:64x64", "--eltwise --alg=tanh --dt=f8_e4m3 4099")
    )
    for text in ('"include/eltwise.cuh"', "minifloats.cuh", ", true, Indexer_0,"):
        assert text in odd
        assert text not in plain


def source_of_a_graph_s_function():
    x = load(operand((64,), "s32"))
    fusion = Fusion((64,), {operand((64,), "s32"): call("array::floor_div", x, x)})
    return plan_of(offline_gpu(90), fusion, "vector_map").sources()[0]


def test_a_graph_s_function_compiles_without_a_warning():
    assert not compiler.compile_source(source_of_a_graph_s_function(), 90)[1].strip("\0\n ")


def test_those_kernels_use_every_header(small_gpu):
    sources = "".join(each for name in FAMILIES for each in sources_of(small_gpu, name))
    sources += source_of_a_graph_s_function()
    for line in COMPILED_ELSEWHERE:
        accepted = case_of(line).describe(offline_gpu(90)).implementations()
        sources += "".join(each for pd in accepted for each in pd._plan.sources())
    assert set(re.findall(r'#line 1 "(\S+\.cuh)"', sources)) == set(HEADERS)


def test_all_ptx_is_in_one_folder():
    with_ptx = [name for name, text in HEADERS.items() if re.search(r"\basm\b", text)]
    assert {name.rpartition("/")[0] for name in with_ptx} == {"include/arch"}


def test_threads_may_race_to_the_first_compile():
    program = """
from concurrent.futures import ThreadPoolExecutor
from dnnl.engines.cuda.driver import compiler
compile_one = lambda i: compiler.compile_source(f"__global__ void kernel{i}() {{}}", 90)
assert len(set(ThreadPoolExecutor(8).map(compile_one, range(8)))) == 8
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_compile_error_keeps_the_log():
    with pytest.raises(dnnl.DeviceError, match=r"(?s)sm_90.*no_such_name"):
        compiler.compile_source("__global__ void kernel() { no_such_name(); }", 90)


def test_only_a_new_or_damaged_kernel_is_compiled(tmp_path, monkeypatch):
    def compilations(source, architecture=90):
        before = dnnl.cache_info().compilations
        assert compiler.cubin_for(source, architecture).startswith(b"\x7fELF")
        return dnnl.cache_info().compilations - before

    monkeypatch.setenv("DNNL_CACHE_DIR", str(tmp_path))
    source = "__global__ void kernel(float* x) { *x = 1; }"
    assert [compilations(source), compilations(source)] == [1, 0]
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [compilations(source), compilations(source)] == [1, 0]
    assert [compilations(source, 80), compilations(source.replace("1", "2"))] == [1, 1]
    monkeypatch.setenv("DNNL_CACHE_DIR", str(entry / "under a file"))
    assert [compilations(source), compilations(source)] == [1, 1]
