"""Shuffle: splits an axis into groups, and takes the first of each, then the second, and so on."""

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Arg, PropKind
from dnnl.core.errors import mismatch
from dnnl.core.fields import axis_of, direction, input, output, param, same
from dnnl.core.memory_desc import MemoryDesc, is_any, resolved
from dnnl.core.op import Op
from dnnl.core.values import as_int
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


def _group_size(name: str, value: object, problem: "ShuffleOp") -> int:
    extent = problem.data.dims[problem.axis]
    if (size := as_int(name, value)) < 1 or extent % size:
        raise mismatch(name, f"a divisor of {extent}, the extent of dim {problem.axis}", size)
    return size


class ShuffleOp(Op):
    axis = axis_of("data")
    group_size = param(int, _group_size, "group")
    source: Arg

    @property
    def data(self) -> MemoryDesc:
        """src or diff_src"""
        return self.tensor_fields[0].descs(self)[0]

    @property
    def matrix(self) -> tuple[int, int]:
        """The rows and columns as which the source's axis is transposed. Backward swaps them."""
        groups = self.data.dims[self.axis] // self.group_size
        return (groups, self.group_size) if self.source is Arg.SRC else (self.group_size, groups)


class ShuffleForwardOp(ShuffleOp, kind="shuffle"):
    prop_kind = direction("forward")
    source = Arg.SRC
    src = input(Arg.SRC, "data", is_shape=True, cli="")
    dst = output(Arg.DST, "dst", dims=same("src"), any_like="src", unless_like="src", cli="")


class ShuffleBackwardOp(ShuffleOp, kind="shuffle"):
    prop_kind = PropKind.backward_data
    source = Arg.DIFF_DST
    diff_src = output(
        Arg.DIFF_SRC, "data", dims=same("diff_dst"), any_like="diff_dst", is_shape=True, cli=""
    )
    diff_dst = input(
        Arg.DIFF_DST,
        "diff_dst",
        any_like="given_diff_src",
        dims=same("diff_src"),
        unless_like="diff_src",
        cli="",
    )

    @property
    def given_diff_src(self) -> MemoryDesc:
        """the hint's dst, or else diff_src"""
        desc: MemoryDesc = self.given["diff_src_desc"]
        if is_any(desc):
            expected = "a definite layout, as diff_src_desc has none and there is no hint"
            raise mismatch("diff_dst_desc", expected, "format 'any'")
        return desc


class ShuffleForward(Primitive):
    """Permutes Arg.SRC along an axis into Arg.DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`group_size` is the size of a group, and not their number. It must divide the axis."""

        _op = ShuffleForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            axis: int,
            group_size: int,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class ShuffleBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST, by undoing the permutation."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`axis` and `group_size` are those of the forward pass."""

        _op = ShuffleBackwardOp
        _hint = ShuffleForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            axis: int,
            group_size: int,
            hint_fwd_pd: ShuffleForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            if isinstance(hint_fwd_pd, self._hint) and isinstance(diff_dst_desc, MemoryDesc):
                model = hint_fwd_pd.dst_desc()
                if diff_dst_desc.dims != model.dims:
                    raise mismatch("hint_fwd_pd", f"one of dims {diff_dst_desc.dims}", model.dims)
                diff_dst_desc = resolved(diff_dst_desc, model)
            self._create(locals())
