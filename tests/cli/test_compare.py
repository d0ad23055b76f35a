"""Mode C accepts what f32 arithmetic may give, and catches small faults."""

import tracemalloc

import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.cli.benchdnn.compare import compare
from dnnl.cli.checking import boxes
from dnnl.cli.checking.bounds import Bounds, Expected
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.post_ops import after_post_ops
from tests.cli.test_drivers import CPU, described, problem_of, tensors_of

PROBLEMS = [
    "--prelu --sdt=bf16 --stag=aBx4b 3x7x5:1x7x1",
    "--prelu --sdt=s8:f32 3x7x5:1x7x1",
    "--prelu --dir=BWD_DW --sdt=f16:f32 --stag=axb 3x7x50:1x7x1",
    "--prelu --dir=BWD_DW --sdt=s8 9x4:9x1",
    "--reduction --alg=max --sdt=s64 --ddt=s64 5x60x3:5x1x3",
    "--reduction --alg=mul --sdt=bf16 5x60x3:5x1x3",
    "--reduction --alg=mean --sdt=u8 --ddt=u8 5x61x3:5x1x3",
    "--reduction --alg=norm_lp_sum --p=2.5 --eps=1 --sdt=f64 --ddt=f64 5x60x3:5x1x3",
    "--reduction --attr-post-ops=sum:2+gelu_erf+add:f16:per_dim_0+prelu:5 5x60x3:5x1x3",
    "--reorder --ddt=f8_e4m3 --dtag=ABx4a4b 5x7x3",
    "--reorder --sdt=s8 --ddt=u8 --attr-scales=src:1+dst:2 --attr-post-ops=sum:0.3"
    " --attr-zero-points=src:4+dst:common:2 --strides=0x3x1:1x6x50 5x7x3",
    "--sum --sdt=s32:s64 --dtag=axb --ddt=s64 5x7x3",
    "--sum --sdt=bf16 --inputs=20 --inplace=true --attr-scratchpad=user 5x7x3",
]
NETWORK_PROBLEMS = [
    "--eltwise --alg=mish --dt=bf16 --tag=aBx4b --attr-post-ops=sum --inplace=true 2x5x3",
    "--eltwise --alg=clip_v2_dst --alpha=0.1 --beta=0.7 --dt=bf16 --dir=BWD_D 3x7",
    "--binary --alg=select --sdt=s8:f16 --attr-scales=src1:common:0.3 3x7:1x7:3x1",
    "--concat --sdt=f32:s8 --attr-scales=msrc1:0 --stag=abx:axb 2x3x2:2x1x2",
    "--softmax --alg=logsoftmax --attr-post-ops=relu:0.1 --attr-scales=dst:0 2x7x2",
    "--softmax --dir=BWD_D --sdt=f16 --axis=0 7x3",
    "--lnorm --flags=CH --tag=axb --stat_tag=ba --attr-post-ops=add:f32:per_oc 2x2x7",
    "--lnorm --dir=BWD_DW --flags=CHM --dt=f16 --inplace=true 3x7",
]


def errors(text, before=None, after=None, run_instead=None):
    """Mode C's error count for the reference engine, with a fault put in."""
    problem, tensors = problem_of(text), tensors_of(text)
    if before:
        before(tensors.memories)
    problem.primitive(described(run_instead or text)).execute(dnnl.Stream(CPU), tensors.memories)
    if after:
        after(tensors.memories)
    return compare(problem, tensors).errors


def changing(arg, change):
    def fault(memories):
        array = memories[arg].numpy()
        change(array.reshape(-1))
        memories[arg].copy_from(array)

    return fault


def drop_last(flat):
    flat[-1] = 0


