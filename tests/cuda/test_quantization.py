"""Small types, groups, dynamic scales, dropout and stochastic rounding, against the reference."""

import pytest

from dnnl.engines.cuda.diagnostics import offline_gpu
from dnnl.engines.cuda.driver import compiler

from .compare import case_of, cases, check

MX, FP = "dst:mx:e8m0:1x32", "dst:dynamic_fp:f8_e4m3:1x16"
GROUPED_SRC = "--attr-scales=src:3:bf16:1x8 --attr-zero-points=src:3:u4:1x16"


@pytest.mark.parametrize(
    "case",
    list(
        cases(
            "--reorder --sdt=f32 --ddt=s4,f4_e2m1 --impl=vector_map 6x40 3x7",
            "--reorder --sdt=f16 --ddt=u4 --dtag=ba --attr-post-ops=sum:0.5:0:s4 35x33",
            "--reorder --sdt=s4 --ddt=u4 --stag=aB4b --strides=:8x1 --impl=vector_map 5x7",
            "--reorder --sdt=f4_e2m1 --ddt=s4 --strides=-9x1: --dtag=aB3b --impl=plain 5x7",
            f"--reorder --sdt=u4 --ddt=bf16 {GROUPED_SRC} --impl=vector_map 3x64 3x41",
            "--reorder --ddt=s8 --attr-scales=src:7:e8m0:2x1x3+dst:2:f8_e4m3:2x1"
            " --impl=plain 5x3x7",
            f"--reorder --sdt=bf16 --ddt=f4_e2m1 --attr-scales={MX} --impl=vector_map 2x3x64",
            f"--reorder --ddt=f8_e4m3 --attr-scales={FP} --impl=vector_map 3x41",
            "--reorder --ddt=f8_e5m2 --attr-scales=src:1 --attr-rounding-mode=dst:stochastic"
            " --impl=vector_map 5x24",
            "--reorder --ddt=s4 --dtag=ba --cross-engine=gpu2cpu 35x33",  # whose child has scratch
            "--reorder --ddt=e8m0 --dtag=aB8b --impl=vector_map 3x7",
            "--reorder --sdt=e8m0 --dtag=aB8b --impl=vector_map 3x7",
            # More scalars than the number in the name of dst's type.
            "--eltwise --dt=s8 --attr-post-ops=linear:1:1+linear:2:1+linear:1:2+linear:1:3"
            " --impl=vector_map 9",
            "--eltwise --dt=bf16 --alg=abs --attr-dropout=0.5:1:ba:7 --attr-post-ops=add:f32 9x24",
            "--softmax --attr-dropout=0.5:1:any --attr-scales=src:0 5x67",
            "--matmul --dt=f4_e2m1:u4:f4_e2m1 --attr-scales=wei:3:f16:8x1 --attr-dropout=0.5"
            " --impl=simt 5x24:24x7",
            f"--matmul --dt=bf16:bf16:f8_e4m3 --attr-scales={MX} --impl=simt 5x24:24x64",
        )
    ),
)
def test_against_the_reference(small_gpu, case):
    check(small_gpu, case)


@pytest.mark.sweep
@pytest.mark.parametrize("shift", [0, 1, 2])
@pytest.mark.parametrize(
    "case",
    list(
        cases(
            "--reorder --sdt=s4,f32 --ddt=u4,f4_e2m1 --stag=ab,ba --dtag=ab,ba,aB4b,AB3a2b"
            " 8x34 7x9",
            f"--reorder --sdt=s4 --ddt=f32 {GROUPED_SRC} --stag=ab,ba --dtag=ab,ba 34x64 33x41",
            f"--reorder --ddt=f4_e2m1,f8_e5m2 --attr-scales={MX},{FP} --dtag=ab,ba 40x70 2x9 0x32",
            "--eltwise --tag=ab,ba,aB8b --attr-dropout=0.5:1:any,0.5:1:undef:3 9x24 7x5",
            "--eltwise --strides=:-28x1,:27x-1 --attr-dropout=0.5 9x24",
            "--softmax --sdt=bf16 --stag=ab,ba --axis=0,1 --attr-dropout=0.5,0.5:1:undef"
            " 40x3 64x64 3x1001",
        )
    ),
)
def test_more_layouts_and_alignments(small_gpu, case, shift):
    check(small_gpu, case, shifts=shift)


@pytest.mark.parametrize(
    ("line", "kernels"),
    [
        ("--sdt=f16 --ddt=s4 --attr-scales=dst:3:f16:1x32 64x256", ["8 elements"]),
        (f"--sdt=u4 --ddt=f16 {GROUPED_SRC} 64x256", ["8 elements"]),
        ("--ddt=s4 63x255", ["1 elements"] * 2),  # the even elements, and the odd ones
        ("--ddt=s4 --dtag=ba 64x256", ["tiled_map", "16 elements"]),
    ],
)
def test_packing_takes_vectors_where_it_can(small_gpu, line, kernels):
    planned = case_of(f"--reorder {line}").describe(small_gpu)._plan.describe().split(", then ")
    assert len(planned) == len(kernels)
    assert all(words in kernel for words, kernel in zip(kernels, planned, strict=True)), planned


@pytest.mark.parametrize(
    "line",
    [
        f"--reorder --sdt=s4 --ddt=f4_e2m1 --attr-scales={MX} 64x256",
        "--softmax --sdt=bf16 --ddt=bf16 --attr-dropout=0.5:1:any:1 64x256",
    ],
)
def test_nvrtc_compiles_them_into_registers(line):
    for source in case_of(line).describe(offline_gpu(90))._plan.sources():
        _, log = compiler.compile_source(source, 90, "--ptxas-options=-v")
        assert "warning" not in log
        assert " 0 bytes stack frame" in log
