"""The cache of calls, and their verbose lines."""

import gc
import io
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dnnl
from dnnl import ops
from dnnl.runtime import verbose

from .libraries import ramp


def live_primitives():
    gc.collect()
    return sum(type(each) is dnnl.Reduction for each in gc.get_objects())


def test_a_repeated_call_creates_nothing_and_returns_a_new_array():
    first = ops.sum(ramp(5, 7), 0)
    before = dnnl.cache_info()
    second = ops.sum(2 * ramp(5, 7), 0)
    assert dnnl.cache_info() == before
    assert second.tolist() == (2 * first).tolist()


def test_calls_that_differ_in_one_thing_do_not_share_a_plan():
    x = np.array([[3.0, 4], [5, 12]])
    assert [ops.norm(x, p, 1).tolist() for p in (1, 2)] == [[7, 17], [5, 13]]
    assert [ops.sum(view, 0).tolist() for view in (x, x.T)] == [[8, 16], [7, 17]]
    assert [np.signbit(ops.add_n([x], [scale])).all() for scale in (0.0, -0.0)] == [False, True]


def test_the_cache_is_bounded_by_the_primitive_cache_s_capacity(capacity):
    capacity(0)
    others = live_primitives()
    capacity(16)
    for rows in range(1, 60):
        assert ops.sum(np.ones((rows, 4)), 1).tolist() == [4] * rows
    assert live_primitives() - others == 16
    capacity(0)
    assert ops.sum(np.ones(3)) == 3
    assert live_primitives() == others


def test_the_cache_keeps_no_array_alive():
    arrays = [ramp(6, 2), np.empty(2)]
    ops.sum(arrays[0], 0, out=arrays[1])
    references = list(map(weakref.ref, arrays))
    del arrays
    assert [reference() for reference in references] == [None, None]


def test_threads_share_a_small_cache(capacity):
    def work(number):
        lengths = [1 + (number + step) % 9 for step in range(40)]
        return [ops.sum(np.ones(length)) for length in lengths] == lengths

    capacity(4)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


@pytest.mark.parametrize("size", [0, 64])
def test_each_problem_prints_its_verdicts_once_a_block_cached_or_not(capacity, size):
    capacity(size)
    x = ramp(2, 9)
    ops.sum(x, 1)
    for _ in range(2):
        with dnnl.verbose("dispatch,profile_exec", file := io.StringIO()):
            for axis in (1, -1, 0, 1):
                ops.sum(x, axis)
            ops.prelu_backward(x, 0.5, x)
        lines = file.getvalue().splitlines()
        kinds = [line.split(",")[4] for line in lines if "create:dispatch" in line]
        assert kinds == ["reduction", "reduction", "prelu"]
        assert sum(",exec," in line and "attr-deterministic" in line for line in lines) == 5


def test_a_dispatch_log_remembers_a_bounded_number_of_problems(capacity, monkeypatch):
    def live_descriptors():
        gc.collect()
        return sum(type(each) is dnnl.Reduction.PrimitiveDesc for each in gc.get_objects())

    monkeypatch.setattr(verbose, "_MAX_ANNOUNCED", 5)
    capacity(0)
    others = live_descriptors()
    with dnnl.verbose("dispatch", io.StringIO()):
        for length in range(30):
            ops.sum(np.ones(length))
        assert live_descriptors() - others == 5


def test_explain_gives_each_problem_of_a_function_once_cached_or_not():
    def twice(x, axis):
        return [ops.softmax(ops.sum(x, axis)) for _ in range(2)]

    for _ in range(2):
        first, chosen, second, _ = ops.explain(twice, ramp(2, 3), axis=0).splitlines()
        assert (first.split(",")[1], second.split(",")[1]) == ("reduction", "softmax")
        assert chosen.startswith("  ref:any: chosen")
    assert ops.explain(len, "").startswith("no call")
