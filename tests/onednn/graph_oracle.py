"""Runs one op through oneDNN's graph API, as `tests.graph.api.one_op` does through ours."""

import ctypes as ct

import numpy as np

from dnnl.core.data_type import NUMPY_TYPES, DataType, as_data_type
from dnnl.graph import UNKNOWN_DIM
from dnnl.graph.api.attributes import ATTRIBUTE_TYPES
from tests.onednn.library import Handle, c_dims, call, engine, enum

_SETTERS = {"s64": ct.c_int64, "f32": ct.c_float, "bool": ct.c_uint8}
_UNKNOWN_RANK = -1


class _LogicalTensor(ct.Structure):
    _fields_ = (
        ("id", ct.c_size_t),
        ("ndims", ct.c_int),
        ("dims", ct.c_int64 * 12),
        *((name, ct.c_int) for name in ("data_type", "property", "layout_type")),
        ("strides", ct.c_int64 * 12),
    )


def _logical(id, data_type, array=None):
    kinds = enum("data_type")[data_type], 0, enum("graph_layout_type")["graph_layout_type_strided"]
    if array is None:
        unknown = c_dims([UNKNOWN_DIM] * 12)
        return _LogicalTensor(id, _UNKNOWN_RANK, unknown, *kinds, unknown)
    strides = [each // array.itemsize for each in array.strides]
    return _LogicalTensor(id, array.ndim, c_dims(array.shape), *kinds, c_dims(strides))


def _op(kind, attrs, inputs, outputs):
    numbers = {name.replace("_", ""): it for name, it in enum("graph_op_kind").items()}
    number = numbers["graphop" + kind.lower().replace("trainingbackward", "backward")]
    op = Handle("graph_op", "graph_op_create", ct.c_size_t(0), number, b"op")
    for side, tensors in ("input", inputs), ("output", outputs):
        for each in tensors:
            call(f"graph_op_add_{side}", op, ct.byref(each))
    for name, value in attrs.items():
        key, own = enum("graph_op_attr")[f"graph_op_attr_{name}"], ATTRIBUTE_TYPES[name]
        if own == "string":
            call("graph_op_set_attr_str", op, key, value.encode(), ct.c_size_t(len(value)))
            continue
        item, values = own.removesuffix("[]"), np.ravel(value).tolist()
        length = ct.c_size_t(len(values) if own.endswith("[]") else 1)
        call(f"graph_op_set_attr_{item}", op, key, (_SETTERS[item] * len(values))(*values), length)
    return op


def _compiled(op, inputs, outputs):
    graph = Handle("graph_graph", "graph_graph_create", enum("engine_kind")["cpu"])
    call("graph_add_op", graph, op)
    call("graph_graph_finalize", graph)
    policy = enum("graph_partition_policy")["graph_partition_policy_debug"]
    call("graph_graph_filter", graph, policy)
    call("graph_graph_get_partitions", graph, ct.c_size_t(1), ct.byref(partition := ct.c_void_p()))
    compiled = Handle("graph_compiled_partition", "graph_compiled_partition_create", partition)
    given = (_counted([ct.addressof(it) for it in each]) for each in (inputs, outputs))
    call("graph_partition_compile", partition, compiled, *next(given), *next(given), engine())
    return compiled


def _tensor(logical, array):
    data = ct.c_void_p(array.ctypes.data)
    return Handle("graph_tensor", "graph_tensor_create", ct.byref(logical), engine(), data)


def _counted(addresses):
    return ct.c_size_t(len(addresses)), (ct.c_void_p * len(addresses))(*addresses)


def one_op(kind, arrays, attrs, outputs=("f32",)):
    """The results, whose dims oneDNN infers. `outputs` are their types."""
    inputs = [_logical(id, as_data_type("dtype", it.dtype), it) for id, it in enumerate(arrays)]
    results = [_logical(id, each) for id, each in enumerate(outputs, len(arrays))]
    compiled, found = _compiled(_op(kind, attrs, inputs, results), inputs, results), []
    for each, data_type in zip(results, outputs, strict=True):
        id = ct.c_size_t(each.id)
        call("graph_compiled_partition_query_logical_tensor", compiled, id, ct.byref(each))
        dims, dtype = each.dims[: each.ndims], NUMPY_TYPES[DataType(data_type)]
        strides = [it * dtype.itemsize for it in each.strides[: each.ndims]]
        found.append(np.ndarray(dims, dtype, strides=strides))
    tensors = [*map(_tensor, [*inputs, *results], [*arrays, *found])]
    addresses = [each._as_parameter_.value for each in tensors]
    stream = Handle("stream", "stream_create", engine(), enum("stream_flags")["stream_in_order"])
    given = *_counted(addresses[: len(inputs)]), *_counted(addresses[len(inputs) :])
    call("graph_compiled_partition_execute", compiled, stream, *given)
    call("stream_wait", stream)
    return found
