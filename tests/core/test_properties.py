"""What must hold for every descriptor and every text."""

import io
import pickle
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dnnl
from dnnl import Arg, InvalidArgumentsError, Memory, MemoryDesc
from tests import strategies
from tests.core.examples import reorder_pd
from tests.helpers import offsets, seeded

CPU = dnnl.Engine("cpu")
descs = strategies.shapes.flatmap(strategies.descs)


def any_strides(dims):
    return st.tuples(*[st.integers(-12, 12)] * len(dims))


@seeded(150)
@given(descs)
def test_elements_have_places_of_their_own_within_size(md):
    places = offsets(md, md.padded_dims).ravel().tolist()
    assert len(set(places)) == len(places)
    assert min(places, default=0) >= 0
    assert md.size == (max(places, default=-1) + 1) * MemoryDesc((1,), md.data_type).size
    assert pickle.loads(pickle.dumps(md)) == md


@seeded(150)
@given(st.data(), strategies.shapes)
def test_equal_descriptors_are_those_that_place_elements_alike(data, dims):
    strides = st.tuples(*[st.integers(-1, 2)] * len(dims))
    first, second = (MemoryDesc(dims, "u8", strides=data.draw(strides)) for _ in range(2))
    assert (len({first, second}) == 1) == np.array_equal(offsets(first), offsets(second))


@seeded(100)
@given(st.data(), descs)
def test_permute_axes_moves_no_element(data, md):
    order = data.draw(st.permutations(range(len(md.dims))))
    permuted = md.permute_axes(order)
    assert np.array_equal(offsets(permuted).transpose(order), offsets(md))
    assert permuted.permute_axes(np.argsort(order)) == md


@st.composite
def regroupings(draw, dims):
    """Dims of the same product: neighbours joined, 4 and 6 split, and ones added or dropped."""
    factors = [factor for n in dims for factor in {4: (2, 2), 6: (2, 3)}.get(n, (n,))]
    new = [factors[0]]
    for factor in factors[1:]:
        new += [new.pop() * factor] if draw(st.booleans()) else [factor]
    for _ in range(draw(st.integers(0, 2))):
        new.insert(draw(st.integers(0, len(new))), 1)
    return new


@seeded(300)
@given(st.data(), descs)
def test_reshape_moves_no_element_and_refuses_only_where_numpy_would_copy(data, md):
    assert md.reshape(md.dims) == md
    dims = data.draw(regroupings(md.dims))
    try:
        reshaped = md.reshape(dims)
    except InvalidArgumentsError:
        if not md.inner_blks:
            array = np.from_dlpack(Memory(MemoryDesc(md.dims, "u8", strides=md.strides), CPU))
            with pytest.raises(ValueError, match="copy"):
                array.reshape(dims, copy=False)
        return
    assert offsets(reshaped).ravel().tolist() == offsets(md).ravel().tolist()
    assert (reshaped.size, prod(reshaped.padded_dims)) == (md.size, prod(md.padded_dims))


@seeded(150)
@given(st.data(), descs)
def test_a_submemory_is_a_slice_whose_padding_is_its_parents(data, md):
    box = [data.draw(st.tuples(*[st.integers(0, extent)] * 2).map(sorted)) for extent in md.dims]
    try:
        part = md.submemory_desc([b - a for a, b in box], [a for a, _ in box])
    except dnnl.UnimplementedError:
        assert md.inner_blks
        return
    assert np.array_equal(offsets(part), offsets(md)[tuple(slice(*ends) for ends in box)])
    padding = set(offsets(part, part.padded_dims).flat) - set(offsets(part).flat)
    assert padding.isdisjoint(offsets(md).flat)


@seeded(200)
@given(st.data(), strategies.shapes)
def test_overlap_is_refused_exactly_where_a_byte_is_shared(data, dims):
    src, dst = (MemoryDesc(dims, "f16", strides=data.draw(any_strides(dims))) for _ in range(2))
    shift, buffer = data.draw(st.integers(0, 9)), np.zeros(2000, np.uint8)
    read = {2 * place + byte for place in offsets(src).flat for byte in (0, 1)}
    written = [shift + 2 * place + byte for place in offsets(dst).flat for byte in (0, 1)]
    args = {Arg.SRC: Memory(src, CPU, buffer), Arg.DST: Memory(dst, CPU, buffer[shift:])}
    try:
        dnnl.Reorder(reorder_pd(CPU, src, dst)).execute(dnnl.Stream(CPU), args)
        refused = False
    except InvalidArgumentsError:
        refused = True
    assert refused == (len(set(written)) < len(written) or not read.isdisjoint(written))


@seeded(150)
@given(st.integers(1, 12).flatmap(strategies.tags))
def test_a_tag_is_printed_as_it_was_given(tag):
    rank = len({letter for letter in tag.lower() if letter.isalpha()})
    dims = [65 if letter.upper() in tag else 2 for letter in strategies.LETTERS[:rank]]
    assert repr(MemoryDesc(dims, "u8", tag)).endswith(f"'{tag}')")


@seeded(400)
@given(st.text() | st.text("abcABCnwoiO0168x", max_size=9) | st.from_regex(r"[aA][bB](\d+[a-c])*"))
def test_any_text_is_a_tag_or_our_error(text):
    for dims in [(3,), (3, 2), (3, 2, 5)]:
        try:
            outcome = MemoryDesc(dims, "u8", text).dims
        except InvalidArgumentsError as error:
            outcome = str(error)
        assert outcome == dims or outcome.startswith(("tag", "size"))


WORDS = st.sampled_from(["all", "none", "dispatch", "2", "debuginfo=", "filter=reorder"])
FILTERS = st.text("()[]{}*+?\\|^$.-:<=!#&~aP19", max_size=8).map("filter={}".format)


@pytest.mark.filterwarnings("ignore:the verbose flag")
@seeded(300)
@given(st.lists(WORDS | FILTERS | st.text(max_size=8), max_size=4).map(",".join))
def test_any_text_is_verbose_flags(text):
    file = io.StringIO()
    with dnnl.verbose(f"{text},none,dispatch,filter=reorder", file):
        reorder_pd(CPU)
    lines = file.getvalue().splitlines()
    assert all(line.startswith("onednn_verbose,v1,") for line in lines)
    assert sum(",create:dispatch," in line for line in lines) == 1
