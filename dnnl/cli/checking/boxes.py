"""Cuts tensors into boxes, so that the work on one needs little memory whatever its size."""

import itertools
from collections.abc import Iterator, Sequence

Box = tuple[slice, ...]

BOX_ELEMENTS = 1 << 18


def whole(dims: Sequence[int]) -> Box:
    return tuple(slice(0, extent) for extent in dims)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def boxes(region: Box, weight: int = 1) -> Iterator[Box]:
    """Each element counts `weight` times."""
    if 0 in shape_of(region):
        return iter(())
    cuts: list[list[slice]] = []
    budget = max(BOX_ELEMENTS // weight, 1)
    for side in reversed(region):
        step = min(side.stop - side.start, budget)
        starts = range(side.start, side.stop, step)
        cuts.insert(0, [slice(start, min(start + step, side.stop)) for start in starts])
        budget //= step
    return itertools.product(*cuts)


def rows(dims: Sequence[int], axis: int) -> Iterator[Box]:
    """Boxes that span `axis`, however long it is."""
    if 0 in dims:
        return iter(())
    kept = tuple(1 if dim == axis % len(dims) else extent for dim, extent in enumerate(dims))
    return (sources(box, kept, dims) for box in boxes(whole(kept), weight=dims[axis]))


def sources(box: Box, kept: Sequence[int], dims: Sequence[int]) -> Box:
    """The region of a tensor of `dims` that reduces into `box` of a tensor of dims `kept`."""
    triples = zip(box, kept, dims, strict=True)
    return tuple(side if own == extent else slice(0, extent) for side, own, extent in triples)


def target(source: Box, box: Box) -> Box:
    """The part of `box`, counted from its corner, that a box of its sources reduces into."""
    return tuple(
        slice(0, 1) if extent == 1 else slice(side.start - own.start, side.stop - own.start)
        for side, own, extent in zip(source, box, shape_of(box), strict=True)
    )
