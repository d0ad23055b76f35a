import io
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr, Stream
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from dnnl.runtime import verbose
from tests.core.examples import (
    EVERY_KIND,
    MD,
    ROW,
    chain_pd,
    prelu_pd,
    reduction_pd,
    reorder_pd,
    sum_args,
    sum_pd,
)
from tests.helpers import logged

pytestmark = pytest.mark.usefixtures("empty_cache")
KINDS = {make(dnnl.Engine("cpu"))._op.kind for make in EVERY_KIND}
PLAIN = "f32::blocked:ab::f0"
CREATE, EXEC = {"create:cache_miss"}, {"exec"}
CHECK, DISPATCH = {"create:check", "exec:check"}, {"create:dispatch"}


@pytest.fixture
def _fresh_process_setting(monkeypatch):
    monkeypatch.setattr(verbose, "logs", [verbose._Log("")])


def one_of_each_event(engine):
    primitive = dnnl.Sum(sum_pd(engine))
    primitive.execute(Stream(engine), sum_args(2))
    with pytest.raises(dnnl.InvalidArgumentsError):
        primitive.execute(Stream(engine), {})
    with pytest.raises(dnnl.InvalidArgumentsError):
        sum_pd(engine, 0)


@pytest.mark.parametrize(
    ("flags", "operations"),
    [
        *((flags, set()) for flags in ("", "none", 0, "error", "warn", "all,none", "1,0")),
        *((flags, EXEC) for flags in (1, "1", "profile_exec", "all,none,PROFILE_EXEC")),
        *((flags, CREATE | EXEC) for flags in (2, "profile", "profile_create,1,debuginfo=3")),
        *((flags, CREATE | EXEC | CHECK | DISPATCH) for flags in ("all", "ALL", -1)),
        ("profile_create", CREATE),
        ("check", CHECK),
        ("profile_externals, dispatch ,check", CHECK | DISPATCH),
    ],
)
def test_flags(cpu, flags, operations):
    with logged(flags) as events:
        one_of_each_event(cpu)
    assert {event[0] for event in events} == operations


def test_an_unknown_flag_is_a_warning_at_the_callers_line(cpu):
    warning = pytest.warns(UserWarning, match=r"'dispach' is unknown \(did you mean 'dispatch'")
    with warning as caught, dnnl.verbose("dispach,check", file := io.StringIO()):
        one_of_each_event(cpu)
    assert (caught[0].filename, file.getvalue().count(":check,")) == (__file__, 2)


@pytest.mark.parametrize("flags", [None, 1.5, ["all"], b"all"])
def test_flags_of_another_type_are_refused(flags):
    with pytest.raises(dnnl.InvalidArgumentsError, match="flags"):
        dnnl.set_verbose(flags)


def test_a_file_must_be_open_for_text(tmp_path):
    closed = io.StringIO()
    closed.close()
    (tmp_path / "log").touch()
    with (tmp_path / "log").open() as read_only:
        for file in ("log.txt", io.BytesIO(), closed, read_only):
            with pytest.raises(dnnl.InvalidArgumentsError, match="file"), dnnl.verbose(1, file):
                pass


@pytest.mark.parametrize(
    ("filters", "kinds"),
    [
        ("filter=re", {"reorder", "reduction", "prelu"}),
        ("filter=^sum$|PRELU", {"sum", "prelu"}),
        ("filter=primitive", KINDS),
        ("filter=graph", set()),
        ("filter=sum,filter=reorder", {"reorder"}),
        ("filter=(", KINDS),
    ],
)
def test_filters(cpu, filters, kinds):
    with logged(f"{filters},dispatch") as events:
        for make in EVERY_KIND:
            make(cpu)
    assert {event[1] for event in events} == kinds


def test_a_malformed_filter_is_reported(capsys):
    with dnnl.verbose("filter=("):
        assert "common,error,filter ( is not applied" in capsys.readouterr().out


def test_create_lines(cpu):
    """tests/onednn and tests/compatibility check the fields of every kind."""
    with logged("profile_create") as events:
        dnnl.PreluForward(prelu_pd(cpu))
        dnnl.PreluForward(prelu_pd(cpu))
    fields = f"cpu,prelu,ref:any,forward_inference,data:{PLAIN} wei:{PLAIN},,,2x3:1x3"
    lines = [",".join(event[:-1]) for event in events]
    assert lines == [f"create:cache_miss,{fields}", f"create:cache_hit,{fields}"]
    assert all(float(event[-1]) >= 0 for event in events)


