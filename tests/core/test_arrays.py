"""Other libraries' arrays as memory, and memory as theirs."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, Memory, MemoryDesc
from tests.helpers import DTYPES, Buffer, assert_same

VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "gapped": lambda a: a[:, 1:, ::2],
    "flipped": lambda a: a[::-1, :, ::-3],
    "new axis": lambda a: a[:, None, 1],
    "empty": lambda a: a[:, :0],
}


class Foreign:
    """An array of a library that we know through DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Legacy(Foreign):
    """The same, from before DLPack 1.0."""

    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


class Copying(Foreign):
    """One that can only export a copy, and says so if asked not to or else by the flag alone."""

    def __init__(self, array, refuses):
        super().__init__(array)

        def export(copy=None, **options):
            if refuses and copy is False:
                raise BufferError("a copy is needed")
            return array.copy().__dlpack__() if refuses else array.__dlpack__(copy=True, **options)

        self.__dlpack__ = export


def cube():
    return np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, Legacy])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_from_array_views_any_strides(cpu, view, wrap):
    array, expected = cube(), cube()
    memory = Memory.from_array(wrap(view(array)))
    assert memory.engine == cpu
    assert_same(memory.numpy(), view(expected))
    memory.copy_from(-view(expected))
    view(expected)[...] *= -1
    assert_same(array, expected)


@pytest.mark.parametrize(("name", "dtype"), DTYPES.items())
def test_every_type_comes_in_and_goes_through_dlpack(name, dtype):
    array = np.array([1, 2, 4], dtype)
    for memory in (Memory.from_array(array), Memory.from_array(Foreign(Memory.from_array(array)))):
        assert memory.desc == MemoryDesc((3,), name)
        assert memory.numpy().tobytes() == array.tobytes()


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_bool_scalar_broadcast_and_misaligned_arrays(wrap):
    flags = Memory.from_array(wrap(np.array([True, False])))
    assert (flags.desc.data_type, flags.numpy().tolist()) == ("u8", [1, 0])
    assert Memory.from_array(wrap(np.array(2.5))).numpy().tolist() == [2.5]
    repeated = np.broadcast_to(np.arange(3.0), (2, 3))
    assert Memory.from_array(wrap(repeated)).desc == MemoryDesc((2, 3), "f64", strides=(0, 1))
    misaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    Memory.from_array(wrap(misaligned)).copy_from([1.5, -2])
    assert misaligned.tolist() == [1.5, -2]


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_read_only_stays_read_only(wrap):
    array = cube()
    array.flags.writeable = False
    memory = Memory.from_array(wrap(array))
    with pytest.raises(InvalidArgumentsError, match="read-only"):
        memory.copy_from(cube() + 1)
    assert not np.from_dlpack(memory).flags.writeable


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        (np.zeros(3, np.int16), "array type"),
        (np.zeros(3, ">f4"), "array type"),
        (Foreign(np.zeros(3, np.complex64)), "array type"),
        (np.zeros(3, "f4,i1")["f0"], "multiples of the 4-byte element"),
        (np.zeros((1,) * 13), "at most 12"),
        ([1.0, 2.0], "a NumPy, CuPy, PyTorch or DLPack array"),
        (Foreign(np.zeros(3, ">f4")), "will not export"),
    ],
)
def test_what_cannot_be_viewed_is_refused(array, complaint):
    with pytest.raises(InvalidArgumentsError, match=complaint):
        Memory.from_array(array)


def test_an_array_on_an_unknown_device_is_refused():
    array = Foreign(cube())
    array.__dlpack_device__ = lambda: (10, 0)
    with pytest.raises(InvalidArgumentsError, match="DLPack device type 10"):
        Memory.from_array(array)


@pytest.mark.parametrize("dtype", [np.int16, np.complex64, np.float32])
def test_a_dlpack_buffer_may_have_any_type(cpu, dtype):
    array = np.zeros((2, 4), dtype).T
    Memory(MemoryDesc((4,), "s32"), cpu, Foreign(array)).copy_from([1, 2, 3, 4])
    assert np.frombuffer(array.tobytes("F"), np.int32, 4).tolist() == [1, 2, 3, 4]


