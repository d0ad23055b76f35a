"""What an op's fields say about its driver's options."""

from collections.abc import Callable, Sequence
from typing import Any

from dnnl.core.enums import Algorithm, NormalizationFlags, PropKind
from dnnl.core.fields import Param, TensorField
from dnnl.core.op import Op
from dnnl.core.tags import MAX_DIMS
from dnnl.testing import options, tags
from dnnl.testing.options import Option

# A driver that lacks one of these behaves as with its default.
COMMON_OPTIONS: dict[str, Option[Any]] = {
    "dir": Option("dir", "FWD_D", options.one_of(options.PROP_KINDS)),
    "strides": Option("strides", ":", options.strides_list()),
    "axis": Option("axis", "1", options.integer(-MAX_DIMS, MAX_DIMS - 1)),
    "mb": Option("mb", "0", options.integer()),
    "runtime-dim-mask": Option("runtime-dim-mask", "0", options.integer()),
    "inplace": Option("inplace", "false", options.boolean),
}
_PARSERS: dict[type, Callable[[str], Any]] = {
    int: options.integer(),
    float: options.number,
    NormalizationFlags: options.flags,
}
_SAMPLES = {int: "0,1,2,3,4,8", float: "0.5,2", NormalizationFlags: ",C,H,CH,CH,CM,CHM,GCH,GM"}


def listed_fields(op: type[Op]) -> list[TensorField]:
    return [each for each in op.tensor_fields if each.cli is not None]


def dims_model(field: TensorField) -> str:
    """The tensor that its dims follow."""
    return field.dims.model if field.dims else ""


def strides_order(fields: Sequence[TensorField]) -> list[int]:
    """In `--strides`, a tensor that may be absent comes last."""
    return sorted(range(len(fields)), key=lambda index: fields[index].is_optional)


def parser(name: str, ops: Sequence[type[Op]]) -> Callable[[str], Any]:
    if name in COMMON_OPTIONS:
        return COMMON_OPTIONS[name].parse
    for param in (each for op in ops for each in op.params if each.label == name):
        return options.algorithm(param.family) if param.type is Algorithm else _PARSERS[param.type]
    prefix = name.removesuffix("dt").removesuffix("tag")
    fields = max(([it for it in op.tensor_fields if it.cli == prefix] for op in ops), key=len)
    if not fields:
        raise TypeError(f"--{name} is no field's option, so it needs an entry in `parsers`")
    layout = tags.tag_or_undef if fields[0].default else tags.tag
    entry: Callable[[str], Any] = options.data_type if name.endswith("dt") else layout
    if fields[0].is_variadic:
        return options.several(entry)
    return options.several(entry, len(fields)) if fields[1:] else lambda text: (entry(text),)


def samples(op: type[Op]) -> dict[str, str]:
    """For each option that sets a parameter, a comma list of values to try."""
    family = op.prop_kind.family if isinstance(op.prop_kind, Param) else op.prop_kind
    found = {"dir": ",".join(it for it, kind in options.PROP_KINDS.items() if family in kind)}
    if family is PropKind.backward_weights:
        found["dir"] = "BWD_W,BWD_WB"
    for param in (each for each in op.params if each.label and not each.is_extension):
        names = ",".join(options.algorithms(param.family))
        found[param.label] = names if param.type is Algorithm else _SAMPLES.get(param.type, "")
    return found | {"inplace": "false,true"}
