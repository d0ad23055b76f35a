"""Matmul: dst[..., m, n] = the sum over k of src[..., m, k] * weights[..., k, n], plus a bias."""

from functools import cached_property

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, ITEM_SIZES, DataType
from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import UnimplementedError, mismatch
from dnnl.core.fields import broadcast, input, output
from dnnl.core.layout import Dims, dims_text, runtime_mask
from dnnl.core.memory_desc import MemoryDesc, ordered
from dnnl.core.op import ALL_POST_OPS, Op
from dnnl.core.values import as_instance
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_TAKES = {"scales": "grouped", "zero_points": "grouped", "small_types": True, "runtime_dims": True}
_OPERAND = {"is_shape": True, "cli": "", **_TAKES}


def product_dims(src: Dims, weights: Dims) -> Dims:
    """Of dst, for operands that fit each other."""
    batch = (b if a == 1 else a for a, b in zip(src[:-2], weights[:-2], strict=False))
    return (*batch, *src[-2:-1], weights[-1])


def require_factors(kind: str, **descs: MemoryDesc) -> None:
    """Two tensors whose elements can be multiplied. The second may be quantized on its own."""
    for name, desc in descs.items():
        if desc.data_type in (DataType.s32, DataType.s64, DataType.e8m0):
            complaint = f"multiplies floats and integers of up to 8 bits, got {desc.data_type}"
            raise UnimplementedError(f"{name}: {kind} {complaint}")
    (name, first), (other, second) = descs.items()
    if first.data_type in INTEGERS and second.data_type not in INTEGERS:
        complaint = f"multiplies {first.data_type} only by integers, and {other} is"
        raise UnimplementedError(f"{name}: {kind} {complaint} {second.data_type}")


class MatmulOp(Op, kind="matmul"):
    src = input(Arg.SRC, "src", any_like="row_major", precomputed_reductions="grouped", **_OPERAND)
    weights = input(Arg.WEIGHTS, "wei", any_like="weights_order", **_OPERAND)
    bias = input(
        Arg.BIAS,
        "bia",
        dims=broadcast("dst"),
        any_like="row_major",
        is_optional=True,
        runtime_dims=True,
        logs_mask=True,
    )
    dst = output(
        Arg.DST,
        "dst",
        any_like="row_major",
        post_ops=ALL_POST_OPS,
        dynamic_scales=True,
        dropout=True,
        stochastic_rounding=True,
        cli="",
        **_TAKES,
    )

    @cached_property
    def rank(self) -> int:
        """Checked before any layout is resolved."""
        names = "src_desc", "weights_desc", "dst_desc"
        src, *others = (as_instance(name, self.given[name], MemoryDesc).dims for name in names)
        if len(src) < 2:
            raise mismatch("src_desc", "at least 2 dims, (..., M, K)", dims_text(src))
        for name, dims in zip(names[1:], others, strict=True):
            if len(dims) != len(src):
                expected = f"rank {len(src)}, as src_desc is {dims_text(src)}"
                raise mismatch(name, expected, f"rank {len(dims)}, {dims_text(dims)}")
        return len(src)

    @property
    def row_major(self) -> MemoryDesc:
        """row-major"""
        return ordered(range(self.rank))

    @property
    def weights_order(self) -> MemoryDesc:
        """row-major, but K innermost for types of up to 8 bits"""
        *batch, k, n = range(self.rank)
        # Tensor cores cannot transpose such types as they load them.
        is_narrow = ITEM_SIZES[self.given["weights_desc"].data_type] <= 1
        return ordered([*batch, n, k] if is_narrow else [*batch, k, n])

    @property
    def batch(self) -> Dims:
        return self.dst.dims[:-2]

    @property
    def m(self) -> int:
        return self.dst.dims[-2]

    @property
    def n(self) -> int:
        return self.dst.dims[-1]

    @property
    def k(self) -> int:
        return self.src.dims[-1]

    def check(self) -> None:
        src, weights = self.src.dims, self.weights.dims
        because = f"as src_desc is {dims_text(src)}"
        if weights[self.rank - 2] != self.k:
            expected = f"dim {self.rank - 2} (K) to be {dims_text([self.k])}, {because}"
            raise mismatch("weights_desc", expected, dims_text(weights))
        for dim, (a, b) in enumerate(zip(src[:-2], weights[:-2], strict=True)):
            if a != b and 1 not in (a, b):
                expected = f"batch dim {dim} to be 1 or {dims_text([a])}, {because}"
                raise mismatch("weights_desc", expected, dims_text(weights))
        if self.dst.dims != (dims := product_dims(src, weights)):
            expected = f"{dims_text(dims)}, {because} and weights_desc {dims_text(weights)}"
            raise mismatch("dst_desc", expected, dims_text(self.dst.dims))
        require_factors(self.kind, src_desc=self.src, weights_desc=self.weights)
        self._check_quantization()

    def _check_quantization(self) -> None:
        reductions = self.attr.precomputed_reductions
        for name, given in (
            ("zero points", self.attr.zero_points),
            ("precomputed reductions", reductions),
        ):
            for arg in given.keys() & {Arg.SRC, Arg.WEIGHTS}:
                if (data_type := self.own_tensors[arg].data_type) not in INTEGERS:
                    raise mismatch(f"{name} of {arg_name(arg)}", "an integer tensor", data_type)
        full = (1 << self.rank) - 1
        if (sums := reductions.get(Arg.SRC)) and (sums.mask != full or {*sums.groups[:-1]} - {1}):
            expected = f"mask {full}, and groups only along K"
            raise mismatch("precomputed reductions of Arg.SRC", expected, sums)

    def runtime_dims_text(self) -> str:
        return f"runtime_dims_masks:{runtime_mask(self.src.dims)}:{runtime_mask(self.weights.dims)}"


class Matmul(Primitive):
    """Multiplies the matrices of Arg.SRC by those of Arg.WEIGHTS, and adds any Arg.BIAS."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """src is (..., M, K), weights (..., K, N) and dst (..., M, N), all of one rank.

        Either operand may broadcast along a batch dim, and the bias along any. A transposed
        operand is a layout. Dims and strides may be RUNTIME_DIM_VAL.
        """

        _op = MatmulOp

        def __init__(
            self,
            engine: Engine,
            src_desc: MemoryDesc,
            weights_desc: MemoryDesc,
            bias_desc: MemoryDesc | None,
            dst_desc: MemoryDesc,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
