import pickle

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc
from dnnl.engines.reference import tensor
from tests.helpers import assert_same, results, whole_numbers

DIMS = 2, 12, 3
ANY = MemoryDesc(DIMS, "f32", "any")


def forward(engine, md, axis, group_size):
    return dnnl.ShuffleForward.PrimitiveDesc(engine, "forward", md, md, axis, group_size)


@pytest.mark.parametrize("chunk", [5, 24, 1000])
@pytest.mark.parametrize(
    ("group_size", "order"), [(1, range(6)), (2, [0, 2, 4, 1, 3, 5]), (3, [0, 3, 1, 4, 2, 5])]
)
def test_forward_gives_the_order_and_backward_undoes_it(cpu, monkeypatch, chunk, group_size, order):
    monkeypatch.setattr(tensor, "CHUNK_ELEMENTS", chunk)
    x, md = whole_numbers((2, 6, 3)), MemoryDesc((2, 6, 3), "f32")
    y = results(cpu, forward(cpu, md, -2, group_size), {Arg.SRC: x})[Arg.DST]
    assert_same(y, x[:, order].astype(np.float32))
    backward = dnnl.ShuffleBackward.PrimitiveDesc(cpu, md, md, 1, group_size)
    assert_same(results(cpu, backward, {Arg.DIFF_DST: y})[Arg.DIFF_SRC], x.astype(np.float32))


def test_twelve_dims_leave_no_room_to_split_one_and_still_work(engine):
    dims = (2, *[1] * 10, 6)
    x = whole_numbers(dims)
    y = results(engine, forward(engine, MemoryDesc(dims, "f32"), 11, 2), {Arg.SRC: x})[Arg.DST]
    assert_same(y, x[..., [0, 2, 4, 1, 3, 5]].astype(np.float32))


@pytest.mark.parametrize("group_size", [0, -4, 5, 24, 2.0])
def test_a_group_size_must_divide_the_axis(cpu, group_size):
    with pytest.raises(dnnl.InvalidArgumentsError, match=r"^group_size: "):
        forward(cpu, MemoryDesc(DIMS, "f32"), 1, group_size)


def test_any_follows_the_hint_or_else_the_other_tensor(cpu):
    def descs(*given):
        pd = dnnl.ShuffleBackward.PrimitiveDesc(cpu, *given[:2], 1, 4, *given[2:])
        assert pickle.loads(pickle.dumps(pd)) == pd
        return pd.diff_src_desc(), pd.diff_dst_desc()

    last, blocked = MemoryDesc(DIMS, "f32", "acb"), MemoryDesc(DIMS, "f32", "aBc8b")
    hint = forward(cpu, blocked, 1, 4)
    assert descs(ANY, last) == descs(last, ANY) == (last, last)
    assert descs(ANY, ANY, hint) == (blocked, blocked)
    assert descs(last, ANY, hint) == (last, blocked)
    with pytest.raises(dnnl.InvalidArgumentsError, match="there is no hint"):
        descs(ANY, ANY)
    with pytest.raises(dnnl.InvalidArgumentsError, match=r"^hint_fwd_pd: expected one of dims"):
        descs(ANY, ANY, forward(cpu, MemoryDesc((4, 4), "f32"), 1, 4))
