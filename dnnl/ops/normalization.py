"""What the normalizations' binders share: the flags, and how a scale and a shift are passed."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType, as_data_type, float_arithmetic
from dnnl.core.enums import Arg, NormalizationFlags
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.post_ops import Binary
from dnnl.ops.binding import ATTR, ArrayDesc, attr_for
from dnnl.ops.promotion import with_held_numbers
from dnnl.ops.shapes import aligned

AFFINE = {"scale": NormalizationFlags.USE_SCALE, "shift": NormalizationFlags.USE_SHIFT}
_POST_OPS = {"scale": "mul", "shift": "add"}


class Affine(NamedTuple):
    """A scale and a shift, in a descriptor's terms."""

    flags: NormalizationFlags
    data_type: DataType
    attr: PrimitiveAttr = ATTR


def require_epsilon(eps: float) -> None:
    if not eps >= 0:
        raise mismatch("eps", "a number that is not negative", eps)


def forward_affine(
    x: ArrayDesc, given: Sequence[ArrayDesc], axis: int, dst_type: DataType, places: Sequence[int]
) -> Affine:
    """A 1-D one lies along `axis`. The primitive has x's axis i as its dim `places[i]`."""
    own = _as_vectors(given)
    vector = MemoryDesc([x.md.dims[axis]], own.data_type)
    if not any(each.is_weak or each.md != vector for each in given):
        return own._replace(attr=attr_for((Arg[it.name.upper()], it) for it in given))
    # The primitive's own are dense vectors of one type. Post-ops take whatever broadcasts.
    held = with_held_numbers([x, *given], dst_type)[1:]
    mds = {it.name: aligned(it, x, axis if len(it.shape) == 1 else -1) for it in held}
    steps = [Binary(_POST_OPS[name], md.permute_axes(places)) for name, md in mds.items()]
    operands = ((Arg.post_op(index) | Arg.SRC_1, it) for index, it in enumerate(held))
    attr = attr_for(operands, attrs.evolve(ATTR, post_ops=steps))
    return Affine(NormalizationFlags.NONE, own.data_type, attr)


def backward_affine(scale: ArrayDesc | None, shift_type: object) -> Affine:
    """Of the shift, the gradients need only its type: None if there was no shift."""
    own = _as_vectors([scale] if scale else [])
    if shift_type is None:
        return own
    return Affine(own.flags | NormalizationFlags.USE_SHIFT, as_data_type("bias", shift_type))


def _as_vectors(given: Sequence[ArrayDesc]) -> Affine:
    flags = NormalizationFlags(sum(AFFINE[each.name] for each in given))
    return Affine(flags, given[0].md.data_type if given else DataType.f32)


def channels_of(x: ArrayDesc) -> int:
    if len(x.shape) < 2:
        raise mismatch(x.name, "a shape of (N, C, ...)", x.shape)
    return x.shape[1]


def channel_extensions(
    x: ArrayDesc, affine: Affine, stat: ArrayDesc | None = None
) -> dict[str, DataType | None]:
    """The types of the statistics and of the vectors, where they are not oneDNN's f32."""
    stat_type = stat.md.data_type if stat else float_arithmetic([x.md.data_type])
    types = {"stat_data_type": stat_type, "scale_shift_data_type": affine.data_type}
    return {name: None if each is DataType.f32 else each for name, each in types.items()}
