"""What `dnnl report` reads, and what it adds up."""

import io
import os
import re
import subprocess
import sys
import tracemalloc

import pytest

import dnnl
from dnnl import Arg
from dnnl.cli.report import counter
from tests import host_device
from tests.onednn import library, oracle

PREFIX = "onednn_verbose,v1,primitive,"
COPY = "gpu,reorder,cuda:tiled_map,undef,src:f32::blocked:ab::f0 dst:bf16::blocked:ba::f0,,,"
POOL = (
    "cpu,pooling,jit:avx2,forward_inference,src:f32::blocked:abcd::f0 ws:undef::undef:::,,"
    "alg:pooling_max,mb1ic8_ih4oh2kh2sh2dh0ph0_iw4ow2kw2sw2dw0pw0"
)
LOG = f"""\
onednn_verbose,v1,info,dnnl for Python v0.1.0
epoch 1, loss 0.5, [bold]déjà vu
{PREFIX}create:dispatch,reorder,{COPY.replace("tiled", "vector")}1000x2000,short [runs], 4,a.py:1
{PREFIX}create:dispatch,reorder,{COPY}1000x2000,chosen: tiles,dnnl.plans
{PREFIX}create_nested:cache_miss,{COPY}1000x2000,70
{PREFIX}create:cache_miss,{COPY}1000x2000,80
{PREFIX}exec,{COPY}1000x2000,1
{PREFIX}exec,{COPY}1000x2000,3
{PREFIX}exec,{COPY}10x20,5e-05
{PREFIX}exec,{POOL},6
{PREFIX}exec:check,reorder,Arg.DST is missing,b.py:2
onednn_verbose,v1,graph,exec,cpu,100002,pooling,pool,,in0_f32:0:strided,fpm:strict,k,dnnl,6.5
"""


def test_the_tables(report):
    outcome = report(LOG)
    assert (outcome.code, outcome.errors) == (0, "")
    assert outcome.table("Time by primitive") == [
        ["pooling", "cpu", "1", "6", "60.0%", "0", "0"],
        ["reorder", "gpu", "3", "4", "40.0%", "1", "80"],
    ]
    assert outcome.table("Slowest problems") == [
        ["1", "pooling", "jit:avx2", POOL.rpartition(",")[2], "1", "6", "6", "-"],
        ["2", "reorder", "cuda:tiled_map", "1000x2000", "2", "4", "2", "6"],  # 12 MB in 2 ms
        ["3", "reorder", "cuda:tiled_map", "10x20", "1", "5e-05", "5e-05", "24"],
    ]
    assert outcome.table("Why") == [["1", "1", "reorder", "cuda:vector_map", "short [runs], 4"]]
    assert outcome.table("Errors") == [["1", "reorder,Arg.DST is missing,b.py:2"]]
    dims = "1000x2000", "10x20", "1000x2000"
    assert outcome.commands == [f"--reorder --ddt=bf16 --dtag=ba {each}" for each in dims]
    assert len(report(LOG, "--top=1").table("Slowest problems (1 of 3)")) == 1


def each_line(change):
    return "".join(f"{change(line)}\n" for line in LOG.splitlines())


FORMS = {
    "timestamps": LOG.replace(PREFIX, "onednn_verbose,v1,1798204682859.943115,primitive,"),
    "CRLF and a BOM": LOG.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": LOG.replace("\n", "\r\n").encode("utf-16"),
    "Latin-1": LOG.encode("latin-1"),
    "colours": each_line(lambda line: f"\x1b[32m{line[:20]}\x1b[1m{line[20:]}\x1b[0m"),
    "prefixes": each_line(lambda line: f"2026-01-02 03:04:05,678 [rank0]: {line}"),
    "a progress bar": each_line(lambda line: f"\r 10%|#  |\r 20%|## |{line}"),
    "two on a line": LOG.replace(",1\n" + PREFIX + "exec", ",1" + PREFIX + "exec"),
    "older oneDNN": LOG.replace(PREFIX, "onednn_verbose,")
    .replace(f"{COPY}", COPY.replace("src:", "src_").replace("dst:", "dst_"))
    .replace("ab::f0", "ab:f0"),
}
FORMS["oneDNN 2"] = FORMS["older oneDNN"].replace("onednn_verbose,", "dnnl_verbose,")


@pytest.mark.parametrize("form", FORMS)
def test_another_form_of_a_log_gives_the_same_report(report, form):
    assert FORMS[form] != LOG
    assert report(FORMS[form]) == report(LOG)


