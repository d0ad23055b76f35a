from concurrent.futures import ThreadPoolExecutor

import pytest

import dnnl
from dnnl import MemoryDesc
from dnnl.runtime.primitive import primitive_of
from tests.core.examples import reorder_pd, sum_pd

pytestmark = pytest.mark.usefixtures("empty_cache")


def is_hit(pd):
    before = dnnl.cache_info()
    primitive_of(pd)
    after = dnnl.cache_info()
    assert after.hits + after.misses == before.hits + before.misses + 1
    return after.hits > before.hits


def of_length(engine, length):
    return sum_pd(engine, md=MemoryDesc((length,), "f32"))


def test_an_equal_problem_hits_however_it_is_spelled(cpu):
    assert not is_hit(reorder_pd(cpu, MemoryDesc((2, 3), "f32", "nc")))
    assert is_hit(reorder_pd(cpu, MemoryDesc((2, 3), "float32", strides=(3, 1)), impl="ref:any"))
    assert dnnl.cache_info().size == 1


def test_scales_are_keyed_by_their_bits(cpu):
    def scaled(scale):
        return dnnl.Sum.PrimitiveDesc(cpu, None, [float(scale)], [MemoryDesc((2,), "f32")])

    hits = [is_hit(scaled(scale)) for scale in ("0", "-0", "nan", "nan", "0")]
    assert hits == [False, False, False, True, True]


def test_the_least_recently_used_goes_first(cpu):
    dnnl.set_primitive_cache_capacity(2)
    hits = [is_hit(of_length(cpu, length)) for length in (1, 2, 1, 3, 1, 2)]
    assert hits == [False, False, True, False, True, False]


def test_shrinking_evicts_and_zero_turns_it_off(cpu):
    for length in range(5):
        dnnl.Sum(of_length(cpu, length))
    dnnl.set_primitive_cache_capacity(3)
    assert (dnnl.cache_info().size, dnnl.cache_info().capacity) == (3, 3)
    dnnl.set_primitive_cache_capacity(0)
    assert [is_hit(of_length(cpu, 4)), is_hit(of_length(cpu, 4))] == [False, False]
    assert dnnl.cache_info().size == 0


@pytest.mark.parametrize("capacity", [-1, 1.5, "8", None])
def test_a_bad_capacity_is_refused(capacity):
    with pytest.raises(dnnl.InvalidArgumentsError, match="capacity"):
        dnnl.set_primitive_cache_capacity(capacity)


def test_threads_keep_it_bounded_and_counted(cpu):
    dnnl.set_primitive_cache_capacity(4)
    before = dnnl.cache_info()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: dnnl.Sum(of_length(cpu, number % 7)), range(800)))
    after = dnnl.cache_info()
    assert after.hits + after.misses - before.hits - before.misses == 800
    assert (after.size, after.compilations) == (4, before.compilations)
