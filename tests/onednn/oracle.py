"""oneDNN behind the names of this package, so that one test body can ask both."""

import ctypes as ct

import numpy as np

from dnnl import Arg, post_ops
from dnnl.core.attr_arguments import quantizations
from tests.helpers import DIRT, DTYPES
from tests.onednn.library import Handle, c_dims, call, engine, enum, lib


class MemoryDesc(Handle):
    def __init__(self, dims, data_type, tag=None, *, strides=None):
        head = len(dims), c_dims(dims), enum("data_type")[data_type]
        if tag is None:
            function, layout = "strides", strides and c_dims(strides)
        else:
            function, layout = "tag", enum("format_tag")["format_tag_any" if tag == "any" else tag]
        super().__init__("memory_desc", f"memory_desc_create_with_{function}", *head, layout)

    @classmethod
    def made_by(cls, function, *args):
        md = cls.__new__(cls)
        Handle.__init__(md, "memory_desc", f"memory_desc_{function}", *args)
        return md

    def _query(self, what, result):
        call("memory_desc_query", self, enum("query")[f"query_{what}"], ct.byref(result))
        return result

    def _array(self, what, length="ndims_s32"):
        count = self._query(length, ct.c_int()).value
        return tuple(self._query(what, ct.POINTER(ct.c_int64)())[:count])

    dims = property(lambda self: self._array("dims"))
    padded_dims = property(lambda self: self._array("padded_dims"))
    strides = property(lambda self: self._array("strides"))
    inner_blks = property(lambda self: self._array("inner_blks", "inner_nblks_s32"))
    inner_idxs = property(lambda self: self._array("inner_idxs", "inner_nblks_s32"))
    offset = property(lambda self: self._query("submemory_offset_s64", ct.c_int64()).value)
    size = property(lambda self: lib().dnnl_memory_desc_get_size(self))

    @property
    def data_type(self):
        number = self._query("data_type", ct.c_int()).value
        return next(name for name, value in enum("data_type").items() if value == number)

    def reshape(self, dims):
        return self.made_by("reshape", self, len(dims), c_dims(dims))

    def permute_axes(self, permutation):
        return self.made_by("permute_axes", self, (ct.c_int * 12)(*permutation))

    def submemory_desc(self, dims, offsets):
        return self.made_by("create_submemory", self, c_dims(dims), c_dims(offsets))

    def __eq__(self, other):
        return bool(lib().dnnl_memory_desc_equal(self, other))


class Memory(Handle):
    """A descriptor over the bytes in `buffer`, which start dirty."""

    def __init__(self, md, values=None):
        self.md = md
        self.buffer = np.full(md.size, DIRT, np.uint8)
        pointer = ct.c_void_p(self.buffer.ctypes.data)
        super().__init__("memory", "memory_create", md, engine(), pointer)
        if values is not None:
            plain = Memory(MemoryDesc(md.dims, md.data_type))
            plain.buffer.view(DTYPES[md.data_type])[:] = np.ravel(values)
            plain._copy_to(self)

    def numpy(self):
        plain = Memory(MemoryDesc(self.md.dims, self.md.data_type))
        self._copy_to(plain)
        return plain.buffer.view(DTYPES[self.md.data_type]).reshape(self.md.dims)

    def _copy_to(self, other):
        if self.md == other.md:
            other.buffer[:] = self.buffer
        else:
            reorder(self.md, other.md).execute({Arg.SRC: self, Arg.DST: other})


def _attributes(attr):
    """oneDNN's form of a dnnl.PrimitiveAttr, whose binary operands must be row-major."""
    if attr is None:
        return None
    handle, chain = Handle("primitive_attr", "primitive_attr_create"), _chain(attr.post_ops)
    call("primitive_attr_set_post_ops", handle, chain)
    for kind, arg, each in quantizations(attr):
        given = (
            handle,
            arg,
            each.mask,
            len(each.groups),
            c_dims(each.groups),
            enum("data_type")[each.data_type],
        )
        if kind == "scales":
            call(
                "primitive_attr_set_scales_v3",
                *given,
                0,
                enum("quantization_mode")[f"quantization_mode_{each.mode}"],
            )
        else:
            call(f"primitive_attr_set_{kind}", *given)
    for arg, mode in attr.rounding_modes.items():
        call(
            "primitive_attr_set_rounding",
            handle,
            arg,
            enum("rounding_mode")[f"rounding_mode_{mode}"],
        )
    if dropout := attr.dropout:
        mask = dropout.mask_desc and MemoryDesc(dropout.mask_desc.dims, "u8")
        call(
            "primitive_attr_set_dropout_v2",
            handle,
            mask,
            enum("data_type")[dropout.seed_data_type],
            int(dropout.use_offset),
            0,
        )
    fpmath_mode = enum("fpmath_mode")[f"fpmath_mode_{attr.fpmath_mode}"]
    call("primitive_attr_set_fpmath_mode_v2", handle, fpmath_mode, int(attr.fpmath_apply_to_int))
    call("primitive_attr_set_deterministic", handle, int(attr.deterministic))
    for mode in ("scratchpad_mode", "accumulation_mode"):
        call(f"primitive_attr_set_{mode}", handle, enum(mode)[f"{mode}_{getattr(attr, mode)}"])
    return handle


