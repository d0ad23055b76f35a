"""Hypothesis strategies for shapes, tags and descriptors."""

from hypothesis import strategies as st

from dnnl import MemoryDesc
from tests.helpers import DTYPES

LETTERS = "abcdefghijkl"
data_types = st.sampled_from(list(DTYPES))
shapes = st.lists(st.sampled_from([2, 1, 3, 5, 4, 1, 2, 6, 0]), min_size=1, max_size=4).map(tuple)


def broadcast_shapes(dims):
    return st.tuples(*(st.sampled_from([extent, 1]) for extent in dims))


@st.composite
def tags(draw, rank):
    order = draw(st.permutations(LETTERS[:rank]))
    blocks = draw(st.lists(st.tuples(st.integers(2, 4), st.sampled_from(order)), max_size=3))
    blocked = {letter for _, letter in blocks}
    outer = (letter.upper() if letter in blocked else letter for letter in order)
    return "".join([*outer, *(f"{size}{letter}" for size, letter in blocks)])


@st.composite
def gapped_strides(draw, dims):
    """In any order and direction, and never overlapping."""
    strides, reach = [0] * len(dims), 1
    for dim in draw(st.permutations(range(len(dims)))):
        step = reach + draw(st.integers(0, 2))
        strides[dim], reach = step * draw(st.sampled_from([1, -1])), step * max(dims[dim], 1)
    return strides


@st.composite
def descs(draw, dims, types=data_types):
    """Blocked, gapped, flipped or the end of a larger tensor: anything that may be an output."""
    data_type, kind = draw(types), draw(st.sampled_from(["tag", "strides", "part"]))
    if kind == "strides":
        return MemoryDesc(dims, data_type, strides=draw(gapped_strides(dims)))
    tag = draw(tags(len(dims)))
    if kind == "tag":
        return MemoryDesc(dims, data_type, tag)
    start = MemoryDesc([1] * len(dims), data_type, tag).padded_dims
    return MemoryDesc(map(sum, zip(dims, start, strict=True)), data_type, tag).submemory_desc(
        dims, start
    )
