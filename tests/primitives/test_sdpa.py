"""Attention's values, worked out by hand, and what its descriptors refuse."""

import math
import pickle

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc
from tests.helpers import results

LOWEST = float(np.finfo("f").min)
# On the host device, each type of tensor and of mask is a kernel to compile.
TYPES = ["f32", pytest.param("f16", marks=pytest.mark.slow)]


def column(values):
    """Rows of eight equal elements, for one head."""
    return np.repeat(np.reshape(values, (1, 1, -1, 1)), 8, 3)


def attend(engine, q, k, v, mask=None, data_type="f32", diff_dst=None, **options):
    """The first column of dst, the log-sum-exps, and with `diff_dst` that of each gradient."""
    inputs = dict(zip((Arg.QUERIES, Arg.KEYS, Arg.VALUES), map(column, (q, k, v)), strict=True))
    descs = [MemoryDesc(each.shape, data_type) for each in inputs.values()]
    if mask is not None:
        inputs[Arg.ATTN_MASK] = mask = mask[None, None]
        options["mask_desc"] = MemoryDesc(mask.shape, mask.dtype)
    pd = dnnl.SdpaForward.PrimitiveDesc(engine, "forward", *descs, descs[0], **options)
    found = results(engine, pd, inputs)
    if diff_dst is not None:
        pd = dnnl.SdpaBackward.PrimitiveDesc(engine, *[*descs, descs[0]] * 2, pd, **options)
        found |= results(engine, pd, inputs | found | {Arg.DIFF_DST: diff_dst})
    return [each[0, 0, :, 0].astype("f8") for each in found.values()]


def assert_near(found, expected):
    for got, wanted in zip(found, expected, strict=False):
        np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-6)


def test_the_weights_are_the_softmax_of_the_scaled_products(engine):
    found = attend(engine, [1, 0], [0, 1], [4, 8], scale=math.log(3) / 8)
    assert_near(found, [[7, 6], [math.log(4), math.log(2)]])
    assert_near(attend(engine, [1], [0, 1], [0, 1]), [[1 / (1 + math.exp(-math.sqrt(8)))]])


@pytest.mark.slow
@pytest.mark.parametrize("data_type", TYPES)
@pytest.mark.parametrize("hidden", [False, np.float32(-np.inf)], ids=["boolean", "float"])
def test_a_row_that_sees_nothing(engine, data_type, hidden):
    mask = np.where([[1, 1, 0], [0, 0, 0]], hidden is False, hidden)
    found = attend(engine, [0, 0], [0, 0, 0], [2, 4, 9], mask, data_type, diff_dst=1)
    assert_near(found, [[3, 0], [math.log(2), -np.inf], [0, 0], [0, 0, 0], [0.5, 0.5, 0]])


@pytest.mark.parametrize("data_type", TYPES)
@pytest.mark.parametrize(
    ("causal", "queries", "v", "expected"),
    [
        ("bottom_right", 2, [2, 4, 6, 8], [4, 5]),
        ("bottom_right", 4, [2, 4], [0, 0, 2, 3]),
        ("top_left", 2, [2, 4, 6, 8], [2, 3]),
        ("top_left", 4, [2, 4], [2, 3, 3, 3]),
    ],
)
def test_which_corner_is_causal(engine, data_type, causal, queries, v, expected):
    found = attend(engine, [0] * queries, [0] * len(v), v, None, data_type, causal=causal)
    assert_near(found, [expected])


@pytest.mark.slow
@pytest.mark.parametrize("data_type", TYPES)
def test_a_mask_of_the_lowest_float_hides_keys_but_not_a_whole_row(engine, data_type):
    mask = np.full((2, 600), LOWEST, "f")
    mask[0, 599] = 0
    v = [0] * 450 + [4] * 150
    assert_near(attend(engine, [1, 1], [1] * 600, v, mask, data_type), [[4, 1]])


@pytest.mark.parametrize("data_type", TYPES)
def test_scores_far_past_the_range_of_exp(engine, data_type):
    k = [1000] * 300 + [1024, 1024] + [-1024] * 300
    v = [9] * 300 + [1, 2] + [5] * 300
    assert_near(attend(engine, [1024, -1024], k, v, None, data_type), [[1.5, 5]])


@pytest.mark.parametrize("data_type", TYPES)
def test_a_nan_reaches_only_the_rows_that_see_its_key(engine, data_type):
    found = attend(engine, [1] * 3, [0, np.nan, 0], [2, 4, 6], None, data_type, causal="top_left")
    assert_near(found, [[2, np.nan, np.nan]])


@pytest.mark.parametrize("data_type", TYPES)
def test_no_keys_give_zeros(engine, data_type):
    assert_near(attend(engine, [1, 2], [], [], None, data_type), [[0, 0], [-np.inf] * 2])


