"""Runs the reference engine on NumPy arrays."""

from collections.abc import Mapping

import numpy as np

import dnnl
from dnnl.cli.checking.boxes import Box, shape_of
from dnnl.cli.checking.types import Array, numpy_type

ENGINE = dnnl.Engine("cpu")


def empty(box: Box, data_type: str) -> Array:
    return np.empty(shape_of(box), numpy_type(data_type))


def memories(arrays: Mapping[int, Array]) -> dict[int, dnnl.Memory]:
    return {arg: dnnl.Memory.from_array(array) for arg, array in arrays.items()}


def run(primitive: dnnl.Primitive, args: Mapping[int, dnnl.Memory]) -> None:
    primitive.execute(dnnl.Stream(ENGINE), args)


def converted(array: Array, data_type: str) -> Array:
    """Rounded and saturated as a store to that type is."""
    result = np.empty(array.shape, numpy_type(data_type))
    dnnl.Memory.from_array(result).copy_from(array)
    return result
