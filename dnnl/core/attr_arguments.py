"""The arguments that attributes bring, and whether an op's fields take those attributes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import attrs

from dnnl.core import post_ops
from dnnl.core.attr import QUANTIZATION_TYPES, PrimitiveAttr
from dnnl.core.data_type import ITEM_BITS, MANTISSA_BITS, DataType
from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import mismatch
from dnnl.core.fields import (
    TensorField,
    broadcast,
    refuse_runtime_dims,
    require_disjoint,
    same,
)
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc, is_any, resolved
from dnnl.core.quantization import (
    DYNAMIC_SCALES,
    Quantization,
    group_sizes,
    grouped_dims,
    has_dynamic_scales,
    is_dynamic,
    is_plain,
    masked_dims,
)

Descs = Mapping[int, MemoryDesc]
Fields = Mapping[int, TensorField]

_DYNAMIC_TYPES = DataType.f8_e4m3, DataType.f8_e5m2, DataType.f4_e2m1
PREFIXES = {
    "scales": Arg.ATTR_SCALES,
    "zero_points": Arg.ATTR_ZERO_POINTS,
    "precomputed_reductions": Arg.ATTR_PRECOMPUTED_REDUCTIONS,
}


class FlatTensor(NamedTuple):
    """An argument that the user passes flat, and an engine reads with the problem's rank."""

    arg: int
    dims: Dims
    data_type: DataType
    groups: Dims = ()  # what an index into it is divided by, unless that is 1 in every dim


def quantizations(attr: PrimitiveAttr) -> Iterator[tuple[str, int, Quantization]]:
    """Each with its keyword and its argument."""
    for name in PREFIXES:
        for arg, quantization in getattr(attr, name).items():
            yield name, arg, quantization


def quantized_argument(arg: int) -> int:
    """The one that these scales, zero points or reductions belong to."""
    return next(arg ^ prefix for prefix in PREFIXES.values() if arg & prefix)


def flat_tensors(attr: PrimitiveAttr, own: Descs) -> Iterator[FlatTensor]:
    for name, arg, each in quantizations(attr):
        dims = grouped_dims(each, own[arg].dims)
        sizes = zip(dims, group_sizes(each, len(dims)), strict=True)
        groups = tuple(size if size > 1 and extent > 1 else 1 for extent, size in sizes)
        data_type = each.data_type or QUANTIZATION_TYPES[name][0]
        yield FlatTensor(PREFIXES[name] | arg, dims, data_type, groups if max(groups) > 1 else ())
    for index, post_op in enumerate(attr.post_ops):
        if isinstance(post_op, post_ops.Prelu):
            dims = masked_dims(own[Arg.DST].dims, post_op.mask)
            yield FlatTensor(Arg.post_op(index) | Arg.WEIGHTS, dims, DataType.f32)
    if dropout := attr.dropout:
        one = (1,) * len(own[Arg.DST].dims)
        yield FlatTensor(Arg.ATTR_DROPOUT_PROBABILITY, one, DataType.f32)
        yield FlatTensor(Arg.ATTR_DROPOUT_SEED, one, dropout.seed_data_type)
        if dropout.use_offset:
            yield FlatTensor(Arg.ATTR_DROPOUT_OFFSET, one, DataType.s64)
    for arg in list(attr.rounding_modes)[:1]:
        yield FlatTensor(Arg.ATTR_ROUNDING_SEED, (1,) * len(own[arg].dims), DataType.s32)


def number_arguments(attr: PrimitiveAttr) -> Iterator[int]:
    """Those that have one element whatever the dims."""
    for name, arg, each in quantizations(attr):
        if not each.mask:
            yield PREFIXES[name] | arg
    if attr.dropout:
        yield from (Arg.ATTR_DROPOUT_PROBABILITY, Arg.ATTR_DROPOUT_SEED)
        yield from [Arg.ATTR_DROPOUT_OFFSET] * attr.dropout.use_offset
    if attr.rounding_modes:
        yield Arg.ATTR_ROUNDING_SEED


def described_tensors(attr: PrimitiveAttr) -> Iterator[tuple[int, MemoryDesc]]:
    """The arguments whose descriptors the attributes hold."""
    for index, post_op in enumerate(attr.post_ops):
        if isinstance(post_op, post_ops.Binary):
            for arg, desc in post_ops.sources_of(post_op).items():
                yield Arg.post_op(index) | arg, desc
    if attr.dropout and attr.dropout.mask_desc:
        yield Arg.ATTR_DROPOUT_MASK, attr.dropout.mask_desc


def outputs(attr: PrimitiveAttr) -> Iterator[int]:
    yield from (Arg.ATTR_SCALES | arg for arg, each in attr.scales.items() if is_dynamic(each))
    if attr.dropout and attr.dropout.mask_desc:
        yield Arg.ATTR_DROPOUT_MASK


