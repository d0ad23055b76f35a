"""A problem in the fields of oneDNN's verbose template."""

from collections.abc import Collection, Mapping

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.engine import Engine
from dnnl.core.enums import MAX_INPUTS, Arg
from dnnl.core.layout import dims_text
from dnnl.core.memory_desc import MemoryDesc, follows_its_tag, is_any, layout_of
from dnnl.core.problem import Problem

_ARG_LABELS: dict[int, str] = {
    Arg.SRC: "src0",
    Arg.SRC_1: "src1",
    Arg.WEIGHTS: "wei",
    Arg.DST: "dst",
}


def problem_fields(
    problem: Problem, engine: Engine, implementation: str, chosen_layouts: Collection[int]
) -> str:
    """From `engine` to `problem_desc`. `chosen_layouts` are the arguments that were `any`."""
    summary, tensors = problem.summary(), problem.own_tensors()
    shown = {**tensors, **summary.unused}
    descs = (_desc(label, shown.get(arg), arg in chosen_layouts) for label, arg in summary.tensors)
    places = dict.fromkeys(problem.engines(arg, engine)[0].kind for arg in tensors)
    return ",".join(
        [
            "2".join(places),  # "cpu2gpu" for a reorder between them
            problem.kind,
            implementation,
            summary.prop_kind,
            " ".join(descs),
            " ".join(_attributes(problem.attr)),
            summary.auxiliary,
            ":".join(map(dims_text, summary.dims)),
        ]
    )


def _desc(label: str, desc: MemoryDesc | None, was_any: bool) -> str:
    if desc is None:
        return f"{label}:undef::undef:::"
    layout = layout_of(desc)
    properties = "a" * was_any + "p" * (desc.padded_dims != desc.dims) + "0" * bool(desc.offset)
    strides = "" if follows_its_tag(layout) else dims_text(layout.strides)
    return f"{label}:{desc.data_type}:{properties}:blocked:{layout.tag}:{strides}:f0"


def _attributes(attr: PrimitiveAttr) -> list[str]:
    settings = {
        "scratchpad": attr.scratchpad_mode,
        "fpmath": attr.fpmath_mode,
        "acc-mode": attr.accumulation_mode,
        "deterministic": "1" * attr.deterministic,
        "scales": _masks(attr.scales_masks, "f32"),
        "zero-points": _masks(attr.zero_points_masks, "s32"),
        "post-ops": "+".join(map(_post_op, attr.post_ops)),
    }
    defaults = ("", "library", "strict")
    return [f"attr-{name}:{value}" for name, value in settings.items() if value not in defaults]


def _masks(masks: Mapping[int, int], data_type: str) -> str:
    return "+".join(f"{_label(arg)}:{mask}:{data_type}" for arg, mask in masks.items())


def _label(arg: int) -> str:
    if 0 <= arg - Arg.MULTIPLE_SRC < MAX_INPUTS:
        return f"msrc{arg - Arg.MULTIPLE_SRC}"
    return _ARG_LABELS.get(arg, str(arg))


def _post_op(post_op: post_ops.PostOp) -> str:
    match post_op:
        case post_ops.Sum(scale, zero_point):
            return _with_parameters("sum", (f"{scale:g}", "1"), (str(zero_point), "0"))
        case post_ops.Eltwise(algorithm, alpha, beta):
            return _with_parameters(algorithm, (f"{alpha or 0:g}", "0"), (f"{beta or 0:g}", "0"))
        case post_ops.Prelu(mask):
            return _with_parameters("prelu", (str(mask), "0"))
        case post_ops.Binary(algorithm, desc):
            mask = sum(1 << dim for dim, extent in enumerate(desc.dims) if extent != 1)
            # The layout matters only where two dims vary.
            tag = f":{layout_of(desc).tag}" if mask.bit_count() > 1 and not is_any(desc) else ""
            return f"{algorithm}:{desc.data_type}:{mask}{tag}"


def _with_parameters(name: str, *values_and_defaults: tuple[str, str]) -> str:
    """oneDNN leaves out trailing parameters that have their default."""
    pairs = list(values_and_defaults)
    while pairs and pairs[-1][0] == pairs[-1][1]:
        pairs.pop()
    return ":".join([name, *(value for value, _ in pairs)])
