"""NumPy's rules for the type of a result, over the types that we have."""

from collections.abc import Sequence
from math import isinf

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, DataType, float_arithmetic
from dnnl.core.enums import forward_function
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.post_ops import Eltwise, parameters_of
from dnnl.ops.binding import ArrayDesc

COMPARISONS = frozenset({"ge", "gt", "le", "lt", "eq", "ne"})
_PIECEWISE_POLYNOMIAL = frozenset(
    {"relu", "abs", "square", "round", "linear", "clip", "clip_v2", "hardsigmoid", "hardswish"}
)


def keeps_integers(function: Eltwise) -> bool:
    """Whether its value at every integer is one."""
    name = forward_function(function.algorithm)
    is_polynomial = name in _PIECEWISE_POLYNOMIAL or (name == "pow" and (function.beta or 0) >= 0)
    return is_polynomial and all(isinf(it) or it.is_integer() for it in parameters_of(function))


def promoted(arrays: Sequence[ArrayDesc]) -> DataType:
    """NumPy's common type, or the next wider one that we have."""
    numbers = {each.md.data_type for each in arrays if each.is_weak and not each.is_bool}
    given = {each.md.data_type for each in arrays if not each.is_weak and not each.is_bool}
    if not given or (given <= INTEGERS and not numbers <= INTEGERS):
        given |= numbers  # which count only if they are of a higher kind
    return _common(given or {DataType.u8})


def product_type(x: ArrayDesc, w: ArrayDesc) -> DataType:
    """Of a sum of their products."""
    common = promoted([x, w])
    if ITEM_SIZES[x.md.data_type] == ITEM_SIZES[w.md.data_type] == 1:  # a sum would overflow
        return DataType.s32 if common in INTEGERS else DataType.f32
    return common


def with_held_numbers(arrays: Sequence[ArrayDesc], *others: DataType) -> list[ArrayDesc]:
    """`arrays`, each Python number in the type of their arithmetic with tensors of `others`.

    So 0.1 beside f16 keeps f32's digits, and does not slow the kernel down to f64.
    """
    common = promoted(arrays)
    held = MemoryDesc(
        (1,), DataType.s64 if common in INTEGERS else float_arithmetic([common, *others])
    )
    return [each._replace(md=held) if each.is_weak else each for each in arrays]


def _common(given: set[DataType]) -> DataType:
    if len(given) == 1:
        return given.pop()
    if given <= INTEGERS:
        return DataType.s64 if DataType.s64 in given else DataType.s32
    if given & {DataType.f64, DataType.s64, DataType.s32}:
        return DataType.f64
    if DataType.f32 in given or given >= {DataType.f16, DataType.bf16}:
        return DataType.f32
    return DataType.bf16 if DataType.bf16 in given else DataType.f16
