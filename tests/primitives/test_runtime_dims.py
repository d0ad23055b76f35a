"""Dims and strides that come from the memory at execution."""

import pickle

import numpy as np
import pytest

import dnnl
from dnnl import RUNTIME_DIM_VAL, Arg, Memory, MemoryDesc
from dnnl.cli.benchdnn.run import run
from dnnl.cli.parser import Script
from dnnl.cli.report.repro import repro
from dnnl.core.op import OPS
from dnnl.post_ops import Binary
from dnnl.testing.case import drivers
from dnnl.testing.logged import LoggedProblem
from tests.cuda.compare import case_of
from tests.helpers import logged

R = RUNTIME_DIM_VAL
ROWS = MemoryDesc((R, 3), "f32")


def reorder(engine, src, dst, **attributes):
    attr = dnnl.PrimitiveAttr(**attributes)
    return dnnl.Reorder(dnnl.Reorder.PrimitiveDesc(engine, src, engine, dst, attr=attr))


def holding(engine, values, data_type="f32", *layout, **strides):
    memory = Memory(MemoryDesc(np.shape(values), data_type, *layout, **strides), engine)
    memory.copy_from(values)
    return memory


def test_one_primitive_serves_every_shape(engine):
    src, dst = MemoryDesc((R, R), "s8"), MemoryDesc((R, R), "f32", "ba")
    primitive = reorder(engine, src, dst, scales_masks={Arg.SRC: 2}, scratchpad_mode="user")
    scratchpad = Memory(primitive._pd.scratchpad_desc(), engine)
    assert primitive._pd.arg_desc(Arg.ATTR_SCALES | Arg.SRC).dims == (R,)
    for dims in [(2, 3), (1, 3), (0, 3), (2, 3)]:
        x, scales = np.arange(np.prod(dims)).reshape(dims), np.arange(dims[1]) - 0.5
        args = {
            Arg.SRC: holding(engine, x, "s8"),
            Arg.DST: Memory(MemoryDesc(dims, "f32", "ba"), engine),
            Arg.ATTR_SCALES | Arg.SRC: holding(engine, scales),
            Arg.SCRATCHPAD: scratchpad,
        }
        primitive.execute(dnnl.Stream(engine), args)
        np.testing.assert_array_equal(args[Arg.DST].numpy(), x * scales)


@pytest.mark.parametrize("view", [np.s_[:2, :3], np.s_[::-2, 1:4], np.s_[:2, 4::-2]])
def test_strides_alone_may_be_unknown(cpu, view):
    primitive = reorder(cpu, MemoryDesc((2, 3), "f32", strides=(R, R)), MemoryDesc((2, 3), "s8"))
    x, y = np.arange(20, dtype="f").reshape(4, 5)[view], np.zeros((2, 3), "b")
    primitive.bind(dnnl.Stream(cpu), {Arg.SRC: x, Arg.DST: y})()
    np.testing.assert_array_equal(y, x)


def test_a_memory_that_is_passed_again_is_checked_again(cpu):
    primitive, stream = reorder(cpu, ROWS, ROWS), dnnl.Stream(cpu)
    x, y, z = (holding(cpu, np.full((rows, 3), rows)) for rows in (2, 2, 4))
    primitive.execute(stream, x, y)
    with pytest.raises(dnnl.InvalidArgumentsError, match=r"Arg.DST: expected the dims .* 2x3"):
        primitive.execute(stream, x, z)


@pytest.mark.parametrize(
    ("src", "complaint"),
    [
        (np.ones((2, 4), "f"), r"Arg.SRC: expected MemoryDesc\(\(RUNTIME_DIM_VAL, 3\)"),
        (np.ones((2, 3, 1), "f"), "Arg.SRC: expected"),
        (np.ones((2, 3), "e"), "Arg.SRC: expected .*'f32'.*got .*'f16'"),
        (np.ones((3, 2), "f").T, r"Arg.SRC: expected .*strides=\(3, 1\)"),
        ("text", "Arg.SRC"),
        (None, "Arg.SRC is missing"),
    ],
)
def test_what_was_known_must_hold(cpu, src, complaint):
    args = {Arg.DST: (dst := np.zeros((2, 3), "f"))} | ({} if src is None else {Arg.SRC: src})
    with pytest.raises(dnnl.InvalidArgumentsError, match=complaint):
        reorder(cpu, ROWS, ROWS).execute(dnnl.Stream(cpu), args)
    assert not dst.any()


