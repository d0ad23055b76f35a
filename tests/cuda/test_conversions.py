"""Every type to every other, on the values where rounding and saturation decide."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc
from dnnl.core.data_type import INTEGERS, ITEM_BITS, NUMPY_TYPES, SMALL_TYPES


def every_value(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def hard_values(data_type):
    """All values of a narrow type. Of a wide one, the narrow types' ties and their neighbours."""
    dtype = NUMPY_TYPES[data_type]
    if dtype.itemsize <= 2:
        return every_value(dtype)[: 2 ** ITEM_BITS[data_type]]
    narrow = (np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
    grids = [np.unique(every_value(np.dtype(each)).astype(np.float64)) for each in narrow]
    limits = [2.0**bits + step for bits in (7, 8, 24, 31, 53, 63) for step in (-1.5, -0.5, 0, 1)]
    overflows = [464, 61440, 65520, 2.0**128 - 2.0**119, 2.0**128 - 2.0**103, 1e300, 1e-320]
    ties = np.concatenate([*((grid[1:] + grid[:-1]) / 2 for grid in grids), limits, overflows])
    ties = np.concatenate([ties, -np.array(limits + overflows), np.arange(-130.5, 257)])
    if data_type in INTEGERS:
        info = np.iinfo(dtype)
        ties = ties[np.abs(ties) < info.max - 1].astype(dtype)
        return np.concatenate([ties - 1, ties, ties + 1, np.array([info.min, info.max], dtype)])
    ties = ties.astype(dtype)
    return np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])


def converted(engine, values, data_type):
    src = dnnl.Memory(MemoryDesc(values.shape, values.dtype), engine)
    dst = dnnl.Memory(MemoryDesc(values.shape, data_type), engine)
    src.copy_from(values)
    pd = dnnl.Reorder.PrimitiveDesc(engine, src.desc, engine, dst.desc)
    dnnl.Reorder(pd).execute(dnnl.Stream(engine), {Arg.SRC: src, Arg.DST: dst})
    return dst.numpy()


def pairs():
    """Of those with a small type, the sweep has all but the ones with f32."""
    for pair in itertools.product(dnnl.DataType, repeat=2):
        is_rare = not SMALL_TYPES.isdisjoint(pair) and "f32" not in pair
        yield pytest.param(*pair, marks=[pytest.mark.sweep] * is_rare)


@pytest.mark.slow
@pytest.mark.parametrize(("src_type", "dst_type"), list(pairs()))
def test_the_bits_match_the_reference(gpu, cpu, src_type, dst_type):
    with np.errstate(all="ignore"):
        values = hard_values(src_type)
        got, want = converted(gpu, values, dst_type), converted(cpu, values, dst_type)
        is_nan = np.isnan(want.astype(np.float64))
        assert np.array_equal(np.isnan(got.astype(np.float64)), is_nan)
    bits = f"u{want.itemsize}"
    wrong = (got.view(bits) != want.view(bits)) & (~is_nan | (src_type == dst_type))
    assert not wrong.any(), f"{values[wrong][:4]} gave {got[wrong][:4]} for {want[wrong][:4]}"
