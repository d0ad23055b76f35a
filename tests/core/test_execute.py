"""What `execute` and `bind` check and keep, scratchpads, and threads."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, Memory, MemoryDesc, PrimitiveAttr, Stream
from dnnl.runtime.primitive import primitive_of
from tests.core.examples import (
    MD,
    ROW,
    chain_pd,
    prelu_backward_pd,
    prelu_pd,
    reorder_pd,
    sum_args,
    sum_pd,
)
from tests.helpers import DIRT, Buffer, assert_same, run, sum_inputs

USER = PrimitiveAttr(scratchpad_mode="user")
CHAIN = "ref:sum_many_inputs"
SRC = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)
WEIGHTS = np.array([[0.5, 2, 3]], np.float32)
EXPECTED = [[1, -4, 3], [-2, 5, -18]]


@pytest.fixture(params=["execute", "bind"])
def launch(request):
    def through_method(pd, args, engine=None):
        method = getattr(primitive_of(pd), request.param)
        if bound := method(Stream(engine or dnnl.Engine("cpu")), args):
            bound()

    return through_method


def prelu_args():
    return {Arg.SRC: SRC.copy(), Arg.WEIGHTS: WEIGHTS.copy(), Arg.DST: np.zeros_like(SRC)}


def test_arguments_are_arrays_or_memory_under_members_numbers_or_names(cpu, launch):
    dst = np.zeros_like(SRC)
    launch(prelu_pd(cpu), {"src": Memory.from_array(SRC), 33: WEIGHTS, Arg.DST: dst})
    assert_same(dst, EXPECTED)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({Arg.WEIGHTS: ...}, r"Arg.WEIGHTS is missing: expected MemoryDesc\(\(1, 3\), 'f32'"),
        ({Arg.WEIGHTS: None}, "Arg.WEIGHTS: .* got None"),
        ({Arg.WEIGHTS: WEIGHTS[0]}, "Arg.WEIGHTS: expected dims 1x3, got 3"),
        ({Arg.SRC: SRC.tolist()}, "Arg.SRC: expected a NumPy"),
        ({Arg.SRC: SRC.astype(float)}, "Arg.SRC: expected data type f32, got f64"),
        ({Arg.SRC: np.asfortranarray(SRC)}, "Arg.SRC: expected the layout of .*'ab'.* got .*'ba'"),
        ({Arg.SRC: SRC[::-1]}, r"Arg.SRC: expected the layout .*\(-3, 1\).*; reorder it"),
        ({Arg.DIFF_DST: SRC}, "Arg.DIFF_DST is not an argument of this prelu, which takes Arg.SRC"),
        ({Arg.SCRATCHPAD: np.zeros(9, np.uint8)}, "Arg.SCRATCHPAD is not an argument"),
        ({Arg.ATTR_SCALES | Arg.SRC: SRC}, r"Arg.ATTR_SCALES \| Arg.SRC is not an argument"),
        ({Arg.post_op(2) | Arg.SRC_1: SRC}, r"Arg.post_op\(2\) \| Arg.SRC_1 is not an argument"),
        ({Arg.MULTIPLE_SRC + 4: SRC}, r"Arg.MULTIPLE_SRC \+ 4 is not an argument"),
        ({"src": SRC}, "Arg.SRC is given twice"),
        ({"source": SRC}, "argument key"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(cpu, launch, change, message):
    args = {key: value for key, value in (prelu_args() | change).items() if value is not ...}
    with pytest.raises(InvalidArgumentsError, match=message) as caught:
        launch(prelu_pd(cpu), args)
    assert str(caught.value).startswith(pickle.loads(pickle.dumps(caught.value)).argument)
    assert not args[Arg.DST].any()


def test_a_bad_stream_or_mapping_is_refused(cpu):
    primitive = dnnl.PreluForward(prelu_pd(cpu))
    with pytest.raises(InvalidArgumentsError, match=r"stream: expected a dnnl\.Stream"):
        primitive.execute(cpu, prelu_args())
    with pytest.raises(InvalidArgumentsError, match="args: expected a mapping"):
        primitive.execute(Stream(cpu), list(prelu_args().items()))


def test_memory_and_streams_of_another_engine_are_refused(cpu, gpu, launch):
    with pytest.raises(InvalidArgumentsError, match="expected memory on cpu:0, got memory on gpu"):
        launch(prelu_pd(cpu), prelu_args() | {Arg.SRC: Memory(MD, gpu)})
    with pytest.raises(InvalidArgumentsError, match="expected memory on gpu:0, got memory on cpu"):
        launch(prelu_pd(gpu), prelu_args(), gpu)
    with pytest.raises(InvalidArgumentsError, match="stream: expected one on cpu:0"):
        launch(prelu_pd(cpu), prelu_args(), gpu)


def test_only_outputs_must_be_writable(cpu, launch):
    args = prelu_args()
    args[Arg.SRC].flags.writeable = False
    launch(prelu_pd(cpu), args)
    assert_same(args[Arg.DST], EXPECTED)
    with pytest.raises(InvalidArgumentsError, match=r"Arg\.DST: expected writable memory"):
        launch(prelu_pd(cpu), prelu_args() | {Arg.DST: args[Arg.SRC]})


@pytest.mark.parametrize("shift", [-5, -1, 1, 5])
def test_a_partial_overlap_is_refused(cpu, launch, shift):
    buffer = np.arange(-16, 0, dtype=np.float32)
    src, dst = (buffer[start : start + 6].reshape(2, 3) for start in (5, 5 + shift))
    with pytest.raises(InvalidArgumentsError, match=r"Arg\.DST overlaps Arg\.SRC"):
        launch(prelu_pd(cpu), {Arg.SRC: src, Arg.WEIGHTS: WEIGHTS, Arg.DST: dst})
    assert_same(buffer, np.arange(-16, 0))


def test_neighbours_do_not_overlap_and_inputs_may(cpu, launch):
    buffer = np.concatenate([SRC, SRC])
    launch(prelu_pd(cpu), {Arg.SRC: buffer[:2], Arg.WEIGHTS: buffer[:1], Arg.DST: buffer[2:]})
    assert_same(buffer[2:], [[1, 4, 3], [-4, 5, -18]])


def test_an_output_may_not_overlap_weights_or_another_output(cpu, launch):
    shared = np.zeros_like(SRC)
    with pytest.raises(InvalidArgumentsError, match=r"Arg\.DST overlaps Arg\.WEIGHTS"):
        launch(prelu_pd(cpu), {Arg.SRC: SRC, Arg.WEIGHTS: shared[:1], Arg.DST: shared})
    inputs = {Arg.SRC: SRC, Arg.WEIGHTS: WEIGHTS, Arg.DIFF_DST: SRC}
    with pytest.raises(InvalidArgumentsError, match="overlaps"):
        launch(
            prelu_backward_pd(cpu), inputs | {Arg.DIFF_SRC: shared, Arg.DIFF_WEIGHTS: shared[1:]}
        )


def test_an_input_in_an_outputs_padding_overlaps_it(cpu, launch):
    buffer, blocked = np.ones(8, np.float32), MemoryDesc((1, 3), "f32", "aB8b")
    args = {Arg.SRC: buffer[None, 4:7], Arg.DST: Memory(blocked, cpu, buffer)}
    with pytest.raises(InvalidArgumentsError, match="overlaps"):
        launch(reorder_pd(cpu, ROW, blocked), args)


def test_two_halves_of_each_row_are_disjoint(engine, launch):
    parent = Buffer(MemoryDesc((2, 6), "f32"), engine, np.hstack([SRC, 0 * SRC])).memory
    halves = [parent.desc.submemory_desc((2, 3), (0, start)) for start in (0, 3)]
    src, dst = (Memory(half, engine, parent) for half in halves)
    launch(reorder_pd(engine, *halves), {Arg.SRC: src, Arg.DST: dst}, engine)
    assert_same(parent.numpy(), np.hstack([SRC, SRC]))


@pytest.mark.parametrize("strides", [(0, 1), (1, 1), (2, 1), (4, -2)])
def test_an_output_may_not_overlap_itself(cpu, strides):
    md = MemoryDesc((2, 3), "f32", strides=strides)
    with pytest.raises(InvalidArgumentsError, match="dst_desc: an output must not overlap itself"):
        reorder_pd(cpu, dst=md)
    assert reorder_pd(cpu, src=md).src_desc() == md


def test_interleaved_rows_do_not_overlap_themselves(engine):
    pd = reorder_pd(engine, dst=MemoryDesc((2, 3), "f32", strides=(3, 2)))
    assert_same(run(engine, pd, {Arg.SRC: SRC}), SRC)


def test_bind_launches_nothing_and_each_launch_reads_the_contents(engine):
    src, weights, dst = Buffer(MD, engine, SRC), Buffer(ROW, engine, WEIGHTS), Buffer(MD, engine, 0)
    args = {Arg.SRC: src.memory, Arg.WEIGHTS: weights.memory, Arg.DST: dst.memory}
    bound = dnnl.PreluForward(prelu_pd(engine)).bind(Stream(engine), args)
    args.clear()
    assert not dst.result().any()
    for factor in (1, 2):
        src.memory.copy_from(SRC * factor)
        assert bound() is None
        assert_same(dst.result(), np.multiply(EXPECTED, factor))


def test_a_bound_call_keeps_its_arguments_alive_and_execute_does_not(cpu):
    primitive, args = dnnl.Sum(chain_pd(cpu)), sum_args(16)
    alive, dst = weakref.ref(args[Arg.MULTIPLE_SRC]), args[Arg.DST]
    primitive.execute(Stream(cpu), args)
    bound = primitive.bind(Stream(cpu), args)
    del args
    gc.collect()
    dst[:] = 0
    bound()
    assert (alive() is not None, dst[0, 0]) == (True, 136)
    del bound
    assert alive() is None


@pytest.mark.parametrize(("start", "extra"), [(0, 0), (1, 0), (3, 1000)])
def test_a_user_scratchpad_may_be_dirty_misaligned_or_larger(engine, launch, start, extra):
    pd = chain_pd(engine, attr=USER, impl=CHAIN)
    (size,) = pd.scratchpad_desc().dims
    assert pd.scratchpad_desc() == pd.arg_desc(Arg.SCRATCHPAD) == MemoryDesc((size,), "u8")
    whole = Buffer(MemoryDesc((start + size + extra + 64,), "u8"), engine)
    part = Memory(whole.md.submemory_desc((size + extra,), (start,)), engine, whole.memory)
    dst = Buffer(MD, engine)
    args = sum_inputs(Buffer(MD, engine, index + 1).memory for index in range(16))
    args[Arg.SCRATCHPAD] = Memory(MemoryDesc((size + extra,), "u8"), engine, part)
    launch(pd, args | {Arg.DST: dst.memory}, engine)
    assert_same(dst.result(), np.full(MD.dims, 136))
    written = np.flatnonzero(whole.flat() != DIRT)
    assert start <= written.min() < written.max() < start + size


def test_a_bad_user_scratchpad_is_refused(cpu, launch):
    pd, args = chain_pd(cpu, attr=USER), sum_args(16)
    size = pd.scratchpad_desc().size
    with pytest.raises(InvalidArgumentsError, match=r"Arg\.SCRATCHPAD is missing"):
        launch(pd, args)
    spare = np.zeros(2 * size, np.uint8)
    for scratchpad in (spare[: size - 1], spare[::2], spare.view(np.int8), bytes(size)):
        with pytest.raises(InvalidArgumentsError, match=r"Arg\.SCRATCHPAD: expected"):
            launch(pd, args | {Arg.SCRATCHPAD: scratchpad})
    with pytest.raises(InvalidArgumentsError, match=r"overlaps Arg\.MULTIPLE_SRC \+ 0"):
        launch(pd, args | {Arg.SCRATCHPAD: spare, Arg.MULTIPLE_SRC: Memory(MD, cpu, spare)})
    assert (args[Arg.DST] == -1).all()


@pytest.mark.parametrize("size", [None, 0, 100])
def test_an_unneeded_user_scratchpad_is_empty_and_optional(cpu, launch, size):
    pd, args = sum_pd(cpu, attr=USER), sum_args(2)
    assert pd.scratchpad_desc().size == 0
    launch(pd, args if size is None else args | {Arg.SCRATCHPAD: np.zeros(size, np.uint8)})
    assert (args[Arg.DST] == 3).all()


def test_threads_share_one_primitive_but_not_its_scratchpad(cpu):
    md = MemoryDesc((20000,), "f32")  # long enough for NumPy to let other threads in
    shared = dnnl.Sum(sum_pd(cpu, 16, md))

    def work(number):
        primitive = shared if number % 2 else dnnl.Sum(sum_pd(cpu, 16, md))
        src, dst = np.full(md.dims, number, np.float32), np.zeros(md.dims, np.float32)
        primitive.execute(Stream(cpu), {**sum_inputs([src] * 16), Arg.DST: dst})
        return set(dst.tolist())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(64))) == [{16 * number} for number in range(64)]


def test_a_reorder_is_made_from_and_run_on_two_memories(cpu, engine):
    src, dst = Memory.from_array(SRC), Memory(MemoryDesc((2, 3), "s8", "ba"), engine)
    dnnl.Reorder(src, dst).execute(Stream(engine), src, dst)
    twice = dnnl.Reorder(src, dst, attr=PrimitiveAttr(post_ops=[dnnl.post_ops.Sum()]))
    twice.execute(Stream(engine), {Arg.FROM: src, Arg.TO: dst})
    assert_same(dst.numpy(), 2 * SRC)
    for given in [(src,), (reorder_pd(cpu), dst)]:
        with pytest.raises(InvalidArgumentsError, match=r"expected a dnnl\.Memory"):
            dnnl.Reorder(*given)
