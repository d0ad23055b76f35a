"""A problem in the fields of oneDNN's verbose template."""

from collections.abc import Iterator

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr, host_scalars
from dnnl.core.attr_arguments import PREFIXES
from dnnl.core.enums import FLAG_LETTERS, MAX_INPUTS, Arg, NormalizationFlags
from dnnl.core.instruction import program_text
from dnnl.core.layout import RUNTIME_DIM_VAL, Layout, dims_text
from dnnl.core.memory_desc import MemoryDesc, follows_its_tag, is_any, layout_of
from dnnl.core.op import Op
from dnnl.core.quantization import Quantization, is_dynamic
from dnnl.core.runtime_layout import RuntimeLayout

_ARG_LABELS: dict[int, str] = {
    Arg.SRC: "src0",
    Arg.SRC_1: "src1",
    Arg.WEIGHTS: "wei",
    Arg.DST: "dst",
    Arg.DIFF_SRC: "diff_src",
    Arg.DIFF_WEIGHTS: "diff_wei",
    Arg.ATTR_POST_OP_DW | Arg.WEIGHTS: "attr_post_op_dw_wei",
    Arg.ATTR_POST_OP_DW | Arg.DST: "attr_post_op_dw_dst",
}


def problem_fields(problem: Op, attr: PrimitiveAttr, declared: Op) -> str:
    """From `prop_kind` to `problem_desc`.

    `attr` is as it was given, with any `any`. So is `declared`, with any run-time dims.
    """
    runtime_dims = [declared.runtime_dims_text()] if declared.has_runtime_dims else []
    values = ((it, getattr(problem, it.name)) for it in problem.params if it.label)
    params = (
        f"{it.label}:{_text(value)}"
        for it, value in values
        if value or not (it.is_extension or it.type is str)
    )
    return ",".join(
        [
            problem.prop_kind,
            " ".join(_descs(problem)),
            " ".join(_attributes(attr)),
            " ".join([*params, *runtime_dims]),
            problem.shapes_text(),
        ]
    )


def _text(value: object) -> str:
    if isinstance(value, NormalizationFlags):
        return "".join(letter for letter, flag in FLAG_LETTERS.items() if flag in value)
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return f"{value or 0:g}" if isinstance(value, float | None) else str(value)


def _descs(problem: Op) -> Iterator[str]:
    for field in (each for each in problem.tensor_fields if each.label):
        if not (descs := field.descs(problem)) and field.is_always_logged:
            yield f"{field.label}:undef::undef:::"
        for desc in descs:
            if not field.unless_like or desc != getattr(problem, field.unless_like):
                mask = f"_mask{_mask(desc)}" * field.logs_mask
                shown = desc.permute_axes((0, 1, 3, 2)) if field.logs_transposed else desc
                yield _desc(field.label, shown, field.was_any(problem)) + mask


def _desc(label: str, desc: MemoryDesc, was_any: bool) -> str:
    layout = layout_of(desc)
    properties = "a" * was_any + "p" * (desc.padded_dims != desc.dims) + "0" * bool(desc.offset)
    if RUNTIME_DIM_VAL in layout.strides:
        return f"{label}:{desc.data_type}:{properties}:blocked:*::f0"
    layout = layout.example if isinstance(layout, RuntimeLayout) else layout
    return f"{label}:{desc.data_type}:{properties}:blocked:{layout.tag}:{_strides(layout)}:f0"


def _strides(layout: Layout) -> str:
    return "" if follows_its_tag(layout) else dims_text(layout.strides)


def _attributes(attr: PrimitiveAttr) -> list[str]:
    settings = {
        "scratchpad": attr.scratchpad_mode,
        "fpmath": attr.fpmath_mode + ":true" * attr.fpmath_apply_to_int,
        "acc-mode": attr.accumulation_mode,
        "rounding-mode": "+".join(f"{_label(arg)}:{it}" for arg, it in attr.rounding_modes.items()),
        "deterministic": "1" * attr.deterministic,
        "scales": _quantizations(attr, "scales"),
        "zero-points": _quantizations(attr, "zero_points"),
        "precomputed-reductions": _quantizations(attr, "precomputed_reductions"),
        "post-ops": "+".join(map(_post_op, attr.post_ops)),
        "dropout": _dropout(attr),
    }
    defaults = ("", "library", "strict")
    return [f"attr-{name}:{value}" for name, value in settings.items() if value not in defaults]


def _quantizations(attr: PrimitiveAttr, name: str) -> str:
    def text(arg: int, it: Quantization) -> str:
        place = "host_scalar" * (PREFIXES[name] | arg in host_scalars(attr))
        optional = dims_text(it.groups), place, it.mode * is_dynamic(it)
        return ":".join([f"{_label(arg)}:{it.mask}:{it.data_type}", *filter(None, optional)])

    return "+".join(text(*each) for each in getattr(attr, name).items())


def _dropout(attr: PrimitiveAttr) -> str:
    if not (dropout := attr.dropout):
        return ""
    mask, is_on_host = dropout.mask_desc, Arg.ATTR_DROPOUT_SEED in host_scalars(attr)
    tag = "undef" if mask is None else "any" if is_any(mask) else layout_of(mask).tag
    return f"{tag}:{dropout.seed_data_type}:{dropout.use_offset:d}:{is_on_host:d}"


def _label(arg: int) -> str:
    if 0 <= arg - Arg.MULTIPLE_SRC < MAX_INPUTS:
        return f"msrc{arg - Arg.MULTIPLE_SRC}"
    return _ARG_LABELS.get(arg, str(arg))


def _post_op(post_op: post_ops.PostOp) -> str:
    match post_op:
        case post_ops.Sum(scale, zero_point, data_type):
            parameters = (f"{scale:g}", "1"), (str(zero_point), "0"), (data_type or "", "")
            return _with_parameters("sum", *parameters)
        case post_ops.Eltwise(algorithm, alpha, beta):
            return _with_parameters(algorithm, (f"{alpha or 0:g}", "0"), (f"{beta or 0:g}", "0"))
        case post_ops.FusedEpilogue(program):
            return f"fused:{program_text(program)}"
        case post_ops.Prelu(mask):
            return f"prelu:{mask}"
        case post_ops.Depthwise(weights_type, _, dst_type, kernel, stride, padding):
            is_usual = dst_type == "f32" and weights_type != "s8"
            return f"dw:k{kernel}s{stride}p{padding}" + f":{dst_type}" * (not is_usual)
        case post_ops.Binary(algorithm, desc):
            operands = map(_operand, post_ops.sources_of(post_op).values())
            return ":".join([algorithm, desc.data_type, *operands])


def _mask(desc: MemoryDesc) -> int:
    return sum(1 << dim for dim, extent in enumerate(desc.dims) if extent != 1)


def _operand(desc: MemoryDesc) -> str:
    mask = _mask(desc)
    if is_any(desc):
        return f"{mask}:any"
    if mask.bit_count() < 2:  # oneDNN then leaves the layout out
        return str(mask)
    return f"{mask}:{layout_of(desc).tag}:{_strides(layout_of(desc))}".removesuffix(":")


def _with_parameters(name: str, *values_and_defaults: tuple[str, str]) -> str:
    """oneDNN leaves out trailing parameters that have their default."""
    pairs = list(values_and_defaults)
    while pairs and pairs[-1][0] == pairs[-1][1]:
        pairs.pop()
    return ":".join([name, *(value for value, _ in pairs)])
