"""How scales, zero points and precomputed reductions are laid over a tensor."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from dnnl.core.data_type import DataType, as_data_type
from dnnl.core.enums import Arg, QuantizationMode, as_member
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims
from dnnl.core.post_ops import PickledAsCall, as_mask
from dnnl.core.tags import MAX_DIMS
from dnnl.core.values import as_int_between, as_tuple

SCALE_TYPES = tuple(map(DataType, ("f32", "bf16", "f16", "f8_e4m3", "f8_e5m2", "e8m0")))
ZERO_POINT_TYPES = tuple(map(DataType, ("s32", "s8", "u8", "s4", "u4")))
# The groups and the type of the scales that each mode computes.
DYNAMIC_SCALES: dict[str, tuple[Dims, DataType]] = {
    QuantizationMode.dynamic_mx: ((1, 32), DataType.e8m0),
    QuantizationMode.dynamic_fp: ((1, 16), DataType.f8_e4m3),
}
DYNAMIC_SCALE_RANGE = 1 / 8, 448.0  # of dynamic_fp


@attrs.frozen(init=False, repr=False)
class Quantization(PickledAsCall):
    """The scales, zero points or precomputed reductions of one argument.

    Bit d of `mask` says that they vary along dim d. `groups` gives, for the last dims, how many
    neighbours share one; a dim's last group may be short. `data_type` defaults to f32 for scales
    and to s32 otherwise. With the `mode` "dynamic_mx" or "dynamic_fp", scales are an output.
    """

    mask: int
    groups: Dims
    data_type: DataType | None
    mode: str

    def __init__(
        self,
        mask: int,
        groups: Iterable[int] = (),
        data_type: Any = None,
        mode: str = "static_sazp",
    ) -> None:
        sizes = as_tuple("groups", groups, MAX_DIMS)
        self.__attrs_init__(
            as_mask("mask", mask),
            tuple(as_int_between("groups", size, 1, 2**63 - 1) for size in sizes),
            None if data_type is None else as_data_type("data_type", data_type),
            as_member("mode", mode, QuantizationMode).name,
        )

    def __repr__(self) -> str:
        parts = [str(self.mask)]
        parts += [f"groups={self.groups}"] if self.groups else []
        parts += [f"data_type={self.data_type.name!r}"] if self.data_type else []
        parts += [f"mode={self.mode!r}"] if is_dynamic(self) else []
        return f"Quantization({', '.join(parts)})"


def is_dynamic(quantization: Quantization) -> bool:
    return quantization.mode in DYNAMIC_SCALES


def has_dynamic_scales(scales: Mapping[int, Quantization]) -> bool:
    """Only dst's can be."""
    return Arg.DST in scales and is_dynamic(scales[Arg.DST])


def is_plain(quantization: Quantization, default_type: DataType) -> bool:
    """Whether its mask says all."""
    return quantization.data_type is default_type and not (
        quantization.groups or is_dynamic(quantization)
    )


def masked_dims(dims: Dims, mask: int) -> Dims:
    return tuple(extent if mask >> dim & 1 else 1 for dim, extent in enumerate(dims))


def group_sizes(quantization: Quantization, rank: int) -> Dims:
    """One for each dim."""
    return (1,) * (rank - len(quantization.groups)) + quantization.groups


def grouped_dims(quantization: Quantization, dims: Dims) -> Dims:
    """The dims of its values, for a tensor of `dims`."""
    sizes = group_sizes(quantization, len(dims))
    return tuple(
        extent if size == 1 or extent == RUNTIME_DIM_VAL else (extent + size - 1) // size
        for extent, size in zip(masked_dims(dims, quantization.mask), sizes, strict=True)
    )
