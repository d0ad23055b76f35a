"""A problem: a valid request for a primitive, with every `any` resolved."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from math import prod
from typing import ClassVar, NamedTuple

import attrs

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType, float_arithmetic
from dnnl.core.engine import Engine
from dnnl.core.enums import Arg, arg_name
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc

ALL_POST_OPS = (post_ops.Sum, post_ops.Eltwise, post_ops.Binary, post_ops.Prelu)


class Summary(NamedTuple):
    """A problem's own fields of a verbose line."""

    tensors: list[tuple[str, int]]  # label and argument
    dims: list[Dims]
    prop_kind: str = "undef"
    auxiliary: str = ""
    unused: Mapping[int, MemoryDesc] = {}  # no arguments of the problem, yet oneDNN prints them


def src_and_dst_labels(args: Iterable[int]) -> list[tuple[str, int]]:
    """For a primitive of several sources, which oneDNN labels all alike."""
    return [("dst" if arg == Arg.DST else "src", arg) for arg in args]


def masked_dims(dims: Dims, mask: int) -> Dims:
    return tuple(extent if mask >> dim & 1 else 1 for dim, extent in enumerate(dims))


@attrs.frozen(cache_hash=True)
class Problem(ABC):
    """Equal problems give equal results, so a problem is its own cache key."""

    kind: ClassVar[str]
    takes_post_ops: ClassVar[tuple[type, ...]] = ()
    takes_quantization: ClassVar[tuple[int, ...]] = ()  # scales and zero points, with any mask

    attr: PrimitiveAttr

    @abstractmethod
    def own_tensors(self) -> dict[int, MemoryDesc]:
        """The arguments that do not come from attributes."""

    @abstractmethod
    def summary(self) -> Summary: ...

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        return (Arg.DST,)

    def may_overwrite(self, output: int, source: int) -> bool:
        """Whether an output may be this input itself."""
        return False

    def takes_one_scale(self, arg: int) -> bool:
        """Whether an argument may have a scale of mask 0."""
        return False

    def with_full_rank(self, arg: int, desc: MemoryDesc) -> MemoryDesc:
        """One of the problem's own tensors, with a dim of 1 for each that it lacks."""
        return desc

    def engines(self, arg: int, engine: Engine) -> tuple[Engine, ...]:
        """Where an argument may lie, when the primitive runs on `engine`."""
        return (engine,)

    def stream_engines(self, engine: Engine) -> tuple[Engine, ...]:
        """Whose streams the primitive may be given."""
        return (engine,)

    @cached_property
    def tensors(self) -> Mapping[int, MemoryDesc]:
        """Every argument, as an engine reads it: with the problem's rank, for broadcasting."""
        tensors = {arg: self.with_full_rank(arg, desc) for arg, desc in self.own_tensors().items()}
        for index, post_op in enumerate(self.attr.post_ops):
            if isinstance(post_op, post_ops.Binary):
                tensors[Arg.post_op(index) | Arg.SRC_1] = post_op.src1_desc
        for arg, dims, data_type in self._masked_tensors():
            tensors[arg] = MemoryDesc(dims, data_type)
        return tensors

    @cached_property
    def arguments(self) -> Mapping[int, MemoryDesc]:
        """Every argument, as the user passes it: those that a mask shapes are flat."""
        masked = self._masked_tensors()
        flat = {arg: MemoryDesc((prod(dims),), data_type) for arg, dims, data_type in masked}
        return {**self.tensors, **self.own_tensors(), **flat}

    @cached_property
    def float_arithmetic(self) -> DataType:
        """The narrowest float type that an engine may compute in."""
        tensors = self.tensors.items()
        return float_arithmetic(
            desc.data_type for arg, desc in tensors if not arg & Arg.ATTR_ZERO_POINTS
        )

    def _masked_tensors(self) -> Iterator[tuple[int, Dims, DataType]]:
        own = self.own_tensors()
        for arg, mask in self.attr.scales_masks.items():
            yield Arg.ATTR_SCALES | arg, masked_dims(own[arg].dims, mask), DataType.f32
        for arg, mask in self.attr.zero_points_masks.items():
            yield Arg.ATTR_ZERO_POINTS | arg, masked_dims(own[arg].dims, mask), DataType.s32
        for index, post_op in enumerate(self.attr.post_ops):
            if isinstance(post_op, post_ops.Prelu):
                dims = masked_dims(own[Arg.DST].dims, post_op.mask)
                yield Arg.post_op(index) | Arg.WEIGHTS, dims, DataType.f32

    def unsupported_attribute(self) -> str | None:
        """Why no implementation can honour the attributes, if so."""
        for post_op in self.attr.post_ops:
            if not isinstance(post_op, self.takes_post_ops):
                name = type(post_op).__name__.lower()
                return f"unsupported post-ops: {self.kind} takes no {name} post-op"
        for arg, mask in self.attr.scales_masks.items():
            if self.takes_one_scale(arg):
                if mask:
                    return f"unsupported scales: {self.kind} takes only mask 0 for {arg_name(arg)}"
            elif arg not in self.takes_quantization:
                return f"unsupported scales: {self.kind} takes none for {arg_name(arg)}"
        for arg in self.attr.zero_points_masks:
            if arg not in self.takes_quantization:
                return f"unsupported zero points: {self.kind} takes none for {arg_name(arg)}"
        return None
