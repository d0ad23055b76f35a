"""Runs a problem on every CUDA implementation that accepts it, beside the reference engine.

Inputs are small multiples of 1/4, so sums and products are exact and must match bit for bit.
Whole buffers are compared, so gaps must stay untouched and padding must become zero.
"""

import ml_dtypes
import numpy as np

import dnnl
from dnnl import Arg, MemoryDesc
from dnnl.core.data_type import INTEGERS, NUMPY_TYPES
from dnnl.engines.reference.tensor import Tensor, whole
from dnnl.runtime.engine import device_of
from dnnl.runtime.memory import view_of

TYPES = list(dnnl.DataType)
# Relative error allowed where arithmetic is inexact: the maths functions are good to a few
# units in the last place, and their arguments here magnify that a little.
INEXACT_ULPS = 64


def md(dims, data_type="f32", tag=None, strides=None):
    return MemoryDesc([int(n) for n in dims.split("x")], data_type, tag, strides=strides)


class Case:
    """`describe(engine)` makes the descriptor of a `primitive`."""

    def __init__(self, primitive, describe, values=None, exact=True):
        self.primitive, self.describe = primitive, describe
        self.values, self.exact = values or {}, exact
        # Inputs are of order 1, so a result that cancels keeps an error of that order.
        self.cancels = True


def reorder(src, dst, exact=True, values=None, **attr):
    attr = dnnl.PrimitiveAttr(**attr)
    describe = lambda e: dnnl.Reorder.PrimitiveDesc(e, src, e, dst, attr=attr)  # noqa: E731
    return Case(dnnl.Reorder, describe, values, exact)


def total(srcs, dst, scales=None):
    scales = [(i % 7 - 2.5) / 2 for i in range(len(srcs))] if scales is None else scales
    return Case(dnnl.Sum, lambda e: dnnl.Sum.PrimitiveDesc(e, dst, scales, srcs))


def prelu_forward(src, weights, dst):
    pd = dnnl.PreluForward.PrimitiveDesc
    return Case(dnnl.PreluForward, lambda e: pd(e, "forward_training", src, weights, dst))


def prelu_backward(src, weights, diff_src=None, diff_weights=None, diff_dst=None):
    rest = diff_src or like(src), diff_weights or like(weights), diff_dst or like(src)
    pd = dnnl.PreluBackward.PrimitiveDesc
    return Case(dnnl.PreluBackward, lambda e: pd(e, src, weights, *rest))


def reduction(algorithm, src, dst, p=2.0, eps=0.0, exact=None, values=None, **attr):
    if exact is None:
        exact = algorithm in ("sum", "max", "min", "mul")
    if algorithm == "mul":
        values = {Arg.SRC: factors, **(values or {})}
    attr, pd = dnnl.PrimitiveAttr(**attr), dnnl.Reduction.PrimitiveDesc
    describe = lambda e: pd(e, algorithm, src, dst, p, eps, attr=attr)  # noqa: E731
    return Case(dnnl.Reduction, describe, values, exact)


def like(desc, data_type=None):
    return MemoryDesc(desc.dims, data_type or desc.data_type, "any")


def eltwise(algorithm, src, dst=None, alpha=None, beta=None, values=None, **attr):
    given = "forward", algorithm, src, dst or like(src), alpha, beta
    return _case(dnnl.EltwiseForward, given, values, attr)


def eltwise_backward(algorithm, data, diff=None, alpha=None, beta=None, values=None):
    given = algorithm, diff or like(data), like(data), data, alpha, beta
    return _case(dnnl.EltwiseBackward, given, values)


def binary(algorithm, src0, src1, dst, src2=None, values=None, **attr):
    case = _case(dnnl.Binary, (algorithm, src0, src1, dst), values, attr, src2_desc=src2)
    case.exact = algorithm != "div"
    return case


def concat(axis, srcs, dst=None, **attr):
    case = _case(dnnl.Concat, (dst, axis, srcs), None, attr)
    case.exact = True
    return case


def softmax(src, axis=-1, dst=None, algorithm="accurate", values=None, **attr):
    given = "forward", algorithm, src, dst or like(src), axis
    case = _case(dnnl.SoftmaxForward, given, values, attr)
    case.cancels = algorithm == "log" or "post_ops" in attr
    return case


def softmax_backward(dst, axis=-1, diff_src=None, diff_dst=None, algorithm="accurate"):
    given = algorithm, diff_src or like(dst), diff_dst or like(dst), dst, axis
    return _case(dnnl.SoftmaxBackward, given)


def norm(src, flags="", dst=None, stat=None, prop_kind="forward", values=None, **attr):
    """`flags` are benchdnn's letters."""
    given = prop_kind, src, dst or like(src), 1e-5, _flags(flags)
    values = {Arg.VARIANCE: powers_of_two, **(values or {})}
    return _case(dnnl.LayerNormalizationForward, given, values, attr, stat_desc=stat)


def norm_backward(src, flags="", diff_src=None, diff_dst=None, stat=None, prop_kind="backward"):
    """With variances of 4^n and no epsilon, its sums are exact."""
    given = prop_kind, diff_src or like(src), diff_dst or like(src), src, 0, _flags(flags)
    values = {Arg.VARIANCE: lambda random, desc: 4.0 ** random.integers(0, 2, desc.dims)}
    return _case(dnnl.LayerNormalizationBackward, given, values, stat_desc=stat)


