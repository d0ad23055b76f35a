"""Reductions. An accumulator is a tuple: one total, two moments, or a value and its index."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import attrs

from dnnl.core.data_type import DataType
from dnnl.ir.values import Value, call, interned

Values = Sequence[Value]


class Reducer(NamedTuple):
    """`combine` must be associative and commutative. The numbers in it are compiled in."""

    combine: Callable[[Values, Values], Values]
    identity: tuple[float, ...]  # in an integer type, an infinity stands for the type's limit


def _of_function(function: str, identity: float) -> Reducer:
    return Reducer(lambda a, b: [call(function, a[0], b[0])], (identity,))


SUM = _of_function("add", 0)
PRODUCT = _of_function("mul", 1)
MAXIMUM = _of_function("max", -math.inf)
MINIMUM = _of_function("min", math.inf)


@attrs.frozen(eq=False, repr=False)
class Reduced(Value):
    """A member of an accumulator, once it has combined the terms in `args` along `axes`."""

    reducer: Reducer
    axes: tuple[int, ...]
    total_types: tuple[DataType, ...]
    member: int

    @property
    def members(self) -> tuple["Reduced", ...]:
        pairs = enumerate(self.total_types)
        return tuple(interned(attrs.evolve(self, type=it, member=i)) for i, it in pairs)


def reduce(
    reducer: Reducer, terms: Values, axes: Iterable[int], total_type: DataType | None = None
) -> Values:
    """A few thousand terms may be combined in their own type, before `total_type` takes over."""
    types = tuple(total_type or term.type for term in terms)
    return Reduced(types[0], tuple(terms), reducer, tuple(sorted(axes)), types, 0).members


def sum_of(term: Value, axes: Iterable[int]) -> Value:
    return reduce(SUM, [term], axes)[0]


class Accumulator:
    """Independent reductions along the same axes, as one that passes over the data once."""

    def __init__(self, results: Iterable[Reduced]) -> None:
        self._parts = list(dict.fromkeys(each.members for each in results))
        self.results = tuple(each for part in self._parts for each in part)
        self.reducers = [part[0].reducer for part in self._parts]
        self.identity = tuple(number for each in self.reducers for number in each.identity)
        self.terms = tuple(each.args[each.member] for each in self.results)
        if len(self.terms) > 1:  # a tuple is never widened on the way
            self.terms = tuple(each.args[each.member].to(each.type) for each in self.results)

    def combine(self, a: Values, b: Values) -> Values:
        left, right = iter(a), iter(b)
        return [
            value
            for part, reducer in zip(self._parts, self.reducers, strict=True)
            for value in reducer.combine([*islice(left, len(part))], [*islice(right, len(part))])
        ]
