"""`--reorder`."""

from typing import Any

import numpy as np

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import summand
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options
from dnnl.testing.bounds import Bounds
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.errors import Skipped
from dnnl.testing.logged import LoggedProblem

_flag = options.one_of(("none", "s8s8_comp", "zp_comp"))
_CROSSINGS = {"cpu2gpu": "src_engine", "gpu2cpu": "dst_engine"}  # and which engine is the host
_ROUNDINGS = 6  # two zero points, two scales, and the sum post-op's product and addition


class ReorderCase(Case, ops=(ReorderOp,)):
    usage = (
        "--reorder --sdt=f32 --ddt=f32 --stag=abx --dtag=abx --strides=: --oflag=none"
        " --runtime-dim-mask=0 --cross-engine=none DIMS"
    )
    examples = (
        "--ddt=f8_e4m3 --dtag=ABx4a4b 5x7x3",
        "--cross-engine=cpu2gpu,gpu2cpu --attr-post-ops=sum --dtag=axb 2x3x4",
        "--sdt=s8 --ddt=u8 --attr-scales=src:1+dst:2 --attr-post-ops=sum:0.3"
        " --attr-zero-points=src:4+dst:common:2 --strides=0x3x1:1x6x50 5x7x3",
    )
    common = (
        "--sdt={dt} --ddt={dt} --stag=ba {n}x{m}",
        "--sdt={dt} --ddt=f32 {m}x{n}",
        "--sdt=f32 --ddt={dt} {m}x{n}",
    )
    parsers = {
        "strides": options.strides_list(2),
        "oflag": lambda text: {_flag(each.partition(":")[0]) for each in text.split("+")},
        "cross-engine": options.one_of(("none", *_CROSSINGS)),
    }

    def parameters(self, engine: Engine) -> dict[str, Any]:
        if self["oflag"] != {"none"}:
            raise options.not_offered("compensation flags")
        for arg, (data_type,) in ((Arg.SRC, self["sdt"]), (Arg.DST, self["ddt"])):
            if arg in self["attr-zero-points"] and data_type not in INTEGERS:
                raise Skipped("invalid: zero points on a float tensor")
        on_host = _CROSSINGS.get(self["cross-engine"])
        return {it: Engine("cpu") if it == on_host else engine for it in _CROSSINGS.values()}

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        crossing = {"cross-engine": logged.engine} if logged.engine in _CROSSINGS else {}
        return super().spell_parameters(logged) | crossing


@checkers.of(ReorderOp)
class ReorderChecker(Checker[ReorderOp]):
    @property
    def reference_attr(self) -> PrimitiveAttr:
        return self.problem.attr

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        if self.problem.only_converts or self.problem.is_exact:
            return None
        # The terms may cancel, so the error follows their sizes as well as the result's.
        shift = self.read(Arg.ATTR_ZERO_POINTS | Arg.DST, chunk)
        sizes = np.abs(result - shift) + np.abs(shift)
        for post_op in self.problem.attr.post_ops:
            assert isinstance(post_op, post_ops.Sum)
            scale = np.abs(post_op.scale / self.read(Arg.ATTR_SCALES | Arg.DST, chunk, 1))
            old = summand(post_op, self.inputs[Arg.DST], chunk)
            sizes += scale * (np.abs(old) + abs(post_op.zero_point))
        return self.around(result, _ROUNDINGS * sizes)