def test_an_output_may_not_turn_out_to_overlap_itself(cpu):
    free, x = MemoryDesc((2, 3), "f32", strides=(R, 1)), np.ones((2, 3), "f")
    dst = Memory(MemoryDesc((2, 3), "f32", strides=(1, 1)), cpu)
    with pytest.raises(dnnl.InvalidArgumentsError, match=r"Arg\.DST: an output must not overlap"):
        reorder(cpu, free, free).execute(dnnl.Stream(cpu), x, dst)


@pytest.mark.parametrize(
    ("attempt", "complaint"),
    [
        (lambda cpu: ROWS.size, r"size: \*x3 with strides 3x1 has run-time dims"),
        (lambda cpu: ROWS.reshape((3,)), "reshape: .* run-time"),
        (lambda cpu: ROWS.permute_axes((1, 0)), "permute_axes: .* run-time"),
        (lambda cpu: ROWS.submemory_desc((1, 1), (0, 0)), "submemory: .* run-time"),
        (lambda cpu: Memory(ROWS, cpu), "md: .* run-time"),
        (lambda cpu: MemoryDesc((R, 3), "f32", "any"), "tag: .* run-time"),
        (lambda cpu: MemoryDesc((R + 1, 3), "f32"), "dims: expected an integer from 0"),
        (lambda cpu: MemoryDesc((6,), "f32").reshape((R, 3)), "dims: expected an integer from 0"),
        (lambda cpu: reorder(cpu, ROWS, MemoryDesc((2, 3), "f32")), r"dst_desc: .* \*x3, got 2x3"),
    ],
)
def test_what_needs_their_values_says_so(cpu, attempt, complaint):
    with pytest.raises(dnnl.InvalidArgumentsError, match=complaint):
        attempt(cpu)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)
def test_every_other_tensor_refuses_them(cpu, op):
    def unknown(desc):
        return MemoryDesc(desc.dims, desc.data_type, strides=(R,) * len(desc.dims))

    lines = (f"--{drivers[op].driver} {each}" for each in drivers[op].examples)
    cases = (case for line in lines for case in Script(line.split()) if case.op is op)
    problem = next(cases).describe(cpu)._problem
    for field in op.tensor_fields:
        if field.parameter and not field.runtime_dims and (descs := field.descs(problem)):
            changed = list(map(unknown, descs)) if field.is_variadic else unknown(descs[0])
            with pytest.raises(dnnl.UnimplementedError, match=rf"{field.parameter}.*no run-time"):
                op(problem.attr, **problem.given | {field.parameter: changed})


def test_a_post_op_refuses_them(cpu):
    md, attr = MemoryDesc((2, 3), "f32"), dnnl.PrimitiveAttr(post_ops=[Binary("add", ROWS)])
    with pytest.raises(dnnl.UnimplementedError, match="src1_desc: a post-op takes no run-time"):
        dnnl.Binary.PrimitiveDesc(cpu, "add", md, md, md, attr=attr)


def test_descriptors_compare_print_and_pickle(cpu):
    descs = [ROWS, MemoryDesc((R, 3), "f32", "ba"), MemoryDesc((2, 3), "f32", strides=(R, 1))]
    assert [eval(repr(each)) for each in descs] == descs
    descs += [MemoryDesc((R, 3), "f32", "aB8b"), MemoryDesc((2, 3), "f32")]
    assert len(set(descs)) == len(descs)
    assert pickle.loads(pickle.dumps(descs)) == descs
    primitive = pickle.loads(pickle.dumps(reorder(cpu, ROWS, descs[1])))
    assert primitive._pd.dst_desc().strides == (1, R)
    assert "generic:runtime_dims: chosen" in primitive._pd.explain()


def test_benchdnn_runs_them_and_a_log_repeats_the_line(gpu):
    line = "--reorder --ddt=s8 --dtag=aBc4b --runtime-dim-mask=2 --cross-engine=cpu2gpu 2x5x3"
    with logged("profile") as events:
        assert run(case_of(line)).status == "PASSED"
    created, *_, executed = (each for each in events if "runtime-dim-mask:2" in each)
    assert (created[3], created[-2]) == ("generic:runtime_dims", "2x*x3")
    assert (executed[0], executed[3]) == ("exec", "cuda:cross_engine")
    assert repro(LoggedProblem(*executed[1:-1])) == (f"dnnl benchdnn {line}", "", 30 * (4 + 1))
    assert "known only at execution" in repro(LoggedProblem(*created[1:-1])).note
