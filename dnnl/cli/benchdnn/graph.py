"""Runs one problem of the graph driver, in its mode."""

from dnnl.cli.benchdnn import timing
from dnnl.cli.benchdnn.result import Result, perf_line
from dnnl.runtime.stream import Stream
from dnnl.testing.graph_case import GraphCase
from dnnl.testing.graph_checker import fault_of
from dnnl.testing.graph_data import graph_data
from dnnl.testing.graph_run import GraphRun
from dnnl.testing.options import MODE


def run_graph(case: GraphCase) -> Result:
    engine, mode = case.engine(), case[MODE]
    run = GraphRun(graph := case.graph(engine.kind), engine)
    if (wanted := case["expected-n-partitions"]) not in (0, len(run.steps)):
        return Result("FAILED", f"it has {len(run.steps)} partitions, and not {wanted}")
    if mode == "I":
        return Result("INITIALIZED")
    data = graph_data(graph, [run.ports[id] for id in run.inputs])
    call, outputs = run.bind(data)
    call()
    Stream(engine).wait()
    if mode == "B":
        first = [each.numpy().tobytes() for each in outputs.values()]
        call()
        is_same = first == [each.numpy().tobytes() for each in outputs.values()]
        return Result("PASSED") if is_same else Result("FAILED", "two runs differ")
    is_checked = "C" in mode and engine.kind != "cpu"
    if is_checked and (fault := fault_of(case.graph("cpu"), data, outputs)):
        return Result("FAILED", fault)
    result = Result("PASSED" if is_checked else "EXECUTED")
    if mode in ("C", "R"):
        return result
    on_gpu = engine.kind == "gpu"
    times = timing.device_times(call, engine) if on_gpu else timing.host_times(call, Stream(engine))
    size = sum(each.mem_size for each in run.ports.values())
    return result._replace(perf=perf_line(case, "graph", size, engine, times))