def _chain(steps):
    chain = Handle("post_ops", "post_ops_create")
    for step in steps:
        match step:
            case post_ops.Eltwise(algorithm, alpha, beta):
                number = enum("alg_kind")[algorithm]
                call("post_ops_append_eltwise", chain, number, alpha or 0.0, beta or 0.0)
            case post_ops.Binary(algorithm, src1, src2):
                operands = (md and MemoryDesc(md.dims, md.data_type) for md in (src1, src2))
                call("post_ops_append_binary_v2", chain, enum("alg_kind")[algorithm], *operands)
            case post_ops.Sum(scale, zero_point):
                call("post_ops_append_sum", chain, scale, zero_point, 0)
            case post_ops.Prelu(mask):
                call("post_ops_append_prelu", chain, mask)
            case post_ops.Depthwise(weights, bias, dst, kernel, stride, padding):
                types = (enum("data_type")[each] if each else 0 for each in (weights, bias, dst))
                sizes = map(ct.c_int64, (kernel, stride, padding))
                call("post_ops_append_dw", chain, *types, *sizes)
    return chain


class _ExecArg(ct.Structure):
    _fields_ = (("arg", ct.c_int), ("memory", ct.c_void_p))


class PrimitiveDesc(Handle):
    def __init__(self, kind, *args, attr, version=""):
        function = f"{kind}_primitive_desc_create{version}"
        super().__init__("primitive_desc", function, *args, _attributes(attr))

    def last(self):
        """Moves on to oneDNN's reference implementation, which is the same on every CPU."""
        while lib().dnnl_primitive_desc_next_impl(self) == 0:
            pass
        return self

    def arg_desc(self, arg):
        query = enum("query")["query_exec_arg_md"]
        found = lib().dnnl_primitive_desc_query_md(self, query, int(arg))
        md = MemoryDesc.made_by("clone", ct.c_void_p(found))
        return md if md.dims else None

    def execute(self, args):
        pairs = [_ExecArg(arg, memory._as_parameter_) for arg, memory in args.items()]
        primitive = Handle("primitive", "primitive_create", self)
        in_order = enum("stream_flags")["stream_in_order"]
        stream = Handle("stream", "stream_create", engine(), in_order)
        call("primitive_execute", primitive, stream, len(pairs), (_ExecArg * len(pairs))(*pairs))
        call("stream_wait", stream)

    def results(self, inputs, outputs):
        args = {arg: Memory(self._input_desc(arg, x), x) for arg, x in inputs.items()}
        args = {arg: Memory(self.arg_desc(arg)) for arg in outputs} | args
        self.execute(args)
        return {arg: args[arg].numpy() for arg in outputs}

    def _input_desc(self, arg, values):
        if arg & (Arg.ATTR_SCALES | Arg.ATTR_ZERO_POINTS):  # which oneDNN has no query for
            return MemoryDesc(np.shape(values), "f32" if arg & Arg.ATTR_SCALES else "s32")
        return self.arg_desc(arg)


def _algorithm(family, name):
    return enum("alg_kind")[f"{family}_{name}"]


def reorder(src, dst, attr=None):
    return PrimitiveDesc("reorder", src, engine(), dst, engine(), attr=attr)


def _handles(descs):
    return (ct.c_void_p * len(descs))(*(desc._as_parameter_ for desc in descs))


def add(dst, scales, srcs, attr=None):
    factors = (ct.c_float * len(scales))(*scales)
    return PrimitiveDesc("sum", engine(), dst, len(srcs), factors, _handles(srcs), attr=attr)


def prelu_forward(src, weights, dst, attr=None):
    training = enum("prop_kind")["forward_training"]
    return PrimitiveDesc("prelu_forward", engine(), training, src, weights, dst, attr=attr)


def prelu_backward(*descs, attr=None):
    return PrimitiveDesc("prelu_backward", engine(), *descs, None, attr=attr)


def reduction(algorithm, src, dst, p=2.0, eps=0.0, attr=None):
    number = _algorithm("reduction", algorithm)
    return PrimitiveDesc("reduction", engine(), number, src, dst, float(p), float(eps), attr=attr)


def eltwise_forward(prop_kind, algorithm, src, dst, alpha=0, beta=0, attr=None):
    head = engine(), enum("prop_kind")[prop_kind], _algorithm("eltwise", algorithm)
    return PrimitiveDesc("eltwise_forward", *head, src, dst, float(alpha), float(beta), attr=attr)


