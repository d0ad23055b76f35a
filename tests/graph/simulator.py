"""Runs a plan's steps in NumPy, so that the partitioner is tried on many graphs in no time."""

import numpy as np

from dnnl import Arg
from dnnl.core.data_type import NUMPY_TYPES

FUNCTIONS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum},
    **{"abs": np.abs, "neg": np.negative, "floor": np.floor, "gt": np.greater, "where": np.where},
    **{"cast": np.copy, "copy": np.copy},
}


def _viewed(memory, start, desc):
    dtype = NUMPY_TYPES[desc.type]
    strides = [stride * dtype.itemsize for stride in desc.strides]
    return np.ndarray(desc.dims, dtype, memory, start + desc.offset * dtype.itemsize, strides)


def simulated(plan, arrays):
    """As `running.launched`. A step reads all that it needs before it writes."""
    memories = [each.ravel("K").view(np.uint8).copy() for each in arrays]
    memories += [np.full(each.memory_desc().size, 0xFF, np.uint8) for each in plan.buffers]
    arena = np.full(plan.arena_bytes, 0xFF, np.uint8)
    memories += [arena[offset:] for offset in plan.offsets]
    for step in plan.steps:
        recipe = plan.problems[step.problem][0].recipe
        pairs = zip(recipe.tensors, step.places, strict=True)
        _run(recipe, {arg: _viewed(memories[slot], at, it) for (arg, it), (slot, at) in pairs})
    outputs = [_viewed(memories[slot], 0, desc) for slot, desc in plan.outputs]
    pairs = zip(arrays, memories, strict=False)
    return outputs, [np.ndarray(it.shape, it.dtype, own, 0, it.strides) for it, own in pairs]


def _run(recipe, tensors):
    result = tensors[Arg.SRC] @ tensors[Arg.WEIGHTS] if recipe.signature else None
    dims = recipe.dims or result.shape
    values, stores = [], {Arg.DST: result} if recipe.signature else {}
    for function, _, numbers, parameter in recipe.program:
        args = [values[each] for each in numbers]
        if function == "index":
            value = parameter[1] + np.tensordot(parameter[0], np.indices(dims), 1)
        elif function == "gather":
            value = tensors[parameter][tuple(each.astype(int) for each in args)]
        elif function.startswith("reduce_"):
            value = getattr(np, function[7:])(args[0], parameter, keepdims=True)
        elif function == "store":
            value = stores[parameter] = args[0]
        elif function in FUNCTIONS:
            value = FUNCTIONS[function](*args)
        else:
            value = {"constant": parameter, "result": result}.get(function)
            value = tensors[parameter].copy() if function == "load" else value
        values.append(np.broadcast_to(value, dims))
    for arg, value in stores.items():
        first = value[tuple(map(slice, tensors[arg].shape))]
        assert np.all(first == value), "a store broadcasts values that differ"
        tensors[arg][...] = first
