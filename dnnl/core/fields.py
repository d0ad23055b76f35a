"""The fields that an op is declared with.

Fields name each other, and properties of the op, by strings. Each is resolved when it is first
read, so they can be declared in the order of oneDNN's verbose line, whatever they depend on.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast

import attrs

from dnnl.core.enums import MAX_INPUTS, Algorithm, Arg, PropKind, as_member
from dnnl.core.errors import UnimplementedError, invalid, mismatch
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc, has_runtime_dims, is_any, resolved
from dnnl.core.overlap import overlaps_itself
from dnnl.core.values import as_instance, as_int_between, as_tuple

T = TypeVar("T")
# The masks of scales or zero points. "grouped" is any, with groups and in any of their types.
MaskRule = Literal["none", "common", "any", "grouped"]


class Condition(NamedTuple):
    text: str  # for the manual
    holds: Callable[[Any], bool]  # takes the problem


class DimsRule(NamedTuple):
    model: str
    may_broadcast: bool
    title: str = ""  # of the model in messages, if it is no parameter

    def require(self, name: str, dims: Dims, model: Dims) -> None:
        if dims == model:
            return
        title, whole = self.title or f"{self.model}_desc", dims_text(model)
        if not self.may_broadcast:
            raise mismatch(name, f"the dims of {title}, {whole}", dims_text(dims))
        if len(dims) != len(model):
            expected = f"rank {len(model)}, as {title} is {whole}"
            raise mismatch(name, expected, f"rank {len(dims)}, {dims_text(dims)}")
        for dim, (extent, full) in enumerate(zip(dims, model, strict=True)):
            if extent not in (1, full) and full != RUNTIME_DIM_VAL:  # which execution checks
                expected = f"dim {dim} to be 1 or {full}, as {title} is {whole}"
                raise mismatch(name, expected, dims_text(dims))


def same(model: str, title: str = "") -> DimsRule:
    return DimsRule(model, False, title)


def broadcast(model: str, title: str = "") -> DimsRule:
    """Each dim is the model's, or 1."""
    return DimsRule(model, True, title)


@attrs.define(eq=False)
class Field:
    label: str  # in verbose lines; for a Param, also the name of benchdnn's option
    name: str = attrs.field(init=False)
    # Beyond the public signature, and None unless `PrimitiveDesc._extended` gives it.
    is_extension: bool = attrs.field(default=False, kw_only=True)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, problem: Any, owner: type) -> Any:
        if problem is None:
            return self
        value = problem.__dict__[self.name] = self.resolve(problem)
        return value

    @property
    def parameter(self) -> str | None:
        """The descriptor's parameter that gives the field."""
        return self.name

    def resolve(self, problem: Any) -> Any:
        raise NotImplementedError


@attrs.define(eq=False)
class Param(Field):
    type: type
    check: Callable[[str, Any, Any], Any]  # takes the name, what was given and the problem
    family: str = ""  # the prefix of an enum's members that it takes

    def resolve(self, problem: Any) -> Any:
        value = problem.given[self.name] = self.check(self.name, problem.given[self.name], problem)
        return value


def param(kind: type, check: Callable[[str, Any, Any], T], label: str = "") -> T:
    return cast(T, Param(label, kind, check))


def extension(kind: type[T], label: str) -> T | None:
    """A convention of PyTorch's that oneDNN lacks. Only our code gives one, so it is trusted."""
    return cast(T, Param(label, kind, lambda name, value, problem: value, is_extension=True))


def direction(family: str) -> PropKind:
    """`family` is "forward" or "backward". An op of its own computes backward_weights."""
    choices = [it for it in PropKind if it.startswith(family) and not it.endswith("weights")]

    def check(name: str, value: object, _: object) -> PropKind:
        if (member := as_member(name, value, PropKind)) not in choices:
            raise mismatch(name, " or ".join(choices), member)
        return member

    return cast(PropKind, Param("", PropKind, check, family))


def algorithm_of(family: str) -> Algorithm:
    def check(name: str, value: object, _: object) -> Algorithm:
        return as_member(name, value, Algorithm, f"{family}_")

    return cast(Algorithm, Param("alg", Algorithm, check, family))


def axis_of(tensor: str) -> int:
    """A dim of that tensor, which counts from the end if it is negative."""

    def check(name: str, value: object, problem: Any) -> int:
        desc = getattr(problem, tensor)
        rank = len((desc[0] if isinstance(desc, tuple) else desc).dims)
        return as_int_between(name, value, -rank, rank - 1) % rank

    return param(int, check, "axis")


