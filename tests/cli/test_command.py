"""The command's lines, summary and exit code."""

import csv
import itertools
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import dnnl
from dnnl.cli.benchdnn import run
from dnnl.cli.main import main
from dnnl.cli.parser import example
from dnnl.testing.comparer import Comparer


def test_statuses_summary_and_exit_code(benchdnn):
    code, lines, _ = benchdnn(
        "--engine=cpu --reorder --ddt=s8,s2,u2 2 --reset --stag=ab 2 --sum --attr-post-ops=relu 2"
    )
    statuses = [
        re.match(r"(\d):(\w+) .*\(\d+ ms\) __REPRO: --", line).groups() for line in lines[:5]
    ]
    names = ["EXECUTED", "SKIPPED", "SKIPPED", "INVALID_ARGUMENTS", "UNIMPLEMENTED"]
    assert statuses == list(zip("01234", names, strict=True))
    assert lines[5:] == [
        "skipped 2: not offered: 2-bit types",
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
        ("--brgemm 1x1", "unknown option '--brgemm' before a driver"),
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


@pytest.mark.parametrize(
    ("name", "cell"), [("=1+1", "'=1+1"), ("@a,b", "'@a;b"), ("größe/層\u202e", "größe/層_")]
)
def test_mode_p_keeps_a_name_as_text(benchdnn, name, cell):
    lines = benchdnn(f"--mode=S --engine=cpu --sum 2_n{name}").lines
    template, row = csv.reader(lines[1:3])
    assert (len(row), row[3]) == (len(template), cell)


@pytest.mark.parametrize(
    ("mode", "status", "is_timed"),
    [
        ("F", "EXECUTED", True),
        ("S", "EXECUTED", True),
        ("cp", "PASSED", True),
        ("R", "EXECUTED", False),
        ("I", "INITIALIZED", False),
        ("B", "PASSED", False),
    ],
)
def test_onednns_other_modes(benchdnn, gpu, mode, status, is_timed):
    crossing = "--reorder --cross-engine=cpu2gpu 2x3"  # which the host's clock times
    outcome = benchdnn(f"--mode={mode} --max-ms-per-prb=1.5e0 --engine=gpu {crossing}")
    assert (outcome.verdicts, "passed:1" in outcome.lines[-1]) == ([status], True)
    assert any(line.startswith("perf,") for line in outcome.lines) == is_timed


@pytest.mark.parametrize(
    ("options", "verdict"),
    [("--mode=C", "PASSED"), ("--repeats-per-prb=3", "FAILED"), ("--mode=B", "FAILED")],
)
def test_a_fault_on_the_second_run_alone(benchdnn, gpu, monkeypatch, options, verdict):
    def spoiling(self, pd, upload=Comparer.upload):
        args = upload(self, pd)
        if next(runs) == 1:
            args[dnnl.Arg.MULTIPLE_SRC].copy_from(np.full((2, 3), 1e6, np.float32))
        return args

    runs = itertools.count()
    monkeypatch.setattr(Comparer, "upload", spoiling)
    assert benchdnn(f"--engine=gpu {options} --sum 2x3").verdicts[0].startswith(verdict)


def test_attributes_that_change_the_implementation_fail_on_request(benchdnn, small_gpu):
    problem = "--mode=I --eltwise --attr-post-ops=relu,add:f32:3:ba 96x96"
    assert benchdnn(f"--attr-same-pd-check=true {problem}").verdicts == [
        "INITIALIZED",
        "FAILED (the attributes change cuda:vector_map to cuda:tiled_map)",
    ]


def test_a_canonical_repro_line_runs_with_a_note_for_what_is_ignored(benchdnn):
    outcome = benchdnn(
        "--mode=C --mode-modifier= --max-ms-per-prb=3000 --fix-times-per-prb=0"
        " --execution-mode=direct --canonical=true --engine=cpu --fast-ref=true --mem-check=true"
        " --allow-enum-tags-only=true --cpu-isa-hints=none --attr-same-pd-check=false"
        " --check-ref-impl=false --memory-kind=usm --stream-kind=def --cold-cache=all+tlb:1G"
        " --buffer-prefix= --eltwise --ctx-init=auto --ctx-exe=auto 2 --buffer-prefix=/a/b 2"
    )
    assert outcome.verdicts == ["EXECUTED", "SKIPPED (not offered: data from files)"]
    assert re.findall("dnnl: (.*) is ignored: ", outcome.errors) == ["--canonical", "--cold-cache"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("arguments", "unbuffered"),
    [("--version", ""), ("benchdnn --mode=L --sum 2", ""), ("report", "1")],
)
def test_a_full_disk_gives_one_line(arguments, unbuffered):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "dnnl", *arguments.split()],
            input=b"onednn_verbose,info,",
            stdout=full,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert (done.returncode, done.stderr) == (2, b"dnnl: [Errno 28] No space left on device\n")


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
