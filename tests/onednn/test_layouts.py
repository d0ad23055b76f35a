"""Tags, bytes, `any`, reshape, permute and submemory, against oneDNN."""

import itertools
import re
from math import prod

import numpy as np
import pytest

import dnnl
from dnnl import Arg
from tests.helpers import Buffer, broadcasts, offsets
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
    for name, member in Arg.__members__.items():
        assert member == library.arg_number(name), name
    assert Arg.post_op(2) == 3 * library.arg_number("ATTR_MULTIPLE_POST_OP_BASE")
    assert set(dnnl.PropKind.__members__) <= set(library.enum("prop_kind"))
    families = "eltwise", "binary", "reduction", "softmax"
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
def test_any_in_a_reduction(tag):
    def chosen(side, dims, kept):
        descs = side.MemoryDesc(dims, "f32", tag), side.MemoryDesc(kept, "s8", "any")
        return layout(side.reduction("sum", *descs).arg_desc(Arg.DST))

    for dims in SHAPES:
        for kept in set(broadcasts(dims)) - {dims}:
            assert chosen(ours, dims, kept) == chosen(oracle, dims, kept)


@pytest.mark.parametrize("tag", TAGS)
def test_any_in_prelu(tag):
    def chosen(side, dims, kept):
        src = side.MemoryDesc(dims, "f32", tag)
        data, weights = side.MemoryDesc(dims, "f32", "any"), side.MemoryDesc(kept, "f32", "any")
        forward = side.prelu_forward(src, weights, data)
        backward = side.prelu_backward(src, weights, data, weights, data)
        gradients = Arg.WEIGHTS, Arg.DIFF_SRC, Arg.DIFF_WEIGHTS, Arg.DIFF_DST
        found = [*map(forward.arg_desc, (Arg.WEIGHTS, Arg.DST)), *map(backward.arg_desc, gradients)]
        return list(map(layout, found))

    for dims in SHAPES:
        for kept in broadcasts(dims):
            assert chosen(ours, dims, kept) == chosen(oracle, dims, kept)


@pytest.mark.parametrize("omitted", [False, True])
def test_any_in_a_sum(omitted):
    def chosen(side, tags):
        pairs = zip(("s8", "f32", "u8"), tags, strict=True)
        srcs = [side.MemoryDesc(SHAPES[0], data_type, tag) for data_type, tag in pairs]
        dst = None if omitted else side.MemoryDesc(SHAPES[0], "f32", "any")
        return layout(side.add(dst, [1, 2, 3], srcs).arg_desc(Arg.DST))

    for tags in itertools.product(["abcd", "acdb", "aBcd8b", "ABcd8a8b"], repeat=3):
        assert chosen(ours, tags) == chosen(oracle, tags)


@pytest.mark.parametrize("tag", TAGS)
def test_any_in_eltwise_softmax_and_layer_normalization(tag):
    def chosen(side, dims):
        data, free = (side.MemoryDesc(dims, "f32", each) for each in (tag, "any"))
        forward = [
            side.eltwise_forward("forward_training", "relu", data, free),
            side.softmax_forward("forward_training", "log", data, free, 1),
            side.norm_forward("forward_training", data, free, 1e-5, 0),
        ]
        backward = [
            side.eltwise_backward("relu", free, free, data),
            side.softmax_backward("log", free, free, data, 1),
            side.norm_backward("backward", free, free, data, 1e-5, 0),
        ]
        found = [pd.arg_desc(Arg.DST) for pd in forward]
        found += [pd.arg_desc(arg) for pd in backward for arg in (Arg.DIFF_SRC, Arg.DIFF_DST)]
        found += [pds[-1].arg_desc(Arg.MEAN) for pds in (forward, backward)]
        return list(map(layout, found))

    for dims in SHAPES:
        assert chosen(ours, dims) == chosen(oracle, dims)


def test_any_diff_src_beside_a_diff_dst_of_another_layout():
    def chosen(side):
        data, other, free = (side.MemoryDesc((2, 3, 4), "f32", t) for t in ("bac", "abc", "any"))
        softmax = side.softmax_backward("log", free, other, data, 1)
        norm = side.norm_backward("backward", free, other, data, 1e-5, 0)
        return [layout(pd.arg_desc(Arg.DIFF_SRC)) for pd in (softmax, norm)]

    assert chosen(ours) == chosen(oracle)


@pytest.mark.parametrize("tag", ["abc", "bac", "cba", "aBc8b", "ABc8a8b", "aCB8b8c"])
@pytest.mark.parametrize("omitted", [False, True])
def test_any_in_the_statistics(tag, omitted):
    def chosen(side):
        src = side.MemoryDesc((9, 20, 17), "f32", tag)
        stat = None if omitted else side.MemoryDesc((9, 20), "f32", "any")
        pd = side.norm_forward("forward_training", src, src, 1e-5, 0, stat_desc=stat)
        return layout(pd.arg_desc(Arg.VARIANCE))

    assert chosen(ours) == chosen(oracle)


@pytest.mark.parametrize("tag", TAGS)
def test_any_in_a_binary(tag):
    def chosen(side, dims, kept):
        src0, dst = (side.MemoryDesc(dims, "f32", each) for each in (tag, "any"))
        pd = side.binary("add", src0, side.MemoryDesc(kept, "s8", "any"), dst)
        return layout(pd.arg_desc(Arg.SRC_1)), layout(pd.arg_desc(Arg.DST))

    for dims in SHAPES:
        for kept in broadcasts(dims):
            assert chosen(ours, dims, kept) == chosen(oracle, dims, kept)


@pytest.mark.parametrize("extents", [(16, 16), (8, 8), (16, 3), (3, 16), (3, 5), (16, 8, 5)])
@pytest.mark.parametrize("axis", [1, 2])
def test_any_in_a_concat(extents, axis):
    def chosen(side, tags):
        shapes = [(8, extent, 3, 5) if axis == 1 else (8, 16, extent, 5) for extent in extents]
        srcs = [side.MemoryDesc(dims, "s8", tag) for dims, tag in zip(shapes, tags, strict=True)]
        return layout(side.concat(None, axis, srcs).arg_desc(Arg.DST))

    for tags in itertools.product(["abcd", "acdb", "aBcd8b", "aBcd16b"], repeat=len(extents)):
        assert chosen(ours, tags) == chosen(oracle, tags), tags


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
