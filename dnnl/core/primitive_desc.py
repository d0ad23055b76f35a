"""Primitive descriptors: a checked request, and the implementation chosen for it."""

import textwrap
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import attrs

from dnnl.core import dispatch, verbose
from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr
from dnnl.core.data_type import DataType
from dnnl.core.engine import Engine, backend_of
from dnnl.core.enums import MAX_INPUTS, Arg, ScratchpadMode, as_arg
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError
from dnnl.core.implementation import Plan
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.problem import Problem
from dnnl.core.values import as_instance, as_int
from dnnl.core.verbose_fields import problem_fields
from dnnl.core.workspace import SCRATCH_ALIGNMENT

# None where there is no such argument. The caller knows which there are, so, as in typeshed, Any
# stands for None and a type checker demands no test for it.
Queried: TypeAlias = MemoryDesc | Any


class Request(NamedTuple):
    """What a primitive's checks make of its constructor's arguments."""

    engine: Engine
    problem: Problem
    positional: tuple[Any, ...]  # the arguments, normalised, for repr and pickle
    chosen_layouts: frozenset[int] = frozenset()  # the arguments that were `any`
    keywords: tuple[tuple[str, Any], ...] = ()  # like `positional`, besides attr and impl


@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class PrimitiveDesc:
    """A validated request and its implementation. Making one compiles and allocates nothing."""

    _kind: ClassVar[str]

    _request: Request
    _attr: PrimitiveAttr
    _pinned: str | None
    _choice: dispatch.Choice

    def _create(
        self,
        check: Callable[[PrimitiveAttr], Request],
        attr: PrimitiveAttr | None,
        impl: str | None,
    ) -> None:
        try:
            attr = DEFAULT_ATTR if attr is None else as_instance("attr", attr, PrimitiveAttr)
            request = check(attr)
            choice = dispatch.choose(backend_of(request.engine), request.problem, impl)
        except InvalidArgumentsError as error:
            verbose.log_error("check", "create:check", self._kind, error)
            raise
        self.__attrs_init__(request, attr, impl, choice)
        if verbose.wants("dispatch", self._kind) and not dispatch.is_nested():
            self._log_verdicts()
        if choice[-1].plan is None:
            reasons = {verdict.name: verdict.reason for verdict in choice}
            lines = "".join(f"\n  {name}: {reason}" for name, reason in reasons.items())
            message = f"no {self._kind} implementation on {request.engine} accepts this:{lines}"
            raise UnimplementedError(message, reasons)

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

    def diff_src_desc(self) -> Queried:
        return self._arguments.get(Arg.DIFF_SRC)

    def diff_dst_desc(self) -> Queried:
        return self._arguments.get(Arg.DIFF_DST)

    def diff_weights_desc(self) -> Queried:
        return self._arguments.get(Arg.DIFF_WEIGHTS)

    def mean_desc(self) -> Queried:
        return self._arguments.get(Arg.MEAN)

    def variance_desc(self) -> Queried:
        return self._arguments.get(Arg.VARIANCE)

    def scratchpad_desc(self) -> Queried:
        """In scratchpad mode "user", the bytes to pass as Arg.SCRATCHPAD, which may be 0."""
        return self._arguments.get(Arg.SCRATCHPAD)

    def impl_info_str(self) -> str:
        """The name of the chosen implementation."""
        return self._choice[-1].name

    def children(self) -> list["PrimitiveDesc"]:
        """The descriptors of the primitives that the implementation is made of."""
        return list(self._plan.children)

    def implementations(self) -> list[Self]:
        """A descriptor for each implementation that accepts the problem, best first."""
        with dispatch.nesting():
            return [
                self._constructor(verdict.name)(*self._request.positional)
                for verdict in self._all_verdicts()
                if verdict.plan
            ]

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
        for number, child in enumerate(self._plan.children):
            lines.append(textwrap.indent(f"child {number}: {child.explain()}", "  "))
        return "\n".join(lines)

    @property
    def _plan(self) -> Plan:
        plan = self._choice[-1].plan
        assert plan is not None
        return plan

    @cached_property
    def _arguments(self) -> Mapping[int, MemoryDesc]:
        arguments = self._request.problem.arguments
        if self._attr.scratchpad_mode is ScratchpadMode.library:
            return arguments
        # With room to align it ourselves, a user's scratchpad may start at any address.
        size = self._plan.scratch_size and self._plan.scratch_size + SCRATCH_ALIGNMENT
        return {**arguments, Arg.SCRATCHPAD: MemoryDesc((size,), DataType.u8)}

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        return self._request.engine, self._request.problem, self.impl_info_str()

    def _all_verdicts(self) -> list[dispatch.Verdict]:
        engine, problem, *_ = self._request
        return [dispatch.ask(each, problem) for each in backend_of(engine).implementations(problem)]

    def _fields(self, implementation: str) -> str:
        engine, problem, _, chosen_layouts, _ = self._request
        return problem_fields(problem, engine, implementation, chosen_layouts)

    def _log_verdicts(self) -> None:
        for name, plan, reason, origin in self._choice:
            if plan:
                reason, origin = f"chosen: {plan.describe()}", verbose.place(plan.describe.__code__)
            verbose.log(
                "create:dispatch", self._kind, self._fields(name), verbose.field(reason), origin
            )
            for child in plan.children if plan else ():
                child._log_verdicts()

    def _constructor(self, impl: str | None) -> Callable[..., Self]:
        constructor: Callable[..., Self] = type(self)
        return partial(constructor, **dict(self._request.keywords), attr=self._attr, impl=impl)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PrimitiveDesc):
            return NotImplemented
        return self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        parts = [repr(value) for value in self._request.positional]
        parts += [f"{name}={value!r}" for name, value in self._request.keywords]
        parts += [f"attr={self._attr!r}"] if self._attr != DEFAULT_ATTR else []
        return f"{type(self).__qualname__}({', '.join(parts)}, impl={self.impl_info_str()!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._constructor(self._pinned), self._request.positional
