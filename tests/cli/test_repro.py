"""The benchdnn lines that `report` writes, beyond the round trip that every op makes."""

import io

import pytest

import dnnl
from dnnl import MemoryDesc
from dnnl.cli.benchdnn.run import run
from dnnl.cli.report.repro import repro
from tests.testing.faults import CPU, case_of, described
from tests.testing.test_every_op import logged


def line_for(pd):
    return repro(logged(pd))


@pytest.mark.parametrize(
    ("tag", "options", "note"),
    [
        ("ab", "--dtag=ba --strides=32x1:", ""),
        ("aB8b", "--stag=aB8b --dtag=ba", "without the gaps of its blocked tensors"),
    ],
)
def test_a_part_of_a_tensor(tag, options, note):
    part = MemoryDesc((4, 32), "f32", tag).submemory_desc((2, 8), (1, 8))
    line = line_for(dnnl.Reorder.PrimitiveDesc(CPU, part, CPU, MemoryDesc((2, 8), "f32", "ba")))
    assert line == (f"dnnl benchdnn --engine=cpu --reorder {options} 2x8", note, 128)
    assert run(case_of(line.command.removeprefix("dnnl benchdnn "))).status == "EXECUTED"


@pytest.mark.parametrize(
    ("written", "as_onednn_logs_it"),
    [
        ("prelu", "prelu:0"),
        ("select:f32.per_oc", "binary_select:f32:2:any:7:any"),
        ("select:s8.5.abc.9x9x2:3.bac", "binary_select:s8:5:abc:9x9x2:3:bac"),
        ("add:f32:2", "binary_add:f32:2:any"),
        ("add:f32:2:abx", "binary_add:f32:2"),
        ("add:f32:7:abx:40x8x1", "binary_add:f32:7:abc:40x8x1"),
    ],
)
def test_a_post_op_is_logged_as_in_onednn_and_comes_back(written, as_onednn_logs_it):
    pd = described(f"--eltwise --attr-post-ops={written} 2x3x4")
    assert logged(pd).attributes == f"attr-post-ops:{as_onednn_logs_it}"
    assert described(line_for(pd).command.removeprefix("dnnl benchdnn ")) == pd


@pytest.mark.parametrize(
    "written",
    [
        "--reorder --sdt=u4 --attr-scales=src:3:f16:1x32+dst:host_scalar:2:bf16"
        " --attr-zero-points=src:1:u4 --attr-post-ops=sum:1:0:s32 --attr-fpmath=f16:true",
        "--reorder --ddt=f8_e4m3 --attr-scales=dst:mx:e8m0:1x32"
        " --attr-rounding-mode=dst:stochastic",
        "--eltwise --attr-dropout=0.1:5:ba:7:true",
        "--softmax --attr-dropout=0.1:5:undef",
    ],
)
def test_quantisation_and_dropout_come_back(written):
    def executed(line):
        return case_of(line).executed(described(line))

    pd = executed(f"{written} 2x64")
    assert executed(line_for(pd).command.removeprefix("dnnl benchdnn ")) == pd


def test_the_longest_sum_makes_a_short_line():
    md = MemoryDesc((4,), "bf16")
    line = line_for(dnnl.Sum.PrimitiveDesc(CPU, None, [1] * 3072, [md] * 3072))
    assert line.command.endswith("--sdt=bf16 --ddt=bf16 --dtag=abx --scales=1 --inputs=3072 4")
    assert line.bytes_moved == 3073 * 8


def test_lines_from_the_gpus_log_pass_mode_c(gpu, benchdnn, report):
    problems = (
        "--reorder --cross-engine=cpu2gpu,gpu2cpu --strides=-8x2: 2x3"
        " --prelu --dir=BWD_DW --sdt=bf16:f32:f32:f16 --stag=ba:ab:ab:ab:ab --strides=::::0x1"
        " 2x3:1x3 --reduction --strides=-4x1:3x1 2x3:2x1"
    )
    with dnnl.verbose("profile_exec", log := io.StringIO()):
        assert benchdnn(problems).verdicts == ["PASSED"] * 4
    commands = report(log.getvalue()).commands
    with dnnl.verbose("profile_exec", again := io.StringIO()):
        assert benchdnn(" ".join(commands)).verdicts == ["PASSED"] * 4

    def executed(file):
        return sorted(line.rpartition(",")[0] for line in file.getvalue().splitlines())

    assert executed(again) == executed(log)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--prelu --sdt=f32:f32:f32:f32 2:2", "--sdt: expected at most 3 values, got 4"),
        ("--sum --strides=1:1:1:1 2", "--strides: expected 1 or 2 values, got 3"),
        ("--reduction --strides=:0x1 2x3:2x1", "an output must not overlap itself"),
    ],
)
def test_a_list_that_does_not_fit_the_tensors(benchdnn, arguments, message):
    (verdict,) = benchdnn(f"--engine=cpu {arguments}").verdicts
    assert verdict.startswith("INVALID_ARGUMENTS")
    assert message in verdict
