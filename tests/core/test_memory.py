import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest

import dnnl
from dnnl import InvalidArgumentsError, Memory, MemoryDesc
from tests.helpers import DTYPES, Buffer, assert_same

MD = MemoryDesc((2, 3), "f32")
VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    "md",
    [
        MD,
        MemoryDesc((2, 3), "f32", "ba"),
        MemoryDesc((2, 3), "f32", "aB4b"),
        MemoryDesc((2, 3), "f32", strides=(-9, 2)),
        MemoryDesc((4, 5), "f32").submemory_desc((2, 3), (1, 1)),
        MemoryDesc((2, 3), "bf16"),
    ],
    ids=repr,
)
def test_copy_from_and_numpy_speak_logical_order(engine, md):
    buffer = Buffer(md, engine)
    assert (buffer.memory.desc, buffer.memory.engine) == (md, engine)
    buffer.memory.copy_from(VALUES)
    assert_same(buffer.result(), VALUES)
    result = buffer.memory.numpy()
    assert (result.dtype, result.flags.c_contiguous) == (DTYPES[md.data_type], True)
    assert_same(result, VALUES)


def test_numpy_is_a_copy(cpu):
    memory = Memory.from_array(VALUES.copy())
    memory.numpy()[:] = -1
    assert_same(memory.numpy(), VALUES)


def test_copy_from_converts_as_reorder_does(engine):
    memory = Memory(MemoryDesc((6,), "s8"), engine)
    memory.copy_from(np.array([0.5, 1.5, -2.5, 300, -np.inf, np.nan], np.float32))
    assert memory.numpy().tolist() == [0, 2, -2, 127, -128, 0]


@pytest.mark.parametrize(
    "array",
    [
        VALUES.tolist(),
        np.asfortranarray(VALUES),
        VALUES[::-1].copy()[::-1],
        VALUES.astype(">f4"),
        *(VALUES.astype(dtype) for dtype in (np.int16, np.uint16, np.uint32)),
        np.rec.fromarrays([VALUES, VALUES.astype(np.int8)]).f0,  # 5 bytes apart
        Memory.from_array(VALUES),
    ],
)
def test_copy_from_takes_any_host_array_of_real_numbers(cpu, array):
    memory = Memory(MD, cpu)
    memory.copy_from(array)
    assert_same(memory.numpy(), VALUES)


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        (VALUES.T, "expected 2x3, got 3x2"),
        (VALUES.ravel(), "expected 2x3, got 6"),
        (VALUES[:1], "expected 2x3, got 1x3"),
        (1.0, "expected 2x3, got 1"),
        ([[1, 2, 3], [4]], "rows of equal length"),
        (VALUES.astype(complex), "complex"),
        (VALUES.astype(np.uint64), "uint64"),
        (VALUES.astype(str), "array type"),
        (VALUES.astype(object), "Python objects"),
        (np.ma.masked_less(VALUES, 2), "masked"),
        (None, "None"),
    ],
)
def test_copy_from_refuses_other_shapes_and_contents(cpu, array, complaint):
    target = VALUES.copy()
    with pytest.raises(InvalidArgumentsError, match=complaint):
        Memory.from_array(target).copy_from(array)
    assert_same(target, VALUES)


def test_copy_from_refuses_read_only_and_self_overlapping_memory(cpu):
    with pytest.raises(InvalidArgumentsError, match="read-only"):
        Memory(MD, cpu, bytes(24)).copy_from(VALUES)
    with pytest.raises(InvalidArgumentsError, match="overlap"):
        Memory(MemoryDesc((2, 3), "f32", strides=(2, 1)), cpu).copy_from(VALUES)


def test_copy_from_its_own_buffer_reads_the_old_values(engine):
    plain = Buffer(MemoryDesc((3, 3), "f32"), engine, np.arange(9).reshape(3, 3)).memory
    plain.copy_from(Memory(MemoryDesc((3, 3), "f32", "ba"), engine, plain))
    assert_same(plain.numpy(), np.arange(9).reshape(3, 3).T)


@pytest.mark.parametrize(
    "buffer",
    [
        np.zeros(6, np.float32),
        np.zeros(100, np.uint8)[1:],
        np.zeros((3, 4), np.int16, order="F"),
        np.zeros(3, np.complex64),
        np.zeros((2,) * 14, np.float32),
        bytearray(24),
    ],
)
def test_a_buffer_of_any_type_and_rank_is_viewed_without_a_copy(cpu, buffer):
    Memory(MD, cpu, buffer).copy_from(VALUES)
    assert np.asarray(buffer).tobytes(order="A")[:24] == VALUES.tobytes()