def test_a_dlpack_array_lives_as_long_as_the_memory():
    array = cube()
    alive, memory = weakref.ref(array), Memory.from_array(Foreign(array))
    del array
    assert_same(memory.numpy(), cube())
    del memory
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_export_shares_memory(view):
    array = cube()
    exported = np.from_dlpack(Memory.from_array(view(array)))
    array += 1
    assert_same(exported, view(array))


def test_an_export_outlives_its_memory_and_starts_at_the_offset(cpu):
    parent = Memory(MemoryDesc((2, 3, 4), "f32"), cpu)
    parent.copy_from(cube())
    exported = np.from_dlpack(Memory(parent.desc.submemory_desc((1, 2, 2), (1, 1, 2)), cpu, parent))
    del parent
    gc.collect()
    assert_same(exported, cube()[1:, 1:, 2:])


def test_blocked_memory_does_not_export(cpu):
    with pytest.raises(BufferError, match="blocked"):
        np.from_dlpack(Memory(MemoryDesc((2, 3), "f32", "aB8b"), cpu))


@pytest.mark.parametrize(("name", "dtype"), DTYPES.items())
def test_pytorch_in_and_out(torch, name, dtype):
    torch_type = getattr(torch, np.dtype(dtype).name)
    assert MemoryDesc((1,), torch_type).data_type == name
    tensor = torch.tensor([[1, 2, 4], [8, 6, 3]]).to(torch_type).T[1:]
    memory = Memory.from_array(tensor)
    assert memory.desc == MemoryDesc((2, 2), name, strides=(1, 3))
    assert_same(memory.numpy(), [[2, 6], [4, 3]])
    back = torch.from_dlpack(memory)
    assert (back.dtype, back.data_ptr(), back.stride()) == (torch_type, tensor.data_ptr(), (1, 3))


def test_pytorch_tensors_are_arguments_and_buffers(torch, cpu):
    src, dst = torch.nn.Parameter(torch.ones(2, 3)), torch.zeros(4, dtype=torch.int16)
    descs = MemoryDesc((2, 3), "f32"), MemoryDesc((2, 1), "f32")
    reduction = dnnl.Reduction(dnnl.Reduction.PrimitiveDesc(cpu, "sum", *descs))
    reduction.execute(dnnl.Stream(cpu), {Arg.SRC: src, Arg.DST: Memory(descs[1], cpu, dst)})
    assert dst.view(torch.float32).tolist() == [3, 3]


def test_odd_pytorch_tensors(torch):
    assert Memory.from_array(torch.tensor(2.5)).numpy().tolist() == [2.5]
    assert Memory.from_array(torch.zeros(2, 0)).numpy().shape == (2, 0)
    assert Memory.from_array(torch.ones(1).expand(3)).desc.strides == (0,)
    negated = torch.ones(2, dtype=torch.complex64).conj().imag
    for tensor in (torch.ones(2, device="meta"), torch.ones(2).to_sparse(), negated):
        with pytest.raises(InvalidArgumentsError, match="array"):
            Memory.from_array(tensor)


def test_a_pytorch_tensor_whose_storage_has_shrunk_is_refused(torch):
    tensor = torch.ones(1000)
    tensor.untyped_storage().resize_(8)
    with pytest.raises(InvalidArgumentsError, match="storage"):
        Memory.from_array(tensor)


@pytest.mark.parametrize("refuses", [False, True])
def test_a_copy_that_dlpack_made_is_only_read_and_only_at_once(cpu, refuses):
    copy, memory = Copying(cube(), refuses), Memory.from_array(0 * cube())
    reorder, stream = dnnl.Reorder(memory, memory), dnnl.Stream(cpu)
    reorder.execute(stream, copy, memory)
    assert_same(memory.numpy(), cube())
    for use in [
        lambda: reorder.execute(stream, memory, copy),
        lambda: reorder.bind(stream, {Arg.SRC: copy, Arg.DST: memory}),
        lambda: Memory.from_array(copy),
        lambda: memory.set_data_handle(copy),
    ]:
        with pytest.raises(InvalidArgumentsError, match="a copy that DLPack made"):
            use()


