"""Inputs that have broken other libraries, one test for each kind of fault."""

import gc
import tracemalloc
from math import inf, nan

import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, Memory, MemoryDesc, Stream
from dnnl.post_ops import Eltwise
from dnnl.runtime import arrays
from tests.helpers import (
    Buffer,
    add,
    assert_same,
    emptied_cache,
    prelu,
    reduce,
    reorder,
    run,
    sum_inputs,
)
from tests.primitives.calls import eltwise, layer_norm

DISPATCHED_AND_CHAINED = pytest.mark.parametrize("impl", [None, "ref:sum_many_inputs"])


def test_gapped_strides_are_not_taken_for_dense(engine):
    md, whole = MemoryDesc((2, 2, 3, 2), "f32", strides=(48, 100, 8, 3)), MemoryDesc((168,), "f32")
    values, buffer = np.arange(24).reshape(md.dims), Buffer(whole, engine, -1)
    args = {Arg.SRC: Buffer(md, engine, values).memory, Arg.DST: Memory(md, engine, buffer.memory)}
    dnnl.Reorder(dnnl.Reorder.PrimitiveDesc(engine, md, engine, md)).execute(Stream(engine), args)
    expected = np.full(168, -1)
    for index in np.ndindex(md.dims):
        expected[np.dot(index, md.strides)] = values[index]
    assert_same(buffer.flat(), expected)
    assert (buffer.flat()[167], np.sum(buffer.flat() == -1)) == (23, 144)


def test_narrowing_is_not_a_bit_trick(engine):
    values = np.array([0x7F800001, 0x3F808000, 0x3F818000], np.uint32).view(np.float32)
    first, *rest = reorder(engine, values, "f32", "bf16").view(np.uint16).tolist()
    assert first & 0x7FFF > 0x7F80  # NaN
    assert rest == [0x3F80, 0x3F82]


@DISPATCHED_AND_CHAINED
def test_partial_sums_are_not_kept_in_a_narrow_type(engine, impl):
    scalars = [[1.0]] + [[2.0**-11]] * 64
    assert_same(add(engine, scalars, "f16", "f16", impl=impl), [1.03125])
    assert_same(add(engine, scalars[::-1], "f16", "f16", impl=impl), [1.03125])
    assert_same(add(engine, [[100]] * 8 + [[-100]] * 7, "s8", "s8", impl=impl), [100])


@DISPATCHED_AND_CHAINED
def test_scales_are_not_lost_between_children(engine, impl):
    assert_same(add(engine, [[1]] * 9, scales=range(1, 10), impl=impl), [45])
    assert_same(add(engine, [[1]] * 9, scales=[0.5] * 9, impl=impl), [4.5])


@pytest.mark.parametrize(("count", "total"), [(5, 15), (17, 153), (65, 2145)])
def test_dst_is_also_an_input(engine, count, total):
    md, inputs = MemoryDesc((5, 8), "f32"), sum_inputs(range(1, count + 1))
    for pd in dnnl.Sum.PrimitiveDesc(engine, md, [1] * count, [md] * count).implementations():
        for index in (0, count - 1):
            result = run(engine, pd, inputs, {Arg.DST: Arg.MULTIPLE_SRC + index})
            assert_same(result, np.full((5, 8), total))


def test_the_broadcast_axis_is_not_guessed(engine):
    x, slopes = -np.arange(1, 19).reshape(1, 3, 2, 3), np.array([0.5, 1.5, 2.5])
    assert_same(prelu(engine, x, slopes.reshape(1, 1, 1, 3))[0, 0, 0], [-0.5, -3, -7.5])
    assert_same(prelu(engine, x, slopes.reshape(1, 3, 1, 1))[0, 0, 0], [-0.5, -1, -1.5])
    with pytest.raises(InvalidArgumentsError, match=r"weights_desc: expected rank 4.* got rank 1"):
        prelu(engine, x, slopes)


def test_max_and_min_do_not_start_from_a_finite_value(engine):
    assert_same(reduce(engine, "max", [-inf, -inf]), [-inf])
    assert_same(reduce(engine, "min", [inf, inf]), [inf])


