"""`dnnl explain`."""

import re
from functools import partial

import pytest

import dnnl
from dnnl.engines.cuda import diagnostics
from dnnl.engines.cuda.driver.compiler import compile_source


@pytest.fixture
def explain(command):
    return partial(command, "explain")


def test_it_prints_the_descriptors_explanation(explain, cpu):
    md = dnnl.MemoryDesc((2, 3), "f32")
    expected = dnnl.Sum.PrimitiveDesc(cpu, None, [1] * 9, [md] * 9).explain()
    code, lines, errors = explain("--engine=cpu --sum --inputs=9 --scales=1 2x3")
    assert (code, errors) == (0, "")
    assert "\n".join(lines[2:-1]) == expected


@pytest.mark.parametrize(
    "form", ["{}", "'{}'", "'[rank0] onednn_verbose,v1,primitive,exec,{},0.5'"]
)
def test_a_pasted_verbose_line_is_explained(explain, form):
    problem = "--eltwise --alg=elu --alpha=2 --attr-post-ops=add:f32:3:ab:8x1+prelu 2x3"
    written = explain(f"--engine=cpu {problem}")
    assert explain(form.format(written.lines[2])).lines[1:] == written.lines[1:]


def test_a_line_from_the_cpu_can_be_planned_for_a_gpu(explain):
    line = explain("--engine=cpu --sum 4096").lines[2]
    assert any("cuda:vector_map: chosen" in it for it in explain(f"--arch=sm_90 {line}").lines)


def test_arch_plans_and_compiles_for_an_absent_gpu(explain):
    before = dnnl.Engine.count("gpu")
    code, lines, _ = explain("--arch=sm_80 --reorder --cross-engine=cpu2gpu --dtag=ba 512x512")
    assert (code, lines[1]) == (0, "on A100, sm_80, 108 multiprocessors")
    assert any("cuda:cross_engine: chosen" in line for line in lines)
    registers = re.fullmatch(r"  kernel dnnl_tiled_map: (\d+) registers, .*", lines[-2])[1]
    assert 8 <= int(registers) <= 255
    assert dnnl.Engine.count("gpu") == before


def test_a_kernel_for_sm_90a_is_compiled_for_it(explain):
    code, lines, _ = explain("--arch=sm_90a --matmul --dt=f16 1024x64:64x1024")
    assert (code, lines[1]) == (0, "on H100 SXM, sm_90, 132 multiprocessors")
    assert any("kernel dnnl_gemm_wgmma: 168 registers" in line for line in lines)


def test_source_is_a_file_that_compiles(explain):
    code, lines, _ = explain("--sum 4096 --source --arch=sm_87:16")
    assert (code, lines[1]) == (0, "// on any card, sm_87, 16 multiprocessors")
    assert b"dnnl_vector_map" in compile_source("\n".join(lines), 87)[0]


def test_spills_are_read_from_the_compiler():
    source = """
    extern "C" __global__ void __launch_bounds__(1024, 2) dnnl_crowded(volatile float* x) {
        float held[64];
        for (int i = 0; i < 64; ++i) held[i] = x[i];
        for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
    }"""
    used = diagnostics.resources(source, diagnostics.offline_gpu(90))
    assert (used.kernel, used.registers) == ("dnnl_crowded", 32)
    assert min(used.stack, used.spill_stores, used.spill_loads) >= 32 * 4


def test_the_absent_gpu_runs_nothing():
    with pytest.raises(dnnl.DeviceError, match="runs nothing"):
        dnnl.Memory(dnnl.MemoryDesc((2,), "f32"), diagnostics.offline_gpu(90))


def test_a_refused_problem_gives_its_reasons_and_the_next_one_follows(explain):
    code, lines, _ = explain("--engine=cpu --sum --attr-post-ops=relu, 2")
    assert code == 1
    assert "  ref:any: unsupported post-ops: sum takes no eltwise post-op" in lines
    assert any(line.startswith("  ref:any: chosen") for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--arch=hopper --sum 2", "expected --arch=sm_NN"),
        ("--arch sm_90 --sum 2", "expected --arch=sm_NN"),
        ("--arch=sm_87 --sum 2", "as in --arch=sm_87:64"),
        ("--arch=sm_11:4 --sum 2", "cannot compile for sm_11"),
        ("--arch=sm_80 --arch=sm_90 --sum 2", "one --arch"),
        ("--arch=sm_90 --engine=cpu --sum 2", "--engine=cpu has none"),
        ("--source --engine=cpu --sum 2", "has no CUDA"),
        ("onednn_verbose,v1,primitive,exec,cpu,sum", "expected a whole exec"),
        ("cpu,zero_pad,a,b,c,d,e,2x3", "dnnl has no zero_pad"),
        ("gpu,fused,a,b,c,d,e,2x3", "does not describe a graph's fused work"),
        ("gpu,matmul,a,b,c,attr-post-ops:binary_add:f32:0+fused,e,2x3", "a graph's fused work"),
        ("--arch=sm_90 --sum", "see `dnnl explain --help`"),
    ],
)
def test_a_usage_error_says_what_to_write(explain, arguments, message):
    code, _, errors = explain(arguments)
    assert code == 2
    assert message in errors
