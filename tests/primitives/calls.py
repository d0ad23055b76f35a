"""Runs eltwise, binary, concat, softmax and layer normalization on plain values.

As in `tests.helpers`, a spec is "type", "type:tag" or a descriptor. `more` holds the arguments of
the attributes.
"""

import numpy as np

import dnnl
from dnnl import Arg, NormalizationFlags
from tests.helpers import DTYPES, desc, results, run, sum_inputs

EVERY_FLAG_SET = [NormalizationFlags(low | rms) for low in range(8) for rms in (0, 0x20)]


def eltwise(engine, function, x, src="f32", dst=None):
    """`function` is a `dnnl.post_ops.Eltwise`."""
    given = function.algorithm, desc(x, src), desc(x, dst or src), function.alpha, function.beta
    pd = dnnl.EltwiseForward.PrimitiveDesc(engine, "forward", *given)
    return run(engine, pd, {Arg.SRC: x})


def eltwise_backward(engine, function, values, dy, data="f32", diff=None):
    descs = (desc(values, spec or data) for spec in (diff, diff, data))
    given = function.algorithm, *descs, function.alpha, function.beta
    pd = dnnl.EltwiseBackward.PrimitiveDesc(engine, *given)
    inputs = {Arg.DST if "use_dst" in function.algorithm else Arg.SRC: values, Arg.DIFF_DST: dy}
    return run(engine, pd, inputs)


def binary(engine, algorithm, arrays, src="f32", dst="f32", *, attr=None, more=None):
    """`arrays` are the two or three sources. `src` is one spec for all, or a list."""
    src0, src1, *condition = _descs(arrays, src)
    dst = desc(np.empty(np.broadcast_shapes(*map(np.shape, arrays))), dst)
    options = {"src2_desc": condition[0]} if condition else {}
    pd = dnnl.Binary.PrimitiveDesc(engine, algorithm, src0, src1, dst, attr=attr, **options)
    return run(engine, pd, dict(enumerate(arrays, Arg.SRC_0.value)) | (more or {}))


def concat(engine, arrays, axis, src="f32", dst=None, *, attr=None, more=None):
    """A result for each implementation."""
    dst = dst and desc(np.concatenate(arrays, axis), dst)
    pd = dnnl.Concat.PrimitiveDesc(engine, dst, axis, _descs(arrays, src), attr=attr)
    return [run(engine, each, sum_inputs(arrays) | (more or {})) for each in pd.implementations()]


def _descs(arrays, src):
    return list(map(desc, arrays, src if isinstance(src, list) else [src] * len(arrays)))


def softmax(engine, algorithm, x, axis=-1, src="f32", dst=None, *, attr=None, more=None):
    given = algorithm, desc(x, src), desc(x, dst or src), axis
    pd = dnnl.SoftmaxForward.PrimitiveDesc(engine, "forward", *given, attr=attr)
    return run(engine, pd, {Arg.SRC: x, **(more or {})})


def softmax_backward(engine, algorithm, y, dy, axis=-1, dst="f32", diff=None):
    descs = (desc(y, spec or dst) for spec in (diff, diff, dst))
    pd = dnnl.SoftmaxBackward.PrimitiveDesc(engine, algorithm, *descs, axis)
    return run(engine, pd, {Arg.DST: y, Arg.DIFF_DST: dy})


def layer_norm(engine, x, flags=0, src="f32", dst=None, *, eps=1e-5, more=None, **options):
    """A dict of dst and the statistics. `more` also holds scale, shift and given statistics."""
    given = desc(x, src), desc(x, dst or src), eps, flags
    pd = dnnl.LayerNormalizationForward.PrimitiveDesc(engine, "forward", *given, **options)
    return results(engine, pd, {Arg.SRC: x, **(more or {})})


def layer_norm_backward(engine, inputs, flags=0, src="f32", diff=None, *, eps=1e-5, **options):
    """A dict of the gradients."""
    descs = (desc(inputs[Arg.SRC], spec or src) for spec in (diff, diff, src))
    given = options.pop("prop_kind", "backward"), *descs, eps, flags
    pd = dnnl.LayerNormalizationBackward.PrimitiveDesc(engine, *given, **options)
    return results(engine, pd, inputs)


def assert_close(actual, expected, steps, data_type="f32", size=None):
    """Within `steps` of the type's epsilon, relative to the value or, if that is more, `size`."""
    error = steps * float(np.finfo(DTYPES[data_type]).eps)
    expected = np.asarray(expected, np.float64)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(np.float64(actual), expected, error, error * (size or 0))
