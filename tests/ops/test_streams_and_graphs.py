"""Ordering with each library's current stream, and capture by its CUDA graphs."""

import gc
import time

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, ops

from ..cuda.test_on_gpu import SPLIT, column_sum, stall
from .libraries import assert_same, give, ramp

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu
ROWS, COLUMNS = SPLIT


class CuPy:
    library = "cupy"

    def __init__(self):
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def entered(self):
        return self.stream

    def is_busy(self):
        return not self.stream.done

    def stall(self):
        stall()

    def fill(self, array, value):
        array.fill(value)

    def capture(self, work):
        with self.stream:
            self.stream.begin_capture()
            try:
                results = work()
            finally:
                graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream), results


class PyTorch:
    library = "cuda"

    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.stream = self.torch.cuda.Stream()

    def entered(self):
        return self.torch.cuda.stream(self.stream)

    def is_busy(self):
        return not self.stream.query()

    def stall(self):
        self.torch.cuda._sleep(100_000_000)

    def fill(self, array, value):
        array.fill_(value)

    def capture(self, work):
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph, stream=self.stream):
            results = work()
        return graph.replay, results


@pytest.fixture(params=[CuPy, PyTorch])
def user(request):
    """A library, with a new stream that does not wait for the default one."""
    return request.param()


def synchronize():
    cupy.cuda.Device().synchronize()


def every_primitive(library):
    """An input, and work that needs scratch memory, tickets, temporaries and a chain of sums."""
    x, weights = give(library, np.zeros(SPLIT, "f")), give(library, np.full(COLUMNS, 0.5, "f"))
    ones = give(library, np.ones(SPLIT, "f2"))
    return x, lambda: [
        ops.sum(x, 0),
        ops.prelu(x, weights),
        *ops.prelu_backward(x, weights, x),
        ops.add_n([x] * 9 + [ones]),
        ops.reorder(x.T),
        ops.eltwise(x, "square"),
        ops.binary(x, 0.25, "mul"),
        ops.binary(1, doubled := ops.binary(x, x, "add"), "sub", out=doubled),
        ops.concat([x, ones]),
        ops.softmax(x, 0, dtype="f16"),
        ops.layer_norm(x, weights, weights, eps=1, dtype="f16"),
        ops.rms_norm(x, 3, eps=0, dtype="f16"),
    ]


def check_every_primitive(results, value):
    expected = [
        np.full(COLUMNS, ROWS * value, "f"),
        np.full(SPLIT, value / 2, "f"),
        np.full(SPLIT, value / 2, "f"),
        np.full(COLUMNS, ROWS * value**2, "f"),
        np.full(SPLIT, 9 * value + 1, "f"),
        np.full((COLUMNS, ROWS), value, "f"),
        np.full(SPLIT, value**2, "f"),
        np.full(SPLIT, value / 4, "f"),
        np.full(SPLIT, 1 - 2 * value, "f"),
        np.concatenate([np.full(SPLIT, value, "f"), np.ones(SPLIT, "f")]),
        np.full(SPLIT, 1 / ROWS, "f2"),
        np.full(SPLIT, 0.5, "f2"),
        np.full(SPLIT, -3, "f2"),
    ]
    for result, right in zip(results, expected, strict=True):
        assert_same(result, right)


def test_calls_follow_a_slow_producer_and_precede_a_consumer_without_blocking_the_host(user):
    x, work = every_primitive(user.library)

    def run(value):
        synchronize()
        for _ in range(4):
            user.stall()  # work that strayed to the default stream would come too late
        with user.entered():
            for _ in range(3):
                user.stall()
            user.fill(x, value)
            results = work()
            was_busy = user.is_busy()
            copies = [result * 1 for result in results]
        synchronize()
        check_every_primitive(copies, value)
        return was_busy

    run(-1)  # compiles, which would outlast the stall
    assert run(-2)


def test_a_call_follows_jax_s_pending_work():
    jax = pytest.importorskip("jax")
    count_up = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, y: y + 1, x))
    for start in (0, 5):  # the first round compiles
        x = count_up(jax.numpy.full((4096, 2048), start, "float32"))
        assert x.device.platform == "gpu"
        assert_same(ops.min(x, 0), np.full(2048, start + 2000, "f"))


def evict_and_litter(user, capacity):
    """Drops every cached primitive, and takes and spoils any memory that this set free."""
    capacity(0)
    gc.collect()
    sizes = [1 << power for power in range(7, 23) for _ in range(4)]
    litter = [cupy.full(size, np.nan, "f") for size in sizes]
    is_cupy = isinstance(user, CuPy)
    with user.stream if is_cupy else cupy.cuda.Stream.from_external(Handle(user.stream)):
        litter += [cupy.full(size, np.nan, "f") for size in sizes]
    synchronize()
    return litter


