import copy
import pickle

import attrs
import numpy as np
import pytest

import dnnl
from dnnl import InvalidArgumentsError, MemoryDesc

DIMS = (2, 20, 3, 5)
EXAMPLES = [
    MemoryDesc(DIMS, "f32"),
    MemoryDesc(DIMS, "bf16", "any"),
    MemoryDesc(DIMS, "s8", "ABcd4b16a4b"),
    MemoryDesc((2, 3), "f64", strides=(-7, 2)),
    MemoryDesc((2, 3), "u8", strides=(0, 1)),
    MemoryDesc((2, 0, 3), "f16", "cab"),
    MemoryDesc(DIMS, "f32", "nChw8c").submemory_desc((1, 12, 2, 5), (1, 8, 1, 0)),
]


@pytest.mark.parametrize(
    ("tag", "strides", "padded", "blks", "idxs"),
    [
        (None, (300, 15, 5, 1), DIMS, (), ()),
        ("nhwc", (300, 1, 100, 20), DIMS, (), ()),
        ("hwio", (1, 2, 200, 40), DIMS, (), ()),
        ("nChw8c", (360, 120, 40, 8), (2, 24, 3, 5), (8,), (1,)),
        ("OIhw16i16o", (7680, 3840, 1280, 256), (16, 32, 3, 5), (16, 16), (1, 0)),
        ("ABcd4b16a4b", (7680, 3840, 1280, 256), (16, 32, 3, 5), (4, 16, 4), (1, 0, 1)),
        ("abcD3d", (360, 18, 6, 3), (2, 20, 3, 6), (3,), (3,)),
    ],
)
def test_what_a_tag_means(tag, strides, padded, blks, idxs):
    md = MemoryDesc(DIMS, "f16", tag)
    assert (md.dims, md.strides, md.offset) == (DIMS, strides, 0)
    assert (md.padded_dims, md.inner_blks, md.inner_idxs) == (padded, blks, idxs)
    assert md.size == 2 * np.prod(padded)


@pytest.mark.parametrize(
    ("name", "abc"),
    [
        ("x", "a"),
        ("cn", "ba"),
        ("nwc", "acb"),
        ("ntc", "bac"),
        ("chwn", "bcda"),
        ("ldoi", "abdc"),
        ("hwigo", "decab"),
        ("ldgoi", "abdec"),
        ("nCdhw16c", "aBcde16b"),
        ("gOIdhw4i16o4i", "aBCdef4c16b4c"),
        ("OhwI32o", "Acdb32a"),
        ("gIOhw2i8o16i2o", "aBCde2c8b16c2b"),
        ("aB1b", "ab"),
    ],
)
def test_a_name_equals_its_abc_form(name, abc):
    dims = (40, 40, 40, 2, 3, 2)[: len(set(filter(str.isalpha, abc.lower())))]
    assert MemoryDesc(dims, "f32", name) == MemoryDesc(dims, "f32", abc)


@pytest.mark.parametrize(
    "tag",
    ["", "abc", "abcde", "abce", "aacd", "NCHW", "aBcd", "abcd8b", "aBcd0b", "aBcd8e", "nchw ", 4],
)
def test_a_bad_tag_is_refused(tag):
    with pytest.raises(InvalidArgumentsError, match="tag"):
        MemoryDesc(DIMS, "f32", tag)


@pytest.mark.parametrize(
    ("strides", "offset", "elements"),
    [((3, 1), 0, 6), ((10, 2), 0, 15), ((0, 1), 0, 3), ((0, 0), 0, 1), ((-10, -2), 14, 15)],
)
def test_size_ends_at_the_last_element(strides, offset, elements):
    md = MemoryDesc((2, 3), "f32", strides=strides)
    assert (md.strides, md.offset, md.size) == (strides, offset, 4 * elements)


def test_an_empty_tensor_and_any_take_no_bytes():
    assert MemoryDesc((3, 0), "f32", "Ab8a").size == 0
    assert MemoryDesc((3, 0), "f32", strides=(-5, 1)).size == 0
    assert MemoryDesc((3, 2), "f32", "any").size == 0


@pytest.mark.parametrize("dims", [(), 5, "23", (2, -1), (2.0,), (True,), (None,), {2, 3}, [1] * 13])
def test_bad_dims_are_refused(dims):
    with pytest.raises(InvalidArgumentsError, match="dims: expected"):
        MemoryDesc(dims, "f32")


@pytest.mark.parametrize(
    "layout", [{"strides": (1,)}, {"strides": (3.0, 1)}, {"tag": "ab", "strides": (3, 1)}]
)
def test_bad_strides_are_refused(layout):
    with pytest.raises(InvalidArgumentsError, match="strides"):
        MemoryDesc((2, 3), "f32", **layout)


def test_dims_may_be_any_sequence_of_integers():
    for dims in ([2, 3], np.array([2, 3]), range(2, 4), (np.int8(2), np.uint64(3))):
        assert [(type(n), n) for n in MemoryDesc(dims, "f32").dims] == [(int, 2), (int, 3)]


def test_equality_ignores_spelling_and_the_strides_of_single_dims():
    same = [
        MemoryDesc((2, 1, 3), "f32"),
        MemoryDesc([2, 1, 3], np.float32, "nwc"),
        MemoryDesc((2, 1, 3), "f32", strides=(3, -99, 1)),
        MemoryDesc((2, 4, 3), "f32", "bac").submemory_desc((2, 1, 3), (0, 0, 0)),
    ]
    assert len(set(same)) == 1


