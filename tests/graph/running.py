"""Runs a graph's builder on NumPy arrays."""

import numpy as np

import dnnl
from dnnl.core.data_type import ITEM_SIZES, NUMPY_TYPES, as_data_type
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.graph.executor import GraphFunction
from dnnl.graph.rewrites import rewrite
from dnnl.runtime.engine import OfflineEngine, device_of

H100 = OfflineEngine(OfflineDevice(TYPICAL_GPUS[90]))


def _upload(engine, data):
    memory = dnnl.Memory(dnnl.MemoryDesc((max(data.size, 1),), "u8"), engine)
    if data.size:
        memory.copy_from(data)
    return memory


def _viewed(data, desc):
    size = ITEM_SIZES[desc.type]
    strides = [stride * size for stride in desc.strides]
    return np.ndarray(desc.dims, NUMPY_TYPES[desc.type], data, desc.offset * size, strides)


def function_of(formula, engine, types):
    """Its sizes are the rank, the dims and the strides of each input."""

    def build(g, sizes):
        sizes, inputs = list(sizes), []
        for data_type in types:
            rank, *sizes = sizes
            inputs.append(g.input(sizes[:rank], data_type, sizes[rank : 2 * rank]))
            sizes = sizes[2 * rank :]
        results = formula(g, *inputs)
        for each in results if isinstance(results, list | tuple) else [results]:
            g.output(each)

    return GraphFunction(build, engine)


def sizes_of(arrays):
    parts = ((it.ndim, *it.shape, *(n // it.itemsize for n in it.strides)) for it in arrays)
    return tuple(size for part in parts for size in part)


def types_of(arrays):
    return [as_data_type("dtype", each.dtype) for each in arrays]


def launched(executable, arrays, misalignment=0):
    """The outputs, and then the inputs as it left them. The arrays must be dense."""
    engine, memories, addresses = executable.engine, [], []
    for each in arrays:
        before = np.zeros(misalignment * each.itemsize, np.uint8)
        memories.append(_upload(engine, np.append(before, each.ravel("K").view(np.uint8))))
        addresses.append(memories[-1]._view.address + before.size)
    starts = [misalignment] * len(arrays) + [0] * len(executable.buffers)
    for desc in executable.buffers:
        memories.append(_upload(engine, np.full(desc.memory_desc().size, 0xFF, np.uint8)))
        addresses.append(memories[-1]._view.address)
    executable.launch(addresses, device_of(engine).current_stream())
    data = [each.numpy() for each in memories]
    outputs = [
        _viewed(data[slot], desc._replace(offset=desc.offset + starts[slot]))
        for slot, desc in executable.outputs
    ]
    after = [
        np.ndarray(each.shape, each.dtype, own, misalignment * each.itemsize, each.strides)
        for each, own in zip(arrays, data, strict=False)
    ]
    return outputs, after


def executable_of(engine, formula, *arrays):
    return function_of(formula, engine, types_of(arrays)).executable(sizes_of(arrays))


def run(engine, formula, *arrays):
    """The formula's results."""
    return launched(executable_of(engine, formula, *arrays), arrays)[0]


def rewritten(engine, formula, *arrays):
    """The result of the graph that a GPU would get, on the reference engine."""

    def build(g, _):
        pairs = zip(arrays, types_of(arrays), strict=True)
        g.output(formula(g, *(g.input(each.shape, data_type) for each, data_type in pairs)))
        g.prune()
        rewrite(g)

    return launched(GraphFunction(build, engine).executable(), arrays)[0][0]


def shaped(dims, data_type="f32", order=None):
    """An array that is only planned for. `order` lists its axes from the outermost."""
    order = order or range(len(dims))
    stored = np.empty([dims[axis] for axis in order], NUMPY_TYPES[dnnl.DataType(data_type)])
    return stored.transpose(np.argsort(order))


def implementations(formula, *arrays):
    """Of its partitions on an H100."""
    partitions = executable_of(H100, formula, *arrays).partitions()
    return [each.implementation.removeprefix("cuda:") for each in partitions]
