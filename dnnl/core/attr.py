"""Primitive attributes."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import attrs

from dnnl.core import symbolic
from dnnl.core.enums import (
    MAX_POST_OPS,
    AccumulationMode,
    FpmathMode,
    ScratchpadMode,
    arg_name,
    as_arg,
    as_member,
)
from dnnl.core.errors import mismatch
from dnnl.core.post_ops import PostOp, as_mask
from dnnl.core.values import as_bool, as_tuple, shown


class Masks(Mapping[int, int]):
    """An immutable, hashable mapping from argument to mask."""

    def __init__(self, name: str, masks: Mapping[Any, int] | None) -> None:
        if not isinstance(masks, Mapping | None):
            raise mismatch(name, "a mapping from Arg to mask", shown(masks))
        pairs = ((as_arg(arg), as_mask(name, mask)) for arg, mask in (masks or {}).items())
        self._masks = dict(sorted(pairs))
        if len(self._masks) < len(masks or {}):
            raise mismatch(name, "one mask for each argument", shown(masks))

    def __getitem__(self, arg: int) -> int:
        return self._masks[arg]

    def __iter__(self) -> Iterator[int]:
        return iter(self._masks)

    def __len__(self) -> int:
        return len(self._masks)

    def __hash__(self) -> int:
        return hash(tuple(self._masks.items()))

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{arg_name(arg)}: {mask}" for arg, mask in self.items()) + "}"


@attrs.frozen(init=False, repr=False, getstate_setstate=False)
class PrimitiveAttr:
    """What changes a primitive's behaviour beyond its descriptor. Honoured or refused.

    Bit d of a mask says that the scales or zero points vary along dim d. Their values come at
    execution, flat and row-major, as `Arg.ATTR_SCALES | arg` (f32) and
    `Arg.ATTR_ZERO_POINTS | arg` (s32). `accumulation_mode` and `fpmath_mode` permit less
    precision and never require it.
    """

    post_ops: tuple[PostOp, ...]
    scales_masks: Mapping[int, int]
    zero_points_masks: Mapping[int, int]
    deterministic: bool
    scratchpad_mode: ScratchpadMode
    accumulation_mode: str
    fpmath_mode: str

    def __init__(
        self,
        *,
        post_ops: Iterable[PostOp] = (),
        scales_masks: Mapping[Any, int] | None = None,
        zero_points_masks: Mapping[Any, int] | None = None,
        deterministic: bool = False,
        scratchpad_mode: ScratchpadMode | str = "library",
        accumulation_mode: str = "strict",
        fpmath_mode: str = "strict",
    ) -> None:
        post_ops = as_tuple("post_ops", post_ops, MAX_POST_OPS)
        for index, post_op in enumerate(post_ops):
            if not isinstance(post_op, PostOp):
                expected = "a dnnl.post_ops.Sum, Eltwise, Binary or Prelu"
                raise mismatch(f"post_ops[{index}]", expected, shown(post_op))
        self.__attrs_init__(
            post_ops,
            Masks("scales_masks", scales_masks),
            Masks("zero_points_masks", zero_points_masks),
            as_bool("deterministic", deterministic),
            as_member("scratchpad_mode", scratchpad_mode, ScratchpadMode),
            as_member("accumulation_mode", accumulation_mode, AccumulationMode).name,
            as_member("fpmath_mode", fpmath_mode, FpmathMode).name,
        )

    @cached_property
    def _hash(self) -> int:
        return hash(attrs.astuple(self, recurse=False))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        defaults = attrs.asdict(DEFAULT_ATTR, recurse=False)
        fields = attrs.asdict(self, recurse=False).items()
        changed = (f"{name}={value!r}" for name, value in fields if value != defaults[name])
        return f"PrimitiveAttr({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False).items()
        return {name: dict(value) if isinstance(value, Masks) else value for name, value in fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        PrimitiveAttr.__init__(self, **state)


DEFAULT_ATTR = PrimitiveAttr()


@attrs.frozen(init=False, getstate_setstate=False)
class _AttrWithHostScalars(PrimitiveAttr):
    host_scalars: frozenset[int] = frozenset()

    def __init__(self, *, host_scalars: frozenset[int], **others: Any) -> None:
        PrimitiveAttr.__init__(self, **others)
        object.__setattr__(self, "host_scalars", host_scalars)

    __hash__ = PrimitiveAttr.__hash__  # which is cached


def host_scalars(attr: PrimitiveAttr) -> frozenset[int]:
    """The arguments of one element that lie on the host, and that a kernel is given by value."""
    return attr.host_scalars if isinstance(attr, _AttrWithHostScalars) else frozenset()


@symbolic.lru_cache(256)
def with_host_scalars(attr: PrimitiveAttr, *args: int) -> PrimitiveAttr:
    if not args:
        return attr
    fields = attrs.asdict(attr, recurse=False) | {"host_scalars": host_scalars(attr).union(args)}
    return _AttrWithHostScalars(**fields)


def child_attr(attr: PrimitiveAttr) -> PrimitiveAttr:
    """For a primitive within another, which alone talks to the user about scratchpads."""
    return attrs.evolve(attr, scratchpad_mode="library")