def test_standard_input_and_several_logs(report, tmp_path):
    (tmp_path / "other.log").write_text(LOG, "utf-8")
    command = [sys.executable, "-m", "dnnl", "report", "-", str(tmp_path / "other.log")]
    done = subprocess.run(command, input=FORMS["PowerShell"], capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == report(LOG * 2).lines


@pytest.mark.parametrize("end", ["", "2x2", "2x2,", "2x2,0,5", "2x2,0.5epoch 2", "2x2,nan"])
def test_a_garbled_line_is_named_and_left_out(report, end):
    outcome = report(f"{LOG}{PREFIX}exec,{COPY}{end}")
    assert outcome.lines[1:] == report(LOG).lines[1:]
    assert "left out: 1; the first is line 13" in outcome.errors


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ("2x2", "*x2", "expected fixed dims"),
        ("2x2", "2x2;reboot\x07", "expected fixed dims"),
        ("ba::f0", "ba::f1:s8m1", "private to oneDNN"),
        ("blocked:ba", "blocked:acb", "expected 2 dims"),
        (",,,", ",attr-scales:$(id),,", "expected only letters"),
        (",,,", ",batch:file,,", "expected an attribute"),
    ],
)
def test_a_problem_without_a_line_is_counted_and_says_why(report, old, new, note):
    outcome = report(f"{PREFIX}exec,{COPY}2x2,1\n".replace(old, new))
    assert (outcome.commands, len(outcome.table("Slowest"))) == ([], 1)
    assert note in outcome.lines[-2]
    assert outcome.lines[-1].startswith("# ")
    assert outcome.lines[-1].isprintable()


def test_a_normalization_counts_the_statistics_that_it_saves(report):
    line = (
        "gpu,layer_normalization,cuda:rows,forward_training,src:bf16::blocked:ab::f0"
        " dst:bf16::blocked:ab::f0 stats:f32::blocked:a::f0 scale:f32::blocked:a::f0,,flags:C"
    )
    outcome = report(f"{PREFIX}exec,{line},1000x4,0.001\n")
    assert outcome.commands == ["--lnorm --dt=bf16 --stat_tag=abx --flags=C 1000x4"]
    assert float(outcome.table("Slowest")[0][-1]) == pytest.approx(24, abs=0.1)  # 24 KB in 1 µs


def test_a_binary_from_onednn_2_lists_dsts_shape_too(report):
    descs = " ".join(f"{name}_f32::blocked:ab:f0" for name in ("src", "src", "dst"))
    line = f"dnnl_verbose,exec,cpu,binary,jit:uni,undef,{descs},,alg:binary_mul,2x3:1x3 2x3,1"
    assert report(line).commands[0].endswith("--alg=mul 2x3:1x3")


@pytest.mark.parametrize("shapes", ["{0}x7x7", "7x{0}x{0}", "{0}x7:{0}x1"])
def test_problems_whose_one_dim_grows_share_a_row(report, shapes):
    def log(sizes):
        lines = [f"{PREFIX}exec,{COPY}{shapes.format(n)},{n}" for n in sizes]
        return "\n".join([*lines, f"{PREFIX}exec,{COPY}3x2,1"])

    grown, other = report(log(range(5, 10))).table("Slowest")
    assert (grown[3:7], other[3]) == ([shapes.format("5..9"), "5", "35", "7"], "3x2")
    assert len(report(log([2, 4, 8])).table("Slowest")) == 4


def test_compilations_and_callers(report, small_gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(host_device, "_kernels", {})
    monkeypatch.setenv("DNNL_CACHE_DIR", str(tmp_path))
    src, dst = (dnnl.Memory(dnnl.MemoryDesc((9,), it), small_gpu) for it in ("s8", "f8_e5m2"))
    before = dnnl.cache_info().compilations
    with dnnl.verbose("profile,caller", log := io.StringIO()):
        copy = dnnl.Reorder(dnnl.Reorder.PrimitiveDesc(small_gpu, src.desc, small_gpu, dst.desc))
        for _ in range(3):
            copy.execute(dnnl.Stream(small_gpu), {Arg.SRC: src, Arg.DST: dst})
    line = sys._getframe().f_lineno - 1
    outcome = report(log.getvalue())
    assert [row[::2] for row in outcome.table("Time by caller")] == [["3", f"{__file__}:{line}"]]
    assert dnnl.cache_info().compilations == before + 1
    assert any(re.fullmatch(r"Kernels compiled: 1, in [\d,.]+ ms", it) for it in outcome.lines)


def test_a_narrow_terminal_leaves_commands_whole(report, monkeypatch):
    piped = report(LOG)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    narrow = report(LOG)
    assert narrow.lines != piped.lines
    assert narrow.commands == piped.commands


def test_memory_is_flat_when_every_problem_is_new(report, monkeypatch, command, tmp_path):
    monkeypatch.setattr(counter, "_MAX_BYTES", 50_000)
    report(LOG)  # for its imports
    path = tmp_path / "long.log"
    lines = (f"{PREFIX}exec,{COPY}{n}x2,{100 if n == 7 else 1}\n" for n in range(10_000))
    path.write_text("".join(lines), "utf-8")
    tracemalloc.start()
    outcome = command("report", f"--top=1 '{path}'")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert outcome.table("Time")[0][:4] == ["reorder", "gpu", "10,000", "10,099"]
    assert outcome.table("Slowest problems (too many to track")
    assert outcome.commands[0].endswith(" 7x2")  # the slowest is not forgotten


def test_our_own_declines(report, small_gpu):
    src, dst = (dnnl.MemoryDesc((64, 64), "f32", tag) for tag in ("ab", "ba"))
    with dnnl.verbose("dispatch", log := io.StringIO()):
        pd = dnnl.Reorder.PrimitiveDesc(small_gpu, src, small_gpu, dst)
    outcome = report(log.getvalue())
    ((*_, implementation, reason),) = outcome.table("Why")
    assert f"{implementation}: declines: {reason}" in pd.explain()
    assert outcome.commands == ["--reorder --dtag=ba 64x64"]
    assert "ONEDNN_VERBOSE=profile" in outcome.lines[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("no-such.log", "cannot read 'no-such.log'"),
        (".", "cannot read '.'"),
        (os.devnull, "ONEDNN_VERBOSE=profile"),
        ("--top=0 a.log", "an integer from 1"),
        ("--tip=3", "expected --top=N"),
    ],
)
def test_a_usage_error(command, arguments, message):
    code, lines, errors = command("report", arguments)
    assert (code, lines) == (2, [])
    assert message in errors


