"""Dropout and stochastic rounding, which draw from Philox."""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, Memory, MemoryDesc, PrimitiveAttr
from dnnl.engines.reference.philox import philox

from .test_small_types import holding

WORD = 0xFFFFFFFF


def words(counter, key):
    return [int(it[0]) for it in philox([np.array([each], np.uint64) for each in counter], key)]


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # the known answers of Random123
        ([0] * 4, (0, 0), [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([WORD] * 4, (WORD, WORD), [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            (0xA4093822, 0x299F31D0),
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox(counter, key, expected):
    assert words(counter, key) == expected


def dropped(engine, md, p, seed, offset, x=3.0):
    """dst and the mask, of x + 1 with the dropout before the addition."""
    dropout = dnnl.Dropout(MemoryDesc(md.dims, "u8", "any"), use_offset=True)
    attr = PrimitiveAttr(dropout=dropout, post_ops=[dnnl.post_ops.Eltwise("linear", 1, 1)])
    pd = dnnl.EltwiseForward.PrimitiveDesc(engine, "forward", "abs", md, md, attr=attr)
    args = {
        arg: Memory(pd.arg_desc(arg), engine) for arg in (Arg.SRC, Arg.DST, "attr_dropout_mask")
    }
    args[Arg.SRC].copy_from(np.full(md.dims, x))
    numbers = {"attr_dropout_probability": p, "attr_dropout_seed": seed}
    numbers["attr_dropout_offset"] = offset
    dnnl.EltwiseForward(pd).execute(dnnl.Stream(engine), args | numbers)
    return args[Arg.DST].numpy(), args["attr_dropout_mask"].numpy()


@pytest.mark.parametrize(("seed", "offset"), [(0, 0), (-(2**40) - 5, 2**33 + 1)])
@pytest.mark.parametrize("strides", [(12, 1), (1, 7)])
def test_an_element_draws_by_its_offset(engine, seed, offset, strides):
    dst, mask = dropped(engine, MemoryDesc((5, 12), "f32", strides=strides), 0.25, seed, offset)
    for index in np.ndindex(5, 12):
        i = int(np.dot(index, strides))
        counter, key = [offset & WORD, offset >> 32, i - i % 4, 0], (seed & WORD, seed >> 32 & WORD)
        is_kept = words(counter, key)[i % 4] > 0.25 * WORD
        assert (mask[index], dst[index]) == ((1, 5) if is_kept else (0, 1))


@pytest.mark.parametrize(("p", "x", "result"), [(0, 3, 4), (1, 3, 1), (1, np.nan, 1)])
def test_the_ends_of_the_probability(engine, p, x, result):
    dst, mask = dropped(engine, MemoryDesc((5, 12), "f32"), p, 1, 1, x)
    assert (dst == result).all()
    assert (mask == 1 - p).all()


def test_a_mask_has_the_dims_of_dst(cpu):
    md, attr = MemoryDesc((2, 3), "f32"), PrimitiveAttr(dropout=dnnl.Dropout(MemoryDesc([6], "u8")))
    with pytest.raises(dnnl.InvalidArgumentsError, match="mask_desc: expected the dims of dst"):
        dnnl.SoftmaxForward.PrimitiveDesc(cpu, "forward", "accurate", md, md, 0, attr=attr)


def rounded(engine, values, data_type, seed=1):
    src, attr = holding(engine, values, "f32"), PrimitiveAttr(rounding_modes={"dst": "stochastic"})
    dst = Memory(MemoryDesc(src.desc.dims, data_type), engine)
    args = {Arg.SRC: src, Arg.DST: dst, Arg.ATTR_ROUNDING_SEED: seed}
    dnnl.Reorder(src, dst, attr=attr).execute(dnnl.Stream(engine), args)
    return dst.numpy().astype(np.float64)


@pytest.mark.parametrize(("data_type", "step"), [("bf16", 2**-7), ("f8_e4m3", 2**-3)])
def test_stochastic_rounding_has_no_bias(engine, data_type, step):
    x = np.full(10_000, -1 - step / 4)
    result = rounded(engine, x, data_type)
    assert set(result) == {-1, -1 - step}
    assert np.mean(result < -1) == pytest.approx(1 / 4, abs=0.02)  # 4.6 standard deviations
    assert (result == rounded(engine, x, data_type)).all()
    assert (result != rounded(engine, x, data_type, seed=2)).any()


def test_stochastic_rounding_saturates_flushes_and_keeps_nan(engine):
    result = rounded(engine, [448, 470, -np.inf, np.nan, 2**-6, 2**-7, 1.25], "f8_e4m3")
    np.testing.assert_array_equal(result, [448, 448, -448, np.nan, 2**-6, 0, 1.25])


@pytest.mark.parametrize("p", [1.5, -0.1, np.nan])
def test_a_probability_out_of_range_is_refused_at_any_call(engine, p):
    md, attr = MemoryDesc((4,), "f32"), PrimitiveAttr(dropout=dnnl.Dropout())
    pd = dnnl.EltwiseForward.PrimitiveDesc(engine, "forward", "abs", md, md, attr=attr)
    primitive, stream, x = dnnl.EltwiseForward(pd), dnnl.Stream(engine), Memory(md, engine)
    args = {Arg.SRC: x, Arg.DST: x, Arg.ATTR_DROPOUT_SEED: 1}
    x.copy_from(np.ones(4))
    for _ in range(3):
        with pytest.raises(dnnl.InvalidArgumentsError, match=r"PROBABILITY.*from 0 to 1"):
            primitive.execute(stream, args | {Arg.ATTR_DROPOUT_PROBABILITY: p})
        primitive.execute(stream, args | {Arg.ATTR_DROPOUT_PROBABILITY: 0.0})
    assert (x.numpy() == 1).all()


def test_a_repeated_call_with_numbers_is_looked_up_once_and_takes_their_values(gpu, monkeypatch):
    md, attr = MemoryDesc((4,), "f32"), PrimitiveAttr(dropout=dnnl.Dropout())
    pd = dnnl.EltwiseForward.PrimitiveDesc(gpu, "forward", "abs", md, md, attr=attr)
    primitive, stream, x = dnnl.EltwiseForward(pd), dnnl.Stream(gpu), Memory(md, gpu)
    args = {Arg.SRC: x, Arg.DST: x, Arg.ATTR_DROPOUT_SEED: 1}
    x.copy_from(np.ones(4))
    primitive.execute(stream, args | {Arg.ATTR_DROPOUT_PROBABILITY: 0.0})
    assert (x.numpy() == 1).all()
    with monkeypatch.context() as patch:
        patch.delattr(dnnl.Primitive, "_for_numbers")
        primitive.execute(stream, args | {Arg.ATTR_DROPOUT_PROBABILITY: 1.0})
    assert not x.numpy().any()
