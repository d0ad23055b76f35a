"""Tags, bytes, reshape, permute and submemory, against oneDNN."""

import itertools
import re
from math import prod

import numpy as np
import pytest

import dnnl
from dnnl import Arg
from tests.helpers import Buffer, offsets
from tests.onednn import library, oracle, ours

TAGS = ["abcd", "acdb", "cdba", "bacd", "aBcd8b", "aBcd16b", "ABcd8a8b", "Acdb8a", "ABcd4b16a4b"]
SHAPES = [(2, 20, 3, 5), (1, 3, 1, 4), (17, 1, 2, 1), (8, 16, 1, 1), (1, 1, 1, 1)]


def layout(md):
    """Everything that places an element: the strides of dims with a single step do not."""
    blocks = list(zip(md.inner_idxs, md.inner_blks, strict=True))
    steps = [
        extent // prod(size for index, size in blocks if index == dim)
        for dim, extent in enumerate(md.padded_dims)
    ]
    strides = [stride for stride, count in zip(md.strides, steps, strict=True) if count > 1]
    return md.dims, md.data_type, md.padded_dims, blocks, strides, md.offset


def rank_of(tag):
    return len(re.match("[A-Za-z]+", tag)[0])


def attempt(function, *args):
    """The result, or oneDNN's word for the refusal."""
    try:
        return function(*args)
    except library.Refused as refusal:
        return refusal.status
    except dnnl.InvalidArgumentsError:
        return "invalid_arguments"
    except dnnl.UnimplementedError:
        return "unimplemented"


def test_every_tag_in_the_header_has_the_same_strides_blocks_and_size():
    tags, different = library.format_tags(), set()
    for name in tags:
        dims = (130, 67, 70, 3, 2, 5, 2, 3, 2, 2, 3, 2)[: rank_of(name)]
        mine, theirs = (side.MemoryDesc(dims, "f32", name) for side in (ours, oracle))
        if (layout(mine), mine.strides, mine.size) != (layout(theirs), theirs.strides, theirs.size):
            different.add(name)
    assert len(tags) > 1600
    assert not different


def test_every_distinct_tag_lays_out_the_same_bytes():
    small, several_blocks = (5, 7, 3, 2, 2, 2, 1, 1, 1, 1, 2, 2), (35, 37, 2, 3)
    for tag in sorted({*library.format_tags().values(), *TAGS}):
        dims = several_blocks if tag in TAGS else small[: rank_of(tag)]
        values = np.arange(prod(dims)).reshape(dims) % 251 + 1
        mine = Buffer(dnnl.MemoryDesc(dims, "u8", tag), ours.CPU)
        mine.memory.copy_from(values)
        theirs = oracle.Memory(oracle.MemoryDesc(dims, "u8", tag), values)
        assert mine.flat().tobytes() == theirs.buffer.tobytes(), tag


def test_argument_numbers_and_enum_names_are_onednns():
    # oneDNN keeps attention private, and its arguments are other names for these.
    private = {"QUERIES": "SRC_0", "KEYS": "SRC_1", "VALUES": "SRC_2", "ATTN_MASK": "SHIFT"}
    private |= {f"DIFF_{name}": f"DIFF_{public}" for name, public in private.items()}
    for name, member in Arg.__members__.items():
        assert member == library.arg_number(private.get(name, name)), name
    assert Arg.post_op(2) == 3 * library.arg_number("ATTR_MULTIPLE_POST_OP_BASE")
    assert set(dnnl.PropKind.__members__) <= set(library.enum("prop_kind"))
    families = "eltwise", "binary", "reduction", "softmax", "pooling", "resampling", "lrn"
    families += "convolution", "deconvolution"
    assert set(dnnl.Algorithm) == {a for a in library.enum("alg_kind") if a.startswith(families)}
    theirs = library.enum("normalization_flags")
    for flag in dnnl.NormalizationFlags:
        assert flag == theirs[flag.name.lower()]


@pytest.mark.parametrize("dims", SHAPES)
def test_the_same_descriptors_are_equal(dims):
    for first, second in itertools.combinations(TAGS, 2):
        mine, theirs = (
            side.MemoryDesc(dims, "f32", first) == side.MemoryDesc(dims, "f32", second)
            for side in (ours, oracle)
        )
        assert mine == theirs, (first, second)


@pytest.mark.parametrize("tag", TAGS)
def test_permute_axes(tag):
    for order in [*itertools.permutations(range(4)), (0, 1, 1, 2), (0, 1, 2, 4)]:
        mine, theirs = (
            attempt(lambda md, order=order: layout(md.permute_axes(order)), md)
            for md in (side.MemoryDesc(SHAPES[0], "f32", tag) for side in (ours, oracle))
        )
        assert mine == theirs


def factorizations(count, rank):
    if rank == 1:
        return [(count,)]
    divisors = [divisor for divisor in range(1, count + 1) if count % divisor == 0]
    return [(d, *rest) for d in divisors for rest in factorizations(count // d, rank - 1)]


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("dims", [(2, 8, 3, 2), (2, 1, 3, 4), (1, 3, 1, 4), (3, 1, 1, 1)])
def test_reshape(tag, dims):
    old, their_old = (side.MemoryDesc(dims, "f32", tag) for side in (ours, oracle))
    for new in (each for rank in range(1, 6) for each in factorizations(prod(dims), rank)):
        mine, theirs = attempt(old.reshape, new), attempt(their_old.reshape, new)
        if isinstance(mine, str):
            # oneDNN also joins across a padded dim of 1, and then loses track of the padding.
            assert mine == theirs or prod(theirs.padded_dims) < prod(old.padded_dims), new
            continue
        assert offsets(mine).ravel().tolist() == offsets(old).ravel().tolist(), new
        if isinstance(theirs, str):
            assert 1 in dims, new  # oneDNN does not join dims across a dim of 1 that lies elsewhere
        elif any(dims[dim] == 1 for dim in old.inner_idxs):
            assert mine.size == theirs.size, new  # the padding may go to any neighbouring dim of 1
        else:
            assert layout(mine) == layout(theirs), new


@pytest.mark.parametrize("tag", ["abcd", "acdb", "aBcd8b", "ABcd8a8b", "any"])
def test_submemory(tag):
    parents = [side.MemoryDesc((8, 20, 3, 5), "f32", tag) for side in (ours, oracle)]
    for start, extent in itertools.product(range(0, 21, 2), range(1, 22)):
        box = (8, extent, 2, 3), (0, start, 1, 2)
        mine, theirs = (attempt(parent.submemory_desc, *box) for parent in parents)
        if "B" in tag and extent < 8 and start + extent < 20:
            assert mine == "unimplemented"  # oneDNN takes the start of a block as a part
        elif isinstance(theirs, str):
            assert mine == theirs, box
        else:
            assert layout(mine) == layout(theirs), box
