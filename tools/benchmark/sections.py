"""The parts of the benchmark. Each returns rows for the report."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import attrs
import cupy
import torch

import dnnl
from dnnl.runtime.primitive import primitive_of
from dnnl.testing.case import Case
from tools.benchmark.clocks import graph_time, host_time
from tools.benchmark.measure import Row, each_measured, time_dnnl, time_peer
from tools.benchmark.peers.pytorch import eager
from tools.benchmark.random_problems import draw
from tools.benchmark.workload import Workload, parse

_DRAWN = 600
_POST_OPS = "linear:2:1+add:f32:common+relu"
_SMALL = (
    "--reduction --alg=sum {n}x4x256:{n}x4x1",
    "--prelu --dir=FWD_I --stag=abx:abx {n}x16x8x8:1x16x1x1",
    "--prelu --dir=BWD_DW --stag=abx:abx {n}x16x8x8:1x16x1x1",
    "--sum --sdt=f32:f32 {n}x1024",
    "--reorder --stag=abx --dtag=axb {n}x16x8x8",
)


def _with(problem: Case, **options: str) -> Case:
    return attrs.evolve(problem, texts={**problem.texts, **options})


def _row(workload: Workload) -> Row:
    pool = cupy.get_default_memory_pool()
    before = pool.used_bytes()
    calls = workload.calls()
    return {
        "problem": str(workload.case),
        "impl": workload.pd.impl_info_str(),
        "bytes": workload.bytes_moved,
        "extra_bytes": (pool.used_bytes() - before) // len(calls),
        "dnnl": time_dnnl(workload),
    }


def first_results(problems: Sequence[Case]) -> Iterator[Row]:
    """From the request to the result, for each problem that needs a kernel not yet compiled."""
    return each_measured(_first_result, problems)


def _first_result(problem: Case) -> Row | None:
    workload = Workload(problem, sets=1)
    memories, compilations = workload.memories(0), dnnl.cache_info().compilations
    dnnl.set_primitive_cache_capacity(0)  # forgets the workload's dispatch
    dnnl.set_primitive_cache_capacity(1024)
    torch.cuda.synchronize()
    start, stream = time.perf_counter(), dnnl.Stream(workload.engine)
    primitive_of(problem.primitive_desc(workload.engine)).execute(stream, memories)
    stream.wait()
    row = {"problem": str(problem), "dnnl": time.perf_counter() - start}
    return row if dnnl.cache_info().compilations > compilations else None


def against_peers(problems: Sequence[Case], names: Sequence[str]) -> Iterator[Row]:
    def measure(problem: Case) -> Row:
        workload = Workload(problem)
        row = _row(workload)
        for name in names:
            row[name], failure = time_peer(name, workload)
            if failure:
                row[f"{name} failure"] = failure
        return row

    return each_measured(measure, problems)


def alone(problems: Sequence[Case], shift: int = 0) -> Iterator[Row]:
    return each_measured(lambda problem: _row(Workload(problem, shift=shift)), problems)


def drawn(seed: int) -> Iterator[Row]:
    """PyTorch checks these, as the reference engine would take many minutes."""

    def measure(problem: Case) -> Row:
        row = _row(workload := Workload(problem))
        function, arguments = eager(workload)
        if not workload.agrees_with(function(*arguments(workload.by_arg(0)))):
            raise ArithmeticError("its results differ from PyTorch's")
        return row

    return each_measured(measure, parse(draw(seed, _DRAWN)))


def aspect_ratios() -> Iterator[Row]:
    """Sums over each axis of 2^i x 2^(27 - i)."""
    shapes = [(1 << i, 1 << 27 - i) for i in range(28)]
    return alone(
        parse(
            f"--reduction --sdt={data_type} --ddt={data_type} {rows}x{columns}:{kept}"
            for data_type in ("f32", "bf16")
            for rows, columns in shapes
            for kept in (f"{rows}x1", f"1x{columns}")
        )
    )


def _beside(problem: Case, **options: str) -> Row:
    return _row(Workload(_with(problem, **options))) | {"default": time_dnnl(Workload(problem))}


def with_post_ops(problems: Sequence[Case]) -> Iterator[Row]:
    reductions = (each for each in problems if each.driver == "reduction")
    return each_measured(partial(_beside, **{"attr-post-ops": _POST_OPS}), reductions)


def with_atomics(problems: Sequence[Case]) -> Iterator[Row]:
    """The problems that are split across blocks, where the two merges differ."""
    engine = dnnl.Engine("gpu")
    split = (each for each in problems if "splits" in each.describe(engine)._plan.describe())
    return each_measured(partial(_beside, impl="atomic"), split)


def small_tensors() -> Iterator[Row]:
    """Tensors of 64 KB, 1 MB and 16 MB, replayed from a CUDA graph."""
    return each_measured(
        _in_graph, parse(line.format(n=n) for n in (16, 256, 4096) for line in _SMALL)
    )


def _in_graph(problem: Case) -> Row:
    workload, stream = Workload(problem, sets=1), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        peer = partial(eager(workload).function, *workload.tensors(0, workload.inputs))
        row = {"dnnl": graph_time(workload.calls()[0]), "PyTorch": graph_time(peer)}
    return {"problem": str(problem), **row}


def host_times() -> Iterator[Row]:
    """What queuing a small sum over rows costs the host, each way."""
    engine = dnnl.Engine("gpu")
    src, dst = dnnl.MemoryDesc((64, 256), "f32"), dnnl.MemoryDesc((64, 1), "f32")

    def create() -> dnnl.Reduction:
        return dnnl.Reduction(dnnl.Reduction.PrimitiveDesc(engine, "sum", src, dst))

    x, y, tensor = cupy.ones(src.dims, "f"), cupy.ones(dst.dims, "f"), torch.ones(src.dims).cuda()
    bare = cupy.RawKernel('extern "C" __global__ void bare(float*, float*) {}', "bare")
    primitive, stream = create(), dnnl.Stream(engine)
    args = {dnnl.Arg.SRC: dnnl.Memory(src, engine), dnnl.Arg.DST: dnnl.Memory(dst, engine)}
    bound = primitive.bind(stream, args)
    calls = {
        "bare RawKernel": lambda: bare((1,), (32,), (x, y)),
        "bound call": lambda: bound(),
        "execute": lambda: primitive.execute(stream, args),
        "create again": lambda: create(),
        "torch.sum": lambda: torch.sum(tensor, 1),
        "ops.sum of a PyTorch tensor": lambda: dnnl.ops.sum(tensor, 1),
        "ops.sum of a CuPy array": lambda: dnnl.ops.sum(x, 1),
    }
    return ({"problem": name, "dnnl": host_time(call)} for name, call in calls.items())
