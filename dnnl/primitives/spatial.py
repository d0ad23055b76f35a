"""What pooling and resampling share: src and dst are (N, C, spatial...), with the same N and C."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from dnnl.core.enums import PropKind
from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc, is_any, resolved
from dnnl.core.op import Op
from dnnl.core.tags import MAX_DIMS
from dnnl.core.values import as_instance, as_tuple
from dnnl.runtime.primitive_desc import PrimitiveDesc

T = TypeVar("T")


class SpatialOp(Op):
    """Backward, src and dst stand for their gradients."""

    @property
    def is_forward(self) -> bool:
        return self.prop_kind is not PropKind.backward_data

    @property
    def src_parameter(self) -> str:
        return "src_desc" if self.is_forward else "diff_src_desc"

    @property
    def dst_parameter(self) -> str:
        return "dst_desc" if self.is_forward else "diff_dst_desc"

    @cached_property
    def src_dims(self) -> Dims:
        name = self.src_parameter
        dims = as_instance(name, self.given[name], MemoryDesc).dims
        if not 3 <= len(dims) <= 5:
            raise mismatch(name, "N, C and 1 to 3 spatial dims", dims_text(dims))
        return dims

    @cached_property
    def dst_dims(self) -> Dims:
        name, src = self.dst_parameter, self.src_dims
        dims = as_instance(name, self.given[name], MemoryDesc).dims
        if len(dims) != len(src) or dims[:2] != src[:2]:
            expected = f"the rank, N and C of {self.src_parameter}, {dims_text(src)}"
            raise mismatch(name, expected, dims_text(dims))
        return dims

    @property
    def spatial_rank(self) -> int:
        return len(self.dst_dims) - 2

    def for_each_spatial_dim(self, name: str, values: Iterable[T]) -> tuple[T, ...]:
        items, dims = as_tuple(name, values, MAX_DIMS), self.src_dims
        if len(items) != len(dims) - 2:
            raise mismatch(name, f"a value for each spatial dim of {dims_text(dims)}", len(items))
        return items

    @property
    def given_diff_src(self) -> MemoryDesc:
        """the hint's dst, or else diff_src"""
        desc: MemoryDesc = self.given["diff_src_desc"]
        if is_any(desc):
            expected = "a definite layout, as diff_src_desc has none and there is no hint"
            raise mismatch("diff_dst_desc", expected, "format 'any'")
        return desc


def like_the_hint(given: Mapping[str, Any], hint: PrimitiveDesc) -> dict[str, MemoryDesc]:
    """diff_dst, with the layout of the hint's dst in place of `any`."""
    diff_dst = as_instance("diff_dst_desc", given["diff_dst_desc"], MemoryDesc)
    if diff_dst.dims != (dims := hint.dst_desc().dims):
        raise mismatch("hint_fwd_pd", f"a dst of {dims_text(diff_dst.dims)}", dims_text(dims))
    return {"diff_dst_desc": resolved(diff_dst, hint.dst_desc())}
