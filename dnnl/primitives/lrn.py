"""Local response normalization: src over a power of the mean square of its neighbours."""

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Algorithm, Arg, PropKind
from dnnl.core.errors import mismatch
from dnnl.core.fields import algorithm_of, direction, extension, input, output, param, same
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import as_float, as_int_between
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


def _number() -> float:
    return param(float, lambda name, value, _: as_float(name, value))


class LrnOp(Op):
    algorithm = algorithm_of("lrn")
    local_size = param(int, lambda name, value, _: as_int_between(name, value, 1, 2**31 - 1))
    alpha = _number()
    beta = _number()
    k = _number()
    # Whether a window of even size has all its elements, as PyTorch's does: one more comes first.
    whole = extension(int, "whole")
    src: MemoryDesc

    @property
    def axes(self) -> Dims:
        """Those that a window runs along."""
        is_across = self.algorithm is Algorithm.lrn_across_channels
        return (1,) if is_across else tuple(range(2, len(self.src.dims)))

    @property
    def sides(self) -> tuple[int, int]:
        """How many elements a window has before its own, and after."""
        after = (self.local_size - 1) // 2
        return self.local_size // 2 if self.whole else after, after

    @property
    def scale(self) -> float:
        """Of a window's sum of squares."""
        count: int = self.local_size ** len(self.axes)
        return self.alpha / count

    def check(self) -> None:
        if not 2 <= len(self.src.dims) <= 5:
            raise mismatch("src_desc", "N, C and up to 3 spatial dims", dims_text(self.src.dims))

    def shapes_text(self) -> str:
        return f"{keyed_text(self.src.dims)}ls{self.local_size}beta{self.beta:g}"


class LrnForwardOp(LrnOp, kind="lrn"):
    prop_kind = direction("forward")
    src = input(Arg.SRC, "data", is_shape=True, cli="")
    dst = output(Arg.DST, "dst", dims=same("src"), any_like="src", unless_like="src", cli="")


class LrnBackwardOp(LrnOp, kind="lrn"):
    prop_kind = PropKind.backward_data
    src = input(Arg.SRC, "data", is_shape=True, cli="")
    diff_src = output(Arg.DIFF_SRC, "diff", dims=same("src"), any_like="src", cli="")
    diff_dst = input(
        Arg.DIFF_DST, "diff_dst", dims=same("src"), any_like="src", unless_like="diff_src", cli=""
    )


class LrnForward(Primitive):
    """Computes Arg.DST from Arg.SRC."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`algorithm` is lrn_across_channels or lrn_within_channel."""

        _op = LrnForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            local_size: int,
            alpha: float,
            beta: float,
            k: float,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class LrnBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.SRC and Arg.DIFF_DST. It needs no workspace."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _op = LrnBackwardOp
        _hint = LrnForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            src_desc: MemoryDesc,
            local_size: int,
            alpha: float,
            beta: float,
            k: float,
            hint_fwd_pd: LrnForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