class Handle:
    def __init__(self, torch_stream):
        self._pointer = torch_stream.cuda_stream

    def __cuda_stream__(self):
        return 0, self._pointer


def replayed(user, replay, x, value):
    with user.entered():
        user.stall()
        user.fill(x, value)
        replay()
    synchronize()


def test_warm_calls_are_captured_and_survive_allocations_and_evictions(user, capacity):
    x, work = every_primitive(user.library)
    work()
    synchronize()
    replay, results = user.capture(work)
    litter = evict_and_litter(user, capacity)
    for value in (-2, -3):
        replayed(user, replay, x, value)
        check_every_primitive(results, value)
    assert all(cupy.isnan(each).all() for each in litter)


def test_a_graph_s_temporaries_are_not_handed_out_again(user):
    x = give(user.library, np.zeros(5, "f"))
    ops.binary(7, x, "sub", out=x)
    synchronize()
    replay, _ = user.capture(lambda: ops.binary(7, x, "sub", out=x))
    with user.entered():
        later = [x * 0 for _ in range(32)]
    replayed(user, replay, x, 2)
    assert_same(x, np.full(5, 5, "f"))
    assert not any(each.any() for each in later)


def test_a_bound_call_is_captured_and_survives_allocations_and_evictions(user, capacity, gpu):
    x, y = (give(user.library, np.zeros(shape, "f")) for shape in (SPLIT, (1, COLUMNS)))
    call = column_sum(gpu)[1].bind(dnnl.Stream(gpu, user.stream), {Arg.SRC: x, Arg.DST: y})
    synchronize()
    replay, _ = user.capture(call)
    litter = evict_and_litter(user, capacity)
    for value in (2, 3):
        replayed(user, replay, x, value)
        assert_same(y, np.full((1, COLUMNS), ROWS * value, "f"))
    assert all(cupy.isnan(each).all() for each in litter)


@pytest.mark.parametrize("library", ["cupy", "cuda"])
def test_an_engine_runs_on_its_own_device_whichever_is_current(library):
    if dnnl.Engine.count("gpu") < 2:
        pytest.skip("needs two GPUs")
    host, engine = ramp(*SPLIT), dnnl.Engine("gpu", 1)
    with cupy.cuda.Device(1):
        x = give("cupy", host) if library == "cupy" else give("torch", host).to("cuda:1")
    with cupy.cuda.Device(0):
        result, dst = ops.sum(x, 0), dnnl.Memory(MemoryDesc((1, COLUMNS), "f32"), engine)
        column_sum(engine)[1].bind(dnnl.Stream(engine), {Arg.SRC: x, Arg.DST: dst})()
        assert cupy.cuda.runtime.getDevice() == 0
    assert result.device == x.device
    assert_same(result, host.sum(0))
    assert_same(dst.numpy(), host.sum(0, keepdims=True))


def test_dead_graphs_leave_no_scratch_behind(user):
    _, work = every_primitive(user.library)
    work()
    synchronize()

    def used():
        for _ in range(3):
            user.capture(work)
        gc.collect()
        synchronize()
        time.sleep(0.2)  # CUDA reports a graph's end from another thread
        dnnl.Memory(MemoryDesc((1,), "u8"), dnnl.Engine("gpu"))
        held = user.torch.cuda.memory_allocated() if isinstance(user, PyTorch) else 0
        return held + cupy.get_default_memory_pool().used_bytes()

    assert used() >= used()


def test_scratch_is_found_when_cupys_pool_can_get_none():
    torch, pool = pytest.importorskip("torch"), cupy.get_default_memory_pool()
    terms = [torch.ones(4 << 20, device="cuda")] * 9
    descs = [MemoryDesc(each.shape, "f32") for each in terms]
    engine, total = dnnl.Engine("gpu"), torch.empty_like(terms[0])
    pd = dnnl.Sum.PrimitiveDesc(engine, None, [1] * 9, descs, impl="ref:sum_many_inputs")
    args = {**dict(enumerate(terms, Arg.MULTIPLE_SRC)), Arg.DST: total}
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 1)
    try:
        dnnl.Sum(pd).execute(dnnl.Stream(engine, torch.cuda.current_stream()), args)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError) as caught:
            dnnl.Memory(MemoryDesc((1 << 34,), "u8"), engine)
    finally:
        pool.set_limit(0)
    assert isinstance(caught.value, dnnl.OutOfMemoryError)
    assert (total == 9).all()
