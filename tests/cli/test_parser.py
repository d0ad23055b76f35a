"""Arguments and batch files become the right problems, or an error that says where."""

import itertools
import re
import shlex
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dnnl
from dnnl.cli.parser import DRIVERS, Script
from dnnl.testing.errors import UsageError


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(arguments):
    return [str(problem) for problem in Script(shlex.split(arguments))]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())


def test_lists_multiply_and_stay_until_changed():
    assert listed("--reorder --sdt=s8,u8 --attr-post-ops=,sum 2 --sdt= 3 --reset 4") == [
        "--reorder --sdt=s8 2",
        "--reorder --sdt=s8 --attr-post-ops=sum 2",
        "--reorder --sdt=u8 2",
        "--reorder --sdt=u8 --attr-post-ops=sum 2",
        "--reorder 3",
        "--reorder --attr-post-ops=sum 3",
        "--reorder 4",
    ]


def test_a_driver_flag_resets_options_but_not_settings():
    assert listed("--engine=cpu --reorder --ddt=s8 2 --reorder 3 --sum 4")[1:] == [
        "--engine=cpu --reorder 3",
        "--engine=cpu --sum 4",
    ]


def test_a_shorter_second_shape_is_extended_with_ones():
    assert listed("--reduction 2x3x4:2") == ["--reduction 2x3x4:2x1x1"]


def test_match_filters_until_reset():
    assert listed('--sum --match=.*b.g 1_n"big" 2_nsmall --reset 3') == [
        '--sum 1_n"big"',
        "--sum 3",
    ]


def test_a_huge_cross_product_is_streamed_from_any_start():
    numbers = ",".join(map(str, range(1, 1001)))
    lists = [f"--{name}={numbers}" for name in ("p", "eps", "attr-oscale")]
    script = Script(["--reduction", *lists, "2:1"])
    assert script.groups[0].size == 10**9
    assert str(next(script.cases(998_001_001))) == (
        "--reduction --p=999 --eps=2 --attr-oscale=2 2:1"
    )


@pytest.mark.parametrize(
    "text",
    [
        "--alg=max,min 2x3:2x1\n",
        "\ufeff--alg=max,min\r\n\t2x3:2x1\t# 4x4:1x1\r\n",
        "--alg=max,min\r2X3:2X1",
        "--alg=max, \\\n   min\n2x3:2x1",
        "--alg=max,m\\\r\nin \\\n2x3:2x1 \\",
        "--alg=max,\\ # why\nmin\\\n--p=1 2x3:2x1",
    ],
)
def test_batch_files_as_people_save_them(text):
    write("list", text)
    assert listed("--reduction --batch=list") == [
        "--reduction --alg=max 2x3:2x1",
        "--reduction --alg=min 2x3:2x1",
    ]


def test_a_backslash_apart_does_not_join_two_problems():
    write("list", "2x3 \\\n4x5")
    assert listed("--sum --batch=list") == ["--sum 2x3", "--sum 4x5"]


def test_options_flow_into_and_out_of_nested_files():
    write("lists/outer", "--batch=shapes --ddt=s8")
    write("lists/shapes", "2")
    write("lists/more", "3")
    write("shapes", "99")
    assert listed("--reorder --sdt=u8 --batch=lists/outer --batch=more") == [
        "--reorder --sdt=u8 2",
        "--reorder --sdt=u8 --ddt=s8 3",
    ]


def test_a_filter_from_the_command_line_outlasts_a_files_reset():
    write("list", "--reset 1 --impl=b 2 --reset 3")
    assert listed("--sum --impl=a --batch=list --reset 4") == [
        "--sum --impl=a 1",
        "--sum --impl=b 2",
        "--sum --impl=a 3",
        "--sum 4",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--batch=absent", "cannot read batch file 'absent': No such file"),
        ("--batch=.", "cannot read batch file '.'"),
        ("--batch=list", "batch file list includes itself"),
        ("--stagg=abx", "unknown option '--stagg' for --reduction; did you mean --stag?"),
        ("--inplace=true", "unknown option '--inplace' for --reduction"),
        ("--sdt", "--sdt takes a value"),
        ("--sdt=f32,f33", "--sdt: expected one of f64, f32"),
        ("--stag=abq", "--stag: expected a tag"),
        ("--p=two", "--p: expected a number, got 'two'"),
        ("--attr-post-ops=sum+rellu", "--attr-post-ops: expected a post-op"),
        ("--attr-post-ops=add", "--attr-post-ops: expected one of f64"),
        ("--attr-scales=src", "--attr-scales: expected ARG:POLICY"),
        ("--match=(", "--match: '(' is not a regular expression"),
        ("--mode=Z", "--mode: expected one of C, P, L"),
        ("2x3", "expected an option, or a problem of the form SRC_DIMS:DST_DIMS"),
        ("1x" * 12 + "1:1", "expected 1 to 12 sizes"),
    ],
)
def test_errors_give_the_file_and_line(line, message):
    write("list", f"# a comment\n2:1\n{line}\n")
    with pytest.raises(UsageError, match="^list:3: " + re.escape(message)):
        listed("--reduction --batch=list")


