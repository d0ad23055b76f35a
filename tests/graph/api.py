"""Runs ops of `dnnl.graph` on NumPy arrays."""

import numpy as np

import dnnl
from dnnl.graph import Graph, LogicalTensor, Op, Tensor


def graph_of(engine, *ops):
    graph = Graph(engine.kind)
    for op in ops:
        graph.add_op(op)
    graph.finalize()
    return graph


def filled(tensor, engine, values):
    result = Tensor(tensor, engine)
    result.copy_from(np.reshape(values, tensor.dims or (1,)))
    return result


def executed(graph, engine, data, policy="fusion"):
    """Every port's values, given those of the graph's inputs by id."""
    data = dict(data)
    for partition in graph.get_partitions(policy):
        ports = [
            LogicalTensor(it.id, it.data_type, data[it.id].shape, property_type=it.property_type)
            for it in partition.input_ports
        ]
        compiled = partition.compile(ports, partition.output_ports, engine)
        found = (compiled.query_logical_tensor(each.id) for each in partition.output_ports)
        outputs = [Tensor(each, engine) for each in found]
        inputs = [filled(each, engine, data[each.id]) for each in ports]
        compiled.execute(dnnl.Stream(engine), inputs, outputs)
        data |= {each.logical_tensor.id: each.numpy() for each in outputs}
    return data


def one_op(engine, kind, arrays, attrs=None, outputs=("f32",)):
    """The results of one op. `outputs` are their types."""
    inputs = [LogicalTensor(id, each.dtype, each.shape) for id, each in enumerate(arrays)]
    results = [LogicalTensor(id, each) for id, each in enumerate(outputs, len(arrays))]
    data = executed(
        graph_of(engine, Op(0, kind, inputs, results, attrs=attrs)), engine, enumerate(arrays)
    )
    return [data[each.id] for each in results]