@pytest.mark.parametrize(
    ("buffer", "complaint"),
    [
        (np.zeros(5, np.float32), "at least 24 bytes, got 20"),
        (np.zeros((3, 0)), "at least 24 bytes, got 0"),
        (np.zeros(12, np.float32)[::2], "dense"),
        (np.zeros(6, np.float32)[::-1], "dense"),
        (np.broadcast_to(np.float32(0), 6), "dense"),
        (Memory.from_array(np.zeros(12, np.float32)[::2]), "dense"),
        (np.zeros(6, object), "Python objects"),
        ([0.0] * 6, "array"),
        *((number, "an array or an address") for number in (4096, -1, 2**64)),
    ],
)
def test_a_bad_buffer_is_refused(cpu, buffer, complaint):
    with pytest.raises(InvalidArgumentsError, match=complaint):
        Memory(MD, cpu, buffer)


@pytest.mark.parametrize("spell", [int, ctypes.c_void_p])
def test_a_buffer_may_be_an_address(engine, spell):
    owner = Buffer(MD, engine, VALUES).memory
    assert_same(Memory(MD, engine, spell(owner.get_data_handle())).numpy(), VALUES)
    with pytest.raises(InvalidArgumentsError, match="call set_data_handle"):
        Memory(MD, engine, spell(0)).numpy()


def test_set_data_handle_moves_later_calls_and_not_bound_ones(engine):
    src, dst = Memory(MD, engine), Memory(MD, engine)
    src.copy_from(VALUES)
    reorder, stream, first = dnnl.Reorder(src, dst), dnnl.Stream(engine), src.get_data_handle()
    bound = reorder.bind(stream, {"src": src, "dst": dst})
    for handle, sign in [(first, 1), (Buffer(MD, engine, -VALUES).memory, -1)] * 2:
        src.set_data_handle(handle)
        reorder.execute(stream, src, dst)
        assert_same(dst.numpy(), sign * VALUES)
    bound()
    assert_same(dst.numpy(), VALUES)


def test_a_mapping_is_the_buffer_in_storage_order(engine):
    memory = Memory(MemoryDesc((2, 3), "bf16", "aB4b"), engine)
    memory.copy_from(VALUES)
    mapped = memory.map_data()
    assert mapped.tolist() == [0, 1, 2, 0, 3, 4, 5, 0]
    mapped *= 2
    memory.unmap_data(mapped)
    assert_same(memory.numpy(), 2 * VALUES)
    with pytest.raises(InvalidArgumentsError, match="the array that map_data returned"):
        memory.unmap_data(mapped[1:])


def test_a_mapping_of_read_only_memory_is_read_only(cpu):
    memory = Memory(MD, cpu, VALUES.tobytes())
    memory.unmap_data(mapped := memory.map_data())
    assert (mapped.flags.writeable, mapped.tolist()) == (False, list(range(6)))


@pytest.mark.parametrize("tag", ["ba", "aB4b"])
def test_numpy_takes_memory_as_an_array(engine, tag):
    memory = Buffer(MemoryDesc((2, 3), "bf16", tag), engine, VALUES).memory
    assert_same(np.asarray(memory), VALUES)
    assert np.array(memory, "f8").dtype == "f8"
    if (engine.kind, tag) == ("cpu", "ba"):
        np.asarray(memory, copy=False)[:] = 1
        assert (memory.numpy() == 1).all()
    else:
        with pytest.raises(ValueError, match="cannot view"):
            np.asarray(memory, copy=False)


def test_a_buffer_on_another_engine_is_refused(cpu, gpu):
    with pytest.raises(InvalidArgumentsError, match="expected an array on gpu:0, got one on cpu:0"):
        Memory(MD, gpu, Memory(MD, cpu))


def test_any_and_swapped_parameters_are_refused(cpu):
    with pytest.raises(InvalidArgumentsError, match="'any'"):
        Memory(MemoryDesc((2, 3), "f32", "any"), cpu)
    with pytest.raises(InvalidArgumentsError, match=r"engine: expected a dnnl\.Engine"):
        Memory(cpu, MD)


def test_too_much_memory_is_an_error_and_the_next_call_works(cpu):
    with pytest.raises(dnnl.OutOfMemoryError, match=str(2**62)):
        Memory(MemoryDesc((2**60,), "f32"), cpu)
    with pytest.raises(dnnl.OutOfMemoryError):
        Memory(MemoryDesc((2**60,), "f32", strides=(0,)), cpu).numpy()
    assert Memory(MD, cpu).numpy().shape == (2, 3)


def test_empty_memory(engine):
    memory = Memory(MemoryDesc((2, 0, 3), "f32", "aBc8b"), engine)
    memory.copy_from(np.zeros((2, 0, 3)))
    assert memory.numpy().shape == (2, 0, 3)


@pytest.mark.parametrize("view", [Memory.from_array, lambda a: Memory(MD, dnnl.Engine("cpu"), a)])
def test_memory_keeps_its_array_alive_and_no_longer(view):
    array = VALUES.copy()
    alive, memory = weakref.ref(array), view(array)
    del array
    gc.collect()
    assert alive() is not None
    del memory
    assert alive() is None


def test_repr_and_pickle(cpu):
    assert repr(Memory(MD, cpu)) == f"Memory({MD!r}, Engine(kind='cpu', index=0))"
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(Memory(MD, cpu))
