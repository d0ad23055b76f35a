"""A logged problem comes back from its benchdnn line as the same problem, and runs."""

import io
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dnnl
from dnnl import Arg, MemoryDesc, post_ops
from dnnl.cli.benchdnn.run import run
from dnnl.cli.drivers.lnorm import EPSILON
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

    if kind := draw(directions()):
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
    algorithm = draw(algorithms("reduction"))
    descs = draw(inputs(dims)), draw(outputs(kept))
    return dnnl.Reduction.PrimitiveDesc(CPU, algorithm, *descs, 2.5, 0.25, attr=attr)


def directions():
    return st.sampled_from([None, "forward_training", None, "forward_inference"])


def algorithms(family):
    return st.sampled_from([each for each in dnnl.Algorithm if each.startswith(family)])


def results(dims, model):
    """Often like `model`, since a line then leaves it out."""
    return st.just(MemoryDesc(dims, model.data_type, "any")) | outputs(dims)


def scales(*args):
    masks = st.dictionaries(st.sampled_from(args), st.just(0))
    return masks.map(lambda each: dnnl.PrimitiveAttr(scales_masks=each))


@st.composite
def eltwises(draw, dims):
    algorithm, data = draw(algorithms("eltwise")), draw(inputs(dims))
    first, second = draw(results(dims, data)), draw(results(dims, data))
    if kind := draw(directions()):
        return dnnl.EltwiseForward.PrimitiveDesc(CPU, kind, algorithm, data, first, 0.5, 2)
    return dnnl.EltwiseBackward.PrimitiveDesc(CPU, algorithm, first, second, data, 0.5, 2)


@st.composite
def binaries(draw, dims):
    algorithm = draw(st.just("binary_select") | algorithms("binary"))
    part = strategies.broadcast_shapes(dims).flatmap(inputs)
    srcs = draw(st.permutations([draw(inputs(dims)), draw(part)]))
    condition = draw(part) if algorithm == "binary_select" else None
    dst, attr = draw(outputs(dims)), draw(scales(Arg.SRC_0, Arg.SRC_1))
    return dnnl.Binary.PrimitiveDesc(CPU, algorithm, *srcs, dst, src2_desc=condition, attr=attr)


@st.composite
def concats(draw, dims):
    axis, extents = draw(st.integers(0, len(dims) - 1)), draw(DIMS)

    def along(extent):
        return (*dims[:axis], extent, *dims[axis + 1 :])

    srcs = [draw(inputs(along(extent))) for extent in extents]
    dst, attr = draw(st.none() | outputs(along(sum(extents)))), draw(scales(Arg.MULTIPLE_SRC))
    return dnnl.Concat.PrimitiveDesc(CPU, dst, axis, srcs, attr=attr)


@st.composite
def softmaxes(draw, dims):
    algorithm, data = draw(algorithms("softmax")), draw(inputs(dims))
    first, second = draw(results(dims, data)), draw(results(dims, data))
    axis = draw(st.integers(0, len(dims) - 1))
    if kind := draw(directions()):
        attr = draw(scales(Arg.SRC, Arg.DST))
        return dnnl.SoftmaxForward.PrimitiveDesc(CPU, kind, algorithm, data, first, axis, attr=attr)
    return dnnl.SoftmaxBackward.PrimitiveDesc(CPU, algorithm, first, second, data, axis)


@st.composite
def normalizations(draw, dims):
    src, flags = draw(inputs(dims)), draw(st.sampled_from([0x6, 0x0, 0x3, 0x4, 0x22, 0x27]))
    first, second = draw(results(dims, src)), draw(results(dims, src))
    types = st.sampled_from(["f32", "bf16"] if flags & 0x6 else ["f32"])
    given = {"epsilon": EPSILON, "flags": flags, "scale_shift_data_type": draw(types)}
    if kind := draw(directions()):
        return dnnl.LayerNormalizationForward.PrimitiveDesc(CPU, kind, src, first, **given)
    given["diff_scale_shift_data_type"] = draw(types)
    return dnnl.LayerNormalizationBackward.PrimitiveDesc(
        CPU, "backward", first, second, src, **given
    )


def line_for(pd):
    return repro(Fields(*pd.explain().partition("\n")[0].split(",")))


def problem_of(line):
    (problem,) = Script(shlex.split(line.command)[2:])
    return problem


def check_round_trip(pd):
    line = line_for(pd)
    assert line.note == ""
    assert problem_of(line).describe(CPU) == pd
    assert run(problem_of(line))[:2] == ("EXECUTED", "")


NETWORK_KINDS = eltwises, binaries, concats, softmaxes, normalizations


@pytest.mark.parametrize("kind", [reorders, sums, prelus, reductions])
@seeded(30)
@given(data=st.data())
def test_round_trip(kind, data):
    check_round_trip(data.draw(DIMS.flatmap(kind)))


@pytest.mark.parametrize("kind", NETWORK_KINDS)
@seeded(10)
@given(data=st.data())
def test_round_trip_of_a_networks_steps(kind, data):
    check_round_trip(data.draw(DIMS.flatmap(kind)))


@pytest.mark.sweep
@pytest.mark.parametrize("kind", NETWORK_KINDS)
@seeded(300)
@given(data=st.data())
def test_many_round_trips(kind, data):
    check_round_trip(data.draw(DIMS.flatmap(kind)))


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