def test_pytorch_is_not_handed_negative_strides(torch):
    with pytest.raises(BufferError, match="negative strides"):
        torch.from_dlpack(Memory.from_array(cube()[::-1]))
    assert_same(torch.from_dlpack(Memory.from_array(cube()[::-1][:1])), cube()[1:])


@pytest.mark.parametrize("way", ["tensor", "memory", "bound", "copy_from", "unmap_data", "ops"])
def test_autograd_notices_each_write_to_a_saved_tensor(torch, cpu, way):
    src, saved = torch.zeros(3), torch.ones(3)
    memory, stream = Memory.from_array(saved), dnnl.Stream(cpu)
    reorder = dnnl.Reorder(memory, memory)
    write = {
        "tensor": lambda: reorder.execute(stream, {"src": src, "dst": saved}),
        "memory": lambda: reorder.execute(stream, src, memory),
        "bound": reorder.bind(stream, {Arg.SRC: src, Arg.DST: saved}),
        "copy_from": lambda: memory.copy_from(src),
        "unmap_data": lambda: memory.unmap_data(memory.map_data()),
        "ops": lambda: dnnl.ops.reorder(src, out=saved),
    }[way]
    for _ in range(2):  # checked, then remembered
        loss = (torch.ones(3, requires_grad=True) * saved).sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    assert src._version == 0


def through_cuda_interface(array, **changes):
    interface = array.__cuda_array_interface__ | changes
    return SimpleNamespace(__cuda_array_interface__=interface, owner=array)


@pytest.mark.parametrize("stream", [None, 1, 2])
def test_the_cuda_array_interface_goes_out_and_comes_in(gpu, stream):
    md = MemoryDesc((3, 3, 4), "f16", "cba").submemory_desc((2, 3, 4), (1, 0, 0))
    memory = Buffer(md, gpu, cube()).memory
    back = Memory.from_array(through_cuda_interface(memory, stream=stream))
    assert (back.engine, back.get_data_handle()) == (gpu, memory.get_data_handle() + 2)
    dst = Memory(MemoryDesc(md.dims, "f32"), gpu)
    dnnl.Reorder(back, dst).execute(dnnl.Stream(gpu), back, dst)
    assert_same(dst.numpy(), cube())
    read_only = through_cuda_interface(memory, data=(back.get_data_handle(), True))
    with pytest.raises(InvalidArgumentsError, match="read-only"):
        Memory.from_array(read_only).copy_from(cube())
    with pytest.raises(InvalidArgumentsError, match="masked"):
        Memory.from_array(through_cuda_interface(memory, mask=memory))


def test_memory_that_the_cuda_array_interface_cannot_describe_lacks_it(cpu, gpu):
    flipped, blocked = MemoryDesc((4,), "f32", strides=(-1,)), MemoryDesc((4,), "f32", "A8a")
    for md in (flipped, blocked, MemoryDesc((4,), "bf16"), MemoryDesc((4,), "f8_e5m2")):
        assert not hasattr(Memory(md, gpu), "__cuda_array_interface__")
    assert not hasattr(Memory(MemoryDesc((4,), "f32"), cpu), "__cuda_array_interface__")


@pytest.mark.gpu
def test_cupy_speaks_the_cuda_array_interface_with_us_and_host_addresses_are_refused(gpu):
    cupy, host = pytest.importorskip("cupy"), cube()
    array = cupy.asarray(host)[:, 1:, ::2]
    back = cupy.asarray(Memory.from_array(through_cuda_interface(array)))
    assert (back.data.ptr, back.strides) == (array.data.ptr, array.strides)
    assert_same(back.get(), host[:, 1:, ::2])
    with pytest.raises(InvalidArgumentsError, match="an address on gpu:0"):
        Memory(MemoryDesc((4,), "f32"), gpu, host.ctypes.data)
