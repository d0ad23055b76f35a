"""What the ops on (N, C, spatial...) share: their dims, and windows along the spatial ones."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

from dnnl.core.enums import PropKind
from dnnl.core.errors import mismatch
from dnnl.core.fields import param
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MAX_BYTES, MemoryDesc, is_any, resolved
from dnnl.core.op import Op
from dnnl.core.tags import MAX_DIMS
from dnnl.core.values import as_instance, as_int_between, as_tuple
from dnnl.runtime.primitive_desc import PrimitiveDesc

T = TypeVar("T")

MAX_REACH = MAX_BYTES >> 4  # leaves an engine room to add a few such numbers


class WindowDim(NamedTuple):
    """Output o takes src's indices `o * stride - padding + k * spacing`, for k below `kernel`."""

    src: int
    dst: int
    kernel: int
    stride: int
    spacing: int
    padding: int
    overhang: int = 0  # how many indices at the very end an average never counts

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.spacing + 1

    @property
    def end(self) -> int:
        """Just past the last window."""
        return (self.dst - 1) * self.stride - self.padding + self.reach

    @property
    def may_be_empty(self) -> bool:
        """Whether a window may lie wholly in the padding."""
        is_outside = max(self.padding, self.end - self.src) >= self.reach or not self.src
        return self.dst > 0 and (is_outside or (self.kernel > 1 and self.spacing > self.src))


def require_windows(
    each: WindowDim, after: int, dim: int, kernel: str, image: Dims, name: str, dims: Dims
) -> None:
    """That the parameter `name`, of `dims`, has an index for each window along a dim of `image`."""
    padded = each.src + each.padding + after
    if padded + each.stride < each.reach or max(padded, each.reach) > MAX_REACH:
        where = f"in dim {dim} of {dims_text(image)}"
        raise mismatch(kernel, f"a reach of at most {padded} {where}, padded", each.reach)
    if each.dst != (size := (padded - each.reach) // each.stride + 1):
        formula = f"({padded} padded - {each.reach} reached) // {each.stride} + 1"
        expected = f"dim {dim} to be {size}, {formula}, for the windows of {dims_text(image)}"
        raise mismatch(name, expected, dims_text(dims))


def each_at_least(low: int) -> Dims:
    """A parameter with a value for each spatial dim."""

    def check(name: str, values: Any, problem: "SpatialOp") -> Dims:
        if values is None and name in ("dilation", "dilates"):
            return (0,) * problem.spatial_rank
        items = problem.for_each_spatial_dim(name, values)
        return tuple(as_int_between(name, each, low, MAX_REACH) for each in items)

    return param(tuple, check)


class SpatialOp(Op):
    """Backward, src and dst stand for their gradients."""

    same_dims: ClassVar[tuple[str, ...]] = ("N", "C")  # in src and dst

    @property
    def is_forward(self) -> bool:
        return self.prop_kind.startswith("forward")

    @property
    def src_parameter(self) -> str:
        return "diff_src_desc" if self.prop_kind is PropKind.backward_data else "src_desc"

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
        *others, last = "rank", *self.same_dims
        if len(dims) != len(src) or dims[: len(others)] != src[: len(others)]:
            expected = (
                f"the {', '.join(others)} and {last} of {self.src_parameter}, {dims_text(src)}"
            )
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
