"""Every class of layout, for any dims."""

from math import prod
from operator import add

from dnnl import MemoryDesc
from tests.strategies import LETTERS

DIMS = (3, 10, 2, 5)


def _blocked(dims, blocks):
    """`blocks` maps dims, which wrap around at a low rank, to block sizes."""
    inner = "".join(f"{size}{LETTERS[dim % len(dims)]}" for dim, size in blocks)
    return "".join(it.upper() if it in inner else it for it in LETTERS[: len(dims)]) + inner


def _strided(dims, gap, signs):
    """Column-major, with gaps, and with the signs in turn."""
    steps = [max(extent, 1) + gap for extent in dims]
    strides = [(1 + gap) * prod(steps[:dim]) * signs[dim % 2] for dim in range(len(dims))]
    return MemoryDesc(dims, "f32", strides=strides)


def _part(dims):
    tag = _blocked(dims, [(1, 8)])
    start = MemoryDesc([1] * len(dims), "f32", tag).padded_dims
    return MemoryDesc(map(add, dims, start), "f32", tag).submemory_desc(dims, start)


LAY_OUT = {
    "nchw": lambda dims: MemoryDesc(dims, "f32"),
    "nhwc": lambda dims: MemoryDesc(
        dims, "f32", "a" + LETTERS[2 : len(dims)] + "b"[: len(dims) - 1]
    ),
    "nChw8c": lambda dims: MemoryDesc(dims, "f32", _blocked(dims, [(1, 8)])),
    "three blocks": lambda dims: MemoryDesc(dims, "f32", _blocked(dims, [(1, 2), (0, 2), (1, 3)])),
    "gapped": lambda dims: _strided(dims, 1, (1, 1)),
    "flipped": lambda dims: _strided(dims, 0, (-1, 1)),
    "blocked part": _part,
}
LAYOUTS = {name: lay_out(DIMS) for name, lay_out in LAY_OUT.items()}