def _flags(letters):
    return sum({"G": 1, "C": 2, "H": 4, "M": 32}[letter] for letter in letters)


def _case(primitive, given, values=None, attr=None, **keywords):
    attr = dnnl.PrimitiveAttr(**attr or {})
    describe = lambda e: primitive.PrimitiveDesc(e, *given, attr=attr, **keywords)  # noqa: E731
    return Case(primitive, describe, values, exact=False)


def quarters(random, desc):
    values = random.integers(-12, 13, desc.dims)
    if desc.data_type in INTEGERS:
        return np.abs(values) if desc.data_type == "u8" else values
    return values / 4


def powers_of_two(random, desc):
    return 2.0 ** random.integers(-2, 3, desc.dims)


def factors(random, desc):
    """Each changes a product, or at least may change its sign, and none lets it overflow."""
    values = np.ones(desc.dims) if desc.data_type == "u8" else random.choice([-1, 1], desc.dims)
    if values.size:
        values.flat[random.integers(0, values.size, 12)] *= 2
    return values


def initial_bytes(case, arguments, seed):
    """A buffer for each argument, whose gaps and padding hold NaN or -1."""
    random, buffers = np.random.default_rng(seed), {}
    for arg, desc in arguments.items():
        fill = case.values.get(arg, powers_of_two if arg & Arg.ATTR_SCALES else quarters)
        buffers[arg] = np.full(desc.size, 0xFF, np.uint8)
        elements(desc, buffers[arg]).write(whole(desc.dims), fill(random, desc))
    return buffers


def elements(desc, buffer):
    return Tensor(view_of(dnnl.Memory(desc, dnnl.Engine("cpu"), buffer)))


def run(case, pd, engine, buffers, shifts, aliases):
    """The outputs' buffers afterwards. An argument starts `shifts` elements into its allocation."""
    raw, args = {}, {}
    for arg, buffer in buffers.items():
        desc = pd.arg_desc(arg)
        lead = shifts.get(arg, 0) * NUMPY_TYPES[desc.data_type].itemsize
        allocation = dnnl.Memory(MemoryDesc((lead + buffer.size,), "u8"), engine)
        allocation.copy_from(np.concatenate([np.full(lead, 0xFF, np.uint8), buffer]))
        part = allocation.desc.submemory_desc((buffer.size,), (lead,))
        raw[arg] = allocation, lead
        args[arg] = dnnl.Memory(desc, engine, dnnl.Memory(part, engine, allocation))
    for output, source in aliases.items():
        raw[output], args[output] = raw[source], args[source]
    case.primitive(pd).execute(dnnl.Stream(engine), args)
    results = {}
    for arg, (allocation, lead) in raw.items():
        before, results[arg] = np.split(allocation.numpy(), [lead])
        assert (before == 0xFF).all(), f"wrote before argument {arg}"
    return results


def check(gpu, case, shifts=None, aliases=None, only=None, seed=0):
    """Returns the descriptors that were run. `shifts` may be one number for every argument."""
    cpu = dnnl.Engine("cpu")
    reference = case.describe(cpu)
    arguments = reference._arguments
    if not isinstance(shifts, dict):
        shifts = dict.fromkeys(arguments, shifts or 0)
    buffers = initial_bytes(case, arguments, seed)
    expected = run(case, reference, cpu, buffers, {}, aliases or {})
    accepted = case.describe(gpu).implementations()
    accepted = [pd for pd in accepted if only is None or only in pd.impl_info_str()]
    assert accepted, f"no implementation matches {only}"
    for pd in accepted:
        plan = pd.explain()
        for backwards in (False, True):  # a second run also finds counters that were not reset
            device_of(gpu).backwards = backwards
            results = run(case, pd, gpu, buffers, shifts, aliases or {})
            for arg, desc in arguments.items():
                where = f"argument {arg}, shifted by {shifts.get(arg)}, of {plan}"
                if arg in (*pd._problem.outputs, *(aliases or {}).values()):
                    _compare(case, reference, desc, results[arg], expected[arg].copy(), where)
                else:
                    assert np.array_equal(results[arg], buffers[arg]), f"changed input {where}"
    return accepted


def _compare(case, reference, desc, result, expected, where):
    box = whole(desc.dims)
    with np.errstate(all="ignore"):
        got, want = elements(desc, result).read(box), elements(desc, expected).read(box)
        wrong = (got != want) & ~(np.isnan(got) & np.isnan(want))
        if not case.exact:
            tolerance = _tolerance(want, desc.data_type, reference, case.cancels)
            wrong &= ~(np.isfinite(want) & (np.abs(got - want) <= tolerance))
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} wrong, first at {np.argwhere(wrong)[0]}:"
        f" {got[wrong][:4]} for {want[wrong][:4]} in {where}"
    )
    for buffer in (result, expected):
        elements(desc, buffer).write(box, np.zeros(desc.dims))
    assert np.array_equal(result, expected), f"wrong gaps or padding in {where}"


def _tolerance(want, data_type, reference, cancels):
    arithmetic = NUMPY_TYPES[reference._problem.float_arithmetic]
    error = INEXACT_ULPS * np.finfo(arithmetic).eps * np.maximum(np.abs(want), cancels)
    if data_type in INTEGERS:
        return error + 1  # a result on a tie may round either way
    limits = ml_dtypes.finfo(NUMPY_TYPES[data_type])
    return error + np.maximum(float(limits.eps) * np.abs(want), float(limits.smallest_subnormal))
