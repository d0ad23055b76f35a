"""PReLU: dst = src if src > 0, else src * weights, where the weights may broadcast."""

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Arg, PropKind
from dnnl.core.fields import broadcast, direction, input, output, same
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_INPUTS = "src", "weights", "diff_dst"


class PreluOp(Op):
    src = input(Arg.SRC, "data", is_shape=True, cli="s")
    weights = input(
        Arg.WEIGHTS, "wei", dims=broadcast("src"), any_like="src", is_shape=True, cli="s"
    )


class PreluForwardOp(PreluOp, kind="prelu"):
    prop_kind = direction("forward")
    dst = output(
        Arg.DST,
        "dst",
        dims=same("src"),
        any_like="src",
        in_place=_INPUTS[:2],
        unless_like="src",
        cli="s",
    )


class PreluBackwardOp(PreluOp, kind="prelu"):
    prop_kind = PropKind.backward
    diff_src = output(
        Arg.DIFF_SRC, "diff", dims=same("src"), any_like="diff_dst", in_place=_INPUTS, cli="s"
    )
    diff_weights = output(
        Arg.DIFF_WEIGHTS,
        "diff_wei",
        dims=same("weights"),
        any_like="weights",
        in_place=_INPUTS,
        cli="s",
    )
    diff_dst = input(
        Arg.DIFF_DST, "diff_dst", dims=same("src"), any_like="src", unless_like="diff_src", cli="s"
    )


class PreluForward(Primitive):
    """Computes Arg.DST from Arg.SRC and Arg.WEIGHTS. It may run in place."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The weights have the rank of src, and each of their dims is 1 or src's."""

        _op = PreluForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            src_desc: MemoryDesc,
            weights_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class PreluBackward(Primitive):
    """Computes Arg.DIFF_SRC and Arg.DIFF_WEIGHTS from Arg.SRC, WEIGHTS and DIFF_DST in one pass."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = PreluBackwardOp
        _hint = PreluForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            src_desc: MemoryDesc,
            weights_desc: MemoryDesc,
            diff_src_desc: MemoryDesc,
            diff_weights_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            hint_fwd_pd: PreluForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
