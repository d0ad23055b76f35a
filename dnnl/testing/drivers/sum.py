"""`--sum`."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from dnnl.core.data_type import INTEGERS, Array
from dnnl.core.enums import MAX_INPUTS, Arg
from dnnl.core.fields import TensorField
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.sum import SumOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, values
from dnnl.testing.bounds import Bounds, roundings_in_sum
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.logged import LoggedTensor
from dnnl.testing.values import Values

T = TypeVar("T")

_LONGEST_LIST = 8  # more inputs of one kind are written once, with `--inputs`


class SumCase(Case, ops=(SumOp,)):
    """`--inputs=N` repeats the lists for N inputs, whose scales then rise to 1 by default."""

    usage = (
        "--sum --sdt=f32:f32 --ddt=f32 --stag=abx --dtag=undef --strides=: --scales= --inputs="
        " --inplace=false DIMS"
    )
    examples = (
        "--sdt=s32:s64 --dtag=axb --ddt=s64 5x7x3",
        "--sdt=bf16 --inputs=20 --inplace=true --attr-scratchpad=user 5x7x3",
    )
    common = ("--sdt={dt}:{dt},{dt}:{dt}:{dt} --ddt={dt} {m}x{n}",)
    parsers = {
        "scales": options.optional(options.several(options.number)),
        "inputs": options.optional(options.integer(1, MAX_INPUTS)),
    }
    samples = {"inputs": "1,2,3,8,11", "scales": "1,-1.25,-0.75:0.25:1.75"}
    one_entry_serves = False

    @property
    def input_count(self) -> int:
        return int(self["inputs"] or len(self["sdt"]))

    def for_each_input(self, name: str, given: Sequence[T]) -> list[T]:
        if self["inputs"] and len(given) < self.input_count:
            given = [given[index % len(given)] for index in range(self.input_count)]
        return super().for_each_input(name, given)

    def parameters(self, engine: Engine) -> dict[str, Any]:
        count = self["inputs"] or 1
        scales = self["scales"] or [options.number(str((i + 1) / count)) for i in range(count)]
        return super().parameters(engine) | {"scales": self.for_each_input("scales", scales)}

    @classmethod
    def spell_tensors(cls, tensors: list[tuple[TensorField, LoggedTensor]]) -> dict[str, str]:
        *srcs, dst = tensors
        if len(srcs) <= _LONGEST_LIST or not all(each.is_like(srcs[0][1]) for _, each in srcs):
            return super().spell_tensors(tensors)
        return super().spell_tensors([srcs[0], dst]) | {"scales": "1", "inputs": str(len(srcs))}


@checkers.of(SumOp)
class SumChecker(Checker[SumOp]):
    cancels = True

    @property
    def _scales(self) -> dict[int, float]:
        return dict(enumerate(map(abs, self.problem.scales), Arg.MULTIPLE_SRC))

    def data(self) -> dict[int, Values]:
        # Each input's share of dst's range is such that a few totals saturate.
        share = values.room(self.problem.dst.data_type) / math.sqrt(len(self.problem.srcs))
        return {
            arg: values.terms(self.problem.tensors[arg].data_type, 1, max(share / (scale or 1), 2))
            for arg, scale in self._scales.items()
        }

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        return None if self.problem.arithmetic in INTEGERS else self.around(result, self._error)

    @cached_property
    def _error(self) -> float:
        reach = sum(scale * self.peaks[arg] for arg, scale in self._scales.items())
        return roundings_in_sum(len(self.problem.srcs)) * reach