def run_onednn():
    md = oracle.MemoryDesc
    plain, row = md((2, 3), "f32"), md((1, 3), "f32")
    chain = [dnnl.post_ops.Sum(0.5), dnnl.post_ops.Binary("add", dnnl.MemoryDesc((1, 3), "f32"))]
    attr = dnnl.PrimitiveAttr(post_ops=chain)
    descs = plain, md((3, 2), "f32"), None, md((2, 2), "f32")
    for pd in [
        oracle.reduction("norm_lp_sum", plain, md((1, 3), "f32", "any"), attr=attr),
        oracle.reorder(md((2, 3), "f32", strides=(8, 2)), md((2, 3), "s8", "ba")),
        oracle.add(None, [1, 2], [md((2, 3), "s8")] * 2),
        oracle.prelu_forward(plain, row, plain),
        oracle.prelu_backward(plain, row, plain, row, plain),
        oracle.eltwise_forward("forward_training", "gelu_erf", plain, plain),
        oracle.eltwise_backward("elu", plain, plain, plain, 2),
        oracle.binary("mul", plain, row, plain),
        oracle.concat(None, 0, [plain, plain]),
        oracle.softmax_backward("log", plain, plain, plain, 1),
        oracle.norm_forward("forward_inference", plain, plain, 1e-5, 0x22),
        oracle.norm_backward("backward", plain, plain, plain, 1e-5, 0x2),
        *[oracle.PrimitiveDesc("matmul", library.engine(), *descs, attr=None)] * 3,
    ]:
        args = *(each for each in Arg if each <= Arg.MULTIPLE_SRC), Arg.MULTIPLE_SRC + 1
        pd.results({}, [arg for arg in (*args, Arg.post_op(1) | Arg.SRC_1) if pd.arg_desc(arg)])


@pytest.mark.skipif(not os.environ.get("ONEDNN_PREFIX"), reason="needs oneDNN: set ONEDNN_PREFIX")
@pytest.mark.parametrize("timestamps", "01")
def test_a_log_from_onednn(report, benchdnn, timestamps):
    script = "from tests.cli.test_report import run_onednn; run_onednn()"
    variables = {"ONEDNN_VERBOSE": "all", "ONEDNN_VERBOSE_TIMESTAMP": timestamps}
    log = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
    outcome = report(log, "--top=100")
    assert outcome.errors == ""
    calls = {row[0]: int(row[2]) for row in outcome.table("Time")}
    reorders = log.count(b",exec,cpu,reorder,")
    once = dict.fromkeys(("reduction", "sum", "binary", "concat", "softmax"), 1)
    twice = dict.fromkeys(("prelu", "eltwise", "layer_normalization"), 2)
    assert calls == {"matmul": 3, "reorder": reorders} | once | twice
    assert sum(int(row[1]) for row in outcome.table("Why")) == log.count(b"create:dispatch") > 0
    assert not any("no benchdnn line" in line for line in outcome.lines)
    assert {
        "--engine=cpu --reorder --ddt=s8 --dtag=ba --strides=8x2: 2x3",
        "--engine=cpu --prelu --dir=BWD_DW --sdt=f32:f32 --stag=abx:abx 2x3:1x3",
        "--engine=cpu --reduction --dtag=abx --alg=norm_lp_sum --p=2"
        " --attr-post-ops=sum:0.5+binary_add:f32:2:abx 2x3:1x3",
        "--engine=cpu --eltwise --alg=gelu_erf 2x3",
        "--engine=cpu --eltwise --dir=BWD_D --alg=elu --alpha=2 2x3",
        "--engine=cpu --binary --stag=abx:abx --dtag=abx --alg=mul 2x3:1x3",
        "--engine=cpu --concat --dtag=abx --axis=0 2x3:2x3",
        "--engine=cpu --softmax --dir=BWD_D --dtag=abx --alg=logsoftmax 2x3",
        "--engine=cpu --lnorm --dir=FWD_I --flags=CM 2x3",
        "--engine=cpu --lnorm --dir=BWD_DW --stat_tag=abx --flags=C 2x3",
    } <= set(outcome.commands)
    assert set(benchdnn(" ".join(outcome.commands)).verdicts) == {"EXECUTED"}
