"""Fusions that no primitive makes: several outputs, tuple accumulators and index maps."""

import re
import time

import numpy as np
import pytest

import dnnl
from dnnl import DataType, MemoryDesc
from dnnl.core.errors import Declined
from dnnl.engines.cuda import diagnostics
from dnnl.engines.cuda.driver.compiler import compile_source
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, REDUCE, ROWWISE, SHORT_REDUCE
from dnnl.engines.cuda.plan import FusionPlan
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import AffineIndex, IndexMap, Operand
from dnnl.ir.reducers import MAXIMUM, Reducer, reduce, sum_of
from dnnl.ir.values import call, load, scalar, substituted, walk, where
from dnnl.runtime.memory import view_of
from dnnl.runtime.workspace import Workspace

SCHEDULES = POINTWISE | SHORT_REDUCE | REDUCE | ROWWISE


def operand(dims, data_type="f32", tag=None):
    return Operand("x", MemoryDesc(dims, data_type, tag))


def quarters(dims):
    return np.random.default_rng(0).integers(-16, 17, dims).astype(np.float32) / 4


def plan_of(engine, fusion, name):
    args = {each: number for number, each in enumerate(fusion.operands, 1)}
    return FusionPlan(fusion, args, {name: SCHEDULES[f"cuda:{name}"]}, cuda_device(engine))


def run(engine, fusion, name, *inputs, words=""):
    """The outputs, from the inputs in the fusion's order. Padding must come out zero."""
    plan, device = plan_of(engine, fusion, name), cuda_device(engine)
    assert words in plan.describe()
    memory = {}
    for each, values in zip(fusion.inputs, inputs, strict=True):
        is_mapped = values.shape != each.desc.dims
        memory[each] = dnnl.Memory(
            MemoryDesc(values.shape, "f32") if is_mapped else each.desc, engine
        )
        memory[each].copy_from(values)
    memory |= {each: dnnl.Memory(each.desc, engine) for each in fusion.outputs}
    views = dict(enumerate(map(view_of, memory.values()), 1))
    raw = {each: np.full(each.desc.size, 0xFF, np.uint8) for each in fusion.outputs}
    for each, data in raw.items():
        device.transfer(view_of(memory[each]).address, data.ctypes.data, data.size, 0)
    scratch = dnnl.Memory(MemoryDesc((plan.scratch_size,), "u8"), engine)
    views[dnnl.Arg.SCRATCHPAD] = view_of(scratch)
    workspace = Workspace(device, 0, private=True)
    plan.build(())(views, workspace)(0)
    results = [memory[each].numpy() for each in fusion.outputs]
    for (each, data), result in zip(raw.items(), results, strict=True):
        device.transfer(data.ctypes.data, view_of(memory[each]).address, data.size, 0)
        assert np.count_nonzero(data) == np.count_nonzero(result.reshape(-1).view(np.uint8))
    return results


def nested_tanh(depth):
    x = load(operand((1 << 20,)))
    for _ in range(depth):
        x = x + call("tanh", x)
    return Fusion((1 << 20,), {operand((1 << 20,)): x})


def test_a_value_that_is_written_twice_is_one_value():
    x = load(source := operand((4,)))
    assert call("tanh", x) + x is call("tanh", load(source)) + x
    assert x * 2 is not x * 2  # or changing one number would change the code
    assert len(nested_tanh(2000).values) == 4001


def test_substitution_stops_at_what_it_replaces():
    x, y = load(operand((4,))), load(operand((4,)))
    assert walk([substituted(call("exp", x + x) * x, {x + x: y})])[:3] == [y, call("exp", y), x]


def test_values_and_outputs_are_checked():
    x = load(operand((4,)))
    with pytest.raises(dnnl.InvalidArgumentsError, match="add: expected values of one type"):
        x + x.to(DataType.f64)
    with pytest.raises(dnnl.InvalidArgumentsError, match="dims that broadcast to 4, got 3"):
        Fusion((4,), {operand((3,)): x})


def test_shared_values_compile_once():
    def compiled(depth):
        (source,) = plan_of(diagnostics.offline_gpu(90), nested_tanh(depth), "vector_map").sources()
        start = time.thread_time()
        _, log = compile_source(source, 90, "--ptxas-options=-v")
        return time.thread_time() - start, source, log

    (shallow, *_), (deep, source, log) = (min(map(compiled, [n] * 2)) for n in (1, 6))
    assert source.count("op::tanh") == 6
    assert re.search(r" 0 bytes stack frame, 0 bytes spill stores", log)
    assert deep < 6 * shallow  # as a tree it takes 60 times as long


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("vector_map", ("abc", "abc", "abc")),
        ("vector_map", ("aBc32b", "aBc32b", "aBc64b")),
        ("tiled_map", ("acb", "abc", "cba")),
        ("plain_map", ("aBc4b", "aBc3b", "aBc16b")),
    ],
)
def test_a_map_with_two_outputs(small_gpu, name, tags):
    dims, x = (3, 21, 40), quarters((3, 21, 40))
    source, first, second = map(operand, [dims] * 3, ("f32", "f32", "f16"), tags)
    square = load(source) * load(source)
    outputs = run(small_gpu, Fusion(dims, {first: square + 1, second: square}), name, x)
    np.testing.assert_array_equal(outputs, [x * x + 1, x * x])


