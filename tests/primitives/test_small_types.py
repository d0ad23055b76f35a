"""4-bit types and e8m0, in memory and through reorder, against values worked out by hand."""

import ml_dtypes
import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, Memory, MemoryDesc, UnimplementedError

inf, nan = np.inf, np.nan


def holding(engine, values, data_type, tag=None):
    memory = Memory(MemoryDesc(np.shape(values), data_type, tag), engine)
    memory.copy_from(values)
    return memory


def converted(engine, values, data_type, src_type="f32"):
    src, dst = (
        holding(engine, values, src_type),
        Memory(MemoryDesc([len(values)], data_type), engine),
    )
    dnnl.Reorder(src, dst).execute(dnnl.Stream(engine), src, dst)
    return dst


@pytest.mark.parametrize(
    ("md", "size"),
    [
        (MemoryDesc((3, 3), "s4"), 5),
        (MemoryDesc((3, 3), "u4", strides=(8, 1)), 10),
        (MemoryDesc((3, 3), "f4_e2m1", "aB8b"), 12),
        (MemoryDesc((3, 0), "s4"), 0),
        (MemoryDesc((3, 3), "e8m0"), 9),
    ],
)
def test_sizes(md, size):
    assert md.size == size


@pytest.mark.parametrize(
    ("data_type", "pairs"),
    [
        ("s4", {0.5: 0, 1.5: 2, -2.5: -2, 7.4: 7, 7.6: 7, -8.6: -8, inf: 7, -inf: -8, nan: 0}),
        ("u4", {-1: 0, 0.51: 1, 14.5: 14, 15.5: 15, 300: 15, inf: 15, nan: 0}),
        ("f4_e2m1", {0.25: 0, 0.26: 0.5, 0.75: 1, 1.25: 1, -1.75: -2, 2.5: 2, 3.5: 4, 5: 4}),
        ("f4_e2m1", {5.1: 6, 7: 6, 1e30: 6, -inf: -6, nan: 0, 1e-40: 0, 1.5: 1.5, -3: -3}),
        ("e8m0", {1: 1, 1.99: 1, -6: 4, 0: 2.0**-127, 3e38: 2.0**127, inf: nan, nan: nan}),
    ],
)
def test_conversions_there_and_back(engine, data_type, pairs):
    small, expected = converted(engine, list(pairs), data_type), list(pairs.values())
    np.testing.assert_array_equal(small.numpy().astype(np.float64), expected)
    np.testing.assert_array_equal(converted(engine, small.numpy(), "f32", data_type), expected)


def test_the_even_offset_is_in_the_low_bits(engine):
    values = [[1, 2, 3], [-1, -2, -8]]
    assert holding(engine, values, "s4").map_data().tolist() == [0x21, 0xF3, 0x8E]
    assert holding(engine, values, "s4", "ba").map_data().tolist() == [0xF1, 0xE2, 0x83]
    packed = holding(engine, [0x21, 0xF7], "u8")
    assert Memory(MemoryDesc((4,), "f4_e2m1"), engine, packed).numpy().tolist() == [0.5, 1, 6, -6]


@pytest.mark.parametrize(("start", "length"), [(0, 3), (1, 2), (1, 4), (2, 2), (3, 1)])
def test_a_part_leaves_the_other_half_of_its_bytes(engine, start, length):
    whole, expected = holding(engine, [9] * 6, "u4"), [9] * 6
    part = Memory(whole.desc.submemory_desc([length], [start]), engine, whole)
    expected[start : start + length] = values = list(range(1, length + 1))
    part.copy_from(values)
    assert (whole.numpy().tolist(), part.numpy().tolist()) == (expected, values)


def test_a_download_leaves_the_other_half_of_its_last_byte(gpu, cpu):
    whole = holding(cpu, [9] * 4, "u4")
    Memory(MemoryDesc([3], "u4"), cpu, whole).copy_from(holding(gpu, [1, 2, 3], "u4"))
    assert whole.numpy().tolist() == [1, 2, 3, 9]


def test_packing_a_transposed_memory_of_the_same_engine(engine):
    values = np.arange(35 * 33).reshape(35, 33) % 16
    packed = Memory(MemoryDesc(values.shape, "u4", "ba"), engine)
    packed.copy_from(holding(engine, values, "f32"))
    assert packed.numpy().tolist() == values.tolist()


def test_tensors_that_share_only_bytes_do_not_overlap(engine):
    whole = holding(engine, [[1, 0], [2, 0], [3, 0]], "u4")
    left, right = (Memory(whole.desc.submemory_desc((3, 1), (0, i)), engine, whole) for i in (0, 1))
    dnnl.Reorder(left, right).execute(dnnl.Stream(engine), left, right)
    assert whole.numpy().tolist() == [[1, 1], [2, 2], [3, 3]]
    with pytest.raises(InvalidArgumentsError, match="overlaps"):
        dnnl.Reorder(left, left).execute(dnnl.Stream(engine), left, left)


def test_arrays_of_ml_dtypes_are_copied_and_never_viewed(cpu):
    array = np.array([1, -2, 3], ml_dtypes.int4)
    memory = holding(cpu, array, "s4")
    assert np.asarray(memory).dtype == array.dtype
    assert np.asarray(memory).tolist() == [1, -2, 3]
    for view in (Memory.from_array, dnnl.ops.reorder):
        with pytest.raises(InvalidArgumentsError, match="int4 is not packed two to a byte"):
            view(array)
    with pytest.raises(BufferError, match="4-bit"):
        np.from_dlpack(memory)
    with pytest.raises(InvalidArgumentsError, match=r"dtype: .*quantize"):
        dnnl.ops.reorder(np.ones(4, np.float32), dtype="s4")


def test_a_buffer_must_hold_the_packed_bytes(cpu):
    with pytest.raises(InvalidArgumentsError, match="at least 3 bytes"):
        Memory(MemoryDesc((5,), "s4"), cpu, np.zeros(2, np.uint8))


@pytest.mark.parametrize("data_type", ["s4", "u4", "f4_e2m1", "e8m0"])
def test_other_primitives_decline_them(engine, data_type):
    small, md = MemoryDesc((2, 4), data_type), MemoryDesc((2, 4), "f32")
    attr = dnnl.PrimitiveAttr(post_ops=[dnnl.post_ops.Binary("add", small)])
    for make in (
        lambda: dnnl.EltwiseForward.PrimitiveDesc(engine, "forward", "relu", small, md),
        lambda: dnnl.EltwiseForward.PrimitiveDesc(engine, "forward", "relu", md, md, attr=attr),
        lambda: dnnl.Sum.PrimitiveDesc(engine, small, [1], [md]),
        lambda: dnnl.Concat.PrimitiveDesc(engine, None, 0, [small, small]),
    ):
        with pytest.raises(UnimplementedError, match=f"takes no {data_type} for Arg"):
            make()


def test_a_reorder_between_engines(gpu, cpu):
    src, dst = holding(cpu, [[1, -2, 3]] * 3, "s4"), Memory(MemoryDesc((3, 3), "s4", "ba"), gpu)
    attr, stream = dnnl.PrimitiveAttr(scales_masks={Arg.SRC: 0}), dnnl.Stream(gpu)
    args = {Arg.SRC: src, Arg.DST: dst, Arg.ATTR_SCALES | Arg.SRC: 3}
    dnnl.Reorder(src, dst, attr=attr).execute(stream, args)
    assert dst.numpy().tolist() == [[3, -6, 7]] * 3
