"""A checker: the data that a problem is tested on, and the error that its results may have."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dnnl.core import post_ops
from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr
from dnnl.core.data_type import NUMPY_TYPES, Array, DataType, bytes_of
from dnnl.core.enums import Arg
from dnnl.core.op import Op
from dnnl.core.registry import Registry
from dnnl.engines.reference.rows import Rows
from dnnl.engines.reference.tensor import Chunk, Tensor
from dnnl.testing import values
from dnnl.testing.bounds import FUNCTION_ROUNDINGS, Bounds, roundings_in, unit
from dnnl.testing.values import Data, Values

T = TypeVar("T")
P = TypeVar("P", bound=Op)

checkers: Registry[type["Checker[Any]"]] = Registry(f"{__package__}.drivers")

# The maths functions are good to a few units in the last place, which small arguments magnify.
_ULPS_ON_DYADIC_DATA = 64


class ForwardPass(NamedTuple):
    """It turns random data into the results that a backward pass takes."""

    problem: Op
    args: Mapping[int, int]  # for each of its arguments, that of the backward pass


class Checker(Generic[P]):
    """As it stands, it serves an op that only moves and converts elements."""

    def __init__(self, problem: P) -> None:
        self.problem = problem
        self.in_f32 = problem.float_arithmetic is DataType.f32  # whether an engine may compute so
        # The comparer adds each input as it makes it, with a bound on its elements' magnitude.
        self.inputs: dict[int, Tensor] = {}
        self.peaks: dict[int, float] = {}
        self.outputs: dict[int, Tensor] = {}  # as the engine left them

    def data(self) -> Mapping[int, Data]:
        """For the op's own inputs. Those that it leaves out get small values."""
        dst_type = self.problem.tensors[self.problem.outputs[0]].data_type
        return {
            arg: values.to_convert(desc.data_type, dst_type, only_converts=not self.has_arithmetic)
            for arg, desc in self.problem.own_tensors.items()
        }

    def forward_pass(self) -> ForwardPass | None:
        return None

    @property
    def reference_attr(self) -> PrimitiveAttr:
        """The attributes that the reference applies. `bounds` must apply the others."""
        return DEFAULT_ATTR

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        """On a chunk of an output, from the reference's unrounded result. None is bit for bit."""
        return None

    @property
    def rounds_dyadic_data(self) -> bool:
        """Whether even small multiples of 1/4 give inexact results."""
        return False

    @property
    def cancels(self) -> bool:
        """Whether terms may cancel, so that the error does not shrink with the result."""
        return False

    def is_threshold(self, arg: int) -> bool:
        """Whether an output says how an inexact value compares, so that it may go either way."""
        return False

    @property
    def narrows(self) -> bool:
        """Whether a value on the way may be rounded to 16 bits, which only `bounds` allows for."""
        return False

    def dyadic_data(self) -> Mapping[int, Data]:
        """For the inputs where small multiples of 1/4 will not do."""
        return {}

    @property
    def has_arithmetic(self) -> bool:
        """Whether the attributes add any."""
        attr = self.problem.attr
        return bool(attr.post_ops or attr.scales or attr.zero_points or attr.dropout)

    def all_data(self) -> dict[int, Data]:
        own = {arg: each for arg, each in self.data().items() if arg not in self.problem.outputs}
        own |= _attribute_data(self.problem)
        return {
            arg: own.get(arg, values.SCALES if arg & Arg.ATTR_SCALES else values.SMALL)
            for arg in inputs_of(self.problem)
        }

    def read(self, arg: int, chunk: Chunk, absent: float = 0.0) -> Array:
        """An input's elements that broadcast to the chunk, in f64."""
        return self.inputs[arg].read_float(chunk) if arg in self.inputs else np.array(absent)

    def around(self, result: Array, error: Array | float) -> Bounds:
        return Bounds.exactly(result, self.in_f32).widened(error)


class DyadicChecker(Checker[Op]):
    """For any op. Inputs are small multiples of 1/4, so sums and products must be exact."""

    def __init__(self, problem: Op) -> None:
        super().__init__(problem)
        self._own = checkers[type(problem)](problem)
        self._own.inputs, self._own.peaks = self.inputs, self.peaks
        self._own.outputs = self.outputs

    def all_data(self) -> dict[int, Data]:
        def usual(arg: int) -> Values:
            if arg & Arg.ATTR_SCALES:
                return values.POWERS_OF_TWO
            return values.quarters(self.problem.tensors[arg].data_type)

        own = {**self._own.dyadic_data(), **_attribute_data(self.problem)}
        return {arg: own.get(arg) or usual(arg) for arg in inputs_of(self.problem)}

    @property
    def reference_attr(self) -> PrimitiveAttr:
        return self.problem.attr

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        if self._own.is_threshold(arg) or self._own.narrows:
            return self._own.bounds(arg, chunk, result)
        chain = self.problem.attr.post_ops
        if self._own.rounds_dyadic_data or FUNCTION_ROUNDINGS in map(roundings_in, chain):
            ulp = float(np.finfo(NUMPY_TYPES[self.problem.float_arithmetic]).eps)
            # Inputs are of order 1, so a result that cancels keeps an error of that order.
            size = np.maximum(np.abs(result), self._own.cancels or bool(chain))
            return self.around(result, _ULPS_ON_DYADIC_DATA * ulp / unit(self.in_f32) * size)
        # By value, since the sign of a zero depends on the order of a sum.
        return Bounds.exactly(result, self.in_f32) if result.dtype == np.float64 else None


def _attribute_data(problem: Op) -> dict[int, Values]:
    """For dropout, the seeds, and each post-op, should it be a select."""
    found: dict[int, Values] = {Arg.ATTR_DROPOUT_PROBABILITY: Values(values.among(0.75))}
    for arg in (Arg.ATTR_DROPOUT_SEED, Arg.ATTR_DROPOUT_OFFSET, Arg.ATTR_ROUNDING_SEED):
        if desc := problem.tensors.get(arg):
            found[arg] = Values(values.signed(0, values.usual_peak(desc.data_type)))
    steps = range(len(problem.attr.post_ops))
    return found | {Arg.post_op(index) | Arg.SRC_2: values.CONDITIONS for index in steps}


def for_rows(method: Callable[[Any, Rows], T]) -> Callable[[Any, Rows], T]:
    """Keeps a checker's last result, since long rows come as several chunks in turn."""

    def cached(checker: Any, rows: Rows) -> T:
        last: tuple[Rows, T] | None = vars(checker).get("_last_rows")
        if last is None or last[0] != rows:
            last = checker._last_rows = rows, method(checker, rows)
        return last[1]

    return cached


def inputs_of(problem: Op) -> list[int]:
    """Every argument that is read, which with a sum post-op includes dst."""
    reads_dst = any(isinstance(each, post_ops.Sum) for each in problem.attr.post_ops)
    return [arg for arg in problem.tensors if arg not in problem.outputs] + [Arg.DST] * reads_dst


def bytes_moved(problem: Op) -> int:
    """Every input and output counts once, without padding or gaps."""
    descs = (problem.tensors[arg] for arg in (*inputs_of(problem), *problem.outputs))
    return sum(bytes_of(math.prod(desc.dims), desc.data_type) for desc in descs)
