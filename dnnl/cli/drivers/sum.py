"""`--sum`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import dnnl
from dnnl import Arg
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.bounds import Expected, roundings_in_sum
from dnnl.cli.checking.boxes import Box, boxes, whole
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import DDT, INPLACE, OPTIONAL_DTAG, STRIDES_LIST, Problem
from dnnl.cli.syntax import lists, options, tags
from dnnl.cli.syntax.options import Dims, Option

T = TypeVar("T")

SDT = Option("sdt", "f32:f32", options.several(options.data_type))
STAG = Option("stag", "abx", options.several(tags.tag))
SCALES = Option("scales", "", options.optional(options.several(options.number)))
INPUTS = Option("inputs", "", options.optional(options.integer(1, options.MAX_INPUTS)))

# Longer sums form a chain whose code all engines share, so it cannot be their reference.
_ONE_PASS_INPUTS = 8


class _Term(NamedTuple):
    arg: int
    data_type: str
    tag: str
    strides: Dims | None
    scale: float


class Sum(Problem):
    driver = "sum"
    own_options = SDT, DDT, STAG, OPTIONAL_DTAG, STRIDES_LIST, SCALES, INPUTS, INPLACE

    @property
    def dst_type(self) -> str:
        return self[DDT] if self[OPTIONAL_DTAG] or self._strides[-1] else self[SDT][0]

    @property
    def _strides(self) -> tuple[Dims | None, ...]:
        return lists.inputs_then_dst(self[STRIDES_LIST])

    @property
    def in_place(self) -> Mapping[int, int]:
        return {Arg.DST: Arg.MULTIPLE_SRC} if self[INPLACE] else {}

    @cached_property
    def _terms(self) -> list[_Term]:
        count = self[INPUTS] or len(self[SDT])

        def for_each(name: str, given: Sequence[T]) -> list[T]:
            return lists.for_each_input(name, given, count, may_cycle=bool(self[INPUTS]))

        rising = [options.number(str((index + 1) / count)) for index in range(count)]
        given = self[SCALES]
        scales = for_each("scales", given or (rising if self[INPUTS] else [1.0]))
        args = range(Arg.MULTIPLE_SRC, Arg.MULTIPLE_SRC + count)
        data_types, layouts = for_each("sdt", self[SDT]), for_each("stag", self[STAG])
        strides = for_each("strides", self._strides[:-1])
        return list(map(_Term, args, data_types, layouts, strides, scales))

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        dims, tag, strides = self.dst_dims, self[OPTIONAL_DTAG] or "", self._strides[-1]
        srcs = [tags.memory_desc(dims, it.data_type, it.tag, it.strides) for it in self._terms]
        dst = tags.memory_desc(dims, self[DDT], tag, strides) if tag or strides else None
        scales = [term.scale for term in self._terms]
        return dnnl.Sum.PrimitiveDesc(engine, dst, scales, srcs, attr=self.attr)

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.Sum(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        # Each input's share of dst's range is such that a few totals saturate.
        share = types.room(self.dst_type) / math.sqrt(len(self._terms))
        return {
            term.arg: values.terms(term.data_type, 1, max(share / (abs(term.scale) or 1), 2))
            for term in self._terms
        }

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        terms = self._terms
        is_exact = all(types.is_integer(term.data_type) and term.scale == 1 for term in terms)
        reach = sum(abs(term.scale) * inputs.peaks[term.arg] for term in terms)
        error = roundings_in_sum(len(terms)) * reach
        batches = [terms[i : i + _ONE_PASS_INPUTS] for i in range(0, len(terms), _ONE_PASS_INPUTS)]
        for box in boxes(whole(self.dst_dims)):
            shares = (_total(each, inputs, box, "s64" if is_exact else "f64") for each in batches)
            total = sum(shares, next(shares))
            if is_exact:
                yield Expected(Arg.DST, box, reference.converted(total, self.dst_type))
            else:
                yield Expected(Arg.DST, box, inputs.around(total, error))


def _total(terms: Sequence[_Term], inputs: Inputs, box: Box, data_type: str) -> Array:
    dst = reference.empty(box, data_type)
    srcs = dict(enumerate((inputs.part(term.arg, box) for term in terms), Arg.MULTIPLE_SRC.value))
    args = reference.memories({**srcs, Arg.DST: dst})
    scales, descs = [term.scale for term in terms], [args[arg].desc for arg in srcs]
    pd = dnnl.Sum.PrimitiveDesc(reference.ENGINE, args[Arg.DST].desc, scales, descs)
    reference.run(dnnl.Sum(pd), args)
    return dst
