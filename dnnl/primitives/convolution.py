"""Convolution: each element of dst is a weighted sum of a window of src."""

from collections.abc import Iterable
from typing import Any, Self

from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr
from dnnl.core.enums import Algorithm, Arg, PropKind
from dnnl.core.forking import import_lazily
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.post_ops import Depthwise
from dnnl.primitives.convolving import (
    BackwardDataOp,
    BackwardWeightsOp,
    ForwardOp,
    direct,
)
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


class ConvolutionForwardOp(ForwardOp, kind="convolution"):
    x, w, y = Arg.SRC, Arg.WEIGHTS, Arg.DST
    algorithm = direct("convolution")

    def __new__(cls, attr: PrimitiveAttr = DEFAULT_ATTR, /, **_: Any) -> Self:
        """With a depthwise post-op it is a subclass, which has its own implementations."""
        if Depthwise in map(type, attr.post_ops):
            cls = import_lazily("dnnl.primitives.fused_convolution").FusedConvolutionOp
        return super().__new__(cls)


class ConvolutionBackwardDataOp(BackwardDataOp, kind="convolution"):
    x, w, y = Arg.DIFF_SRC, Arg.WEIGHTS, Arg.DIFF_DST
    algorithm = direct("convolution")


class ConvolutionBackwardWeightsOp(BackwardWeightsOp, kind="convolution"):
    x, w, y = Arg.SRC, Arg.DIFF_WEIGHTS, Arg.DIFF_DST
    algorithm = direct("convolution")


class ConvolutionForward(Primitive):
    """Computes Arg.DST from Arg.SRC, Arg.WEIGHTS and any Arg.BIAS, then applies post-ops."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Weights are (OC, IC, K...), or (G, OC/G, IC/G, K...) with groups, and bias is (OC,).

        The sequences have an entry for each spatial dim. A dilation of 0, or None, is dense.
        """

        _op = ConvolutionForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            weights_desc: MemoryDesc,
            bias_desc: MemoryDesc | None,
            dst_desc: MemoryDesc,
            strides: Iterable[int],
            dilates: Iterable[int] | None,
            padding_l: Iterable[int],
            padding_r: Iterable[int],
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class ConvolutionBackwardData(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST and Arg.WEIGHTS."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = ConvolutionBackwardDataOp
        _hint = ConvolutionForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            diff_src_desc: MemoryDesc,
            weights_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            strides: Iterable[int],
            dilates: Iterable[int] | None,
            padding_l: Iterable[int],
            padding_r: Iterable[int],
            hint_fwd_pd: ConvolutionForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class ConvolutionBackwardWeights(Primitive):
    """Computes Arg.DIFF_WEIGHTS, and any Arg.DIFF_BIAS, from Arg.SRC and Arg.DIFF_DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = ConvolutionBackwardWeightsOp
        _hint = ConvolutionForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            diff_weights_desc: MemoryDesc,
            diff_bias_desc: MemoryDesc | None,
            diff_dst_desc: MemoryDesc,
            strides: Iterable[int],
            dilates: Iterable[int] | None,
            padding_l: Iterable[int],
            padding_r: Iterable[int],
            hint_fwd_pd: ConvolutionForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
