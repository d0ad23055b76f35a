"""What only a real GPU can show: streams, graphs, threads, other libraries, endurance."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu

SPLIT = (300_000, 8)  # reduced over axis 0, this takes many blocks and a merge


def column_sum(engine, shape=SPLIT, impl=None, algorithm="sum", **attr):
    src, dst = MemoryDesc(shape, "f32"), MemoryDesc((1, *shape[1:]), "f32")
    attr = dnnl.PrimitiveAttr(**attr)
    pd = dnnl.Reduction.PrimitiveDesc(engine, algorithm, src, dst, attr=attr, impl=impl)
    return pd, dnnl.Reduction(pd)


def column_args(value, shape=SPLIT):
    return {Arg.SRC: cupy.full(shape, value, "f"), Arg.DST: cupy.zeros((1, *shape[1:]), "f")}


def stall():
    """Keeps CuPy's current stream busy for some 50 ms."""
    source = """extern "C" __global__ void stall() {
        for (const long long start = clock64(); clock64() - start < 100000000;) {} }"""
    cupy.RawKernel(source, "stall")((1,), (1,), ())


def test_the_default_engine_is_the_gpu():
    assert dnnl.Engine().kind == "gpu"


@pytest.mark.parametrize("wrap", [lambda array: array, dnnl.Memory.from_array])
@pytest.mark.parametrize("how", ["execute", "bind"])
def test_work_waits_for_the_stream_that_produces_an_array(gpu, wrap, how):
    _, primitive = column_sum(gpu, (1024, 1))
    arrays = column_args(0, (1024, 1))
    args = {arg: wrap(array) for arg, array in arrays.items()}
    producer, consumer = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    stream = dnnl.Stream(gpu, consumer)
    arrays[Arg.SRC].fill(2)  # compiles the fill, which would outlast the stall
    stall()
    cupy.cuda.Device().synchronize()
    with producer:
        stall()
        arrays[Arg.SRC].fill(1)
        primitive.execute(stream, args) if how == "execute" else primitive.bind(stream, args)()
    stream.wait()
    assert arrays[Arg.DST].item() == 1024


def test_pytorch_tensors_and_streams(gpu):
    torch = pytest.importorskip("torch")
    x = torch.zeros((64, 48), dtype=torch.bfloat16, device="cuda")[:, 1::2].T
    y = torch.zeros((24, 1), device="cuda")
    descs = (dnnl.Memory.from_array(each).desc for each in (x, y))
    primitive = dnnl.Reduction(dnnl.Reduction.PrimitiveDesc(gpu, "sum", *descs))
    primitive.execute(dnnl.Stream(gpu), {Arg.SRC: x.fill_(1), Arg.DST: y})
    torch.cuda.synchronize()
    stream = dnnl.Stream(gpu, torch.cuda.Stream())
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        primitive.execute(stream, {Arg.SRC: x.fill_(3), Arg.DST: y})
    stream.wait()
    assert y.flatten().tolist() == [192] * 24