@pytest.mark.parametrize("text", PROBLEMS + NETWORK_PROBLEMS)
def test_every_box_of_every_output_is_checked(text, monkeypatch):
    monkeypatch.setattr(boxes, "BOX_ELEMENTS", 6)
    assert errors(text) == 0

    def spoil_ends(flat):
        for index in (0, -1):
            flat[index] = 9 if abs(float(flat[index])) < 5 else 0

    for output in problem_of(text).outputs:
        assert errors(text, after=changing(output, spoil_ends)) == 2


@pytest.mark.parametrize("data_type", ["f32", "bf16", "s8", "u8"])
def test_an_output_that_is_not_written_is_caught(data_type):
    text = f"--prelu --sdt={data_type} 100:1"
    assert compare(problem_of(text), tensors_of(text)).errors > 95


@pytest.mark.parametrize(
    ("text", "arg"),
    [
        ("--reduction 3000000:1", Arg.SRC),
        ("--reduction --sdt=bf16 2x100000:2x1", Arg.SRC),
        ("--reduction --sdt=s8 --ddt=s32 100000:1", Arg.SRC),
        ("--reduction --alg=mean 1000:1", Arg.SRC),
        ("--reduction --alg=norm_lp_sum 1000:1", Arg.SRC),
        ("--reduction --attr-post-ops=sum+linear:2:1+add:f32 20:1", Arg.SRC),
        ("--sum --inputs=200 3", Arg.MULTIPLE_SRC),
    ],
)
def test_one_dropped_element_is_caught(text, arg):
    assert errors(text) == 0
    assert errors(text, before=changing(arg, drop_last)) == 1


def test_one_dropped_element_of_a_weights_gradient_is_caught():
    def drop_a_negative(flat):
        flat[np.flatnonzero(flat < 0)[-1]] = -1e-30  # keeps diff_src as it was

    assert errors("--prelu --dir=BWD_DW 50000:1", before=changing(Arg.SRC, drop_a_negative)) == 1


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("--sum --scales=0.25:{} 500", "2", "2.0001"),
        ("--sum --sdt=bf16:bf16 --scales=0.25:{} 500", "2", "2.001"),
        ("--sum --sdt=s8:s8 --scales=0.3:{} 500", "0.7", "0.701"),
        ("--reorder --attr-post-ops=sum:{} 500", "0.5", "0.50001"),
        ("--reduction --attr-post-ops=linear:{}:1+tanh 50x9:50x1", "0.1", "0.10001"),
        ("--reduction --alg=norm_lp_sum --p=2 --ddt=f16 --eps={} 50x9:50x1", "500", "0"),
    ],
)
def test_a_slightly_wrong_parameter_is_caught(text, right, wrong):
    assert errors(text.format(right)) == 0
    assert errors(text.format(right), run_instead=text.format(wrong)) > 0


@pytest.mark.parametrize(
    "text",
    [
        "--reorder --sdt=s64 --ddt=s64 9",
        "--reorder --sdt=s32 --ddt=f32 9",
        "--prelu 9:1",
        "--reduction --alg=min 9x9:9x1",
        "--reduction --sdt=s32 --ddt=s32 9x9:9x1",
        "--sum --sdt=s64:s32 9",
    ],
)
def test_exact_cases_allow_no_difference(text):
    def flip_lowest_bits(flat):
        flat.view(f"u{flat.itemsize}")[...] ^= 1

    assert errors(text, after=changing(Arg.DST, flip_lowest_bits)) == 9


@pytest.mark.parametrize(
    "text", ["--reorder --dtag=aBx4b 2x3", "--reorder --strides=:4x1 2x3", "--sum --dtag=aB4b 2x3"]
)
def test_written_padding_or_gaps_are_caught(text):
    problem, tensors = problem_of(text), tensors_of(text)
    problem.primitive(described(text)).execute(dnnl.Stream(CPU), tensors.memories)
    assert compare(problem, tensors).errors == 0
    np.from_dlpack(tensors.buffers[Arg.DST]).view(np.float32)[3] = -0.0
    assert compare(problem, tensors).errors == 1


