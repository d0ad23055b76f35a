"""Data on its way to, from and between GPUs."""

import itertools
import re

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, post_ops

from ..conftest import new_device, serving

LAYOUTS = {
    "plain": MemoryDesc((6, 10), "f32"),
    "transposed": MemoryDesc((6, 10), "f16", "ba"),
    "padded": MemoryDesc((6, 10), "s8", "aB8b"),
    "gapped": MemoryDesc((9, 12), "f32").submemory_desc((6, 10), (2, 1)),
    "offset": MemoryDesc((9, 10), "f32").submemory_desc((6, 10), (2, 0)),
    "flipped": MemoryDesc((6, 10), "f32", strides=(-10, 1)),
}
ROUTES = list(itertools.permutations(["cpu", "gpu", "other"], 2))
VALUES = np.arange(60).reshape(6, 10) - 30


def on_a_buffer(desc, engine):
    buffer = dnnl.Memory(MemoryDesc((desc.size,), "u8"), engine)
    buffer.copy_from(np.full(desc.size, 0x55, np.uint8))
    return dnnl.Memory(desc, engine, buffer), buffer


@pytest.mark.parametrize("layout", LAYOUTS)
def test_copy_from_leaves_the_same_bytes_on_both_engines(gpu, cpu, layout):
    (on_gpu, gpu_bytes), (on_cpu, cpu_bytes) = (on_a_buffer(LAYOUTS[layout], e) for e in (gpu, cpu))
    on_gpu.copy_from(VALUES)
    on_cpu.copy_from(VALUES)
    assert np.array_equal(gpu_bytes.numpy(), cpu_bytes.numpy())
    assert np.array_equal(on_gpu.numpy(), VALUES)


def test_copies_are_not_logged_or_cached_as_primitives(gpu, capsys):
    before = dnnl.cache_info()
    with dnnl.verbose("all"):
        memory = dnnl.Memory(LAYOUTS["gapped"], gpu)
        memory.copy_from(VALUES)
        memory.numpy()
    assert not re.search(",primitive,(?!info)", capsys.readouterr().out)
    assert (dnnl.cache_info().hits, dnnl.cache_info().misses) == (before.hits, before.misses)


@pytest.mark.parametrize("layout", ["plain", "padded", "gapped"])
@pytest.mark.parametrize(("source", "target"), ROUTES)
def test_reorder_between_engines(cpu, layout, source, target):
    with serving(new_device(), new_device()) as gpu:
        engines = {"cpu": cpu, "gpu": gpu, "other": dnnl.Engine("gpu", 1)}
        attr = dnnl.PrimitiveAttr(scales_masks={Arg.SRC: 2}, post_ops=[post_ops.Sum(-1)])
        results = []
        for src_engine, dst_engine in ((cpu, cpu), (engines[source], engines[target])):
            src, _ = on_a_buffer(LAYOUTS["gapped"], src_engine)
            dst, dst_bytes = on_a_buffer(LAYOUTS[layout], dst_engine)
            scales = dnnl.Memory(MemoryDesc((10,), "f32"), src_engine)
            for memory, values in ((src, VALUES), (dst, VALUES[::-1]), (scales, VALUES[3] % 3)):
                memory.copy_from(values)
            pd = dnnl.Reorder.PrimitiveDesc(src_engine, src.desc, dst_engine, dst.desc, attr=attr)
            args = {Arg.SRC: src, Arg.DST: dst, Arg.ATTR_SCALES | Arg.SRC: scales}
            dnnl.Reorder(pd).execute(dnnl.Stream(src_engine), args)
            assert np.array_equal(dst.numpy(), VALUES * (VALUES[3] % 3) - VALUES[::-1])
            results.append(dst_bytes.numpy())
    assert np.array_equal(*results)
