"""PReLU: dst = src if src > 0, else src * weights, where the weights may broadcast."""

from functools import cached_property, partial

import attrs

from dnnl.core import primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.engine import Engine
from dnnl.core.enums import Arg, PropKind
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import Problem, Summary
from dnnl.core.values import as_instance
from dnnl.primitives import checks


@attrs.frozen(cache_hash=True)
class PreluForwardProblem(Problem):
    kind = "prelu"

    prop_kind: PropKind
    src: MemoryDesc
    weights: MemoryDesc
    dst: MemoryDesc

    def may_overwrite(self, output: int, source: int) -> bool:
        return True

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {Arg.SRC: self.src, Arg.WEIGHTS: self.weights, Arg.DST: self.dst}

    def summary(self) -> Summary:
        labels: list[tuple[str, int]] = [("data", Arg.SRC), ("wei", Arg.WEIGHTS)]
        if self.dst != self.src:  # which oneDNN does not allow, and so has no label for
            labels.append(("dst", Arg.DST))
        return Summary(labels, [self.src.dims, self.weights.dims], self.prop_kind)


@attrs.frozen(cache_hash=True)
class PreluBackwardProblem(Problem):
    kind = "prelu"

    src: MemoryDesc
    weights: MemoryDesc
    diff_src: MemoryDesc
    diff_weights: MemoryDesc
    diff_dst: MemoryDesc

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        return Arg.DIFF_SRC, Arg.DIFF_WEIGHTS

    def may_overwrite(self, output: int, source: int) -> bool:
        return True

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {
            Arg.SRC: self.src,
            Arg.WEIGHTS: self.weights,
            Arg.DIFF_DST: self.diff_dst,
            Arg.DIFF_SRC: self.diff_src,
            Arg.DIFF_WEIGHTS: self.diff_weights,
        }

    def summary(self) -> Summary:
        labels: list[tuple[str, int]] = [
            ("data", Arg.SRC),
            ("wei", Arg.WEIGHTS),
            ("diff", Arg.DIFF_SRC),
            ("diff_wei", Arg.DIFF_WEIGHTS),
        ]
        if self.diff_dst != self.diff_src:
            labels.append(("diff_dst", Arg.DIFF_DST))
        return Summary(labels, [self.src.dims, self.weights.dims], PropKind.backward)


def _check_forward(
    engine: Engine,
    prop_kind: PropKind | str,
    src: MemoryDesc,
    weights_desc: MemoryDesc,
    dst_desc: MemoryDesc,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    prop_kind = checks.direction(prop_kind, "forward")
    checks.definite("src_desc", src)
    weights = checks.broadcast_dims("weights_desc", weights_desc, "src_desc", src)
    dst = checks.output("dst_desc", checks.same_dims("dst_desc", dst_desc, "src_desc", src))
    return Request(
        engine,
        PreluForwardProblem(attr, prop_kind, src, weights, dst),
        (engine, prop_kind, src, weights_desc, dst_desc),
        checks.any_among({Arg.WEIGHTS: weights_desc, Arg.DST: dst_desc}),
    )


def _check_backward(
    engine: Engine, given: dict[int, MemoryDesc], hint: object, attr: PrimitiveAttr
) -> Request:
    as_instance("engine", engine, Engine)
    checks.hint(hint, PreluForward.PrimitiveDesc)
    src = checks.definite("src_desc", given[Arg.SRC])
    weights = checks.broadcast_dims("weights_desc", given[Arg.WEIGHTS], "src_desc", src)
    diff_src, diff_dst = checks.gradients(given[Arg.DIFF_SRC], given[Arg.DIFF_DST], "src_desc", src)
    diff_weights = checks.same_dims(
        "diff_weights_desc", given[Arg.DIFF_WEIGHTS], "weights_desc", weights
    )
    checks.output("diff_weights_desc", diff_weights)
    problem = PreluBackwardProblem(attr, src, weights, diff_src, diff_weights, diff_dst)
    return Request(engine, problem, (engine, *given.values()), checks.any_among(given))


class PreluForward(Primitive):
    """Computes Arg.DST from Arg.SRC and Arg.WEIGHTS. It may run in place."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The weights have the rank of src, and each of their dims is 1 or src's."""

        _kind = PreluForwardProblem.kind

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
            check = partial(_check_forward, engine, prop_kind, src_desc, weights_desc, dst_desc)
            self._create(check, attr, impl)


class PreluBackward(Primitive):
    """Computes Arg.DIFF_SRC and Arg.DIFF_WEIGHTS from Arg.SRC, WEIGHTS and DIFF_DST in one pass."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _kind = PreluBackwardProblem.kind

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
            given: dict[int, MemoryDesc] = {
                Arg.SRC: src_desc,
                Arg.WEIGHTS: weights_desc,
                Arg.DIFF_SRC: diff_src_desc,
                Arg.DIFF_WEIGHTS: diff_weights_desc,
                Arg.DIFF_DST: diff_dst_desc,
            }
            self._create(partial(_check_backward, engine, given, hint_fwd_pd), attr, impl)