def eltwise_backward(algorithm, diff_src, diff_dst, data, alpha=0, beta=0, attr=None):
    given = _algorithm("eltwise", algorithm), diff_src, diff_dst, data, float(alpha), float(beta)
    return PrimitiveDesc("eltwise_backward", engine(), *given, None, attr=attr)


def binary(algorithm, src0, src1, dst, src2_desc=None, attr=None):
    given = _algorithm("binary", algorithm), src0, src1, src2_desc, dst
    return PrimitiveDesc("binary", engine(), *given, attr=attr, version="_v2")


def concat(dst, axis, srcs, attr=None):
    return PrimitiveDesc("concat", engine(), dst, len(srcs), axis, _handles(srcs), attr=attr)


def softmax_forward(prop_kind, algorithm, src, dst, axis, attr=None):
    head = engine(), enum("prop_kind")[prop_kind], _algorithm("softmax", algorithm)
    return PrimitiveDesc("softmax_forward", *head, src, dst, axis, attr=attr)


def softmax_backward(algorithm, diff_src, diff_dst, dst, axis, attr=None):
    given = _algorithm("softmax", algorithm), diff_src, diff_dst, dst, axis
    return PrimitiveDesc("softmax_backward", engine(), *given, None, attr=attr)


def shuffle_forward(src, dst, axis, group_size, attr=None):
    given = enum("prop_kind")["forward_training"], src, dst, axis, ct.c_int64(group_size)
    return PrimitiveDesc("shuffle_forward", engine(), *given, attr=attr)


def shuffle_backward(diff_src, diff_dst, axis, group_size, attr=None):
    hint = shuffle_forward(diff_src, diff_dst, axis, group_size)
    given = diff_src, diff_dst, axis, ct.c_int64(group_size), hint
    pd = PrimitiveDesc("shuffle_backward", engine(), *given, attr=attr)
    pd.hint = hint  # oneDNN reads it again in `last`
    return pd


def norm_forward(
    prop_kind, src, dst, epsilon, flags, stat_desc=None, scale_shift_data_type="f32", attr=None
):
    given = src, dst, stat_desc, enum("data_type")[scale_shift_data_type], epsilon, int(flags)
    head = "layer_normalization_forward", engine(), enum("prop_kind")[prop_kind]
    return PrimitiveDesc(*head, *given, attr=attr, version="_v2")


def norm_backward(prop_kind, diff_src, diff_dst, src, epsilon, flags, stat_desc=None, attr=None):
    given = diff_src, diff_dst, src, stat_desc, epsilon, int(flags), None
    head = "layer_normalization_backward", engine(), enum("prop_kind")[prop_kind]
    return PrimitiveDesc(*head, *given, attr=attr)


def matmul(*descs, attr=None):
    return PrimitiveDesc("matmul", engine(), *descs, attr=attr)


def inner_product_forward(prop_kind, *descs, attr=None):
    given = enum("prop_kind")[prop_kind], *descs
    return PrimitiveDesc("inner_product_forward", engine(), *given, attr=attr)


def inner_product_backward(prop_kind, *descs):
    return PrimitiveDesc(f"inner_product_{prop_kind}", engine(), *descs, None, attr=None)


def convolution(kind, prop_kind, descs, window, attr=None, hint=None):
    """`kind` may be "deconvolution". `window` has the strides, the dilation and the paddings."""
    given = _algorithm(kind, "direct"), *descs, *map(c_dims, window)
    if prop_kind.startswith("forward"):
        given = enum("prop_kind")[prop_kind], *given
        return PrimitiveDesc(f"{kind}_forward", engine(), *given, attr=attr)
    return PrimitiveDesc(f"{kind}_{prop_kind}", engine(), *given, hint, attr=attr)


def _channel_norm(kind, prop_kind, *given, attr):
    return PrimitiveDesc(kind, engine(), enum("prop_kind")[prop_kind], *given, attr=attr)


def batch_norm_forward(prop_kind, src, dst, epsilon, flags, attr=None):
    given = src, dst, epsilon, int(flags)
    return _channel_norm("batch_normalization_forward", prop_kind, *given, attr=attr)


def batch_norm_backward(prop_kind, diff_src, diff_dst, src, epsilon, flags, attr=None):
    hint = batch_norm_forward("forward_training", src, src, epsilon, flags)
    given = diff_src, diff_dst, src, epsilon, int(flags), hint
    pd = _channel_norm("batch_normalization_backward", prop_kind, *given, attr=attr)
    pd.hint = hint
    return pd


def group_norm_forward(prop_kind, src, dst, groups, epsilon, flags, attr=None):
    given = src, dst, ct.c_int64(groups), epsilon, int(flags)
    return _channel_norm("group_normalization_forward", prop_kind, *given, attr=attr)


def group_norm_backward(prop_kind, diff_src, diff_dst, src, groups, epsilon, flags, attr=None):
    given = diff_src, diff_dst, src, ct.c_int64(groups), epsilon, int(flags), None
    return _channel_norm("group_normalization_backward", prop_kind, *given, attr=attr)