def test_jax_arrays_are_inputs_only(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    _, primitive = column_sum(gpu, (5, 3))
    dst = dnnl.Memory(MemoryDesc((1, 3), "f32"), gpu)
    primitive.execute(dnnl.Stream(gpu), {Arg.SRC: jnp.ones((5, 3)), Arg.DST: dst})
    assert dst.numpy().tolist() == [[5, 5, 5]]
    with pytest.raises(dnnl.InvalidArgumentsError, match="read-only"):
        primitive.execute(dnnl.Stream(gpu), {Arg.SRC: jnp.ones((5, 3)), Arg.DST: jnp.ones((1, 3))})


def test_cupy_views_go_in_and_memory_comes_out_by_dlpack(gpu):
    x = cupy.arange(120, dtype="f").reshape(4, 5, 6)[::-1, 1:, ::2]
    memory = dnnl.Memory(MemoryDesc(x.shape, "bf16", "cab"), gpu)
    memory.copy_from(x)
    assert np.array_equal(dnnl.Memory.from_array(x).numpy(), x.get())
    exported = cupy.from_dlpack(memory)
    assert exported.dtype == ml_dtypes.bfloat16
    assert np.array_equal(exported.get(), x.get())


def test_a_host_array_or_a_misaligned_buffer_is_refused_and_cuda_lives_on(gpu):
    _, primitive = column_sum(gpu, (5, 3))
    args = column_args(1, (5, 3))
    with pytest.raises(dnnl.InvalidArgumentsError, match="memory on gpu:0"):
        primitive.execute(dnnl.Stream(gpu), {**args, Arg.SRC: np.ones((5, 3), "f")})
    with pytest.raises(dnnl.InvalidArgumentsError, match="multiple of the 4-byte"):
        dnnl.Memory(MemoryDesc((5, 3), "f32"), gpu, cupy.zeros(99, "u1")[1:])
    primitive.execute(dnnl.Stream(gpu), args)
    assert args[Arg.DST].tolist() == [[5, 5, 5]]


@pytest.mark.parametrize("impl", ["cuda:reduce_ordered", "cuda:reduce_atomic"])
@pytest.mark.parametrize("how", ["execute", "bind", "captured execute", "captured bind"])
def test_one_primitive_on_two_streams_at_once(gpu, impl, how):
    pd, primitive = column_sum(gpu, impl=impl)
    assert "splits merged" in pd._plan.describe()

    def prepare(handle, args):
        stream = dnnl.Stream(gpu, handle)
        call = (
            primitive.bind(stream, args)
            if "bind" in how
            else lambda: primitive.execute(stream, args)
        )
        if "captured" not in how:
            return call
        with handle:
            handle.begin_capture()
            call()
            graph = handle.end_capture()
        return lambda keep=call: graph.launch(handle)

    handles = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    args = [column_args(value) for value in (1, 3)]
    calls = list(map(prepare, handles, args))
    results = cupy.zeros((2, 200, SPLIT[1]), "f")
    cupy.cuda.Device().synchronize()
    for handle in handles:
        with handle:
            cupy.full(1 << 14, np.nan, "f")  # takes any scratch that was wrongly freed
            stall()  # both queues fill up, then run side by side
    for round_ in range(200):
        for index, handle in enumerate(handles):
            with handle:
                calls[index]()
                results[index, round_] = args[index][Arg.DST][0]
    cupy.cuda.Device().synchronize()
    assert [np.unique(each).tolist() for each in results.get()] == [[SPLIT[0]], [3 * SPLIT[0]]]


def test_eight_threads_create_and_run_primitives(gpu):
    def work(number):
        with cupy.cuda.Stream(non_blocking=True) if number % 2 else cupy.cuda.Stream.null:
            for step in range(25):
                shape = (20_000 + step % 5, 1 + (number + step) % 4)
                args = column_args(number, shape)
                column_sum(gpu, shape)[1].execute(dnnl.Stream(gpu), args)
                assert args[Arg.DST].tolist() == [[number * shape[0]] * shape[1]]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_bound_call_runs_in_a_thread_that_never_used_cuda(gpu):
    args = column_args(2)
    call = column_sum(gpu)[1].bind(dnnl.Stream(gpu), args)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(call).result()
    assert args[Arg.DST].tolist() == [[2 * SPLIT[0]] * SPLIT[1]]


@pytest.mark.parametrize("mode", ["library", "user"])
@pytest.mark.parametrize("shape", [SPLIT, (20_000, 256)])
def test_tickets_hold_for_ten_thousand_changing_inputs(gpu, mode, shape):
    pd, primitive = column_sum(gpu, shape, scratchpad_mode=mode)
    args = column_args(0, shape)
    if mode == "user":
        args[Arg.SCRATCHPAD] = cupy.empty(pd.scratchpad_desc().size + 1, "u1")[1:]
    call, results = primitive.bind(dnnl.Stream(gpu), args), cupy.empty((10_000, shape[1]), "f")
    for step in range(10_000):
        args[Arg.SRC].fill(step % 41)
        if mode == "user":
            args[Arg.SCRATCHPAD].fill(0xFF)
        call()
        results[step] = args[Arg.DST][0]
    assert (results.get() == (np.arange(10_000) % 41 * shape[0])[:, None]).all()


def test_a_deterministic_mean_has_the_same_bits_every_time(gpu):
    x = np.random.default_rng(0).normal(size=(512 * 512, 3)).astype(np.float32)
    _, primitive = column_sum(gpu, x.shape, algorithm="mean", deterministic=True)
    args, results = {Arg.SRC: cupy.asarray(x), Arg.DST: cupy.empty((1, 3), "f")}, set()
    for _ in range(100):
        primitive.execute(dnnl.Stream(gpu), args)
        results.add(args[Arg.DST].get().tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(args[Arg.DST].get()[0], x.mean(0, np.float64), atol=1e-8)


def test_running_out_of_memory_is_an_error_and_the_next_call_works(gpu):
    for size in (2**41, 2**63 - 1):
        with pytest.raises(dnnl.OutOfMemoryError, match=str(size)):
            dnnl.Memory(MemoryDesc((size,), "u8"), gpu)
    args = column_args(1)
    column_sum(gpu)[1].execute(dnnl.Stream(gpu), args)
    assert args[Arg.DST].tolist() == [[SPLIT[0]] * SPLIT[1]]


def test_a_hundred_thousand_executions_leave_memory_level(gpu):
    def resident_bytes():
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def after(count):
        for _ in range(count):
            primitive.execute(stream, args)
        stream.wait()
        gc.collect()
        return cupy.get_default_memory_pool().total_bytes(), resident_bytes()

    stream, (_, primitive) = dnnl.Stream(gpu), column_sum(gpu)
    args = {arg: dnnl.Memory.from_array(array) for arg, array in column_args(1).items()}
    (device_before, host_before), (device, host) = after(2000), after(100_000)
    assert device == device_before
    assert host - host_before < 1 << 20  # ten bytes a call


def test_two_processes_share_a_cold_kernel_cache(tmp_path):
    program = """
import cupy, dnnl
engine = dnnl.Engine("gpu")
for dtype in ("f2", "f4", "f8", "i4"):
    x, y = cupy.ones(999, dtype), cupy.zeros(1, dtype)
    pd = dnnl.Reduction.PrimitiveDesc(
        engine, "sum", dnnl.MemoryDesc((999,), x.dtype), dnnl.MemoryDesc((1,), y.dtype))
    dnnl.Reduction(pd).execute(dnnl.Stream(engine), {dnnl.Arg.SRC: x, dnnl.Arg.DST: y})
    assert y.item() == 999
print(dnnl.cache_info().compilations)
"""

    def compilations(_):
        environment = {**os.environ, "DNNL_CACHE_DIR": str(tmp_path)}
        environment.pop("DNNL_READONLY_CACHE_DIR", None)
        return int(subprocess.check_output([sys.executable, "-c", program], env=environment))

    with ThreadPoolExecutor(2) as pool:
        assert 4 <= sum(pool.map(compilations, range(2))) <= 8
    assert [path.suffix for path in tmp_path.iterdir()] == [".kernel"] * 4
    assert compilations(None) == 0
