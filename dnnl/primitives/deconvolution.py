"""Deconvolution: a convolution with src and dst exchanged, so that src is scattered into dst."""

from collections.abc import Iterable

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Algorithm, Arg, PropKind
from dnnl.core.fields import extension
from dnnl.core.memory_desc import MemoryDesc
from dnnl.primitives.convolving import (
    BackwardDataOp,
    BackwardWeightsOp,
    ConvolutionOp,
    ForwardOp,
    direct,
)
from dnnl.primitives.spatial import MAX_REACH
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


class DeconvolutionOp(ConvolutionOp):
    is_transposed = True
    algorithm = direct("deconvolution")
    # PyTorch's output padding may reach the dilation, and so take padding_r past the stride.
    has_long_tail = extension(bool, "")

    def least_padding_r(self, stride: int) -> int:
        return -MAX_REACH if self.has_long_tail else super().least_padding_r(stride)


class DeconvolutionForwardOp(ForwardOp, DeconvolutionOp, kind="deconvolution"):
    x, w, y = Arg.DST, Arg.WEIGHTS, Arg.SRC


class DeconvolutionBackwardDataOp(BackwardDataOp, DeconvolutionOp, kind="deconvolution"):
    x, w, y = Arg.DIFF_DST, Arg.WEIGHTS, Arg.DIFF_SRC


class DeconvolutionBackwardWeightsOp(BackwardWeightsOp, DeconvolutionOp, kind="deconvolution"):
    x, w, y = Arg.DIFF_DST, Arg.DIFF_WEIGHTS, Arg.SRC


class DeconvolutionForward(Primitive):
    """Scatters Arg.SRC times Arg.WEIGHTS into Arg.DST, adds any Arg.BIAS, and applies post-ops."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Weights are ([G,] OC/G, IC/G, K...), where OC counts dst's channels.

        src has the size that a convolution of dst would give. Lower `padding_r` to pad the output.
        """

        _op = DeconvolutionForwardOp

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


class DeconvolutionBackwardData(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST and Arg.WEIGHTS."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = DeconvolutionBackwardDataOp
        _hint = DeconvolutionForward.PrimitiveDesc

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
            hint_fwd_pd: DeconvolutionForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class DeconvolutionBackwardWeights(Primitive):
    """Computes Arg.DIFF_WEIGHTS, and any Arg.DIFF_BIAS, from Arg.SRC and Arg.DIFF_DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = DeconvolutionBackwardWeightsOp
        _hint = DeconvolutionForward.PrimitiveDesc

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
            hint_fwd_pd: DeconvolutionForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
