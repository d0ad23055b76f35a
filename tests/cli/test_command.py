"""The command's lines, summary and exit code."""

import os
import re
import subprocess
import sys

import pytest

import dnnl
from dnnl.cli.benchdnn import run
from dnnl.cli.main import main
from dnnl.cli.parser import example


def test_statuses_summary_and_exit_code(benchdnn):
    code, lines, _ = benchdnn(
        "--engine=cpu --reorder --ddt=s8,s4,u4 2 --reset --stag=ab 2 --sum --attr-post-ops=relu 2"
    )
    statuses = [
        re.match(r"(\d):(\w+) .*\(\d+ ms\) __REPRO: --", line).groups() for line in lines[:5]
    ]
    names = ["EXECUTED", "SKIPPED", "SKIPPED", "INVALID_ARGUMENTS", "UNIMPLEMENTED"]
    assert statuses == list(zip("01234", names, strict=True))
    assert lines[5:] == [
        "skipped 2: not offered: 4-bit types",
        "tests:5 passed:1 skipped:2 mistrusted:0 unimplemented:1 invalid_arguments:1"
        " failed:2 listed:0",
    ]
    assert code == 1


def test_mode_l_needs_no_engine_and_start_keeps_numbers(benchdnn):
    code, lines, _ = benchdnn("--mode=l --engine=gpu:99 --sum 1 2 --start=1")
    assert lines[0] == "1:LISTED (0 ms) __REPRO: --engine=gpu:99 --sum 2"
    assert lines[1].endswith("failed:0 listed:1")
    assert code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--sum 2 --bad=1", "unknown option '--bad'"),
        ("--conv ic1oc1", "unknown option '--conv' before a driver"),
        ("2x3", "expected a driver"),
        ("--sum", "no problem is given"),
        ("--engine=cpu:1 --sum 2", "engine index"),
    ],
)
def test_a_usage_error_comes_before_anything_runs(benchdnn, arguments, message):
    code, lines, errors = benchdnn(arguments)
    assert (code, lines) == (2, [])
    assert message in errors


def test_an_option_after_the_last_problem_gets_a_warning(benchdnn):
    errors = benchdnn("--mode=L --sum 2 --jobs=2 --engine=gpu").errors
    assert errors == "dnnl: --engine=gpu has no effect after the last problem\n"


def test_help_names_commands_and_options(benchdnn, capsys):
    assert main([]) == 0
    assert "benchdnn" in capsys.readouterr().out
    assert any("--reduction --sdt=f32" in line for line in benchdnn("--help").lines)


def test_mode_p_reports_bytes_time_and_rate(benchdnn):
    _, lines, _ = benchdnn(
        "--mode=P --engine=cpu --fix-times-per-prb=3"
        " --prelu --dir=BWD_DW --sdt=bf16:f32 --stag=aBx16b 10x3:1x3_nlayer"
    )
    template = lines[1].removeprefix("Output template: ")
    perf = dict(zip(template.split(","), lines[2].split(","), strict=True))
    assert (perf["impl"], perf["name"]) == ("ref:any", "layer")
    assert int(perf["bytes"]) == 3 * 30 * 2 + 2 * 3 * 4
    assert 0 < float(perf["min_ms"]) <= float(perf["median_ms"])
    assert float(perf["max_GB/s"]) == pytest.approx(204e-6 / float(perf["min_ms"]), rel=1e-4)


@pytest.mark.gpu
def test_mode_p_times_the_gpu_below_any_memorys_speed(benchdnn, gpu):
    _, lines, _ = benchdnn("--mode=P --engine=gpu --fix-times-per-prb=3 --sum 67108864")
    assert 10 < float(lines[2].rpartition(",")[2]) < 20_000


def test_progress_shows_only_on_a_terminal(benchdnn, monkeypatch):
    assert benchdnn("--engine=cpu --sum 1 2").errors == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(os, "environ", {"TERM": "xterm"})
    outcome = benchdnn("--engine=cpu --sum 1 2")
    assert "2/2 problems, 0 failed" in outcome.errors
    assert outcome.verdicts == ["EXECUTED"] * 2


def test_empty_tensors_run(benchdnn, engine):
    outcome = benchdnn(
        f"--engine={engine} --reduction --alg=mean,max 0x3:1x3 --prelu --dir=BWD_DW 0x3:1x3"
        " --reorder --dtag=aBx4b 0x3 --sum 3x0 --lnorm --dir=FWD_D,BWD_DW --flags=C 3x0 0x3"
    )
    assert outcome.verdicts == ["PASSED" if engine.kind == "gpu" else "EXECUTED"] * 9


def test_the_gpu_passes_and_each_repro_line_runs(benchdnn, gpu):
    outcome = benchdnn(f"--engine=gpu {example()}")
    assert set(outcome.verdicts) == {"PASSED"}
    again = benchdnn(" ".join(outcome.repros))
    assert (again.code, again.repros) == (0, outcome.repros)


def test_a_wrong_result_fails_with_its_place(benchdnn, gpu, monkeypatch):
    def with_wrong_scale(pd):
        srcs = [pd.src_desc(0), pd.src_desc(1)]
        return dnnl.Sum(dnnl.Sum.PrimitiveDesc(gpu, None, [1, 1.5], srcs))

    monkeypatch.setattr(run, "primitive_of", with_wrong_scale)
    outcome = benchdnn("--engine=gpu --sum 2x3")
    assert (outcome.code, outcome.verdicts) == (1, ["FAILED (errors:6 total:6)"])
    assert outcome.lines[-3].startswith("[DST][1:2] expected: ")


def test_a_crash_fails_one_problem_only(benchdnn, monkeypatch):
    monkeypatch.setattr(dnnl.Sum, "bind", lambda *_: 1 / 0)
    outcome = benchdnn("--engine=cpu --sum 2 --reorder 2")
    assert outcome.verdicts == ["FAILED (ZeroDivisionError: division by zero)", "EXECUTED"]


def test_python_m_dnnl_with_jobs():
    arguments = ["benchdnn", "--engine=cpu", "--jobs=2", "--sum", "1", "2", "3", "4", "5"]
    done = subprocess.run(
        [sys.executable, "-m", "dnnl", *arguments], capture_output=True, text=True, check=True
    )
    found = re.findall(r"(\d):EXECUTED .* --sum (\d)", done.stdout)
    assert found == list(zip("01234", "12345", strict=True))
