"""The `--attr-*` options."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import MAX_INPUTS, Algorithm, Arg, FpmathMode, ScratchpadMode
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.post_ops import PostOp
from dnnl.core.quantization import masked_dims
from dnnl.core.tags import MAX_DIMS
from dnnl.testing import options, tags
from dnnl.testing.errors import expected
from dnnl.testing.options import Option, not_offered, one_of
from dnnl.testing.values import Values, among

# A post-op is complete only once the destination's dims and type are known.
PostOpMaker = Callable[[Dims, str], PostOp]
ValueOf = Callable[[str], Any]  # a case's value of the option of that name

_ALL_DIMS = (1 << MAX_DIMS) - 1
_POLICIES = {
    "common": 0,
    "host_scalar": 0,
    "per_oc": 2,
    "per_ocic": 3,
    "per_dim_01": 3,
    **{f"per_dim_{dim}": 1 << dim for dim in range(4)},
    "per_tensor": _ALL_DIMS,
}
_GROUPED_POLICIES = ("mx", "dynamic_fp")
# Whether each is the library's: given scales, applied after the zero point.
_QUANTIZATION_MODES = {
    **dict.fromkeys(("sazp", "host_scalar"), True),
    **dict.fromkeys(("sbzp", "dynamic_mx", "dynamic_fp"), False),
}
_ARGS = {
    "src": Arg.SRC,
    "src0": Arg.SRC,
    "src1": Arg.SRC_1,
    "wei": Arg.WEIGHTS,
    "dst": Arg.DST,
}
ARG_NAMES: dict[int, str] = {arg: name for name, arg in _ARGS.items()}
_int32 = options.integer(-(2**31), 2**31 - 1)


def _mask(text: str) -> int:
    if text[:1].isdigit():
        return options.integer(0, _ALL_DIMS)(text)
    return _POLICIES[one_of(_POLICIES)(text)]


def _within(mask: int, dims: Dims) -> int:
    return mask & (1 << len(dims)) - 1


def _entries(text: str) -> list[list[str]]:
    """The colon-separated fields of each entry. The plus of `1e+3` separates nothing."""
    return [entry.split(":") for entry in re.split(r"\+(?![0-9.])", text)] if text else []


def _completed(fields: list[str], *defaults: str) -> list[str]:
    """The fields after an entry's name, with defaults for those left out."""
    if len(fields) > len(defaults) + 1:
        raise expected(f"at most {len(defaults)} values after the name", ":".join(fields))
    return [*fields[1:], *defaults[len(fields) - 1 :]]


class _Entry(NamedTuple):
    """The scales or the zero points of one argument."""

    mask: int
    value: float | None  # None leaves the values to the test data
    is_plain: bool  # neither grouped nor of another type than the library's

    def mask_for(self, dims: Dims, what: str) -> int:
        if not self.is_plain:
            raise not_offered(what)
        return _within(self.mask, dims)


def _quantization(
    parse_value: Callable[[str], float], own_type: str, text: str
) -> dict[int, _Entry]:
    found: dict[int, _Entry] = {}
    for fields in _entries(text.lower()):
        if len(fields) < 2:
            raise expected("ARG:POLICY[:VALUE][:TYPE[:GROUPS]]", ":".join(fields))
        name, policy, *rest = fields
        mode = rest.pop() if rest and rest[-1] in _QUANTIZATION_MODES else "sazp"
        if numbered := re.fullmatch("msrc([0-9]+)", name):
            arg = Arg.MULTIPLE_SRC + options.integer(0, MAX_INPUTS - 1)(numbered[1])
        else:
            arg = _ARGS[one_of(_ARGS)(name)]
        value = parse_value(rest.pop(0)) if rest and rest[0] not in options.DATA_TYPES else None
        data_type, groups = _completed([name, *filter(None, rest)], own_type, "1")
        grouped = policy in _GROUPED_POLICIES or set(options.dims(groups)) != {1}
        mask = 0 if policy in _GROUPED_POLICIES else _mask(policy)
        is_plain = (
            options.data_type(data_type) == own_type and not grouped and _QUANTIZATION_MODES[mode]
        )
        found[arg] = _Entry(mask, None if mask else value, is_plain)
    return found


def _sum(scale: float, zero_point: int, read_as: str | None, _: Dims, dst_type: str) -> PostOp:
    if read_as not in (None, dst_type):
        raise not_offered("a sum post-op that reads dst as another type")
    return post_ops.Sum(scale, zero_point)


def _operand(data_type: str, policy: str, tag: str, strides: str) -> Callable[[Dims], MemoryDesc]:
    """Of a binary post-op, given the destination's dims."""
    layout = options.data_type(data_type), tags.tag(tag), options.optional(options.strides)(strides)
    mask = _mask(policy)
    return lambda dims: tags.memory_desc(masked_dims(dims, mask), *layout)


