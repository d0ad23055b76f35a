"""A logged problem comes back from its benchdnn line as the same problem, and runs."""

import io
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dnnl
from dnnl import Arg, MemoryDesc, post_ops
from dnnl.cli.benchdnn.run import run
from dnnl.cli.parser import Script
from dnnl.cli.report.fields import Fields
from dnnl.cli.report.repro import repro
from tests import strategies
from tests.helpers import INTEGERS, seeded

CPU = dnnl.Engine("cpu")
DIMS = st.lists(st.sampled_from([2, 1, 3, 5, 4]), min_size=1, max_size=4).map(tuple)


def outputs(dims):
    """The log gives no offset, so a part of a tensor starts at its buffer's start."""
    return strategies.descs(dims).filter(lambda md: not md.offset or min(md.strides) < 0)


def inputs(dims):
    strides = st.tuples(*(st.sampled_from([0, 1, -2, 7]) for _ in dims))
    return outputs(dims) | strides.map(lambda each: MemoryDesc(dims, "f32", strides=each))


def masks(dims):
    return st.integers(0, 2 ** len(dims) - 1)


@st.composite
def reorders(draw, dims):
    src, dst = draw(inputs(dims)), draw(outputs(dims))
    integers = [arg for arg, md in ((Arg.SRC, src), (Arg.DST, dst)) if md.data_type in INTEGERS]
    attr = dnnl.PrimitiveAttr(
        post_ops=draw(st.sampled_from([[], [post_ops.Sum()], [post_ops.Sum(-0.5, 3)]])),
        scales_masks=draw(st.dictionaries(st.sampled_from([Arg.SRC, Arg.DST]), masks(dims))),
        zero_points_masks={arg: draw(masks(dims)) for arg in integers if draw(st.booleans())},
        scratchpad_mode=draw(st.sampled_from(["library", "user"])),
    )
    return dnnl.Reorder.PrimitiveDesc(CPU, src, CPU, dst, attr=attr)


@st.composite
def sums(draw, dims):
    srcs = draw(st.lists(inputs(dims), min_size=1, max_size=3)) * draw(st.sampled_from([1, 9]))
    return dnnl.Sum.PrimitiveDesc(CPU, draw(st.none() | outputs(dims)), [1] * len(srcs), srcs)


@st.composite
def prelus(draw, dims):
    src, weights = draw(inputs(dims)), draw(strategies.broadcast_shapes(dims).flatmap(inputs))

    def like(model):
        return draw(st.just(MemoryDesc(model.dims, model.data_type, "any")) | outputs(model.dims))

    if kind := draw(st.sampled_from([None, "forward_training", None, "forward_inference"])):
        return dnnl.PreluForward.PrimitiveDesc(CPU, kind, src, weights, like(src))
    return dnnl.PreluBackward.PrimitiveDesc(CPU, src, weights, *map(like, (src, weights, src)))


@st.composite
def reductions(draw, dims):
    kept = draw(strategies.broadcast_shapes(dims))
    operand = MemoryDesc(draw(strategies.broadcast_shapes(kept)), draw(strategies.data_types))
    steps = [
        post_ops.Binary("max", operand),
        post_ops.Eltwise("relu"),
        post_ops.Eltwise("linear", 2**-3, 1e6),
        post_ops.Eltwise("swish", -1),
        post_ops.Prelu(draw(masks(dims))),
        post_ops.Sum(2),
    ]
    attr = dnnl.PrimitiveAttr(
        post_ops=draw(st.lists(st.sampled_from(steps), max_size=3, unique=True)),
        deterministic=draw(st.booleans()),
        accumulation_mode=draw(st.sampled_from(["strict", "relaxed"])),
        fpmath_mode=draw(st.sampled_from(["strict", "bf16"])),
    )
    algorithm = draw(st.sampled_from([it for it in dnnl.Algorithm if it.startswith("reduction")]))
    descs = draw(inputs(dims)), draw(outputs(kept))
    return dnnl.Reduction.PrimitiveDesc(CPU, algorithm, *descs, 2.5, 0.25, attr=attr)


def line_for(pd):
    return repro(Fields(*pd.explain().partition("\n")[0].split(",")))


def problem_of(line):
    (problem,) = Script(shlex.split(line.command)[2:])
    return problem


@pytest.mark.parametrize("kind", [reorders, sums, prelus, reductions])
@seeded(30)
@given(data=st.data())
def test_round_trip(kind, data):
    pd = data.draw(DIMS.flatmap(kind))
    line = line_for(pd)
    assert line.note == ""
    assert problem_of(line).describe(CPU) == pd
    assert run(problem_of(line))[:2] == ("EXECUTED", "")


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
    assert run(problem_of(line)).status == "EXECUTED"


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
