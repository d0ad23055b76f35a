"""Inner product: dst[n, oc] = bias[oc] + the sum of src[n, ic, ...] * weights[oc, ic, ...]."""

from functools import cached_property
from typing import ClassVar

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Arg, PropKind
from dnnl.core.errors import mismatch
from dnnl.core.fields import descriptor, direction, input, output
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.core.memory_desc import MemoryDesc, is_any, layout_of, ordered
from dnnl.core.op import ALL_POST_OPS, Op
from dnnl.core.values import as_instance
from dnnl.primitives.matmul import require_factors
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_SRC = {"any_like": "src_order", "is_shape": True, "cli": ""}
_WEIGHTS = {"any_like": "weights_order", "cli": ""}
_BIAS = {"any_like": "vector", "is_optional": True, "is_always_logged": True}
_DST = {"any_like": "matrix", "cli": ""}


def rows_like(model: MemoryDesc) -> MemoryDesc:
    """A model for `any`: dim 0 outermost, and each row's elements in the order of `model`'s."""
    layout = layout_of(model)
    order = 0, *(dim for dim in layout.tag.order if dim)
    is_padded = layout.padded_dims[1:] != layout.dims[1:]
    return ordered(order, () if is_padded else tuple(it for it in layout.blocks if it.dim))


class InnerProductOp(Op):
    """Each direction computes one of three tensors from the two others, or from their gradients."""

    roles: ClassVar[tuple[str, str, str]]  # the fields of src, the weights and dst
    bias_role: ClassVar[str] = ""
    factors: ClassVar[tuple[Arg, Arg]]  # what it multiplies
    summed: ClassVar[tuple[slice, slice]]  # the dims of each that the sum runs over

    @cached_property
    def _given(self) -> tuple[MemoryDesc, ...]:
        """src, the weights and dst, whose dims are checked before any layout is resolved."""
        names = [f"{role}_desc" for role in self.roles]
        descs = tuple(as_instance(name, self.given[name], MemoryDesc) for name in names)
        src, weights, dst = (desc.dims for desc in descs)
        if not 2 <= len(src) <= 5:
            raise mismatch(names[0], "2 to 5 dims, (N, IC, spatial...)", dims_text(src))
        because = f"as {names[0]} is {dims_text(src)}"
        if weights[1:] != src[1:]:
            raise mismatch(names[1], f"OCx{dims_text(src[1:])}, {because}", dims_text(weights))
        because += f" and {names[1]} {dims_text(weights)}"
        if dst != (dims := (src[0], weights[0])):
            raise mismatch(names[2], f"{dims_text(dims)}, {because}", dims_text(dst))
        bias = self.given.get(name := f"{self.bias_role}_desc")
        if bias is not None and as_instance(name, bias, MemoryDesc).dims != weights[:1]:
            raise mismatch(name, f"1 dim of {weights[0]}, {because}", dims_text(bias.dims))
        return descs

    def _order_from(self, role: int) -> MemoryDesc:
        if is_any(model := self._given[role]):
            return ordered(range(len(model.dims)))
        return rows_like(getattr(self, self.roles[role]))

    @property
    def src_order(self) -> MemoryDesc:
        """the weights, with N outermost; else row-major"""
        return self._order_from(1)

    @property
    def weights_order(self) -> MemoryDesc:
        """src, with OC outermost; else row-major"""
        return self._order_from(0)

    @property
    def matrix(self) -> MemoryDesc:
        """row-major"""
        return ordered(range(len(self._given[2].dims)))

    @property
    def vector(self) -> MemoryDesc:
        """row-major"""
        return ordered(range(len(self.bias_dims) - 1))

    @property
    def bias_dims(self) -> Dims:
        return 1, self._given[1].dims[0]

    def check(self) -> None:
        given = dict(zip(self.roles, self._given, strict=True))
        names = (self.own_fields[arg].name for arg in self.factors)
        require_factors(self.kind, **{f"{name}_desc": given[name] for name in names})

    def shapes_text(self) -> str:
        src, weights, _ = self._given
        return f"{keyed_text(src.dims)}oc{weights.dims[0]}"


class InnerProductForwardOp(InnerProductOp, kind="inner_product"):
    roles, bias_role = ("src", "weights", "dst"), "bias"
    factors, summed = (Arg.SRC, Arg.WEIGHTS), (slice(1, None), slice(1, None))

    prop_kind = direction("forward")
    src = input(Arg.SRC, "src", scales="common", **_SRC)
    weights = input(Arg.WEIGHTS, "wei", scales="any", **_WEIGHTS)
    bias = input(Arg.BIAS, "bia", full_dims="bias_dims", **_BIAS)
    dst = output(Arg.DST, "dst", scales="common", post_ops=ALL_POST_OPS, **_DST)

    def unsupported_attribute(self) -> str | None:
        if self.attr.scales_masks.get(Arg.WEIGHTS, 0) > 1:
            return f"unsupported scales: {self.kind} takes only masks 0 and 1 for Arg.WEIGHTS"
        return super().unsupported_attribute()


class InnerProductBackwardDataOp(InnerProductOp, kind="inner_product"):
    roles = "diff_src", "weights", "diff_dst"
    factors, summed = (Arg.DIFF_DST, Arg.WEIGHTS), (slice(1, 2), slice(0, 1))
    no_bias = None

    prop_kind = PropKind.backward_data
    diff_src = output(Arg.DIFF_SRC, "src", stochastic_rounding=True, **_SRC)
    weights = input(Arg.WEIGHTS, "wei", **_WEIGHTS)
    bias = descriptor("bia", desc="no_bias", is_always_logged=True)
    diff_dst = input(Arg.DIFF_DST, "dst", **_DST)


class InnerProductBackwardWeightsOp(InnerProductOp, kind="inner_product"):
    roles, bias_role = ("src", "diff_weights", "diff_dst"), "diff_bias"
    factors, summed = (Arg.DIFF_DST, Arg.SRC), (slice(0, 1), slice(0, 1))

    prop_kind = PropKind.backward_weights
    src = input(Arg.SRC, "src", **_SRC)
    diff_weights = output(Arg.DIFF_WEIGHTS, "wei", stochastic_rounding=True, **_WEIGHTS)
    diff_bias = output(Arg.DIFF_BIAS, "bia", full_dims="bias_dims", **_BIAS)
    diff_dst = input(Arg.DIFF_DST, "dst", **_DST)


class InnerProductForward(Primitive):
    """Computes Arg.DST from Arg.SRC, Arg.WEIGHTS and any Arg.BIAS: a fully connected layer."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """src is (N, IC, spatial...), weights (OC, IC, spatial...), bias (OC,) and dst (N, OC)."""

        _op = InnerProductForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            src_desc: MemoryDesc,
            weights_desc: MemoryDesc,
            bias_desc: MemoryDesc | None,
            dst_desc: MemoryDesc,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class InnerProductBackwardData(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST and Arg.WEIGHTS."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = InnerProductBackwardDataOp
        _hint = InnerProductForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            diff_src_desc: MemoryDesc,
            weights_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            hint_fwd_pd: InnerProductForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class InnerProductBackwardWeights(Primitive):
    """Computes Arg.DIFF_WEIGHTS, and any Arg.DIFF_BIAS, from Arg.SRC and Arg.DIFF_DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = InnerProductBackwardWeightsOp
        _hint = InnerProductForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            src_desc: MemoryDesc,
            diff_weights_desc: MemoryDesc,
            diff_bias_desc: MemoryDesc | None,
            diff_dst_desc: MemoryDesc,
            hint_fwd_pd: InnerProductForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
