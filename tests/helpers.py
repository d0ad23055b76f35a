"""Runs primitives on any engine, laying tensors out with index code of its own.

Data reaches an engine as plain bytes, so a fault in an engine's layouts cannot cancel itself out
between the way in and the way back.
"""

import io
import itertools
from contextlib import contextmanager

import ml_dtypes
import numpy as np
from hypothesis import HealthCheck, settings

import dnnl
from dnnl import Arg, MemoryDesc
from dnnl.runtime.primitive import primitive_of

DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8_e4m3": ml_dtypes.float8_e4m3fn,
    "f8_e5m2": ml_dtypes.float8_e5m2,
    "s64": np.int64,
    "s32": np.int32,
    "s8": np.int8,
    "u8": np.uint8,
}
FLOATS = [name for name in DTYPES if name[0] in "fb"]
INTEGERS = [name for name in DTYPES if name not in FLOATS]
DIRT = 0x5A  # what every byte holds before a test writes it


def seeded(examples):
    """Hypothesis settings that try the same examples on every run."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def offsets(md, dims=None):
    """The offset of each element, in an array of shape `dims` (by default `md.dims`)."""
    index = list(np.indices(dims or md.dims))
    within_block, block_size = 0, 1
    for dim, size in zip(md.inner_idxs[::-1], md.inner_blks[::-1], strict=True):
        within_block = within_block + index[dim] % size * block_size
        index[dim] = index[dim] // size
        block_size *= size
    return md.offset + within_block + sum(i * s for i, s in zip(index, md.strides, strict=True))


class Buffer:
    """Dirty bytes on an engine, and in `memory` a view of them that holds `values`."""

    def __init__(self, md, engine, values=None):
        self.md = md
        content = np.full(md.size, DIRT, np.uint8)
        if values is not None:
            content.view(DTYPES[md.data_type])[offsets(md)] = values
        self._bytes = dnnl.Memory(MemoryDesc((md.size,), "u8"), engine)
        self._bytes.copy_from(content)
        self.memory = dnnl.Memory(md, engine, self._bytes)

    def flat(self):
        return self._bytes.numpy().view(DTYPES[self.md.data_type])

    def result(self):
        """The values of an output, whose padding must be zero and whose gaps must be untouched."""
        flat, own = self.flat(), offsets(self.md)
        expected = np.full(self.md.size, DIRT, np.uint8).view(flat.dtype)
        expected[offsets(self.md, self.md.padded_dims)] = 0
        expected[own] = flat[own]
        assert flat.tobytes() == expected.tobytes(), f"wrong padding or gaps in {self.md}"
        return flat[own]


def results(engine, pd, inputs, in_place=None):
    """A dict of the outputs of `pd`.

    `inputs` maps arguments to values; `in_place` maps outputs to the inputs that they overwrite.
    """
    buffers = {arg: Buffer(md, engine, inputs.get(arg)) for arg, md in pd._arguments.items()}
    assert set(pd._problem.inputs) <= set(inputs)
    buffers |= {output: buffers[arg] for output, arg in (in_place or {}).items()}
    args = {arg: buffer.memory for arg, buffer in buffers.items()}
    primitive_of(pd).execute(dnnl.Stream(engine), args)
    return {arg: buffers[arg].result() for arg in pd._problem.outputs}


def run(engine, pd, inputs, in_place=None):
    """The output, or a list of several."""
    first, *others = results(engine, pd, inputs, in_place).values()
    return [first, *others] if others else first


def desc(values, spec="f32"):
    """A descriptor for `values` from "type" or "type:tag"; one given as such is returned."""
    return MemoryDesc(np.shape(values), *spec.split(":")) if isinstance(spec, str) else spec


def reorder(engine, values, src="f32", dst="f32", *, post_ops=(), before=None, **quantization):
    """Takes `src_scales`, `dst_scales`, `src_zero_points` and `dst_zero_points`, of src's rank."""
    inputs = {Arg.SRC: values} if before is None else {Arg.SRC: values, Arg.DST: before}
    masks = {"scales_masks": {}, "zero_points_masks": {}}
    for name, array in quantization.items():
        side, kind = name.split("_", 1)
        arg = Arg[side.upper()]
        masks[f"{kind}_masks"][arg] = mask_of(np.shape(array))
        inputs[Arg[f"ATTR_{kind.upper()}"] | arg] = np.ravel(array)
    attr = dnnl.PrimitiveAttr(post_ops=post_ops, **masks)
    pd = dnnl.Reorder.PrimitiveDesc(engine, desc(values, src), engine, desc(values, dst), attr=attr)
    return run(engine, pd, inputs)