def test_nan_does_not_depend_on_its_position(engine):
    for length in range(2, 131):
        rows = np.where(np.eye(length), nan, np.arange(length))
        assert np.isnan(reduce(engine, "max", rows)).all(), length


@pytest.mark.parametrize("order", [1, -1])
def test_the_cache_key_is_complete(engine, order):
    x = [[-1, -2], [4, 8]]
    md, row = MemoryDesc((2, 2), "f32"), MemoryDesc((2, 2), "f32", "ba")
    cases = [
        (lambda: reduce(engine, "sum", [-1, -2], post_ops=[Eltwise("relu")]), [0]),
        (lambda: reduce(engine, "sum", [-1, -2], post_ops=[Eltwise("abs")]), [3]),
        (lambda: reduce(engine, "sum", [-1, -2], post_ops=[Eltwise("relu", 0.5)]), [-1.5]),
        (lambda: reduce(engine, "sum", x, src=md), [[-3], [12]]),
        (lambda: reduce(engine, "sum", x, src=row), [[-3], [12]]),
        (lambda: reduce(engine, "sum", x, src="s8"), [[-3], [12]]),
        (lambda: reduce(engine, "sum", x, dst="u8"), [[0], [12]]),
        (lambda: reduce(engine, "norm_lp_power_p_sum", [-1, -2], p=1), [3]),
        (lambda: reduce(engine, "norm_lp_power_p_sum", [-1, -2], p=2), [5]),
        (lambda: reduce(engine, "norm_lp_power_p_sum", [-1, -2], p=2, eps=1), [6]),
        (lambda: eltwise(engine, Eltwise("linear", 2, 1), [-4]), [-7]),
        (lambda: eltwise(engine, Eltwise("linear", 3, 1), [-4]), [-11]),
        (lambda: eltwise(engine, Eltwise("linear", 3, 2), [-4]), [-10]),
        (lambda: layer_norm(engine, [1, 7], eps=0)[Arg.DST].round(3), [-1, 1]),
        (lambda: layer_norm(engine, [1, 7], eps=7)[Arg.DST].round(3), [-0.75, 0.75]),
        (lambda: add(engine, [[-1], [-2]], scales=[1, 2]), [-5]),
        (lambda: add(engine, [[-1], [-2]], scales=[2, 1]), [-4]),
    ]
    with emptied_cache(100):
        for compute, expected in cases[::order] * 2:
            assert_same(compute(), expected)


def test_the_cache_does_not_grow_with_the_shapes(engine):
    ones = Buffer(MemoryDesc((400, 64), "f32"), engine, 1).memory

    def sum_rows(counts):
        for count in counts:
            src, dst = MemoryDesc((count, 64), "f32"), MemoryDesc((count, 1), "f32")
            args = {Arg.SRC: Memory(src, engine, ones), Arg.DST: Memory(dst, engine)}
            pd = dnnl.Reduction.PrimitiveDesc(engine, "sum", src, dst)
            dnnl.Reduction(pd).execute(Stream(engine), args)
            assert (args[Arg.DST].numpy() == 64).all()

    def objects():
        arrays.array_desc.cache_clear()  # which has a bound of its own
        gc.collect()
        return len(gc.get_objects())

    with emptied_cache(16):
        compilations = dnnl.cache_info().compilations
        sum_rows(range(1, 101))
        before = objects()
        sum_rows(range(101, 401))
        assert objects() - before < 300  # less than one for each new shape
        assert dnnl.cache_info().size == 16
        assert dnnl.cache_info().compilations - compilations <= 8


def test_the_reference_engine_needs_little_memory_beyond_its_tensors(cpu):
    src, dst = MemoryDesc((2**12, 2**12), "s8", strides=(0, 1)), MemoryDesc((1, 2**12), "s32")
    pd = dnnl.Reduction.PrimitiveDesc(cpu, "sum", src, dst)
    args = {Arg.SRC: Memory(src, cpu, np.ones(2**12, np.int8)), Arg.DST: Memory(dst, cpu)}
    tracemalloc.start()
    dnnl.Reduction(pd).execute(Stream(cpu), args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (args[Arg.DST].numpy() == 2**12).all()
    assert peak < 2**24  # a byte for each element; widening them all would take eight
