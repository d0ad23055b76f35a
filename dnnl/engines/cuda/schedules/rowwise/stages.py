"""Sorts a fusion's values into stages, each of which starts with one reduction along the rows."""

from collections import Counter
from math import prod

from dnnl.core.errors import require
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import Accumulator, Reduced
from dnnl.ir.values import Leaf, Value, walk


def row_axes(fusion: Fusion) -> tuple[int, ...]:
    """Those that the first output's reductions run along, or else the last dim."""
    first = walk([fusion.outputs[fusion.lead]])
    return next((it.axes for it in first if isinstance(it, Reduced)), (len(fusion.dims) - 1,))


class RowStages:
    """A value is constant, or has a number for each row, or for each element.

    Stage 0 reduces nothing. Each later one has all the reductions whose terms are known by then.
    """

    def __init__(self, fusion: Fusion, axes: tuple[int, ...]) -> None:
        self.fusion, self.axes = fusion, axes
        self.length, self.row_dims = prod(fusion.dims[a] for a in axes), fusion.reduced_dims(axes)
        across = fusion.depending_on(each for each in fusion.reductions if each.axes != axes)
        is_last = all(across.isdisjoint(each.args) for each in fusion.reductions)
        require(is_last, "a reduction follows one across the rows")

        # The stage that finds each value, and the values that are not constant or one to a row.
        self.stage_of: dict[Value, int] = {}
        varying, elementwise = fusion.depending_on(fusion.leaves), set(across)
        for value in fusion.values:
            stage = max((self.stage_of[each] for each in value.args), default=0)
            if isinstance(value, Reduced):
                stage += 1
            elif not elementwise.isdisjoint(value.args) or self._varies_along_row(value):
                elementwise.add(value)
            self.stage_of[value] = stage
        varying |= fusion.depending_on(fusion.reductions)

        # The outputs with a number for each column, for each row, and for each element.
        self.columns: dict[Operand, Value] = {}
        self.saved: dict[Operand, Value] = {}
        self.results: dict[Operand, Value] = {}
        for operand, value in fusion.outputs.items():
            if value in across:
                self.columns[operand] = value
            elif (
                (operand is not fusion.lead or operand.dims != fusion.dims)
                and operand.dims == self.row_dims
                and value not in elementwise
            ):
                self.saved[operand] = value
            else:
                require(operand.dims == fusion.dims, "an output is broadcast")
                self.results[operand] = value

        # The rows' values that are needed after the stage that finds them.
        needed = set(fusion.outputs.values())
        for value in fusion.values:
            stage = -1 if value in elementwise else self.stage_of[value]
            needed.update(each for each in value.args if self.stage_of[each] != stage)
        self.uniform = [each for each in fusion.leaves if each not in elementwise]

        along = [each for each in fusion.reductions if each not in across]
        self.accumulators = [
            Accumulator(each for each in along if self.stage_of[each] == stage)
            for stage in sorted({self.stage_of[each] for each in along})
        ]

        # A functor has its own copy of each number, so the compiler would repeat in each whatever
        # several compute from one. Such a number travels with the rows' values.
        carried = needed & varying - elementwise
        functors = [*(each.terms for each in self.accumulators), self.results.values()]
        uses = Counter(it for each in functors for it in walk(each, carried) if it in elementwise)
        shared = {arg for value, count in uses.items() if count > 1 for arg in value.args}
        self.numbers = shared - varying - elementwise
        self.carried = [it for it in fusion.values if it in carried or it in self.numbers]

    def _varies_along_row(self, value: Value) -> bool:
        if not isinstance(value, Leaf):
            return False
        return self.length == 1 or any(value.operands[0].dims[axis] != 1 for axis in self.axes)