def mask_of(dims):
    return sum(1 << dim for dim, extent in enumerate(dims) if extent != 1)


def sum_inputs(arrays):
    return dict(enumerate(arrays, Arg.MULTIPLE_SRC.value))


def add(engine, arrays, src="f32", dst="f32", *, scales=None, impl=None):
    """`src` is one spec for all inputs, or a list."""
    specs = src if isinstance(src, list) else [src] * len(arrays)
    srcs = [desc(array, spec) for array, spec in zip(arrays, specs, strict=True)]
    scales = [1] * len(arrays) if scales is None else scales
    pd = dnnl.Sum.PrimitiveDesc(engine, desc(arrays[0], dst), scales, srcs, impl=impl)
    return run(engine, pd, sum_inputs(arrays))


def prelu(engine, x, weights, src="f32", wei="f32", dst=None):
    descs = desc(x, src), desc(weights, wei), desc(x, dst or src)
    pd = dnnl.PreluForward.PrimitiveDesc(engine, "forward_training", *descs)
    return run(engine, pd, {Arg.SRC: x, Arg.WEIGHTS: weights})


def prelu_backward(engine, x, weights, dy, src="f32", wei="f32"):
    data, slopes = desc(x, src), desc(weights, wei)
    pd = dnnl.PreluBackward.PrimitiveDesc(engine, data, slopes, data, slopes, data)
    return run(engine, pd, {Arg.SRC: x, Arg.WEIGHTS: weights, Arg.DIFF_DST: dy})


def reduce(
    engine, algorithm, values, dims=None, src="f32", dst="f32", *, post_ops=(), more=None, **norm
):
    """Reduces to `dims`, by default along the last axis. `more` holds the post-ops' arguments."""
    dims = dims or (*np.shape(values)[:-1], 1)
    descs = desc(values, src), desc(np.empty(dims), dst)
    attr = dnnl.PrimitiveAttr(post_ops=post_ops)
    pd = dnnl.Reduction.PrimitiveDesc(engine, algorithm, *descs, attr=attr, **norm)
    return run(engine, pd, {Arg.SRC: values, **(more or {})})


def broadcasts(dims):
    """Every shape that broadcasts to `dims`."""
    return sorted(set(itertools.product(*((1, extent) for extent in dims))))


def whole_numbers(shape, low=-8, high=8, seed=0):
    """Small enough that sums and products of them are exact in any order."""
    return np.random.default_rng(seed).integers(low, high, shape, endpoint=True)


def assert_same(actual, expected):
    """Equal shapes and values, where NaN equals NaN."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind not in "iu" or expected.dtype.kind not in "iu":
        with np.errstate(invalid="ignore"):  # a signalling NaN
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)


@contextmanager
def logged(flags):
    """A list that, after the block, holds the fields of each event, from the operation on."""
    file, events = io.StringIO(), []
    with dnnl.verbose(flags, file):
        yield events
    rows = (line.split(",") for line in file.getvalue().splitlines())
    events += [row[3:] for row in rows if row[2] == "primitive" and row[3] != "info"]


@contextmanager
def emptied_cache(capacity):
    previous = dnnl.cache_info().capacity
    dnnl.set_primitive_cache_capacity(0)
    dnnl.set_primitive_cache_capacity(capacity)
    try:
        yield
    finally:
        dnnl.set_primitive_cache_capacity(previous)


@contextmanager
def vendor_libraries(monkeypatch):
    """Lets dispatch take them during a block, which the tests otherwise forbid."""
    monkeypatch.delenv("DNNL_VENDOR")
    with emptied_cache(100):
        yield
        dnnl.set_primitive_cache_capacity(0)  # or later tests would find these choices