def checked(attr: PrimitiveAttr, fields: Fields, own: Descs) -> PrimitiveAttr:
    """With every `any` resolved. What the fields do not take is left to `unsupported`."""
    for name, arg, each in quantizations(attr):
        if getattr(fields.get(arg), name, "none") in ("any", "grouped"):
            title, rank = f"{name.replace('_', ' ')} of {arg_name(arg)}", len(own[arg].dims)
            _require_fit(title, each.mask, rank)
            if len(each.groups) > rank:
                raise mismatch(title, f"groups for at most {rank} dims", dims_text(each.groups))
    if not (field := fields.get(Arg.DST)):
        return attr
    dst, dropout = own[Arg.DST], attr.dropout
    chain = tuple(
        _checked_post_op(f"post_ops[{index}]", it, dst) if isinstance(it, field.post_ops) else it
        for index, it in enumerate(attr.post_ops)
    )
    if field.dropout and dropout and (mask := dropout.mask_desc):
        name = "dropout.mask_desc"
        for desc in (dst, mask):
            refuse_runtime_dims(name, desc, "dropout with a mask")
        same("dst").require(name, mask.dims, dst.dims)
        dropout = attrs.evolve(dropout, mask_desc=require_disjoint(name, resolved(mask, dst)))
    if (chain, dropout) == (attr.post_ops, attr.dropout):
        return attr
    return attrs.evolve(attr, post_ops=chain, dropout=dropout)


def _checked_post_op(name: str, post_op: post_ops.PostOp, dst: MemoryDesc) -> post_ops.PostOp:
    match post_op:
        case post_ops.Prelu(mask):
            _require_fit(f"{name}.mask", mask, len(dst.dims))
        case post_ops.Sum(data_type=DataType() as read_as):
            if ITEM_BITS[read_as] != ITEM_BITS[dst.data_type]:
                expected = f"a type of the size of dst's, {dst.data_type}"
                raise mismatch(f"{name}.data_type", expected, read_as)
        case post_ops.Binary(algorithm):
            sources = post_ops.sources_of(post_op).values()
            for number, desc in enumerate(sources, 1):
                refuse_runtime_dims(f"{name}.src{number}_desc", desc, "a post-op")
                broadcast("dst").require(f"{name}.src{number}_desc", desc.dims, dst.dims)
            if any(map(is_any, sources)):
                return post_ops.Binary(algorithm, *(resolved(desc, dst) for desc in sources))
    return post_op


def _require_fit(name: str, mask: int, rank: int) -> None:
    if mask >> rank:
        raise mismatch(name, f"a mask below {1 << rank}, a bit for each of {rank} dims", mask)


def unsupported(attr: PrimitiveAttr, kind: str, fields: Fields, own: Descs) -> Iterator[str]:
    """The reasons why an op of these fields cannot honour the attributes."""
    dst = fields.get(Arg.DST)
    for post_op in attr.post_ops:
        if not (dst and isinstance(post_op, (*dst.post_ops, post_ops.FusedEpilogue))):
            yield f"unsupported post-ops: {kind} takes no {type(post_op).__name__.lower()} post-op"
    for name, arg, each in quantizations(attr):
        if takes := _takes_instead(name, each, fields.get(arg), own.get(arg)):
            yield f"unsupported {name.replace('_', ' ')}: {kind} takes {takes} for {arg_name(arg)}"
    if attr.dropout and not (dst and dst.dropout and dst.is_output):
        yield f"unsupported dropout: this {kind} takes none"
    if has_dynamic_scales(attr.scales) and Arg.DST in attr.zero_points:
        yield "unsupported zero points: dynamic scales take none for Arg.DST"
    for arg in attr.rounding_modes:
        if not (arg in fields and fields[arg].stochastic_rounding):
            yield f"unsupported rounding mode: {kind} rounds {arg_name(arg)} only to nearest"
        elif own[arg].data_type not in MANTISSA_BITS:
            types = ", ".join(MANTISSA_BITS)
            yield f"unsupported rounding mode: stochastic rounding is to one of {types}"


def _takes_instead(
    name: str, given: Quantization, field: TensorField | None, desc: MemoryDesc | None
) -> str:
    """Nothing, if the field takes what was given."""
    rule, default_type = getattr(field, name, "none"), QUANTIZATION_TYPES[name][0]
    if not (field and desc) or rule == "none":
        return "none"
    if is_dynamic(given):
        if not field.dynamic_scales:
            return "no dynamic mode"
        if desc.data_type not in _DYNAMIC_TYPES:
            return f"a dynamic mode only with the types {', '.join(_DYNAMIC_TYPES)}"
        groups, data_type = DYNAMIC_SCALES[given.mode]
        wanted = Quantization((1 << len(desc.dims)) - 1, groups, data_type, given.mode)
        return "" if given == wanted else f"that mode only as {wanted}"
    if rule == "common" and given.mask:
        return "only mask 0"
    if rule != "grouped" and not is_plain(given, default_type):
        return f"only {default_type} without groups"
    return ""