def test_padding_strides_and_attributes_are_printed(cpu):
    gapped, padded = MemoryDesc((2, 3), "s8", strides=(8, 2)), MemoryDesc((2, 3), "u8", "aB8b")
    masks = {"scales_masks": {Arg.DST: 0, Arg.SRC: 2}, "zero_points_masks": {Arg.DST: 1}}
    chain = [Sum(), Sum(1, 3), Eltwise("clip", 0, 6), Binary("add", ROW), Prelu(2)]
    modes = {"scratchpad_mode": "user", "accumulation_mode": "relaxed", "deterministic": True}
    with logged("profile_create") as events:
        dnnl.Reorder(reorder_pd(cpu, gapped, padded, attr=PrimitiveAttr(**masks)))
        dnnl.Reduction(reduction_pd(cpu, attr=PrimitiveAttr(post_ops=chain, **modes)))
    assert events[0][5] == "src:s8::blocked:ab:8x2:f0 dst:u8:p:blocked:aB8b::f0"
    assert events[0][6] == "attr-scales:src0:2:f32+dst:0:f32 attr-zero-points:dst:1:s32"
    assert events[1][6] == (
        "attr-scratchpad:user attr-acc-mode:relaxed attr-deterministic:1"
        " attr-post-ops:sum+sum:1:3+eltwise_clip:0:6+binary_add:f32:2+prelu:2"
    )


def test_a_check_line_gives_the_complaint_and_where_it_was_made(cpu):
    with logged("check") as events, pytest.raises(dnnl.InvalidArgumentsError):
        reorder_pd(cpu, MD, MemoryDesc((3, 2), "f32"))
    ((operation, kind, complaint, origin),) = events
    assert (operation, kind) == ("create:check", "reorder")
    assert complaint == "dst_desc: expected the dims of src_desc; 2x3; got 3x2"
    assert re.fullmatch(r"dnnl/core/fields\.py:\d+", origin)


def test_dispatch_lines_give_each_verdict_whether_cached_or_not(cpu):
    with logged("dispatch") as events:
        chain_pd(cpu)
        chain_pd(cpu).implementations()
    assert events[:5] == events[5:]
    assert {len(event) for event in events} == {12}
    assert [event[4] for event in events[:5]] == [
        "ref:any",
        "ref:sum_many_inputs",
        *["ref:any"] * 3,
    ]
    assert events[0][10] == "16 inputs are more than 8"
    assert all(event[10].startswith("chosen: ") for event in events[1:5])


def test_children_print_nested_creations_and_no_exec(cpu):
    with logged("profile") as events:
        dnnl.Sum(chain_pd(cpu)).execute(Stream(cpu), sum_args(16))
    assert [(event[0], event[3], event[5].count("src:")) for event in events] == [
        ("create_nested:cache_miss", "ref:any", 8),
        ("create_nested:cache_hit", "ref:any", 8),
        ("create_nested:cache_miss", "ref:any", 2),
        ("create:cache_miss", "ref:sum_many_inputs", 16),
        ("exec", "ref:sum_many_inputs", 16),
    ]


def test_a_bound_call_logs_each_launch_with_its_time(cpu):
    bound = dnnl.Sum(sum_pd(cpu)).bind(Stream(cpu), sum_args(2))
    start = time.perf_counter()
    with logged("profile_exec") as events:
        bound()
        bound()
    assert len(events) == 2
    assert 0 < sum(float(event[-1]) for event in events) < (time.perf_counter() - start) * 1000


def test_blocks_nest_and_end_even_on_an_exception(cpu):
    with logged("dispatch") as outer:
        with logged("dispatch") as inner:
            reorder_pd(cpu)
        with pytest.raises(KeyError), dnnl.verbose("none"):
            raise KeyError
        sum_pd(cpu)
    assert ([event[1] for event in inner], [event[1] for event in outer]) == (["reorder"], ["sum"])


@pytest.mark.usefixtures("_fresh_process_setting")
def test_set_verbose_prints_to_stdout_with_one_header_before_the_first_event(cpu, capsys):
    dnnl.set_verbose("dispatch")
    assert capsys.readouterr().out == ""
    for flags in ("dispatch", "none", "dispatch,check"):
        dnnl.set_verbose(flags)
        reorder_pd(cpu)
    *info, template, first, second = capsys.readouterr().out.splitlines()
    assert info[0] == f"onednn_verbose,v1,info,dnnl for Python v{dnnl.__version__}"
    assert all(line.startswith("onednn_verbose,v1,info,") for line in info)
    assert template == (
        "onednn_verbose,v1,primitive,info,template:operation,engine,primitive,implementation,"
        "prop_kind,memory_descriptors,attributes,auxiliary,problem_desc,exec_time"
    )
    assert first == second
    assert first.startswith("onednn_verbose,v1,primitive,create:dispatch,reorder,cpu,reorder,")


@pytest.mark.parametrize("prefix", ["ONEDNN", "DNNL"])
def test_timestamps(cpu, capsys, monkeypatch, prefix):
    monkeypatch.setenv(f"{prefix}_VERBOSE_TIMESTAMP", "1")
    start = time.time()
    with dnnl.verbose("dispatch"):
        reorder_pd(cpu)
    *_, template, event = capsys.readouterr().out.splitlines()
    assert ",template:timestamp,operation," in template
    _, version, stamp, component, *_ = event.split(",")
    assert (version, component) == ("v1", "primitive")
    assert start * 1000 - 1 <= float(stamp) <= time.time() * 1000 + 1


def test_lines_from_threads_stay_whole(cpu):
    with logged("dispatch") as events, ThreadPoolExecutor(8) as pool:
        list(pool.map(reorder_pd, [cpu] * 200))
    assert events == [events[0]] * 200
