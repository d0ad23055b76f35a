"""Checks that several primitives share."""

from collections.abc import Iterable, Mapping

import attrs

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import MAX_INPUTS, PropKind, as_member
from dnnl.core.errors import InvalidArgumentsError, mismatch
from dnnl.core.layout import dims_text
from dnnl.core.memory_desc import MemoryDesc, is_any, resolved
from dnnl.core.overlap import overlaps_itself
from dnnl.core.values import as_instance, as_int_between, as_tuple, shown


def direction(prop_kind: PropKind | str, expected: str) -> PropKind:
    """The member named, which must be an `expected` one: "forward" or "backward"."""
    member = as_member("prop_kind", prop_kind, PropKind)
    if not member.startswith(expected):
        choices = " or ".join(each for each in PropKind if each.startswith(expected))
        raise mismatch("prop_kind", choices, member)
    return member


def hint(hint_fwd_pd: object, expected: type) -> None:
    if hint_fwd_pd is not None and not isinstance(hint_fwd_pd, expected):
        raise mismatch("hint_fwd_pd", f"a dnnl.{expected.__qualname__} or None", shown(hint_fwd_pd))


def axis_of(axis: int, desc: MemoryDesc) -> int:
    """The dim that `axis` names, which counts from the end if it is negative."""
    rank = len(desc.dims)
    return as_int_between("axis", axis, -rank, rank - 1) % rank


def definite(name: str, desc: MemoryDesc) -> MemoryDesc:
    """A descriptor that must have a layout."""
    if is_any(as_instance(name, desc, MemoryDesc)):
        raise mismatch(name, "a definite layout", "format 'any'")
    return desc


def inputs(src_descs: Iterable[MemoryDesc]) -> tuple[MemoryDesc, ...]:
    srcs = as_tuple("src_descs", src_descs, MAX_INPUTS)
    if not srcs:
        raise mismatch("src_descs", "at least one input", "none")
    return tuple(definite(f"src_descs[{index}]", src) for index, src in enumerate(srcs))


def same_dims(name: str, desc: MemoryDesc, model_name: str, model: MemoryDesc) -> MemoryDesc:
    """`desc`, which must have the dims of `model`, laid out like it if `any`."""
    if as_instance(name, desc, MemoryDesc).dims != model.dims:
        expected = f"the dims of {model_name}, {dims_text(model.dims)}"
        raise mismatch(name, expected, dims_text(desc.dims))
    return resolved(desc, model)


def broadcast_dims(name: str, desc: MemoryDesc, model_name: str, model: MemoryDesc) -> MemoryDesc:
    """`desc`, each of whose dims must be 1 or that of `model`, laid out like it if `any`."""
    dims = as_instance(name, desc, MemoryDesc).dims
    if len(dims) != len(model.dims):
        expected = f"rank {len(model.dims)}, as {model_name} is {dims_text(model.dims)}"
        raise mismatch(name, expected, f"rank {len(dims)}, {dims_text(dims)}")
    for dim, (extent, whole) in enumerate(zip(dims, model.dims, strict=True)):
        if extent not in (1, whole):
            expected = f"dim {dim} to be 1 or {whole}, as {model_name} is {dims_text(model.dims)}"
            raise mismatch(name, expected, dims_text(dims))
    return resolved(desc, model)


def output(name: str, desc: MemoryDesc) -> MemoryDesc:
    if overlaps_itself(desc):
        raise InvalidArgumentsError(f"{name}: an output must not overlap itself, as {desc} does")
    return desc


def gradients(
    diff_src_desc: MemoryDesc, diff_dst_desc: MemoryDesc, data_name: str, data: MemoryDesc
) -> tuple[MemoryDesc, MemoryDesc]:
    """diff_src and diff_dst, which have the dims of the forward pass's tensor `data`."""
    diff_dst = same_dims("diff_dst_desc", diff_dst_desc, data_name, definite(data_name, data))
    diff_src = same_dims("diff_src_desc", diff_src_desc, data_name, diff_dst)
    return output("diff_src_desc", diff_src), diff_dst


def mask_fits(name: str, mask: int, desc: MemoryDesc) -> None:
    if mask >> len(desc.dims):
        expected = f"a mask below {1 << len(desc.dims)}, a bit for each of {len(desc.dims)} dims"
        raise mismatch(name, expected, mask)


def with_checked_post_ops(attr: PrimitiveAttr, dst: MemoryDesc) -> PrimitiveAttr:
    """`attr`, whose post-ops must fit `dst`, with every `any` among them resolved."""
    chain = list(attr.post_ops)
    for index, post_op in enumerate(chain):
        if isinstance(post_op, post_ops.Prelu):
            mask_fits(f"post_ops[{index}].mask", post_op.mask, dst)
        elif isinstance(post_op, post_ops.Binary):
            name = f"post_ops[{index}].src1_desc"
            src1 = broadcast_dims(name, post_op.src1_desc, "dst_desc", dst)
            if src1 is not post_op.src1_desc:
                chain[index] = post_ops.Binary(post_op.algorithm, src1)
    return attr if tuple(chain) == attr.post_ops else attrs.evolve(attr, post_ops=chain)


def any_among(descs: Mapping[int, MemoryDesc | None]) -> frozenset[int]:
    """The arguments whose layout the caller left to us."""
    return frozenset(arg for arg, desc in descs.items() if desc is None or is_any(desc))
