"""Mode C accepts what f32 arithmetic may give, and catches small faults."""

import tracemalloc

import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.engines.reference import tensor
from dnnl.testing.bounds import Bounds
from dnnl.testing.checker import DyadicChecker
from dnnl.testing.comparer import Comparer
from dnnl.testing.epilogue import after_post_ops

from .faults import CPU, changing, described, errors, execute, prepared


def drop_last(flat):
    flat[-1] = 0


@pytest.mark.parametrize("data_type", ["f32", "bf16", "s8", "u8"])
def test_an_output_that_is_not_written_is_caught(data_type):
    comparer, _ = prepared(f"--prelu --sdt={data_type} 100:1")
    assert comparer.compare().errors > 95


def test_a_select_post_op_gets_both_kinds_of_condition():
    _, args = prepared("--eltwise --attr-post-ops=relu+select:f32 500")
    assert 200 < np.count_nonzero(args[Arg.post_op(1) | Arg.SRC_2].numpy()) < 300


def test_a_changed_input_is_caught():
    assert errors("--reorder --sdt=s8 9", after=changing(Arg.SRC, drop_last)) == 1


@pytest.mark.parametrize(("algorithm", "ulps"), [("sum", 1), ("mean", 66)])
def test_on_dyadic_data_only_what_rounds_has_a_tolerance(algorithm, ulps):
    line = f"--reduction --alg={algorithm} 9x50:9x1"
    comparer = Comparer(DyadicChecker(described(line)._problem))
    execute(line, args := comparer.upload(described(line)))
    right = args[Arg.DST].numpy()
    step = np.spacing(np.abs(right) if ulps == 1 else np.float32(1))
    for distance, expected in ((ulps // 2, 0), (ulps, 9)):
        args[Arg.DST].copy_from(right + distance * step)
        assert comparer.compare().errors == expected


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
        ("--eltwise --alg=gelu_{} --dt=bf16 500", "erf", "tanh"),
        ("--eltwise --alg=gelu_{} --dir=BWD_D --dt=f16 500", "tanh", "erf"),
        ("--eltwise --alg=clip{} --alpha=-2 --beta=3 --dir=BWD_D 500", "_v2", ""),
        ("--eltwise --alg=swish --alpha={} --dir=BWD_D 500", "2", "2.0001"),
        ("--eltwise --alg=soft_relu --alpha={} 500", "2", "2.00001"),
        ("--eltwise --attr-post-ops=select:f32+linear:{}:0 500", "1", "1.000001"),
        ("--binary --alg={} 500:500", "ge", "gt"),
        ("--binary --alg={} --attr-scales=src:common:1 --sdt=s8:f16 500:500", "lt", "le"),
        ("--binary --sdt=bf16:f32 --attr-post-ops=sum:{} 500:500", "0.5", "0.50001"),
        ("--softmax --attr-post-ops=linear:{}:0 50x10", "3", "3.0001"),
        ("--lnorm --dir=BWD_D --flags={} 50x10", "", "G"),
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
    ("text", "shift"),
    [("--reorder --dtag=aBx4b 2x3", 0), ("--reorder --strides=:4x1 2x3", 0), ("--sum 2x3", 4)],
)
def test_written_padding_gaps_or_neighbours_are_caught(text, shift):
    comparer, args = prepared(text, shift)
    execute(text, args)
    assert comparer.compare().errors == 0
    np.from_dlpack(comparer.allocations[Arg.DST]).view(np.float32)[3] = -0.0
    assert comparer.compare().errors == 1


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
    bounds = Bounds(
        *(np.full(got.desc.dims, it) for it in (1.0 * low, 1.0 * high, np.isnan(low))), True
    )
    with np.errstate(all="ignore"):
        wrong = bounds.excludes(got.numpy(), data_type)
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
    comparer, _ = prepared(f"--reduction --attr-post-ops={chain} 1:1")
    for operand in comparer.checker.inputs.values():
        operand.write((range(1),), np.ones(1))
    bounds = Bounds(np.array([low], float), np.array([high], float), np.array([False]), True)
    with np.errstate(all="ignore"):
        after = after_post_ops(comparer.checker, bounds, (range(1),))
    assert [float(it[0]) for it in after[:3]] == pytest.approx(list(map(float, result)), rel=1e-4)


def test_memory_beyond_a_copy_of_the_output_is_bounded(monkeypatch):
    monkeypatch.setattr(tensor, "CHUNK_ELEMENTS", 1 << 14)
    comparer, args = prepared(text := "--sum --sdt=s8:s8 --scales=0.3 2000x2000")
    execute(text, args)
    tracemalloc.start()
    try:
        assert comparer.compare().errors == 0
        assert tracemalloc.get_traced_memory()[1] < 2 * args[Arg.DST].desc.size
    finally:
        tracemalloc.stop()


def flip_last(flat):
    flat.view(np.uint8)[-1] ^= 1


@pytest.mark.parametrize(
    ("text", "arg"),
    [
        ("--eltwise --attr-dropout=0.5 9x8", Arg.ATTR_DROPOUT_MASK),
        ("--reorder --ddt=s4 --attr-scales=dst:3:f16:1x4 3x7", Arg.DST),
        ("--reorder --ddt=f4_e2m1 --attr-scales=dst:mx:e8m0:1x32 2x64", Arg.DST),
        ("--reorder --ddt=f8_e5m2 --attr-rounding-mode=dst:stochastic --sdt=s8 9", Arg.DST),
    ],
)
def test_one_wrong_bit_of_a_quantised_output_is_caught(text, arg):
    assert errors(text) == 0
    assert errors(text, after=changing(arg, flip_last)) == 1


@pytest.mark.parametrize("scales", ["dst:mx:e8m0:1x32", "dst:dynamic_fp:f8_e4m3:1x16"])
def test_a_wrong_dynamic_scale_is_caught_though_dst_agrees_with_it(scales):
    def doubled(args):
        for arg, factor in ((Arg.ATTR_SCALES | Arg.DST, 2), (Arg.DST, 0.5)):
            args[arg].copy_from(args[arg].numpy().astype(np.float32) * factor)

    line = f"--reorder --ddt=f8_e5m2 --attr-scales={scales} 3x1"
    assert (errors(line), errors(line, after=doubled)) == (0, 3)


@pytest.mark.parametrize(
    ("text", "seed"),
    [
        ("--softmax --attr-dropout=0.5:1:undef 9x8", Arg.ATTR_DROPOUT_SEED),
        ("--reorder --ddt=bf16 --attr-rounding-mode=dst:stochastic 99", Arg.ATTR_ROUNDING_SEED),
    ],
)
def test_another_seed_is_caught(text, seed):
    assert errors(text) == 0
    assert errors(text, before=changing(seed, drop_last)) > 10
