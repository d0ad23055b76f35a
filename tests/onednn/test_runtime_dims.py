"""Run-time dims against oneDNN's: descriptors, refusals, results and verbose lines."""

import numpy as np
import pytest

import dnnl
from dnnl import RUNTIME_DIM_VAL, Arg
from tests.helpers import logged
from tests.onednn import library, oracle, ours
from tests.onednn.test_verbose import comparable

R = RUNTIME_DIM_VAL
DIMS = 2, 12, 4


def masked(mask):
    return tuple(R if mask >> dim & 1 else extent for dim, extent in enumerate(DIMS))


@pytest.mark.parametrize("tag", ["abc", "acb", "cba", "aBc8b", "ABc4b16a4b"])
@pytest.mark.parametrize("mask", range(1, 8))
def test_descriptor(mask, tag):
    mine, theirs = (side.MemoryDesc(masked(mask), "f32", tag) for side in (ours, oracle))
    for query in ("dims", "padded_dims", "strides", "inner_blks", "inner_idxs"):
        assert getattr(mine, query) == getattr(theirs, query)


@pytest.mark.parametrize(
    ("attempt", "error"),
    [
        (lambda side, md: side.MemoryDesc(md.dims, "f32", "any"), "invalid_arguments"),
        (lambda side, md: md.reshape((*md.dims, 1)), "invalid_arguments"),
        (lambda side, md: md.permute_axes((2, 1, 0)), "invalid_arguments"),
        (lambda side, md: side.reorder(md, side.MemoryDesc(DIMS, "f32")), "invalid_arguments"),
        (lambda side, md: side.softmax_forward("forward_training", "log", md, md, 1), "unimpl"),
    ],
)
def test_refusal(attempt, error):
    with pytest.raises(library.Refused, match=error):
        attempt(oracle, oracle.MemoryDesc(masked(1), "f32", "abc"))
    with pytest.raises(
        dnnl.UnimplementedError if error == "unimpl" else dnnl.InvalidArgumentsError
    ):
        attempt(ours, ours.MemoryDesc(masked(1), "f32", "abc"))


@pytest.mark.parametrize(
    ("mask", "tag"), [(1, "abc"), (2, "acb"), (5, "cba"), (7, "bac"), (1, "aBc8b"), (2, "aBc8b")]
)
def test_result_and_verbose_lines(mask, tag, capfd):
    def descs(side, dims):
        return side.MemoryDesc(dims, "f32", "abc"), side.MemoryDesc(dims, "s8", tag)

    x = np.random.default_rng(0).normal(0, 90, DIMS).astype("f")
    src, dst = (dnnl.Memory(each, ours.CPU) for each in descs(ours, DIMS))
    src.copy_from(x)
    with logged("profile") as events:
        primitive = dnnl.Reorder(ours.reorder(*descs(ours, masked(mask))))
        primitive.execute(dnnl.Stream(ours.CPU), src, dst)

    their_src, their_dst = map(oracle.Memory, descs(oracle, DIMS), (x, None))
    with library.verbose(2):
        pd = oracle.reorder(*descs(oracle, masked(mask)))
        pd.execute({Arg.SRC: their_src, Arg.DST: their_dst})
    *_, created, executed = (line.split(",")[3:] for line in capfd.readouterr().out.splitlines())
    np.testing.assert_array_equal(dst.map_data(), their_dst.buffer.view(np.int8))
    assert comparable(events[0])[1:] == comparable(created)[1:]
    assert comparable(events[-1]) == comparable(executed)
