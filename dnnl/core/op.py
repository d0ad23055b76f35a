"""An op is the one declaration of a primitive. An instance of it is a problem."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Self

import attrs

from dnnl.core import post_ops
from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType, float_arithmetic
from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import mismatch
from dnnl.core.fields import Field, Param, TensorField, broadcast, refuse_runtime_dims
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc, has_runtime_dims, is_any, resolved
from dnnl.core.values import float_bits

ALL_POST_OPS = (post_ops.Sum, post_ops.Eltwise, post_ops.Binary, post_ops.Prelu)
OPS: list[type["Op"]] = []


def masked_dims(dims: Dims, mask: int) -> Dims:
    return tuple(extent if mask >> dim & 1 else 1 for dim, extent in enumerate(dims))


class Op:
    """A valid request, with every `any` resolved. Equal problems give equal results.

    Making one checks `given`, which holds the descriptor's parameters by name.
    """

    kind: ClassVar[str]  # oneDNN's name, which forward and backward share
    params: ClassVar[tuple[Param, ...]]
    tensor_fields: ClassVar[tuple[TensorField, ...]]
    extensions: ClassVar[dict[str, None]]  # their parameters, with the default
    _given_by: ClassVar[dict[str, str]]  # the parameter of each field that has one
    _takes_post_ops: ClassVar[tuple[type, ...]]
    _runtime_fields: ClassVar[tuple[TensorField, ...]]

    prop_kind: str = "undef"

    def __init_subclass__(cls, kind: str = "") -> None:
        """A class without a `kind` only holds what several ops share."""
        members = {name: it for base in cls.__mro__[::-1] for name, it in vars(base).items()}
        fields = [each for each in members.values() if isinstance(each, Field)]
        cls.params = tuple(each for each in fields if isinstance(each, Param))
        cls.tensor_fields = tuple(each for each in fields if isinstance(each, TensorField))
        cls.extensions = {str(each.parameter): None for each in fields if each.is_extension}
        cls._given_by = {each.name: each.parameter for each in fields if each.parameter}
        cls._takes_post_ops = sum((each.post_ops for each in cls.tensor_fields), ())
        cls._runtime_fields = tuple(each for each in cls.tensor_fields if each.runtime_dims)
        if kind:
            cls.kind = kind
            OPS.append(cls)

    def __init__(self, attr: PrimitiveAttr = DEFAULT_ATTR, /, **given: Any) -> None:
        # Resolving a field leaves its normalised form here, for repr and pickle.
        given = self.extensions | given
        self.given = {name: given[name] for name in self._given_by.values()}
        values = [_comparable(getattr(self, name)) for name in self._given_by]
        self.attr = attr
        # Such a problem only stands for those that `specialized` gives at execution.
        self.has_runtime_dims = any(
            has_runtime_dims(desc) for each in self._runtime_fields for desc in each.descs(self)
        )
        self.check()
        if attr.post_ops or attr.scales_masks or attr.zero_points_masks:
            self._check_masks()
            self._resolve_post_ops()
        self._key = type(self), self.attr, *values

    def check(self) -> None:
        """The checks across fields."""

    def specialized(self, attr: PrimitiveAttr, descs: Mapping[int, MemoryDesc]) -> Self:
        """The problem in which these arguments have these descriptors."""
        given = {str(self.own_fields[arg].parameter): desc for arg, desc in descs.items()}
        return type(self)(attr, **self.given | given)

    def shapes_text(self) -> str:
        """A verbose line's last field."""
        shapes = (desc for it in self.tensor_fields if it.is_shape for desc in it.descs(self))
        return ":".join(dims_text(desc.dims) for desc in shapes)

    def runtime_dims_text(self) -> str:
        """Which dims come at execution, as a verbose line's auxiliary field says it."""
        dims = self._runtime_fields[0].descs(self)[0].dims
        mask = sum(1 << dim for dim, extent in enumerate(dims) if extent == RUNTIME_DIM_VAL)
        return f"runtime-dim-mask:{mask}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self._key == other._key

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def own_fields(self) -> Mapping[int, TensorField]:
        """The arguments that do not come from attributes."""
        return {arg: field for arg, field, _ in self._own()}

    @cached_property
    def own_tensors(self) -> Mapping[int, MemoryDesc]:
        return {arg: desc for arg, _, desc in self._own()}

    def _own(self) -> Iterator[tuple[int, TensorField, MemoryDesc]]:
        for field in self.tensor_fields:
            for arg, desc in enumerate(field.descs(self), field.arg) if field.arg else ():
                yield arg, field, desc

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        """The first has the problem's result."""
        return tuple(arg for arg, field in self.own_fields.items() if field.is_output)

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        """In the order of their fields, and then those of the attributes."""
        return tuple(arg for arg in self.tensors if arg not in self.outputs)

    def may_overwrite(self, output: int, source: int) -> bool:
        """Whether an output may be this input itself."""
        field = self.own_fields.get(source)
        return field is not None and field.name in self.own_fields[output].in_place

    @cached_property
    def tensors(self) -> Mapping[int, MemoryDesc]:
        """Every argument, as an engine reads it: with the problem's rank, for broadcasting."""
        tensors = {
            arg: desc.reshape(getattr(self, field.full_dims)) if field.full_dims else desc
            for arg, field, desc in self._own()
        }
        for index, post_op in enumerate(self.attr.post_ops):
            if isinstance(post_op, post_ops.Binary):
                sources = post_ops.sources_of(post_op).items()
                tensors |= {Arg.post_op(index) | arg: desc for arg, desc in sources}
        for arg, dims, data_type in self._masked_tensors():
            tensors[arg] = MemoryDesc(dims, data_type)
        return tensors

    @cached_property
    def arguments(self) -> Mapping[int, MemoryDesc]:
        """Every argument, as the user passes it: those that a mask shapes are flat."""
        masked = self._masked_tensors()
        flat = {arg: MemoryDesc((_count(dims),), data_type) for arg, dims, data_type in masked}
        return {**self.tensors, **self.own_tensors, **flat}

    @cached_property
    def float_arithmetic(self) -> DataType:
        """The narrowest float type that an engine may compute in."""
        tensors = self.tensors.items()
        return float_arithmetic(
            desc.data_type for arg, desc in tensors if not arg & Arg.ATTR_ZERO_POINTS
        )

    def _masked_tensors(self) -> Iterator[tuple[int, Dims, DataType]]:
        own = self.own_tensors
        for arg, mask in self.attr.scales_masks.items():
            yield Arg.ATTR_SCALES | arg, masked_dims(own[arg].dims, mask), DataType.f32
        for arg, mask in self.attr.zero_points_masks.items():
            yield Arg.ATTR_ZERO_POINTS | arg, masked_dims(own[arg].dims, mask), DataType.s32
        for index, post_op in enumerate(self.attr.post_ops):
            if isinstance(post_op, post_ops.Prelu):
                dims = masked_dims(own[Arg.DST].dims, post_op.mask)
                yield Arg.post_op(index) | Arg.WEIGHTS, dims, DataType.f32

    def _check_masks(self) -> None:
        for arg, field, desc in self._own():
            if field.scales == "any" and arg in self.attr.scales_masks:
                _require_fit(f"scales of {arg_name(arg)}", self.attr.scales_masks[arg], desc)
            if field.zero_points == "any" and arg in self.attr.zero_points_masks:
                name = f"zero points of {arg_name(arg)}"
                _require_fit(name, self.attr.zero_points_masks[arg], desc)
                if desc.data_type not in INTEGERS:
                    raise mismatch(name, "an integer tensor", desc.data_type)

    def _resolve_post_ops(self) -> None:
        chain = list(self.attr.post_ops)
        for index, post_op in enumerate(chain):
            if not isinstance(post_op, self._takes_post_ops):
                continue
            dst = self.own_tensors[Arg.DST]
            if isinstance(post_op, post_ops.Prelu):
                _require_fit(f"post_ops[{index}].mask", post_op.mask, dst)
            elif isinstance(post_op, post_ops.Binary):
                sources = post_ops.sources_of(post_op).values()
                for number, desc in enumerate(sources, 1):
                    name = f"post_ops[{index}].src{number}_desc"
                    refuse_runtime_dims(name, desc, "a post-op")
                    broadcast("dst").require(name, desc.dims, dst.dims)
                if any(map(is_any, sources)):
                    descs = (resolved(desc, dst) for desc in sources)
                    chain[index] = post_ops.Binary(post_op.algorithm, *descs)
        if tuple(chain) != self.attr.post_ops:
            self.attr = attrs.evolve(self.attr, post_ops=chain)

    def unsupported_attribute(self) -> str | None:
        """Why no implementation can honour the attributes, if so."""
        for post_op in self.attr.post_ops:
            if not isinstance(post_op, self._takes_post_ops):
                name = type(post_op).__name__.lower()
                return f"unsupported post-ops: {self.kind} takes no {name} post-op"
        for name in ("scales", "zero_points"):
            for arg, mask in getattr(self.attr, f"{name}_masks").items():
                masks = getattr(self.own_fields.get(arg), name, "none")
                if masks == "none" or (masks == "common" and mask):
                    what, takes = name.replace("_", " "), masks.replace("common", "only mask 0")
                    return f"unsupported {what}: {self.kind} takes {takes} for {arg_name(arg)}"
        return None


def _count(dims: Dims) -> int:
    return RUNTIME_DIM_VAL if RUNTIME_DIM_VAL in dims else prod(dims)


def _comparable(value: object) -> object:
    if type(value) is tuple:
        return tuple(map(_comparable, value))
    return float_bits(value) if type(value) is float else value


def _require_fit(name: str, mask: int, desc: MemoryDesc) -> None:
    if mask >> len(desc.dims):
        expected = f"a mask below {1 << len(desc.dims)}, a bit for each of {len(desc.dims)} dims"
        raise mismatch(name, expected, mask)
