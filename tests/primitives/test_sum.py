import itertools
from fractions import Fraction

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from tests.helpers import DTYPES, add, assert_same, run, sum_inputs, whole_numbers
from tests.primitives.exact import rounded
from tests.primitives.formulas import elementwise
from tests.primitives.layouts import DIMS, LAYOUTS

CHAIN = "ref:sum_many_inputs"
MD = MemoryDesc((4, 5), "f32")


def cycled(items, count):
    return list(itertools.islice(itertools.cycle(items), count))


def distinct_scales(count):
    return [(-1) ** index * (index + 1) / 8 for index in range(count)]


def one_pass(scales, arrays, data_type):
    def total(*values):
        terms = (Fraction(scale) * Fraction(x) for scale, x in zip(scales, values, strict=True))
        return rounded(sum(terms), data_type)

    return elementwise(total, *arrays)


@pytest.mark.parametrize("dst", DTYPES)
@pytest.mark.parametrize("count", [1, 8, 10, 23])
def test_each_input_has_its_own_type_and_scale(cpu, count, dst):
    arrays, scales = whole_numbers((count, 4, 5), 0, 8), distinct_scales(count)
    result = add(cpu, arrays, cycled(DTYPES, count), dst, scales=scales)
    assert_same(result, one_pass(scales, arrays, dst))


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("dst", LAYOUTS)
@pytest.mark.parametrize("count", [7, 16])
def test_each_input_has_its_own_layout(cpu, count, dst):
    arrays, scales = whole_numbers((count, *DIMS)), distinct_scales(count)
    result = add(cpu, arrays, cycled(LAYOUTS.values(), count), LAYOUTS[dst], scales=scales)
    assert_same(result, np.tensordot(scales, arrays, 1))


@pytest.mark.parametrize(("count", "impl"), [(2, None), (9, None), (9, CHAIN)])
def test_empty_tensors(engine, count, impl):
    assert add(engine, np.zeros((count, 3, 0)), impl=impl).shape == (3, 0)


def test_a_scale_of_zero_does_not_hide_a_nan(engine):
    assert_same(add(engine, [[np.nan, np.inf, 1], [1, 1, 1]], scales=[0, 2]), [np.nan, np.nan, 2])


@pytest.mark.parametrize(("count", "children"), [(9, 2), (15, 2), (16, 3), (22, 3), (64, 9)])
def test_the_chain_has_few_small_children_and_equals_one_pass(engine, count, children):
    scales = distinct_scales(count)
    pd = dnnl.Sum.PrimitiveDesc(engine, MD, scales, [MD] * count, impl=CHAIN)
    sizes = [sum(bool(child.src_desc(i)) for i in range(count)) for child in pd.children()]
    assert sizes == [8] * (children - 1) + [count - 7 * (children - 1)]
    assert all(child.impl_info_str() != CHAIN and not child.children() for child in pd.children())
    arrays = whole_numbers((count, *MD.dims), -1000, 1000)
    assert_same(run(engine, pd, sum_inputs(arrays)), one_pass(scales, arrays, "f32"))


def test_the_reference_engine_chains_above_eight_inputs_and_only_there(cpu):
    few, many = (dnnl.Sum.PrimitiveDesc(cpu, MD, [1] * n, [MD] * n) for n in (8, 9))
    assert [pd.impl_info_str() for pd in few.implementations()] == ["ref:any"]
    assert [pd.impl_info_str() for pd in many.implementations()] == [CHAIN]
    with pytest.raises(dnnl.UnimplementedError, match="8 inputs or fewer"):
        dnnl.Sum.PrimitiveDesc(cpu, MD, [1] * 8, [MD] * 8, impl=CHAIN)


@pytest.mark.parametrize(
    ("src", "scale", "dst", "total"),
    [
        ("bf16", 1, "bf16", "f32"),
        ("f32", 1, "f64", "f64"),
        ("s8", 1, "s8", "s32"),
        ("s8", 2, "s8", "f32"),
        ("s32", 1, "s32", "s64"),
        ("s32", 2, "f16", "f64"),
    ],
)
def test_the_running_total_is_wide_and_only_the_last_child_writes_dst(cpu, src, scale, dst, total):
    srcs, attr = [MemoryDesc((4,), src)] * 16, PrimitiveAttr(scratchpad_mode="user")
    pd = dnnl.Sum.PrimitiveDesc(cpu, MemoryDesc((4,), dst), [scale] * 16, srcs, attr=attr)
    assert [child.dst_desc().data_type for child in pd.children()] == [total, total, dst]
    assert [child.scratchpad_desc() for child in pd.children()] == [None] * 3


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("layout", ["nChw8c", "gapped"])
@pytest.mark.parametrize(("count", "index"), [(3, 0), (3, 2), *((16, i) for i in (0, 7, 8, 15))])
def test_dst_may_be_any_input(cpu, count, index, layout):
    md, scales, arrays = LAYOUTS[layout], distinct_scales(count), whole_numbers((count, *DIMS))
    pd = dnnl.Sum.PrimitiveDesc(cpu, md, scales, [md] * count)
    result = run(cpu, pd, sum_inputs(arrays), {Arg.DST: Arg.MULTIPLE_SRC + index})
    assert_same(result, np.tensordot(scales, arrays, 1))


def test_the_most_inputs_there_may_be(cpu):
    assert add(cpu, np.arange(3072).reshape(-1, 1), "s32", "s32").tolist() == [3071 * 3072 // 2]
