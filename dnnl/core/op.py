"""An op is the one declaration of a primitive. An instance of it is a problem."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Self

from dnnl.core import attr_arguments, post_ops
from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr
from dnnl.core.data_type import SMALL_TYPES, DataType, float_arithmetic
from dnnl.core.enums import Arg, arg_name
from dnnl.core.fields import Field, Param, TensorField
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims, dims_text, runtime_mask
from dnnl.core.memory_desc import MemoryDesc, has_runtime_dims
from dnnl.core.values import float_bits

ALL_POST_OPS = (post_ops.Sum, post_ops.Eltwise, post_ops.Binary, post_ops.Prelu)
OPS: list[type["Op"]] = []
# Integers that enter no floating-point arithmetic as they are.
_COUNTS = frozenset(
    {
        Arg.ATTR_DROPOUT_SEED,
        Arg.ATTR_DROPOUT_OFFSET,
        Arg.ATTR_ROUNDING_SEED,
        Arg.ATTR_PRECOMPUTED_REDUCTIONS | Arg.SRC,
    }
)


class Op:
    """A valid request, with every `any` resolved. Equal problems give equal results.

    Making one checks `given`, which holds the descriptor's parameters by name.
    """

    kind: ClassVar[str]  # oneDNN's name, which forward and backward share
    params: ClassVar[tuple[Param, ...]]
    tensor_fields: ClassVar[tuple[TensorField, ...]]
    extensions: ClassVar[dict[str, None]]  # their parameters, with the default
    _given_by: ClassVar[dict[str, str]]  # the parameter of each field that has one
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
        if attr is not DEFAULT_ATTR:
            self.attr = self.checked_attr()
        self._key = type(self), self.attr, *values

    def check(self) -> None:
        """The checks across fields."""

    def checked_attr(self) -> PrimitiveAttr:
        """With every `any` resolved."""
        return attr_arguments.checked(self.attr, self.own_fields, self.own_tensors)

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
        return f"runtime-dim-mask:{runtime_mask(self._runtime_fields[0].descs(self)[0].dims)}"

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
        """The first has the problem's result, and those of the attributes come last."""
        own = (arg for arg, field in self.own_fields.items() if field.is_output)
        return (*own, *attr_arguments.outputs(self.attr))

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        """In the order of their fields, and then those of the attributes."""
        return tuple(arg for arg in self.tensors if arg not in self.outputs)

    def may_overwrite(self, output: int, source: int) -> bool:
        """Whether an output may be this input itself."""
        field, written = self.own_fields.get(source), self.own_fields.get(output)
        return bool(field and written and field.name in written.in_place)

    @cached_property
    def tensors(self) -> Mapping[int, MemoryDesc]:
        """Every argument, as an engine reads it: with the problem's rank, for broadcasting."""
        tensors = {
            arg: desc.reshape(getattr(self, field.full_dims)) if field.full_dims else desc
            for arg, field, desc in self._own()
        }
        flat = {each.arg: MemoryDesc(each.dims, each.data_type) for each in self._flat_tensors}
        return tensors | dict(attr_arguments.described_tensors(self.attr)) | flat

    @cached_property
    def tensor_groups(self) -> Mapping[int, Dims]:
        """For those of `tensors` that are grouped: what to divide an index by, in each dim."""
        return {each.arg: each.groups for each in self._flat_tensors if each.groups}

    @cached_property
    def arguments(self) -> Mapping[int, MemoryDesc]:
        """Every argument, as the user passes it: those that a mask shapes are flat."""
        flat = {it.arg: MemoryDesc((_count(it.dims),), it.data_type) for it in self._flat_tensors}
        return {**self.tensors, **self.own_tensors, **flat}

    @cached_property
    def number_arguments(self) -> frozenset[int]:
        """Those for which the user may pass a Python number."""
        return frozenset(attr_arguments.number_arguments(self.attr))

    @cached_property
    def _flat_tensors(self) -> tuple[attr_arguments.FlatTensor, ...]:
        return tuple(attr_arguments.flat_tensors(self.attr, self.own_tensors))

    @cached_property
    def float_arithmetic(self) -> DataType:
        """The narrowest float type that an engine may compute in."""
        return float_arithmetic(
            desc.data_type
            for arg, desc in self.tensors.items()
            if not (arg & Arg.ATTR_ZERO_POINTS or arg in _COUNTS)
        )

    def unsupported_attribute(self) -> str | None:
        """Why no implementation can honour the attributes or the types, if so."""
        fields, own = self.own_fields, self.own_tensors
        for arg, desc in (*own.items(), *attr_arguments.described_tensors(self.attr)):
            if desc.data_type in SMALL_TYPES and not (arg in fields and fields[arg].small_types):
                takes = f"{self.kind} takes no {desc.data_type} for {arg_name(arg)}"
                return f"unsupported data type: {takes}; reorder it"
        return next(attr_arguments.unsupported(self.attr, self.kind, fields, own), None)


def _count(dims: Dims) -> int:
    return RUNTIME_DIM_VAL if RUNTIME_DIM_VAL in dims else prod(dims)


def _comparable(value: object) -> object:
    if type(value) is tuple:
        return tuple(map(_comparable, value))
    return float_bits(value) if type(value) is float else value