def first_maximum(a, b):
    (x, i), (y, j) = a, b
    wins = where(call("eq", x, y), call("lt", i, j).to(x.type), call("gt", x, y))
    return [where(wins, x, y), where(wins, i, j)]


ARGMAX = Reducer(first_maximum, (-np.inf, np.inf))


@pytest.mark.parametrize(
    ("name", "dims", "axis", "words"),
    [
        ("reduce_packs", (64, 4), 1, ""),
        ("reduce_tiles", (300, 7), 1, "results a tile"),
        ("reduce_tiles", (500, 1), 1, "stores of"),
        ("reduce_ordered", (2, 20001), 1, "merged in order"),
        ("reduce_ordered", (3000, 12), 0, "merged in order"),
        ("plain_reduce", (5, 70), 1, ""),
    ],
)
def test_a_maximum_and_its_index(small_gpu, name, dims, axis, words):
    x, kept = quarters(dims), tuple(1 if dim == axis else n for dim, n in enumerate(dims))
    indices = np.indices(dims, sparse=True)[axis].astype(np.int32)
    terms = [load(operand(dims)), load(operand(indices.shape, "s32"))]
    outputs = zip((operand(kept), operand(kept, "s32")), reduce(ARGMAX, terms, [axis]), strict=True)
    top, index = run(small_gpu, Fusion(dims, dict(outputs)), name, x, indices, words=words)
    np.testing.assert_array_equal(top, x.max(axis, keepdims=True))
    np.testing.assert_array_equal(index, x.argmax(axis, keepdims=True))


@pytest.mark.parametrize(
    ("name", "length", "words"),
    [
        ("rows_on_chip", 2052, ""),
        ("rows_in_passes", 70, ""),
        pytest.param("rows_on_chip", 70000, "in a cluster", marks=pytest.mark.clusters),
    ],
)
def test_rows_with_two_outputs_and_three_accumulators(small_gpu, name, length, words):
    dims, x, indices = (3, length), quarters((3, length)), np.arange(length, dtype=np.int32)[None]
    doubled = load(operand(dims)) * 2
    top, index = reduce(ARGMAX, [doubled, load(operand((1, length), "s32"))], [1])
    outputs = {operand(dims): doubled - top + sum_of(doubled, [1]), operand(dims, "f16"): doubled}
    fusion = Fusion(dims, outputs | {operand((3, 1), "s32"): index})
    first, second, where_top = run(small_gpu, fusion, name, x, indices, words=words)
    np.testing.assert_array_equal(first, 2 * (x - x.max(1)[:, None] + x.sum(1)[:, None]))
    np.testing.assert_array_equal(second, 2 * x)
    np.testing.assert_array_equal(where_top[:, 0], x.argmax(1))


@pytest.mark.parametrize(("name", "padding"), [("reduce_tiles", 0), ("plain_reduce", 2)])
def test_pooling_is_a_reduction_through_an_index_map(small_gpu, name, padding):
    x = quarters((5, 41))
    padded = np.pad(x, [(0, 0), (padding, padding)], constant_values=1.5)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 3, 1)[:, ::2]
    indices = [AffineIndex((1, 0, 0)), AffineIndex((0, 2, 1), -padding)]
    source = Operand.mapped("x", MemoryDesc(x.shape, "f32"), IndexMap(windows.shape, indices, 1.5))
    (top,) = reduce(MAXIMUM, [load(source)], [2])
    fusion = Fusion(windows.shape, {operand((*windows.shape[:2], 1)): top})
    np.testing.assert_array_equal(run(small_gpu, fusion, name, x)[0][..., 0], windows.max(2))


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("vector_map", lambda x: sum_of(x, [1]), "no reductions"),
        ("reduce_ordered", lambda x: sum_of(x - sum_of(x, [1]), [1]), "nested"),
        ("reduce_ordered", lambda x: sum_of(x, [1]) + x, "broadcast along a reduced axis"),
        ("reduce_ordered", lambda x: sum_of(x, [0]) + sum_of(x, [1]), "one set of reduced axes"),
        ("reduce_atomic", lambda x: sum_of(x, [1]) + reduce(MAXIMUM, [x], [1])[0], "no atomic"),
        ("rows_on_chip", lambda x: sum_of(x, [1]) * sum_of(sum_of(x, [0]), [1]), "across the rows"),
    ],
)
def test_a_schedule_declines_what_it_cannot_do(small_gpu, name, make, reason):
    value = make(load(operand((6, 8)))) * scalar(2, DataType.f32)
    with pytest.raises(Declined, match=reason):
        plan_of(small_gpu, Fusion((6, 8), {operand((6, 1)): value}), name)
