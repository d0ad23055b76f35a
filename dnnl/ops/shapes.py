"""NumPy's rules for axes and broadcasting."""

from collections.abc import Sequence
from math import prod

from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.ops.binding import ArrayDesc, Shape


def position(axis: int, x: ArrayDesc) -> int:
    rank = len(x.md.dims)
    if not -rank <= axis < rank:
        raise mismatch("axis", f"{-rank} to {rank - 1}, as {x.name} has shape {x.shape}", axis)
    return axis % rank


def with_rank(dims: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(dims)) + dims


def filled_in(shape: Sequence[int], size: int) -> Shape:
    """A shape for so many elements, where one extent may be -1."""
    given = [each for each in shape if each != -1]
    if len(given) == len(shape):
        return tuple(shape)
    if len(given) + 1 < len(shape) or not (known := prod(given)):
        raise mismatch("shape", "one that leaves no doubt about -1", tuple(shape))
    return tuple(size // known if each == -1 else each for each in shape)


def common_shape(arrays: Sequence[ArrayDesc]) -> Shape:
    """The shape that all of them broadcast to."""
    shape: Shape = ()
    for array in arrays:
        rank = max(len(shape), len(array.shape))
        pairs = list(zip(with_rank(shape, rank), with_rank(array.shape, rank), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise mismatch(array.name, f"a shape that broadcasts with {shape}", array.shape)
        shape = tuple(b if a == 1 else a for a, b in pairs)
    return shape


def require_broadcast(array: ArrayDesc, shape: Shape) -> None:
    """To a result, which it may not enlarge."""
    pairs = zip(reversed(array.shape), reversed(shape), strict=False)
    if len(array.shape) > len(shape) or any(own not in (1, whole) for own, whole in pairs):
        raise mismatch(array.name, f"a shape that broadcasts to {shape}", array.shape)


def aligned(array: ArrayDesc, x: ArrayDesc, axis: int = -1, where: str = "") -> MemoryDesc:
    """The descriptor of `array` at the rank of x, whose `axis` its last dim lies along."""
    rank = len(x.md.dims)
    dims = with_rank(array.md.dims + (1,) * (rank - 1 - position(axis, x)), rank)
    pairs = zip(dims, x.md.dims, strict=False)
    if len(dims) > rank or any(extent not in (1, whole) for extent, whole in pairs):
        raise mismatch(array.name, f"a shape that broadcasts to {x.shape}{where}", array.shape)
    return array.md.reshape(dims)