@pytest.mark.parametrize("word", ['4294967297n"large"', "4294967297_nlarge", "4294967297nlarge"])
def test_a_name_may_be_glued_to_the_dims(word):
    write("list", word)
    assert listed("--sum --batch=list") == ['--sum 4294967297_n"large"']


def test_a_batch_file_may_quote_values():
    write("list", """--skip-impl="ref",'x' --attr-post-ops="'sum+relu'" 2""")
    assert listed("--eltwise --batch=list") == [
        "--eltwise --attr-post-ops=sum+relu --skip-impl=ref,x 2"
    ]


@pytest.mark.parametrize(
    "files",
    [
        [*((f"--batch={n + 1} ", 2) for n in range(30)), ("2x3", 1)],
        [("--batch=1 ", 40), ("2x3 ", 250_000)],
        [("--batch=1\n", 2_000_000), ("", 0)],
        [("2x3 ", 9_000_000)],
    ],
    ids=["doubling", "a long file again", "many files", "one huge file"],
)
def test_batch_files_past_the_limits_are_refused_at_once(files):
    for number, (text, times) in enumerate(files):
        write(str(number), text * times)
    start = time.process_time()
    with pytest.raises(UsageError, match="limited to 50,000 files and 33,554,432 characters"):
        listed("--sum --batch=0")
    assert time.process_time() - start < 2  # a second, and as much again for a slow machine


def test_start_counts_only_what_matches():
    script = Script(["--reorder", "--sdt=s8,u8", "1", "--match=u8", "2", "3", "--match=", "4"])
    for start in range(8):
        assert list(script.cases(start)) == list(script)[start:]
    assert len(list(script)) == 6


def test_a_file_in_utf16_is_refused_by_name():
    Path("list").write_bytes("2x3".encode("utf-16"))
    with pytest.raises(UsageError, match="list:1: not a text file in UTF-8"):
        listed("--sum --batch=list")


def test_a_repro_line_means_the_same_in_a_shell_and_in_a_file():
    [problem] = Script(["--sum", "--scales=0.5:1e+1", '2x3_n"a*8&b $(c)`d`"'])
    assert str(problem) == '--sum --scales=0.5:1e+1 2x3_n"a*8&b___c__d_"'
    write("list", str(problem))
    assert listed("--batch=list") == listed(str(problem)) == [str(problem)]


_NAMES = sorted({name for driver in DRIVERS.values() for name in driver.options})
_VALUES = "f32 s8 s4 abx aBx4b any src common per_oc sum add relu clip prelu true inf 1e99 _n"
_PIECES = st.sampled_from([*"0127x:,+-.\\#*_ \n", *_VALUES.split(), "9" * 19])
_TEXT = st.lists(_PIECES | st.text(max_size=2), max_size=5).map("".join)
_WORDS = st.builds("--{}={}".format, st.sampled_from([*_NAMES, "batch", "match", "impl"]), _TEXT)


@settings(
    max_examples=400,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.sampled_from(list(DRIVERS)), st.lists(_WORDS | _TEXT, max_size=2))
def test_any_text_gives_problems_or_our_own_error(driver, words):
    shapes = ":".join(["2x3"] * len(DRIVERS[driver].usage.split()[-1].split(":")))
    write("list", " ".join([*words, "\n", shapes]))
    try:
        script = Script([f"--{driver}", "--batch=list"])
    except UsageError as error:
        message = str(error)
        assert re.match(r"list:\d+: ", message)
        return
    for problem in itertools.islice(script, 4):
        assert listed(str(problem)) == [str(problem)]
        try:
            pd = problem.primitive_desc(dnnl.Engine("cpu"))
        except dnnl.Error:
            continue
        assert pd.src_desc().dims == problem.shapes[0]
