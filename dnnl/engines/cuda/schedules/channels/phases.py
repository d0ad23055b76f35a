"""Plans the functors of a tile's two phases, with what does not vary along a row hoisted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.functor import functor, reduction_op
from dnnl.engines.cuda.codegen.params import NOTHING, Index, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import THREADS, DeviceProperties
from dnnl.engines.cuda.schedules.channels.space import ChannelSpace
from dnnl.engines.cuda.schedules.channels.tiling import SlabTiling
from dnnl.engines.cuda.schedules.reduce import epilogue
from dnnl.engines.cuda.schedules.reduce.epilogue import UNSPLIT, GridReduce, ResultTiles
from dnnl.engines.cuda.schedules.reduce.parts import ReduceParts
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import SCALAR, plain_operand
from dnnl.ir.fusion import Fusion
from dnnl.ir.moments import as_moments
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import SUM, Accumulator, Reduced, Values, sum_of
from dnnl.ir.values import Leaf, Value, scalar, substituted, walk


class StagedPlaces(NamedTuple):
    """Where each input's first vectors lie in shared memory, and the bytes of a step."""

    starts: Mapping[Leaf, int]
    pitch: int


class StripLoop:
    """Its functor gives `results`. `shift` pairs a placeholder with what it is at first."""

    def __init__(self, space: ChannelSpace, results: Values, *shift: tuple[Value, Value]) -> None:
        self._space, self.results, self._shifts = space, results, dict(shift)
        values = walk(results)
        inputs = [each for each in values if isinstance(each, Leaf)]
        self.staged = [each for each in inputs if plain_operand(each) in space.streamed]
        self._invariants = [each for each in inputs if each not in self.staged]
        varying: set[Value] = {*self.staged}
        loaded: set[Value] = {*self._invariants, *self._shifts}
        for value in values:
            for found in (varying, loaded):
                if not found.isdisjoint(value.args):
                    found.add(value)
        used = {*results, *(arg for each in varying for arg in each.args)}
        hoisted = [each for each in values if each in used & loaded - varying]
        self.coefficients = hoisted or [scalar(0, DataType.f32)]

    def to_struct(self, staging: StagedPlaces) -> Struct:
        space, (starts, pitch) = self._space, staging
        staged = (
            Struct("StagedInput", (), start, pitch, space.access("Input", plain_operand(each)))
            for each, start in starts.items()
        )
        coefficients = [substituted(each, self._shifts) for each in self.coefficients]
        return Struct(
            "StripLoop",
            (),
            tuple_of(staged),
            space.accesses("Input", map(plain_operand, self._invariants)),
            functor([*self._invariants, *starts], coefficients),
            functor([*starts, self.coefficients], self.results),
        )


class TileMap:
    def __init__(self, space: ChannelSpace, fusion: Fusion) -> None:
        self.space, self._outputs = space, fusion.outputs
        self.loop = StripLoop(space, [*fusion.outputs.values()])

    def to_struct(self, staging: StagedPlaces, evict_first: bool = False) -> Struct:
        outputs = self.space.accesses("Output", self._outputs)
        return Struct("TileMap", (), int(evict_first), self.loop.to_struct(staging), outputs)


class TileReduce:
    """One reduction along the rows, and perhaps one within each group. Threads only ever add.

    On the way it stores `early`, which are outputs with all the elements.
    """

    def __init__(
        self, space: ChannelSpace, fusions: Sequence[Fusion], early: Mapping[Operand, Value]
    ) -> None:
        self.space, (self.parts, *self._groups) = space, map(ReduceParts, fusions)
        require(len(self._groups) <= 1, "it takes at most two reductions before the map")
        accumulator, count = self.parts.accumulator, Value(DataType.s32, ())
        terms = accumulator.terms
        if len(accumulator.reducers) == 1 and (moments := as_moments(accumulator.reducers[0])):
            shift = Value(terms[1].type, ())
            summed = moments.shifted_terms(terms, shift)
            self.loop = StripLoop(
                space, [*early.values(), *summed], (shift, moments.element(terms))
            )
            self._sums = Accumulator(cast(Reduced, sum_of(each, ())) for each in summed)
            lifted = moments.from_shifted_sums(self._sums.results, shift, count.to(shift.type))
        else:
            require(set(accumulator.reducers) == {SUM}, "it takes only sums and moments")
            self.loop = StripLoop(space, [*early.values(), *terms])
            self._sums, lifted = accumulator, accumulator.results
        self._early = early
        self._lift = functor([self._sums.results, self.loop.coefficients, count], lifted)

    def _loop_struct(self, staging: StagedPlaces) -> Struct:
        loop, results = self.loop.to_struct(staging), self.loop.results
        if not self._early:
            return loop
        map = Struct("TileMap", (), 0, loop, self.space.accesses("Output", self._early))
        return Struct("StoringLoop", (), map, functor([results], results[len(self._early) :]))

    def _results(self, level: int, tiling: SlabTiling) -> ResultTiles:
        count = self.space.results[level].count
        return ResultTiles(count, count, tiling.shape.width // (self.space.rows.count // count))

    def partials_bytes(self, tiling: SlabTiling) -> int:
        return THREADS * tiling.slots * self.parts.total_bytes

    def grid_reduce(self, tiling: SlabTiling, gpu: DeviceProperties) -> GridReduce:
        if tiling.splits == 1:
            return UNSPLIT
        results = self._results(0, tiling)
        return epilogue.ordered(self.parts, results, tiling.splits, gpu.tuning(ReduceTuning))

    def to_struct(
        self,
        tiling: SlabTiling,
        grid: GridReduce,
        staging: StagedPlaces,
        prefetch_distance: int = 0,
    ) -> Struct:
        space, results, groups = self.space, self._results(0, tiling), NOTHING
        for parts in self._groups:
            own = self._results(1, tiling)
            groups = Struct(
                "GroupReduce",
                (),
                space.results[0].inputs(parts.term_leaves, SCALAR),
                functor(parts.term_leaves, parts.accumulator.terms),
                epilogue.epilogue_struct(
                    parts, space.results[1], own, results.length // own.length, UNSPLIT
                ),
            )
        rows = tiling.shape.width // results.length
        terms = rows * tiling.shape.height
        return Struct(
            "TileReduce",
            [reduction_op(self._sums, self._sums.results)],
            Index(prefetch_distance),
            self._loop_struct(staging),
            self._lift,
            *(each.to_general_struct() for each in tiling.partials(rows)),
            epilogue.epilogue_struct(self.parts, space.results[0], results, terms, grid),
            groups,
        )
