"""`execute` remembers the arguments that it has checked. That must never show."""

import gc
import weakref
from contextlib import contextmanager

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc
from dnnl.runtime.engine import device_of


def column_sum(engine, rows, columns, attr=None):
    src, dst = MemoryDesc((rows, columns), "f32"), MemoryDesc((1, columns), "f32")
    primitive = dnnl.Reduction(dnnl.Reduction.PrimitiveDesc(engine, "sum", src, dst, attr=attr))
    return primitive, {Arg.SRC: dnnl.Memory(src, engine), Arg.DST: dnnl.Memory(dst, engine)}


def result_for(value, primitive, args):
    src = args[Arg.SRC]
    src.copy_from(np.full(src.desc.dims, value, np.float32))
    primitive.execute(dnnl.Stream(src.engine), args)
    return np.unique(args[Arg.DST].numpy()).tolist()


def test_a_call_is_right_after_another_has_outgrown_the_shared_scratch(small_gpu):
    small, large = column_sum(small_gpu, 40_000, 4), column_sum(small_gpu, 1000, 1024)
    assert 0 < small[0]._pd._plan.scratch_size < 4096 < large[0]._pd._plan.scratch_size
    for value in (1, 2):
        assert result_for(value, *small) == [value * 40_000]
        assert result_for(value, *large) == [value * 1000]
        gc.collect()


def test_new_memory_at_a_dead_objects_place_is_not_mistaken_for_it(engine):
    primitive, args = column_sum(engine, 8, 4)
    for value in range(20):
        args = {arg: dnnl.Memory(memory.desc, engine) for arg, memory in args.items()}
        assert result_for(value, primitive, args) == [value * 8]


def test_a_remembered_call_keeps_nothing_alive(cpu):
    primitive, args = column_sum(cpu, 8, 4)
    array = np.ones((8, 4), np.float32)
    primitive.execute(dnnl.Stream(cpu), {**args, Arg.SRC: dnnl.Memory.from_array(array)})
    reference = weakref.ref(array)
    del array
    assert reference() is None


def test_remembered_arguments_do_not_excuse_a_wrong_stream_or_swapped_keys(gpu, cpu):
    primitive, args = column_sum(gpu, 8, 4)
    result_for(1, primitive, args)
    with pytest.raises(dnnl.InvalidArgumentsError, match="stream"):
        primitive.execute(dnnl.Stream(cpu), args)
    with pytest.raises(dnnl.InvalidArgumentsError, match="dims"):
        primitive.execute(dnnl.Stream(gpu), dict(zip(reversed(args), args.values(), strict=True)))


def test_a_tensor_that_was_changed_in_place_is_checked_again(cpu):
    torch = pytest.importorskip("torch")
    primitive, args = column_sum(cpu, 4, 4)
    args[Arg.SRC] = torch.ones(4, 4)
    primitive.execute(dnnl.Stream(cpu), args)
    args[Arg.SRC].t_()
    with pytest.raises(dnnl.InvalidArgumentsError, match="layout"):
        primitive.execute(dnnl.Stream(cpu), args)


@pytest.mark.parametrize(("flags", "count"), [("nvtx", 2), ("nvtx,filter=sum", 0), ("error", 0)])
def test_each_execution_is_a_named_range_when_asked(gpu, monkeypatch, capsys, flags, count):
    device, names = device_of(gpu), []
    real = device.named_range

    @contextmanager
    def recording(name):
        names.append(name)
        with real(name):
            yield

    monkeypatch.setattr(device, "named_range", recording)
    primitive, args = column_sum(gpu, 8, 4)
    with dnnl.verbose(flags):
        assert result_for(1, primitive, args) == result_for(1, primitive, args) == [8]
    assert len(names) == count
    assert all(name.startswith("gpu,reduction,cuda:") and "8x4:1x4" in name for name in names)
    assert capsys.readouterr().out == ""


def test_new_memory_is_launched_on_without_the_checks_and_the_binding(small_gpu, monkeypatch):
    primitive, args = column_sum(small_gpu, 40_000, 4)
    result_for(1, primitive, args)
    monkeypatch.delattr(dnnl.Primitive, "_run")
    others = {arg: dnnl.Memory(memory.desc, small_gpu) for arg, memory in args.items()}
    assert result_for(2, primitive, others) == [80_000]
    assert np.unique(args[Arg.DST].numpy()).tolist() == [40_000]


def test_each_call_works_in_the_scratchpad_that_it_is_given(small_gpu):
    primitive, args = column_sum(small_gpu, 40_000, 4, dnnl.PrimitiveAttr(scratchpad_mode="user"))
    desc = primitive._pd.scratchpad_desc()
    for value in (1, 2):
        args[Arg.SCRATCHPAD] = scratchpad = dnnl.Memory(desc, small_gpu)
        scratchpad.copy_from(np.zeros(desc.dims, np.uint8))
        assert result_for(value, primitive, args) == [value * 40_000]
        assert scratchpad.numpy().any()


@pytest.mark.parametrize("offset", [0, 16, 124, -12])
def test_an_overlap_is_found_on_a_repeated_call(engine, offset):
    primitive, args = column_sum(engine, 8, 4)
    result_for(1, primitive, args)
    buffer = dnnl.Memory(MemoryDesc((1024,), "u8"), engine)
    start = buffer.get_data_handle() + 256
    for arg, address in ((Arg.SRC, start), (Arg.DST, start + offset)):
        args[arg].set_data_handle(address)
    with pytest.raises(dnnl.InvalidArgumentsError, match="overlaps"):
        primitive.execute(dnnl.Stream(engine), args)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda x: x._neg_view(), "lazily negated"),
        (lambda x: (x.untyped_storage().resize_(0), x)[1], "storage"),
        (lambda x: (x.untyped_storage().resize_(64), x)[1], "storage"),
    ],
)
def test_a_tensor_whose_address_is_of_no_use_is_refused_on_a_repeated_call(cpu, spoil, complaint):
    torch = pytest.importorskip("torch")
    primitive, args = column_sum(cpu, 4, 4)
    for call in (
        lambda x: primitive.execute(dnnl.Stream(cpu), {**args, Arg.SRC: x}),
        lambda x: dnnl.ops.sum(x, 0),
    ):
        call(torch.ones(5, 4)[1:])
        with pytest.raises(dnnl.InvalidArgumentsError, match=complaint):
            call(spoil(torch.ones(5, 4)[1:]))
