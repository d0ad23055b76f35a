"""`--lnorm`."""

from typing import Any

from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, tags
from dnnl.testing.case import Case
from dnnl.testing.checker import checkers
from dnnl.testing.logged import LoggedProblem, joined
from dnnl.testing.normalization import EPSILON, NormBackwardChecker, NormForwardChecker


class NormCase(Case, ops=(NormForwardOp, NormBackwardOp)):
    """A second entry of `--ss_dt` is the type of the gradients of scale and shift."""

    usage = (
        "--lnorm --dir=FWD_D --dt=f32 --tag=abx --strides=: --stat_tag=any --ss_dt=f32 --flags="
        " --inplace=false DIMS"
    )
    examples = (
        "--flags=CH --tag=axb --stat_tag=ba --attr-post-ops=add:f32:per_oc 2x2x7",
        "--dir=BWD_DW --flags=CHM --dt=f16 --inplace=true 3x7",
    )
    common = ("--dir=FWD_I,FWD_D,BWD_DW --dt={dt} --ss_dt={dt} --flags=CH,CM {m}x{n}",)
    parsers = {"stat_tag": tags.tag_or_undef, "ss_dt": options.several(options.data_type, 2)}
    samples = {"stat_tag": "any,undef,xba,aBx4b", "ss_dt": "f32,f32,bf16,f16:f32"}

    def parameters(self, engine: Engine) -> dict[str, Any]:
        stat = tags.optional_desc(self.shapes[0][:-1] or (1,), "f32", self["stat_tag"])
        types = list(map(options.offered_type, self["ss_dt"]))
        given = {"epsilon": EPSILON, "stat_desc": stat, "scale_shift_data_type": types[0]}
        if self.op is NormBackwardOp:
            given["diff_scale_shift_data_type"] = types[-1]
        return super().parameters(engine) | given

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        tensors = {each.label: each for each in logged.tensors()}
        vectors = (tensors.get(f"{it}scale") or tensors.get(f"{it}shift") for it in ("", "diff_"))
        return super().spell_parameters(logged) | {
            "stat_tag": tensors["stats"].tag_entry if "stats" in tensors else "",
            "ss_dt": joined(dict.fromkeys(each.data_type for each in vectors if each)),
        }


checkers[NormForwardOp] = NormForwardChecker
checkers[NormBackwardOp] = NormBackwardChecker
