"""Python numbers as execution arguments: a single scale or zero point, or a seed."""

import struct
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_BITS, DataType, integer_range
from dnnl.core.enums import Arg, arg_name, as_arg
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import as_float, as_int_between
from dnnl.runtime.engine import engine_at
from dnnl.runtime.memory import Memory

NUMBER_TYPES = int, float, np.integer, np.floating


def numbers_among(args: Any, problem: Op) -> list[int]:
    """The arguments that are given as numbers, and may be."""
    if not (problem.number_arguments and isinstance(args, Mapping)):
        return []
    given = (as_arg(key) for key, value in args.items() if isinstance(value, NUMBER_TYPES))
    return [arg for arg in given if arg in problem.number_arguments]


@cache
def number_reader(arg: int, data_type: DataType) -> Callable[[Any], bytes]:
    """Gives a number's bytes. An integer must fit, and a float is converted as Reorder does."""
    name, bits = arg_name(arg), ITEM_BITS[data_type]
    low, high = integer_range(data_type)
    is_probability = arg == Arg.ATTR_DROPOUT_PROBABILITY

    def whole(value: Any) -> bytes:
        number = as_int_between(name, value, low, high)
        return (number % (1 << bits)).to_bytes((bits + 7) // 8, "little")

    def converted(value: Any) -> bytes:
        number = as_float(name, value)
        if is_probability and not 0 <= number <= 1:
            raise mismatch(name, "a number from 0 to 1", str(number))
        if data_type is DataType.f32 and abs(number) < 2.0**127:
            return struct.pack("=f", number)
        memory = Memory(MemoryDesc((1,), data_type), engine_at("cpu"))
        memory.copy_from([number])
        return memory.map_data().tobytes()

    return whole if data_type in INTEGERS else converted