def _refuse(feature: str, *_: object) -> PostOp:
    raise not_offered(feature)


def _post_op(fields: list[str]) -> PostOpMaker:
    eltwise, binary = options.spellings("eltwise"), options.spellings("binary")
    name = fields[0].lower()
    if name == "sum":
        scale, zero_point, data_type = _completed(fields, "1", "0", "")
        read_as = options.optional(options.data_type)(data_type)
        return partial(_sum, options.number(scale), _int32(zero_point), read_as)
    if name == "prelu":
        mask = _mask(*_completed(fields, "common"))
        return lambda dims, _: post_ops.Prelu(_within(mask, dims))
    if binary.get(name) is Algorithm.binary_select:
        # Its two tensors are set apart by a colon, so their own fields are by dots.
        first, second = (each.split(".") for each in _completed(fields, "", "per_tensor"))
        other = _operand(*_completed([name, *first], "", "common", "any", ""))
        condition = _operand("s8", *_completed([name, *second], "", "any", ""))
        return lambda dims, _: post_ops.Binary(binary[name], other(dims), condition(dims))
    if name in binary:
        src1 = _operand(*_completed(fields, "", "common", "any", ""))
        return lambda dims, _: post_ops.Binary(binary[name], src1(dims))
    if name in eltwise:
        alpha, beta, factor = map(options.number, _completed(fields, "0", "0", "1"))
        if factor != 1:
            return partial(_refuse, "a scale on an eltwise post-op")
        return lambda *_: post_ops.Eltwise(eltwise[name], alpha, beta)
    if name == "dw":
        return partial(_refuse, "the dw post-op")
    raise expected("a post-op: sum, prelu, or an eltwise or binary algorithm", fields[0])


def _fpmath(text: str) -> str:
    mode, *applies_to_integers = options.several(str, 2)(text)
    for each in applies_to_integers:
        options.boolean(each)
    return one_of(map(str, FpmathMode))(mode)


def _is_stochastic(text: str) -> bool:
    parse = one_of(("environment", "stochastic"))
    return "stochastic" in [parse(_completed(fields, "", "")[0]) for fields in _entries(text)]


OPTIONS: tuple[Option[Any], ...] = (
    Option("attr-scales", "", partial(_quantization, options.number, "f32")),
    Option("attr-zero-points", "", partial(_quantization, _int32, "s32")),
    Option("attr-post-ops", "", lambda text: tuple(map(_post_op, _entries(text)))),
    Option("attr-scratchpad", "library", one_of(ScratchpadMode)),
    Option("attr-deterministic", "false", options.boolean),
    Option("attr-acc-mode", "strict", one_of(("strict", "relaxed", "any", "f32", "s32", "f16"))),
    Option("attr-fpmath", "strict", _fpmath),
    Option("attr-rounding-mode", "", _is_stochastic),
    Option("attr-dropout", "0", lambda text: options.number(text.partition(":")[0])),
    Option("attr-precomputed-reductions", "", bool),
    Option("attr-oscale", "", bool),
)
_NOT_OFFERED = {
    "attr-dropout": "dropout",
    "attr-rounding-mode": "stochastic rounding",
    "attr-precomputed-reductions": "precomputed reductions",
    "attr-oscale": "the output scales of oneDNN 2; use --attr-scales",
}


def attr_of(value_of: ValueOf, dst_dims: Dims, dst_type: str) -> PrimitiveAttr:
    def masks(name: str, unusual: str) -> dict[int, int]:
        return {arg: each.mask_for(dst_dims, unusual) for arg, each in value_of(name).items()}

    for name, feature in _NOT_OFFERED.items():
        if value_of(name):
            raise not_offered(feature)
    return PrimitiveAttr(
        post_ops=[make(dst_dims, dst_type) for make in value_of("attr-post-ops")],
        scales_masks=masks("attr-scales", "grouped or non-f32 scales"),
        zero_points_masks=masks("attr-zero-points", "grouped or non-s32 zero points"),
        deterministic=value_of("attr-deterministic"),
        scratchpad_mode=value_of("attr-scratchpad"),
        accumulation_mode=value_of("attr-acc-mode"),
        fpmath_mode=value_of("attr-fpmath"),
    )


def constants(value_of: ValueOf) -> dict[int, Values]:
    """The scales and zero points whose values the options give."""
    prefixes = {"attr-scales": Arg.ATTR_SCALES, "attr-zero-points": Arg.ATTR_ZERO_POINTS}
    return {
        prefix | arg: Values(among(each.value))
        for name, prefix in prefixes.items()
        for arg, each in value_of(name).items()
        if each.value is not None
    }
