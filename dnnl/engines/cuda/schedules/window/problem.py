"""A fusion with windows, split into its terms and its epilogue."""

from collections.abc import Sequence

from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.ir.fusion import Fusion
from dnnl.ir.reducers import Accumulator
from dnnl.ir.values import leaves, operands_of, walk
from dnnl.ir.windows import Window, Windowed

Axes = Sequence[Window | None]  # d, h and w


def windowed_in(fusion: Fusion) -> list[Windowed]:
    found = [each for each in fusion.reductions if isinstance(each, Windowed)]
    require(found and len(found) == len(fusion.reductions), "it takes only windows")
    return found


def is_nested(value: Windowed) -> bool:
    return any(isinstance(each, Windowed) for each in walk(value.args))


class WindowProblem:
    def __init__(self, fusion: Fusion) -> None:
        found = windowed_in(fusion)
        # A sum of terms that are made from the other windows' results.
        self.second = found.pop() if is_nested(found[-1]) else None
        self.fusion, self.windows, self.fill = fusion, found[0].windows, found[0].fill
        require(all(each.windows == self.windows for each in found), "its windows differ")
        self.accumulator = Accumulator(found)
        self.conditions = found[0].args[len(found[0].total_types) :]
        self.terms = *self.accumulator.terms, *self.conditions
        # What the terms load, at each tap, and what the epilogue loads, at each result.
        self.term_leaves = leaves(self.terms)
        self.epilogue_leaves = leaves(fusion.outputs.values(), self.accumulator.results)
        self.sources = operands_of(self.term_leaves)

    @property
    def halo(self) -> tuple[int, int]:
        """How many results the second sum takes before its own, and after."""
        if not self.second:
            return 0, 0
        require(len(self.second.windows) == 1, "its nested windows are not along one dim")
        [it] = self.second.windows
        require((it.up, it.down, it.dilation) == (1, 1, 1), "its nested windows are strided")
        return it.padding, it.width - 1 - it.padding

    def with_sizes(self, sizes: Sequence[int]) -> Dims:
        """The fusion's dims, with these in the windows' dims."""
        own = {each.dim: size for each, size in zip(self.windows, sizes, strict=True)}
        return tuple(own.get(dim, extent) for dim, extent in enumerate(self.fusion.dims))

    @property
    def source_dims(self) -> Dims:
        return self.with_sizes([each.source for each in self.windows])

    @property
    def batch_dims(self) -> Dims:
        return self.with_sizes([1] * len(self.windows))

    @property
    def axes(self) -> Axes:
        """In logical order, since the first of equal taps wins."""
        return (None, None, None, *self.windows)[-3:]
