"""A layout some of whose dims or strides are RUNTIME_DIM_VAL, and come from memory at execution."""

from typing import NoReturn

from dnnl.core.errors import InvalidArgumentsError
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims, Layout, dims_text
from dnnl.core.tags import Tag


class RuntimeLayout(Layout):
    """It has no span, so whatever needs its elements' places raises."""

    @classmethod
    def dense(cls, dims: Dims, tag: Tag) -> Layout:
        """A stride is unknown if it steps over an unknown dim."""
        strides = list(Layout.dense(_filled(dims, (1,) * len(dims)), tag).strides)
        innermost = max(map(tag.order.index, _unknown(dims)))
        for dim in tag.order[:innermost]:
            strides[dim] = RUNTIME_DIM_VAL
        return cls(dims, tuple(strides), tag.blocks)

    @classmethod
    def strided(cls, dims: Dims, strides: Dims) -> Layout:
        return cls(dims, strides)

    def filled_from(self, given: Layout) -> Layout:
        """With what is unknown taken from a layout of the same rank, which includes the offset."""
        dims, strides = _filled(self.dims, given.dims), _filled(self.strides, given.strides)
        return Layout(dims, strides, self.blocks, given.offset)

    @property
    def example(self) -> Layout:
        """A known layout with the same tag, in which what is unknown is large."""
        dims = _filled(self.dims, tuple(2 * size for size in self.block_sizes))
        return Layout(dims, _filled(self.strides, (2**63,) * len(dims)), self.blocks)

    @property
    def tag(self) -> Tag:
        return self.example.tag

    @property
    def padded_dims(self) -> Dims:
        pairs = zip(self.dims, self.example.padded_dims, strict=True)
        return tuple(own if own == RUNTIME_DIM_VAL else padded for own, padded in pairs)

    @property
    def identity(self) -> tuple[object, ...]:
        return self.blocks, self.strides

    @property
    def span(self) -> NoReturn:
        self.refuse("size")

    @property
    def levels(self) -> NoReturn:
        self.refuse("layout")

    def refuse(self, what: str) -> NoReturn:
        raise InvalidArgumentsError(
            f"{what}: {dims_text(self.dims)} with strides {dims_text(self.strides)} has run-time"
            " dims or strides (*); make a descriptor with their values"
        )


def _unknown(values: Dims) -> list[int]:
    return [dim for dim, value in enumerate(values) if value == RUNTIME_DIM_VAL]


def _filled(values: Dims, others: Dims) -> Dims:
    pairs = zip(values, others, strict=True)
    return tuple(other if value == RUNTIME_DIM_VAL else value for value, other in pairs)