@attrs.define(eq=False)
class TensorField(Field):
    """A memory descriptor, which the parameter `NAME_desc` gives unless `desc` names it."""

    arg: int | None = None
    is_output: bool = False
    is_variadic: bool = False  # `NAMEs` holds `NAME_descs`, whose arguments count up from `arg`

    desc: str = ""  # the attribute that holds it
    dims: DimsRule | None = None
    any_like: str = ""  # whose layout `any` takes; without this, `any` is refused
    default: str = ""  # the attribute that stands for None
    is_optional: bool = False  # None leaves the argument out
    when: Sequence[Condition] = ()  # there is such an argument only if they all hold
    full_dims: str = ""  # the property with its dims at the problem's rank, if it has fewer
    engine: str = ""  # the parameter that says where it lies, if not on the primitive's engine
    runtime_dims: bool = False  # whether its dims and strides may be RUNTIME_DIM_VAL
    small_types: bool = False  # whether it may be s4, u4, f4_e2m1 or e8m0

    in_place: tuple[str, ...] = ()  # the inputs that an output may be
    scales: MaskRule = "none"
    zero_points: MaskRule = "none"
    precomputed_reductions: MaskRule = "none"
    dynamic_scales: bool = False
    post_ops: tuple[type, ...] = ()
    dropout: bool = False
    stochastic_rounding: bool = False

    is_shape: bool = False  # its dims are the problem's, in verbose lines and for benchdnn
    unless_like: str = ""  # oneDNN makes it equal that tensor, so it is logged only if it differs
    is_always_logged: bool = False  # as `undef`, where `when` does not hold
    logs_mask: bool = False  # of the dims that it varies along, after its descriptor
    logs_transposed: bool = False  # oneDNN has its last two dims the other way round
    cli: str | None = None  # "s" lists it in benchdnn's --sdt and --stag, "" in --dt and --tag

    @property
    def parameter(self) -> str | None:
        if self.desc:
            return None
        return f"{self.name[:-1]}_descs" if self.is_variadic else f"{self.name}_desc"

    def descs(self, problem: Any) -> tuple[MemoryDesc, ...]:
        """Those that the problem has."""
        if not all(each.holds(problem) for each in self.when):
            return ()
        value = getattr(problem, self.name)
        return value if self.is_variadic else (value,) if value else ()

    def was_any(self, problem: Any) -> bool:
        """Whether the caller left an argument's layout to us."""
        if not (self.any_like and self.arg):
            return False
        given = problem.given[self.parameter]
        return given is None or is_any(given)

    def resolve(self, problem: Any) -> Any:
        if (name := self.parameter) is None:
            return getattr(problem, self.desc)
        given = problem.given[name]
        if self.is_variadic:
            if not (descs := as_tuple(name, given, MAX_INPUTS)):
                raise mismatch(name, "at least one input", "none")
            problem.given[name] = descs
            return tuple(self._checked(f"{name}[{i}]", it, problem) for i, it in enumerate(descs))
        if given is None and (self.default or self.is_optional):
            return getattr(problem, self.default) if self.default else None
        return self._checked(name, given, problem)

    def _checked(self, name: str, desc: MemoryDesc, problem: Any) -> MemoryDesc:
        if is_any(as_instance(name, desc, MemoryDesc)) and not self.any_like:
            raise mismatch(name, "a definite layout", "format 'any'")
        if not self.runtime_dims:
            refuse_runtime_dims(name, desc, problem.kind)
        if rule := self.dims:
            # As given, since the model's layout may in turn follow this one's.
            model = f"{rule.model}_desc"
            given = getattr(problem, rule.model) if rule.title else problem.given[model]
            rule.require(name, desc.dims, as_instance(model, given, MemoryDesc).dims)
        if is_any(desc):
            return resolved(desc, getattr(problem, self.any_like))
        return (
            require_disjoint(name, desc) if self.is_output and not has_runtime_dims(desc) else desc
        )


def refuse_runtime_dims(name: str, desc: MemoryDesc, kind: str) -> None:
    if has_runtime_dims(desc):
        raise UnimplementedError(f"{name}: {kind} takes no run-time dims or strides, got {desc}")


def require_disjoint(name: str, desc: MemoryDesc) -> MemoryDesc:
    if overlaps_itself(desc):
        raise invalid(name, f": an output must not overlap itself, as {desc} does")
    return desc


def input(arg: int, label: str = "", **options: Any) -> MemoryDesc:
    return cast(MemoryDesc, TensorField(label, arg, **options))


def inputs(label: str, **options: Any) -> tuple[MemoryDesc, ...]:
    field = TensorField(label, Arg.MULTIPLE_SRC, is_variadic=True, **options)
    return cast(tuple[MemoryDesc, ...], field)


def output(arg: Arg, label: str = "", **options: Any) -> MemoryDesc:
    return cast(MemoryDesc, TensorField(label, arg, is_output=True, **options))


def descriptor(label: str, **options: Any) -> MemoryDesc:
    """One that is no argument itself."""
    return cast(MemoryDesc, TensorField(label, **options))
