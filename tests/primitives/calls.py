"""Runs eltwise, binary, concat, softmax and layer normalization on plain values.

As in `tests.helpers`, a spec is "type", "type:tag" or a descriptor. `more` holds the arguments of
the attributes, and `in_place` names the input that the first output overwrites.
"""

import numpy as np

import dnnl
from dnnl import Arg, NormalizationFlags
from tests.helpers import DTYPES, Buffer, desc, primitive_of, sum_inputs

EVERY_FLAG_SET = [NormalizationFlags(low | rms) for low in range(8) for rms in (0, 0x20)]
_MAY_BE_WRITTEN = (Arg.DST, Arg.DIFF_SRC, Arg.MEAN, Arg.VARIANCE, Arg.DIFF_SCALE, Arg.DIFF_SHIFT)


def results(engine, pd, inputs, in_place=None, updated=()):
    """A dict of the outputs: the arguments that `inputs` lacks, and those in `updated`."""
    outputs = [arg for arg in _MAY_BE_WRITTEN if pd.arg_desc(arg) and arg not in inputs]
    buffers = {
        arg: Buffer(pd.arg_desc(arg), engine, inputs.get(arg)) for arg in [*inputs, *outputs]
    }
    if in_place:
        buffers[outputs[0]] = buffers[in_place]
    args = {arg: buffer.memory for arg, buffer in buffers.items()}
    primitive_of(pd).execute(dnnl.Stream(engine), args)
    return {arg: buffers[arg].result() for arg in [*outputs, *updated]}


def _dst(engine, pd, inputs, more=None, in_place=None):
    return results(engine, pd, inputs | (more or {}), in_place, [Arg.DST])[Arg.DST]


def eltwise(engine, function, x, src="f32", dst=None, *, attr=None, **how):
    """`function` is a `dnnl.post_ops.Eltwise`."""
    given = function.algorithm, desc(x, src), desc(x, dst or src), function.alpha, function.beta
    pd = dnnl.EltwiseForward.PrimitiveDesc(engine, "forward", *given, attr=attr)
    return _dst(engine, pd, {Arg.SRC: x}, **how)


def eltwise_backward(engine, function, values, dy, data="f32", diff=None, *, in_place=None):
    descs = (desc(values, spec or data) for spec in (diff, diff, data))
    given = function.algorithm, *descs, function.alpha, function.beta
    pd = dnnl.EltwiseBackward.PrimitiveDesc(engine, *given)
    inputs = {Arg.DST if "use_dst" in function.algorithm else Arg.SRC: values, Arg.DIFF_DST: dy}
    return results(engine, pd, inputs, in_place)[Arg.DIFF_SRC]


def binary(engine, algorithm, arrays, src="f32", dst="f32", *, attr=None, **how):
    """`arrays` are the two or three sources. `src` is one spec for all, or a list."""
    src0, src1, *condition = _descs(arrays, src)
    dst = desc(np.empty(np.broadcast_shapes(*map(np.shape, arrays))), dst)
    options = {"src2_desc": condition[0]} if condition else {}
    pd = dnnl.Binary.PrimitiveDesc(engine, algorithm, src0, src1, dst, attr=attr, **options)
    return _dst(engine, pd, dict(enumerate(arrays, Arg.SRC_0.value)), **how)


def concat(engine, arrays, axis, src="f32", dst=None, *, attr=None, more=None):
    """A result for each implementation."""
    dst = dst and desc(np.concatenate(arrays, axis), dst)
    pd = dnnl.Concat.PrimitiveDesc(engine, dst, axis, _descs(arrays, src), attr=attr)
    return [_dst(engine, each, sum_inputs(arrays), more) for each in pd.implementations()]


def _descs(arrays, src):
    return list(map(desc, arrays, src if isinstance(src, list) else [src] * len(arrays)))


def softmax(engine, algorithm, x, axis=-1, src="f32", dst=None, *, attr=None, **how):
    given = algorithm, desc(x, src), desc(x, dst or src), axis
    pd = dnnl.SoftmaxForward.PrimitiveDesc(engine, "forward", *given, attr=attr)
    return _dst(engine, pd, {Arg.SRC: x}, **how)


def softmax_backward(engine, algorithm, y, dy, axis=-1, dst="f32", diff=None, *, in_place=None):
    descs = (desc(y, spec or dst) for spec in (diff, diff, dst))
    pd = dnnl.SoftmaxBackward.PrimitiveDesc(engine, algorithm, *descs, axis)
    return results(engine, pd, {Arg.DST: y, Arg.DIFF_DST: dy}, in_place)[Arg.DIFF_SRC]


def layer_norm(
    engine, x, flags=0, src="f32", dst=None, *, eps=1e-5, more=None, in_place=None, **options
):
    """A dict of dst and the statistics. `more` also holds scale, shift and given statistics."""
    given = desc(x, src), desc(x, dst or src), eps, flags
    pd = dnnl.LayerNormalizationForward.PrimitiveDesc(engine, "forward", *given, **options)
    return results(engine, pd, {Arg.SRC: x, **(more or {})}, in_place, [Arg.DST])


def layer_norm_backward(
    engine, inputs, flags=0, src="f32", diff=None, *, eps=1e-5, in_place=None, **options
):
    """A dict of the gradients. Of `inputs`, it passes on those that the flags call for."""
    descs = (desc(inputs[Arg.SRC], spec or src) for spec in (diff, diff, src))
    given = options.pop("prop_kind", "backward"), *descs, eps, flags
    pd = dnnl.LayerNormalizationBackward.PrimitiveDesc(engine, *given, **options)
    return results(engine, pd, {a: x for a, x in inputs.items() if pd.arg_desc(a)}, in_place)


def assert_close(actual, expected, steps, data_type="f32", size=None):
    """Within `steps` of the type's epsilon, relative to the value or, if that is more, `size`."""
    error = steps * float(np.finfo(DTYPES[data_type]).eps)
    expected = np.asarray(expected, np.float64)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(np.float64(actual), expected, error, error * (size or 0))
