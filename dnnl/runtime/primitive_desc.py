"""Primitive descriptors: a checked request, and the implementation chosen for it."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import attrs

from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr, with_host_scalars
from dnnl.core.data_type import DataType
from dnnl.core.enums import MAX_INPUTS, Arg, PropKind, ScratchpadMode, as_arg
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import as_instance, as_int, shown
from dnnl.core.verbose_fields import problem_fields
from dnnl.runtime import dispatch, verbose
from dnnl.runtime.arguments import engines_of, own_engines
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Plan
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT

# None where there is no such argument. The caller knows which there are, so, as in typeshed, Any
# stands for None and a type checker demands no test for it.
Queried: TypeAlias = MemoryDesc | Any

_CLASSES: dict[type[Op], type["PrimitiveDesc"]] = {}


@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class PrimitiveDesc:
    """A validated request and its implementation. Making one compiles and allocates nothing.

    Each parameter that is no memory descriptor, such as `algorithm` or `axis`, is an attribute.
    """

    _op: ClassVar[type[Op]]
    _hint: ClassVar[type]  # the class of a backward descriptor's `hint_fwd_pd`

    _engine: Engine
    _problem: Op
    _attr: PrimitiveAttr  # as given: the problem's has no `any`
    _pinned: str | None
    _choice: dispatch.Choice

    def __init_subclass__(cls) -> None:
        if "_op" in vars(cls):
            _CLASSES[cls._op] = cls
            for name in (each.name for each in cls._op.params if not each.is_extension):
                setattr(cls, name, property(attrgetter(f"_problem.{name}")))

    if TYPE_CHECKING:

        def __getattr__(self, parameter: str) -> Any: ...

    @classmethod
    def _extended(cls, extensions: Mapping[str, Any], /, *given: Any, **options: Any) -> Self:
        """The constructor, with values for the op's extensions."""
        pd = object.__new__(cls)
        vars(pd)["_extensions"] = extensions
        cls.__init__(pd, *given, **options)
        return pd

    def _create(self, given: Mapping[str, Any]) -> None:
        """`given` holds the constructor's parameters by name, as its `locals()` do."""
        attr, hint = given["attr"], given.get("hint_fwd_pd")
        try:
            attr = DEFAULT_ATTR if attr is None else as_instance("attr", attr, PrimitiveAttr)
            engine = as_instance("engine", given["engine"], Engine) if "engine" in given else None
            if hint is not None and not isinstance(hint, self._hint):
                expected = f"a dnnl.{self._hint.__qualname__} or None"
                raise mismatch("hint_fwd_pd", expected, shown(hint))
            problem = self._op(attr, **{**given, **vars(self).get("_extensions", {})})
            self._dispatch(engine or _working_engine(problem), problem, attr, given["impl"])
        except InvalidArgumentsError as error:
            verbose.log_error("check", "create:check", self._op.kind, error)
            raise

    def _dispatch(self, engine: Engine, problem: Op, attr: PrimitiveAttr, impl: str | None) -> None:
        choice = dispatch.choose(engine, problem, impl)
        self.__attrs_init__(engine, problem, attr, impl, choice)
        if verbose.wants("dispatch", problem.kind) and not dispatch.is_nested():
            self._log_verdicts()
        if choice[-1].plan is None:
            reasons = {verdict.name: verdict.reason for verdict in choice}
            lines = "".join(f"\n  {name}: {reason}" for name, reason in reasons.items())
            message = f"no {problem.kind} implementation on {engine} accepts this:{lines}"
            raise UnimplementedError(message, reasons)

    @property
    def engine(self) -> Engine:
        """Where it runs."""
        return self._engine

    @property
    def attr(self) -> PrimitiveAttr:
        return self._attr

    @property
    def kind(self) -> str:
        return self._op.kind

    @property
    def prop_kind(self) -> PropKind | None:
        """None for a primitive that has no backward pass."""
        direction = self._problem.prop_kind
        return direction if isinstance(direction, PropKind) else None

    def arg_desc(self, arg: int | str) -> Queried:
        """The descriptor of an execution argument, or None if the primitive has no such."""
        return self._arguments.get(as_arg(arg))

    def src_desc(self, i: int = 0) -> Queried:
        if not 0 <= as_int("i", i) < MAX_INPUTS:
            return None
        several = self._arguments.get(Arg.MULTIPLE_SRC + i)
        return several or (self._arguments.get(Arg.SRC + i) if Arg.SRC + i <= Arg.SRC_2 else None)

    def dst_desc(self) -> Queried:
        return self._arguments.get(Arg.DST)

    def weights_desc(self) -> Queried:
        return self._arguments.get(Arg.WEIGHTS)

    def bias_desc(self) -> Queried:
        return self._arguments.get(Arg.BIAS)

    def diff_src_desc(self) -> Queried:
        return self._arguments.get(Arg.DIFF_SRC)

    def diff_dst_desc(self) -> Queried:
        return self._arguments.get(Arg.DIFF_DST)

    def diff_weights_desc(self) -> Queried:
        return self._arguments.get(Arg.DIFF_WEIGHTS)

    def diff_bias_desc(self) -> Queried:
        return self._arguments.get(Arg.DIFF_BIAS)

    def mean_desc(self) -> Queried:
        return self._arguments.get(Arg.MEAN)

    def variance_desc(self) -> Queried:
        return self._arguments.get(Arg.VARIANCE)

    def workspace_desc(self) -> Queried:
        """The opaque Arg.WORKSPACE, which `forward_training` leaves for backward."""
        return self._arguments.get(Arg.WORKSPACE)

    def scratchpad_desc(self) -> Queried:
        """In scratchpad mode "user", the bytes to pass as Arg.SCRATCHPAD, which may be 0."""
        return self._arguments.get(Arg.SCRATCHPAD)

    def impl_info_str(self) -> str:
        """The name of the chosen implementation."""
        return self._choice[-1].name

    def children(self) -> list["PrimitiveDesc"]:
        """The descriptors of the primitives that the implementation is made of."""
        with dispatch.nesting():
            return [descriptor_of(child, self._engine) for child in self._plan.children]

    def implementations(self) -> list[Self]:
        """A descriptor for each implementation that accepts the problem, best first."""
        accepting = (verdict.name for verdict in self._all_verdicts() if verdict.plan)
        with dispatch.nesting():
            return [self._constructor(name)(*self._call[0]) for name in accepting]

    def explain(self) -> str:
        """Every implementation's verdict and reason, and what the chosen one will launch."""
        lines = [self._fields(self.impl_info_str())]
        for name, plan, reason, _ in self._all_verdicts():
            outcome = "chosen" if name == self.impl_info_str() else "accepts"
            lines.append(
                f"  {name}: {outcome}: {plan.describe()}"
                if plan
                else f"  {name}: declines: {reason}"
            )
        if self._plan.scratch_size:
            lines.append(f"  scratchpad: {self._plan.scratch_size} bytes")
        for number, child in enumerate(self.children()):
            lines.append(textwrap.indent(f"child {number}: {child.explain()}", "  "))
        return "\n".join(lines)

    @property
    def _plan(self) -> Plan:
        plan = self._choice[-1].plan
        assert plan is not None
        return plan

    @cached_property
    def _arguments(self) -> Mapping[int, MemoryDesc]:
        arguments = self._problem.arguments
        if self._attr.scratchpad_mode is ScratchpadMode.library:
            return arguments
        # With room to align it ourselves, a user's scratchpad may start at any address.
        size = self._plan.scratch_size and self._plan.scratch_size + SCRATCH_ALIGNMENT
        return {**arguments, Arg.SCRATCHPAD: MemoryDesc((size,), DataType.u8)}

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        return self._engine, self._problem, self.impl_info_str()

    def _specs(self) -> list[Any]:
        """Each distinct kernel that it launches on aligned arguments, or its children do."""
        nested = (spec for child in self.children() for spec in child._specs())
        return list(dict.fromkeys([*self._plan.specs(), *nested]))

    def _all_verdicts(self) -> list[dispatch.Verdict]:
        listed = dispatch.implementations(self._engine, self._problem)
        verdicts = (dispatch.ask(each, self._problem, self._engine) for each in listed)
        # One may be listed again, for problems that it takes only when pinned.
        return list({(each.name, each.reason): each for each in verdicts}.values())

    def _fields(self, implementation: str, declared: Op | None = None) -> str:
        problem = self._problem
        kinds = (engines_of(problem, arg, self._engine)[0].kind for arg in problem.own_tensors)
        engine = "2".join(dict.fromkeys(kinds))  # "cpu2gpu" for a reorder between them
        fields = problem_fields(problem, self._attr, declared or problem)
        return f"{engine},{problem.kind},{implementation},{fields}"

    def _log_verdicts(self) -> None:
        for name, plan, reason, origin in self._choice:
            if plan:
                reason, origin = f"chosen: {plan.describe()}", verbose.place(plan.describe.__code__)
            fields = self._fields(name), verbose.field(reason), origin
            verbose.log("create:dispatch", self._op.kind, *fields)
            for child in self.children() if plan else ():
                child._log_verdicts()

    @cached_property
    def _call(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The constructor's arguments, normalised, but for the hint, attr, impl and defaults."""
        given = {"engine": self._engine, **self._problem.given}
        parameters = inspect.signature(_CLASSES[self._op]).parameters.values()
        known = [(each, given[each.name]) for each in parameters if each.name in given]
        positional = tuple(value for each, value in known if each.kind is not each.KEYWORD_ONLY)
        keywords = known[len(positional) :]
        return positional, {each.name: value for each, value in keywords if value != each.default}

    def _constructor(self, impl: str | None) -> Callable[..., Self]:
        constructor: Callable[..., Self] = type(self)
        given = self._problem.given
        if extensions := {name: given[name] for name in self._op.extensions if given[name]}:
            constructor = partial(self._extended, extensions)
        return partial(constructor, **self._call[1], attr=self._attr, impl=impl)

    def _with_host_scalars(self, *args: int) -> Self:
        attr = with_host_scalars(self._attr, *args)
        return self._constructor(self._pinned)(*self._call[0], attr=attr)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PrimitiveDesc):
            return NotImplemented
        return self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        positional, keywords = self._call
        parts = [*map(repr, positional), *(f"{name}={it!r}" for name, it in keywords.items())]
        parts += [f"attr={self._attr!r}"] if self._attr != DEFAULT_ATTR else []
        return f"{type(self).__qualname__}({', '.join(parts)}, impl={self.impl_info_str()!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._constructor(self._pinned), self._call[0]


def _working_engine(problem: Op) -> Engine:
    """Of a problem that names an engine for each tensor: the last that is a GPU, if any is."""
    engines = own_engines(problem)
    return next((each for each in reversed(engines) if each.kind != "cpu"), engines[0])


def described(op: type[Op], /, **given: Any) -> PrimitiveDesc:
    """From the constructor's parameters by name, and any extensions."""
    extensions = {name: given.pop(name) for name in op.extensions if name in given}
    return _CLASSES[op]._extended(extensions, **given)


def descriptor_of(problem: Op, engine: Engine) -> PrimitiveDesc:
    pd = object.__new__(_CLASSES[type(problem)])
    pd._dispatch(
        _working_engine(problem) if own_engines(problem) else engine, problem, problem.attr, None
    )
    return pd