@pytest.mark.slow
def test_no_queries_give_gradients_of_zero(engine):
    assert_near(attend(engine, [], [1, 2], [3, 4], diff_dst=1)[3:], [[0, 0], [0, 0]])


@pytest.mark.slow
def test_a_growing_cache_compiles_nothing_new(real_engine):
    engine = real_engine
    query, cache = MemoryDesc((1, 1, 1, 64), "f32"), MemoryDesc((1, 1, 1000, 64), "f32")
    q, k, v, dst = (dnnl.Memory(each, engine) for each in (query, cache, cache, query))
    q.copy_from(np.zeros(query.dims)), k.copy_from(np.ones(cache.dims))
    v.copy_from(np.broadcast_to(np.arange(1000.0)[:, None], cache.dims))
    before = dnnl.cache_info().compilations
    for length in range(1, 1001):
        part = cache.submemory_desc((1, 1, length, 64), (0,) * 4)
        pd = dnnl.SdpaForward.PrimitiveDesc(engine, "forward_inference", query, part, part, query)
        keys, values = (dnnl.Memory(part, engine, each) for each in (k, v))
        args = {Arg.QUERIES: q, Arg.KEYS: keys, Arg.VALUES: values, Arg.DST: dst}
        dnnl.SdpaForward(pd).execute(dnnl.Stream(engine), args)
        np.testing.assert_allclose(dst.numpy(), (length - 1) / 2, rtol=1e-6)
    assert dnnl.cache_info().compilations - before <= 10


def described(engine, **changes):
    dims = {"query": (2, 4, 5, 8), "key": (2, 2, 7, 8), "value": (2, 2, 7, 3), "dst": (2, 4, 5, 3)}
    given = {f"{name}_desc": MemoryDesc(each, "f32") for name, each in dims.items()}
    return dnnl.SdpaForward.PrimitiveDesc(engine, **{"prop_kind": "forward"} | given | changes)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("query_desc", (4, 5, 8), r"4 dims, \(B, H, Sq, D\)"),
        ("key_desc", (2, 2, 8, 7), r"\(2, Hkv, Skv, 8\)"),
        ("key_desc", (2, 3, 7, 8), "heads that divide 4"),
        ("key_desc", (2, 0, 7, 8), "heads that divide 4"),
        ("value_desc", (2, 2, 6, 3), r"\(2, 2, 7, Dv\)"),
        ("dst_desc", (2, 4, 5, 8), "2x4x5x3"),
        ("mask_desc", (5, 7), "rank 4"),
        ("mask_desc", (1, 2, 5, 7), "dim 1 to be 1 or 4"),
        ("causal", True, "'top_left' or 'bottom_right'"),
        ("scale", "1", "a real number"),
    ],
)
def test_a_malformed_request_names_its_argument(cpu, name, value, message):
    value = MemoryDesc(value, "f32") if name.endswith("desc") else value
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"{name}: .*{message}"):
        described(cpu, **{name: value})


@pytest.mark.parametrize(("name", "dims"), [("key_desc", (2, 2, 7, 8)), ("mask_desc", (1,) * 4)])
def test_integers_are_not_offered(cpu, name, dims):
    with pytest.raises(dnnl.UnimplementedError, match=f"{name}: .*s8"):
        described(cpu, **{name: MemoryDesc(dims, "s8")})


@pytest.mark.parametrize(
    "option", [{"causal": "top_left"}, {"scale": 1}, {"mask_desc": MemoryDesc((1,) * 4, "u8")}]
)
def test_backward_must_repeat_what_its_hint_has(cpu, option):
    hint = described(cpu, **option)
    descs = [*map(hint.src_desc, range(3)), hint.dst_desc()] * 2
    assert dnnl.SdpaBackward.PrimitiveDesc(cpu, *descs, hint, **option).workspace_desc()
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"{next(iter(option))}: .*the hint's"):
        dnnl.SdpaBackward.PrimitiveDesc(cpu, *descs, hint)


def test_a_descriptor_reports_its_choices_and_pickles(cpu):
    query, dst = MemoryDesc((2, 4, 5, 8), "f32", "acbd"), MemoryDesc((2, 4, 5, 3), "f32", "any")
    pd = described(cpu, query_desc=query, dst_desc=dst, causal="top_left")
    assert (pd.scale, pd.causal) == (8**-0.5, "top_left")
    assert pd.dst_desc() == MemoryDesc(dst.dims, "f32", "acbd")
    assert pd.workspace_desc() == MemoryDesc((2, 4, 5, 1), "f32")
    assert described(cpu, prop_kind="forward_inference").workspace_desc() is None
    assert pickle.loads(pickle.dumps(pd)) == pd
