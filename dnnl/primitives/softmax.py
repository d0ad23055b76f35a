"""Softmax: exp(src) over its sum along an axis, or the logarithm of that."""

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Algorithm, Arg, PropKind
from dnnl.core.fields import algorithm_of, axis_of, direction, input, output, same
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import ALL_POST_OPS, Op
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


class SoftmaxOp(Op):
    algorithm = algorithm_of("softmax")
    axis = axis_of("dst")
    dst: MemoryDesc

    @property
    def is_log(self) -> bool:
        return self.algorithm is Algorithm.softmax_log


class SoftmaxForwardOp(SoftmaxOp, kind="softmax"):
    prop_kind = direction("forward")
    src = input(Arg.SRC, "src", scales="common", is_shape=True, cli="s")
    dst = output(
        Arg.DST,
        "dst",
        dims=same("src"),
        any_like="src",
        in_place=("src",),
        scales="common",
        post_ops=ALL_POST_OPS,
        dropout=True,
        cli="d",
    )


class SoftmaxBackwardOp(SoftmaxOp, kind="softmax"):
    prop_kind = PropKind.backward_data
    diff_src = output(
        Arg.DIFF_SRC, "src", dims=same("dst"), any_like="diff_dst", in_place=("diff_dst",), cli="s"
    )
    dst = input(Arg.DST, "dst", is_shape=True, cli="d")
    diff_dst = input(Arg.DIFF_DST, "diff_dst", dims=same("dst"), any_like="dst", cli="d")


class SoftmaxForward(Primitive):
    """Computes Arg.DST from Arg.SRC, then applies scales and post-ops. It may run in place."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`algorithm` is softmax_accurate or softmax_log."""

        _op = SoftmaxForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            axis: int,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class SoftmaxBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DST and Arg.DIFF_DST, which it may overwrite."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = SoftmaxBackwardOp
        _hint = SoftmaxForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            axis: int,
            hint_fwd_pd: SoftmaxForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