@pytest.mark.parametrize("alg", ["sum", "mean", "norm_lp_power_p_sum"])
def test_a_running_sum_in_f32_is_accepted_but_not_one_in_f16(alg):
    def accumulating_in(dtype):
        def fault(memories):
            src = memories[Arg.SRC].numpy()
            terms = np.abs(src) if "norm" in alg else src / 4096 if alg == "mean" else src
            memories[Arg.DST].copy_from(np.cumsum(terms / 16, 1, dtype)[:, -1:].astype("f8") * 16)

        return fault

    text = f"--reduction --alg={alg} 64x4096:64x1"
    assert errors(text, after=accumulating_in(np.float32)) == 0
    assert errors(text, after=accumulating_in(np.float16)) > 57


@pytest.mark.parametrize(
    ("low", "high", "data_type", "allowed", "refused"),
    [
        (2.4999, 2.5001, "s8", [2, 3], [1, 4]),
        (2.51, 2.52, "s8", [3], [2, 4]),
        (126.9, 300, "s8", [127], [126]),
        (65519, 65521, "f16", [65504, np.inf], [65472, np.nan]),
        (463, 465, "f8_e4m3", [448, np.nan], [416]),
        (1.001, 1.002, "bf16", [1], [1.0078125, np.nan]),
        (np.nan, np.nan, "f32", [np.nan], [0, np.inf]),
        (np.nan, np.nan, "u8", [0], [255]),
    ],
)
def test_a_stored_result_lies_between_the_stored_bounds(low, high, data_type, allowed, refused):
    got = dnnl.Memory(dnnl.MemoryDesc((len(allowed + refused),), data_type), CPU)
    got.copy_from(np.array(allowed + refused, np.float64))
    ends = (np.full(got.desc.dims, end, np.float64) for end in (low, high))
    expected = Expected(Arg.DST, (), Bounds(*ends, np.full(got.desc.dims, np.isnan(low))))
    wrong = expected.wrong(got.numpy(), data_type)
    assert wrong.tolist() == [False] * len(allowed) + [True] * len(refused)


@pytest.mark.parametrize(
    ("chain", "low", "high", "result"),
    [
        ("round", 0.499, 0.501, (0, 1, False)),
        ("round", 0.501, 0.502, (1, 1, False)),
        ("eq:f32", 0.9, 1.1, (0, 1, False)),
        ("ge:f32", 1, 1, (1, 1, False)),
        ("abs", -1, 2, (0, 2, False)),
        ("sqrt", -1, 4, (0, 2, True)),
        ("sqrt+lt:f32", -0.25, 0.25, (0, 1, False)),
        ("exp", 100, 100, (np.exp(100), np.inf, False)),
    ],
)
def test_bounds_follow_jumps_and_turns(chain, low, high, result):
    attr = problem_of(f"--reduction --attr-post-ops={chain} 1:1").attr
    operands = {Arg.post_op(index) | Arg.SRC_1: np.ones(1) for index in range(2)}
    bounds = Bounds(np.array([low], float), np.array([high], float), np.array([False]))
    with np.errstate(all="ignore"):
        after = after_post_ops(bounds, attr, Inputs(operands, {}, in_f32=True), (slice(0, 1),))
    assert [float(each[0]) for each in after] == pytest.approx(list(map(float, result)), rel=1e-4)


def test_memory_beyond_a_copy_of_the_output_is_bounded(monkeypatch):
    monkeypatch.setattr(boxes, "BOX_ELEMENTS", 1 << 14)
    text = "--sum --sdt=s8:s8 --scales=0.3 2000x2000"
    problem, tensors = problem_of(text), tensors_of(text)
    dnnl.Sum(described(text)).execute(dnnl.Stream(CPU), tensors.memories)
    tracemalloc.start()
    try:
        assert compare(problem, tensors).errors == 0
        assert tracemalloc.get_traced_memory()[1] < 2 * tensors.memories[Arg.DST].desc.size
    finally:
        tracemalloc.stop()
