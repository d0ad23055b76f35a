"""Memory descriptors: the dims, element type and layout of a tensor."""

from collections.abc import Iterable
from functools import cached_property
from math import prod
from typing import Any

import attrs

from dnnl.core.data_type import DataType, as_data_type, bytes_of
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError, mismatch
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims, Layout, dims_text, permute
from dnnl.core.runtime_layout import RuntimeLayout
from dnnl.core.tags import MAX_DIMS, Block, Tag, parse_tag
from dnnl.core.values import as_int, as_int_between, as_tuple, shown

MAX_BYTES = 2**63 - 1


@attrs.frozen(init=False, eq=False, repr=False, getstate_setstate=False)
class MemoryDesc:
    """A tensor's dims, element type and layout, without its data.

    `tag` is an abc-form ("acdb", "aBcd16b"), one of oneDNN's names ("nhwc", "OIhw16i16o"), or
    "any" to let a primitive choose. `strides` count elements, and may be gapped, zero or
    negative. With neither, the layout is row-major. A dim or a stride may be RUNTIME_DIM_VAL, for
    a primitive that takes it from the memory at execution.
    """

    dims: Dims
    data_type: DataType
    _layout: Layout | None

    def __init__(
        self,
        dims: Iterable[int],
        data_type: Any,
        tag: str | None = None,
        *,
        strides: Iterable[int] | None = None,
    ) -> None:
        dims = _as_dims(dims, or_runtime=True)
        self._set(dims, as_data_type("data_type", data_type), _as_layout(dims, tag, strides))

    def _set(self, dims: Dims, data_type: DataType, layout: Layout | None) -> None:
        self.__attrs_init__(dims, data_type, layout)
        if type(layout) is RuntimeLayout:
            return
        # An empty dim counts as one step, since the strides of the others must still fit.
        steps = map(max, layout.padded_dims, layout.block_sizes) if layout else filter(None, dims)
        # In this order, a dense tensor and one with gaps pass the same guard of a shape class.
        elements = max(layout.span.stop if layout else 0, prod(steps))
        if (size := bytes_of(elements, data_type)) > MAX_BYTES:
            raise mismatch(f"size of {dims_text(dims)} {data_type}", "under 2^63 bytes", size)

    @property
    def strides(self) -> Dims | None:
        """The distance between neighbours (in a blocked dim: blocks), or None for `any`."""
        return self._layout.strides if self._layout else None

    @property
    def offset(self) -> int:
        """Where element (0, 0, ...) lies in the buffer, in elements."""
        return self._layout.offset if self._layout else 0

    @property
    def padded_dims(self) -> Dims:
        """The dims, rounded up to whole blocks."""
        return self._layout.padded_dims if self._layout else self.dims

    @property
    def inner_blks(self) -> Dims:
        """The size of each block, outermost first."""
        return tuple(block.size for block in self._layout.blocks) if self._layout else ()

    @property
    def inner_idxs(self) -> Dims:
        """The dim of each block, outermost first."""
        return tuple(block.dim for block in self._layout.blocks) if self._layout else ()

    @cached_property
    def size(self) -> int:
        """Bytes from the buffer's start to the end of the last element; 0 for `any`."""
        return bytes_of(self._layout.span.stop, self.data_type) if self._layout else 0

    def reshape(self, dims: Iterable[int]) -> "MemoryDesc":
        """The same memory under other dims: it adds, drops, splits and joins dims."""
        require_known("reshape", self)
        dims = _as_dims(dims)
        if prod(dims) != prod(self.dims):
            expected = f"{prod(self.dims)} elements, as in {dims_text(self.dims)}"
            raise mismatch("reshape", expected, dims_text(dims))
        if self._layout is None:
            return MemoryDesc(dims, self.data_type, "any")
        return describe(self._layout.reshaped(dims), self.data_type)

    def permute_axes(self, permutation: Iterable[int]) -> "MemoryDesc":
        """The same memory with dim i renamed `permutation[i]`: NumPy's transpose, inverted."""
        require_known("permute_axes", self)
        rank = len(self.dims)
        given = _per_dim("permutation", permutation, rank, -rank, rank - 1)
        order = tuple(dim % rank for dim in given)
        if len(set(order)) != rank:
            raise mismatch("permutation", "each axis once", given)
        if self._layout is None:
            return MemoryDesc(permute(self.dims, order), self.data_type, "any")
        return describe(self._layout.permuted(order), self.data_type)

    def submemory_desc(self, dims: Iterable[int], offsets: Iterable[int]) -> "MemoryDesc":
        """The box of `dims` that starts at `offsets`, within the same buffer."""
        require_known("submemory", self)
        dims = _per_dim("dims", dims, len(self.dims), 0, MAX_BYTES)
        offsets = _per_dim("offsets", offsets, len(self.dims), 0, MAX_BYTES)
        for dim, (start, extent, whole) in enumerate(zip(offsets, dims, self.dims, strict=True)):
            if start + extent > whole:
                given = f"[{start}, {start + extent})"
                raise mismatch(f"submemory dim {dim}", f"a range within [0, {whole})", given)
        if self._layout is None:
            raise UnimplementedError("submemory: format 'any' has no layout to take a part of")
        return describe(self._layout.part(dims, offsets), self.data_type)

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        return self.dims, self.data_type, self._layout.identity if self._layout else None

    @cached_property
    def _hash(self) -> int:
        return hash(self._identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MemoryDesc):
            return NotImplemented
        return self is other or self._identity == other._identity

    def __repr__(self) -> str:
        layout = self._layout
        parts = [str(self.dims), repr(self.data_type.name)]
        if layout is None:
            parts.append("'any'")
        elif not has_runtime_dims(self) and follows_its_tag(layout):
            parts.append(repr(str(layout.tag)))
        else:
            parts += [repr(str(layout.tag))] if layout.blocks else []
            parts.append(f"strides={layout.strides}")
        parts += [f"offset={self.offset}"] if self.offset else []
        return f"MemoryDesc({', '.join(parts)})".replace(str(RUNTIME_DIM_VAL), "RUNTIME_DIM_VAL")

    def __getstate__(self) -> dict[str, Any]:
        names = ("dims", "strides", "inner_idxs", "inner_blks", "offset")
        return {name: getattr(self, name) for name in names} | {"data_type": self.data_type.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        dims, strides = state["dims"], state["strides"]
        blocks = tuple(map(Block, state["inner_idxs"], state["inner_blks"]))
        layout = strides and _layout_class(*dims, *strides)(dims, strides, blocks, state["offset"])
        self._set(dims, DataType(state["data_type"]), layout)


def describe(layout: Layout, data_type: DataType) -> MemoryDesc:
    desc = MemoryDesc.__new__(MemoryDesc)
    desc._set(layout.dims, data_type, layout)
    return desc


def is_any(desc: MemoryDesc) -> bool:
    return desc._layout is None


def has_runtime_dims(desc: MemoryDesc) -> bool:
    """Or strides."""
    return type(desc._layout) is RuntimeLayout


def require_known(what: str, desc: MemoryDesc) -> None:
    if isinstance(desc._layout, RuntimeLayout):
        desc._layout.refuse(what)


def fits(desc: MemoryDesc, declared: MemoryDesc) -> bool:
    """Whether it is `declared`, with values for that one's run-time dims and strides."""
    if not isinstance(layout := declared._layout, RuntimeLayout):
        return desc == declared
    if (len(desc.dims), desc.data_type) != (len(declared.dims), declared.data_type):
        return False
    filled = layout.filled_from(layout_of(desc))
    return (filled.dims, filled.identity) == (desc.dims, layout_of(desc).identity)


def layout_of(desc: MemoryDesc) -> Layout:
    """The layout of a descriptor that is known not to be `any`."""
    assert desc._layout is not None
    return desc._layout


def follows_its_tag(layout: Layout) -> bool:
    """Whether the tag alone, without strides, spells this layout."""
    return layout.levels == Layout.dense(layout.dims, layout.tag).levels


def dense_like(
    model: MemoryDesc, dims: Dims | None = None, data_type: DataType | None = None
) -> MemoryDesc:
    """A dense descriptor with the axis order and the blocks of `model`."""
    layout = Layout.dense(dims or model.dims, layout_of(model).tag)
    return describe(layout, data_type or model.data_type)


def unblocked_like(model: MemoryDesc, dims: Dims, data_type: DataType) -> MemoryDesc:
    """A dense descriptor with the axis order of `model`, and no blocks."""
    return describe(Layout.dense(dims, Tag(layout_of(model).tag.order)), data_type)


def ordered(order: Iterable[int], blocks: tuple[Block, ...] = ()) -> MemoryDesc:
    """A model for `any`, whose dims lie in this order, outermost first."""
    tag = Tag(tuple(order), blocks)
    # Two steps along each dim, so that the strides tell the order.
    sizes = Layout.dense((1,) * len(tag.order), tag).block_sizes
    return describe(Layout.dense(tuple(2 * size for size in sizes), tag), DataType.u8)


def resolved(desc: MemoryDesc, model: MemoryDesc) -> MemoryDesc:
    """`desc`, laid out like `model` if its format is `any`."""
    return dense_like(model, desc.dims, desc.data_type) if is_any(desc) else desc


def _per_dim(
    name: str, values: Iterable[int], rank: int, low: int, high: int, or_runtime: bool = False
) -> Dims:
    items = as_tuple(name, values, MAX_DIMS)
    if len(items) != rank:
        raise mismatch(name, f"one value for each of {rank} dims", len(items))
    return tuple(
        RUNTIME_DIM_VAL
        if or_runtime and as_int(name, item) == RUNTIME_DIM_VAL
        else as_int_between(name, item, low, high)
        for item in items
    )


def _as_dims(values: Iterable[int], or_runtime: bool = False) -> Dims:
    items = as_tuple("dims", values, MAX_DIMS)
    if not items:
        raise mismatch("dims", f"1 to {MAX_DIMS} dims", "none; a scalar has dims (1,)")
    return _per_dim("dims", items, len(items), 0, MAX_BYTES, or_runtime)


def _layout_class(*dims_and_strides: int) -> type[Layout]:
    return RuntimeLayout if RUNTIME_DIM_VAL in dims_and_strides else Layout


def _as_layout(dims: Dims, tag: str | None, strides: Iterable[int] | None) -> Layout | None:
    if strides is not None:
        if tag is not None:
            raise InvalidArgumentsError("give a tag or strides, not both", argument="strides")
        steps = _per_dim("strides", strides, len(dims), -MAX_BYTES, MAX_BYTES, or_runtime=True)
        return _layout_class(*dims, *steps).strided(dims, steps)
    if tag is None:
        return _layout_class(*dims).dense(dims, Tag(tuple(range(len(dims)))))
    if not isinstance(tag, str):
        raise mismatch("tag", "a string (strides go in strides=)", shown(tag))
    if tag.lower() == "any":
        if RUNTIME_DIM_VAL in dims:
            raise mismatch("tag", "a definite layout, as there are run-time dims", "'any'")
        return None
    parsed = parse_tag(tag)
    if len(parsed.order) != len(dims):
        given = f"{tag!r}, which has {len(parsed.order)}"
        raise mismatch("tag", f"{len(dims)} dims, as in {dims_text(dims)}", given)
    return _layout_class(*dims).dense(dims, parsed)