def test_equality_sees_dims_type_order_blocks_and_offset():
    different = [
        MemoryDesc((2, 3), "f32"),
        MemoryDesc((3, 2), "f32"),
        MemoryDesc((2, 3, 1), "f32"),
        MemoryDesc((2, 3), "s32"),
        MemoryDesc((2, 3), "f32", "any"),
        MemoryDesc((2, 3), "f32", "ba"),
        MemoryDesc((2, 3), "f32", "aB4b"),
        MemoryDesc((2, 3), "f32", strides=(4, 1)),
        MemoryDesc((2, 3), "f32", strides=(3, -1)),
        MemoryDesc((3, 3), "f32").submemory_desc((2, 3), (1, 0)),
    ]
    assert [different.index(md) for md in different] == list(range(len(different)))
    assert different[0] != (2, 3)


@pytest.mark.parametrize("md", EXAMPLES, ids=repr)
def test_it_is_a_frozen_value(md):
    for twin in (pickle.loads(pickle.dumps(md)), copy.deepcopy(md)):
        assert (twin, hash(twin), twin.strides, repr(twin)) == (md, hash(md), md.strides, repr(md))
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        md.dims = (1,)


def test_repr():
    assert list(map(repr, EXAMPLES)) == [
        "MemoryDesc((2, 20, 3, 5), 'f32', 'abcd')",
        "MemoryDesc((2, 20, 3, 5), 'bf16', 'any')",
        "MemoryDesc((2, 20, 3, 5), 's8', 'ABcd4b16a4b')",
        "MemoryDesc((2, 3), 'f64', strides=(-7, 2), offset=7)",
        "MemoryDesc((2, 3), 'u8', strides=(0, 1))",
        "MemoryDesc((2, 0, 3), 'f16', 'cab')",
        "MemoryDesc((1, 12, 2, 5), 'f32', 'aBcd8b', strides=(360, 120, 40, 8), offset=520)",
    ]


@pytest.mark.parametrize(
    ("old", "tag", "new", "new_tag"),
    [
        ((2, 3, 4), "abc", (6, 2, 2), "abc"),
        ((2, 3, 4, 5), "acdb", (2, 3, 20), "acb"),
        ((2, 20, 6), "aBc8b", (2, 20, 3, 2), "aBcd8b"),
        ((2, 20, 6), "aBc8b", (1, 2, 1, 20, 6), "abcDe8d"),
        ((2, 1, 6), "aBc8b", (2, 1, 2, 3), "aBcd8b"),
        ((1, 1, 1, 1), "aBcd8b", (1, 1, 1, 1), "aBcd8b"),
        ((1, 1, 3, 2), "aBcd8b", (1, 1, 6), "aBc8b"),
        ((1, 1, 3, 2), "aBcd8b", (1, 6), "Ab8a"),
        ((2, 1, 1, 1), "aBcd8b", (2, 1, 1), "aBc8b"),
        ((2, 3), "any", (6,), "any"),
        ((2, 0), "ba", (0, 5, 7), "abc"),
    ],
)
def test_reshape(old, tag, new, new_tag):
    assert MemoryDesc(old, "f32", tag).reshape(new) == MemoryDesc(new, "f32", new_tag)


@pytest.mark.parametrize(
    ("old", "tag", "new"),
    [
        ((2, 3), "ab", (7,)),
        ((2, 3), "ab", (-1,)),
        ((2, 3), "ba", (6,)),
        ((2, 16), "aB8b", (2, 2, 8)),
        ((2, 16), "aB8b", (32,)),
        ((2, 1), "aB8b", (2,)),
        ((2, 1, 3), "aBc8b", (6,)),
    ],
)
def test_a_reshape_that_would_move_elements_is_refused(old, tag, new):
    with pytest.raises(InvalidArgumentsError, match=r"reshape|dims"):
        MemoryDesc(old, "f32", tag).reshape(new)


def test_permute_axes_is_the_inverse_of_transpose():
    md = MemoryDesc((2, 20, 3), "f32", "aBc8b")
    assert md.permute_axes((1, 2, 0)) == MemoryDesc((3, 2, 20), "f32", "bCa8c")
    assert md.permute_axes((-2, -1, 0)) == md.permute_axes((1, 2, 0))
    assert MemoryDesc((2, 3), "s8", "any").permute_axes((1, 0)) == MemoryDesc((3, 2), "s8", "any")


@pytest.mark.parametrize("permutation", [(0, 0), (0, -2), (0, 2), (0,), (0, 1, 2), None])
def test_a_non_permutation_is_refused(permutation):
    with pytest.raises(InvalidArgumentsError, match="permutation"):
        MemoryDesc((2, 3), "f32").permute_axes(permutation)


@pytest.mark.parametrize(
    ("tag", "dims", "start", "error"),
    [
        ("ab", (2, 20), (1, 0), InvalidArgumentsError),
        ("ab", (1, 1), (-1, 0), InvalidArgumentsError),
        ("ab", (1,), (0,), InvalidArgumentsError),
        ("any", (1, 1), (0, 0), dnnl.UnimplementedError),
        ("aB8b", (2, 8), (0, 4), dnnl.UnimplementedError),
        ("aB8b", (2, 12), (0, 0), dnnl.UnimplementedError),
        ("aB8b", (2, 4), (0, 8), dnnl.UnimplementedError),
    ],
)
def test_a_bad_submemory_is_refused(tag, dims, start, error):
    with pytest.raises(error, match=r"submemory|offsets|dims"):
        MemoryDesc((2, 20), "f32", tag).submemory_desc(dims, start)
