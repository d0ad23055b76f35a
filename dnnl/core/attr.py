"""Primitive attributes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import attrs

from dnnl.core import symbolic
from dnnl.core.data_type import DataType, as_data_type
from dnnl.core.enums import (
    MAX_POST_OPS,
    AccumulationMode,
    FpmathMode,
    RoundingMode,
    ScratchpadMode,
    arg_name,
    as_arg,
    as_member,
)
from dnnl.core.errors import invalid, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.post_ops import PickledAsCall, PostOp, as_mask
from dnnl.core.quantization import (
    DYNAMIC_SCALES,
    SCALE_TYPES,
    ZERO_POINT_TYPES,
    Quantization,
    is_dynamic,
    is_plain,
)
from dnnl.core.values import as_bool, as_instance, as_tuple, shown

T = TypeVar("T")

# The types that each keyword takes. The first is its default.
QUANTIZATION_TYPES = {
    "scales": SCALE_TYPES,
    "zero_points": ZERO_POINT_TYPES,
    "precomputed_reductions": (DataType.s32,),
}


class ByArg(Mapping[int, T]):
    """An immutable, hashable mapping, in the order of its arguments."""

    def __init__(self, items: Mapping[int, T]) -> None:
        self._items = dict(sorted(items.items()))

    def __getitem__(self, arg: int) -> T:
        return self._items[arg]

    def __iter__(self) -> Iterator[int]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(tuple(self._items.items()))

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{arg_name(arg)}: {it!r}" for arg, it in self.items()) + "}"


def _by_arg(name: str, given: object, what: str, check: Callable[[Any], T]) -> dict[int, T]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise mismatch(name, f"a mapping from Arg to {what}", shown(given))
    items = {as_arg(arg): check(value) for arg, value in given.items()}
    if len(items) < len(given):
        raise mismatch(name, f"one {what} for each argument", shown(given))
    return items


def _quantizations(name: str, given: object, masks: object = None) -> ByArg[Quantization]:
    """From a keyword and its short form. Each then has a type."""
    types, short = QUANTIZATION_TYPES[name], f"{name}_masks"

    def typed(value: Any) -> Quantization:
        if is_dynamic(as_instance(name, value, Quantization)) and name != "scales":
            raise mismatch(name, "the mode static_sazp, as only scales are computed", value.mode)
        default = DYNAMIC_SCALES[value.mode][1] if is_dynamic(value) else types[0]
        if (data_type := value.data_type or default) not in types:
            raise mismatch(name, f"a data type among {', '.join(types)}", data_type)
        return Quantization(value.mask, value.groups, data_type, value.mode)

    full = _by_arg(name, given, "Quantization", typed)
    plain = _by_arg(short, masks, "mask", lambda it: Quantization(as_mask(short, it), (), types[0]))
    for arg in full.keys() & plain.keys():
        raise invalid(name, f": {arg_name(arg)} is in {short} as well")
    return ByArg(full | plain)


def _rounding_modes(given: object) -> ByArg[str]:
    name = "rounding_modes"
    modes = _by_arg(name, given, "mode", lambda it: as_member(name, it, RoundingMode).name)
    return ByArg({arg: it for arg, it in modes.items() if it != RoundingMode.environment})


@attrs.frozen(init=False)
class Dropout(PickledAsCall):
    """Zeroes each result with the probability p, and divides the others by 1 - p.

    p comes as `Arg.ATTR_DROPOUT_PROBABILITY` (f32), with `Arg.ATTR_DROPOUT_SEED` and, if
    `use_offset`, `Arg.ATTR_DROPOUT_OFFSET` (s64). Given a `mask_desc`, the u8 output
    `Arg.ATTR_DROPOUT_MASK` is 1 where a result was kept.
    """

    mask_desc: MemoryDesc | None
    seed_data_type: DataType
    use_offset: bool

    def __init__(
        self,
        mask_desc: MemoryDesc | None = None,
        seed_data_type: Any = "s64",
        use_offset: bool = False,
    ) -> None:
        if mask_desc is not None:
            as_instance("mask_desc", mask_desc, MemoryDesc)
            if mask_desc.data_type not in (DataType.u8, DataType.s8):
                raise mismatch("mask_desc", "the data type u8 or s8", mask_desc.data_type)
        seed_type = as_data_type("seed_data_type", seed_data_type)
        if seed_type not in (DataType.s64, DataType.s32):
            raise mismatch("seed_data_type", "s64 or s32", seed_type)
        self.__attrs_init__(mask_desc, seed_type, as_bool("use_offset", use_offset))


@attrs.frozen(init=False, repr=False, getstate_setstate=False)
class PrimitiveAttr:
    """What changes a primitive's behaviour beyond its descriptor. Honoured or refused.

    `scales`, `zero_points` and `precomputed_reductions` map an argument to a Quantization, and
    the `*_masks` are short for one that has only a mask. The values come at execution, flat and
    row-major, as `Arg.ATTR_SCALES | arg` and so on. `accumulation_mode` and `fpmath_mode` permit
    less precision and never require it.
    """

    post_ops: tuple[PostOp, ...]
    scales: Mapping[int, Quantization]
    zero_points: Mapping[int, Quantization]
    deterministic: bool
    scratchpad_mode: ScratchpadMode
    accumulation_mode: str
    fpmath_mode: str
    fpmath_apply_to_int: bool
    precomputed_reductions: Mapping[int, Quantization]
    rounding_modes: Mapping[int, str]  # only those that are stochastic
    dropout: Dropout | None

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
        fpmath_apply_to_int: bool = False,
        scales: Mapping[Any, Quantization] | None = None,
        zero_points: Mapping[Any, Quantization] | None = None,
        precomputed_reductions: Mapping[Any, Quantization] | None = None,
        rounding_modes: Mapping[Any, str] | None = None,
        dropout: Dropout | None = None,
    ) -> None:
        post_ops = as_tuple("post_ops", post_ops, MAX_POST_OPS)
        for index, post_op in enumerate(post_ops):
            if not isinstance(post_op, PostOp):
                expected = "a dnnl.post_ops.Sum, Eltwise, Binary, Prelu or Depthwise"
                raise mismatch(f"post_ops[{index}]", expected, shown(post_op))
        self.__attrs_init__(
            post_ops,
            _quantizations("scales", scales, scales_masks),
            _quantizations("zero_points", zero_points, zero_points_masks),
            as_bool("deterministic", deterministic),
            as_member("scratchpad_mode", scratchpad_mode, ScratchpadMode),
            as_member("accumulation_mode", accumulation_mode, AccumulationMode).name,
            as_member("fpmath_mode", fpmath_mode, FpmathMode).name,
            as_bool("fpmath_apply_to_int", fpmath_apply_to_int),
            _quantizations("precomputed_reductions", precomputed_reductions),
            _rounding_modes(rounding_modes),
            None if dropout is None else as_instance("dropout", dropout, Dropout),
        )

    @cached_property
    def scales_masks(self) -> Mapping[int, int]:
        """The mask of each of `scales`."""
        return ByArg({arg: each.mask for arg, each in self.scales.items()})

    @cached_property
    def zero_points_masks(self) -> Mapping[int, int]:
        """The mask of each of `zero_points`."""
        return ByArg({arg: each.mask for arg, each in self.zero_points.items()})

    @cached_property
    def _hash(self) -> int:
        return hash(attrs.astuple(self, recurse=False))

    def __hash__(self) -> int:
        return self._hash

    def _keywords(self) -> Iterator[tuple[str, Any]]:
        """The shortest call that makes it."""
        for name, value in attrs.asdict(self, recurse=False).items():
            if value == getattr(DEFAULT_ATTR, name, None):
                continue
            has_short_form = name in ("scales", "zero_points") and all(
                is_plain(each, QUANTIZATION_TYPES[name][0]) for each in value.values()
            )
            name += "_masks" * has_short_form
            yield name, getattr(self, name)

    def __repr__(self) -> str:
        return f"PrimitiveAttr({', '.join(f'{name}={it!r}' for name, it in self._keywords())})"

    def __getstate__(self) -> dict[str, Any]:
        given = {"post_ops": (), **dict(self._keywords())}  # pickle skips a state that is empty
        return {name: dict(it) if isinstance(it, ByArg) else it for name, it in given.items()}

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
