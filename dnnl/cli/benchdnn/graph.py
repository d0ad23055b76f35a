"""Runs one problem of the graph driver, in its mode."""

from collections.abc import Mapping

from dnnl.cli.benchdnn import timing
from dnnl.cli.benchdnn.result import Result, perf_line
from dnnl.core.data_type import Array, DataType
from dnnl.graph import Tensor
from dnnl.graph.api.logical_tensor import BOOLEAN, stored_type
from dnnl.runtime.engine import Engine
from dnnl.runtime.stream import Stream
from dnnl.testing.graph_case import GraphCase
from dnnl.testing.graph_checker import GraphRun, compared, error_bound, graph_data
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
    result = _verdict(case, data, outputs) if is_checked else Result("EXECUTED")
    if mode in ("C", "R") or result.status == "FAILED":
        return result
    on_gpu = engine.kind == "gpu"
    times = timing.device_times(call, engine) if on_gpu else timing.host_times(call, Stream(engine))
    size = sum(each.mem_size for each in run.ports.values())
    return result._replace(perf=perf_line(case, "graph", size, engine, times))


def _verdict(case: GraphCase, data: Mapping[int, Array], outputs: Mapping[int, Tensor]) -> Result:
    call, expected = GraphRun(graph := case.graph("cpu"), Engine("cpu")).bind(data)
    call()
    for id, tensor in outputs.items():
        port = tensor.logical_tensor
        # No step is allowed to a flag or a mask.
        is_flag = port.data_type == BOOLEAN or not any("uantize" in op.kind for op in graph.ops)
        data_type = (
            DataType.s32 if is_flag and stored_type(port).endswith("8") else stored_type(port)
        )
        if fault := compared(tensor.numpy(), expected[id].numpy(), data_type, error_bound(graph)):
            return Result("FAILED", f"tensor {id}: {fault}")
    return Result("PASSED")
