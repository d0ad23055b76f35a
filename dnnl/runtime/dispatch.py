"""Dispatch: the first implementation in an engine's list that accepts a problem gets it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from dnnl.core.errors import Declined, mismatch, require
from dnnl.core.op import Op
from dnnl.core.symbolic import is_tracing
from dnnl.core.values import shown
from dnnl.runtime import cache, verbose
from dnnl.runtime.backend import backends
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.implementation import Implementation, Plan
from dnnl.runtime.runtime_dims import RUNTIME_DIMS

_nested = ContextVar("nested", default=False)


@contextmanager
def nesting() -> Iterator[None]:
    """Marks the descriptors and primitives made within as an implementation's children."""
    token = _nested.set(True)
    try:
        yield
    finally:
        _nested.reset(token)


def is_nested() -> bool:
    return _nested.get()


class Verdict(NamedTuple):
    """One implementation's answer: a plan, or a reason and the line of code that gave it."""

    name: str
    plan: Plan | None
    reason: str = ""
    origin: str = ""


# The verdicts in order, up to the first that has a plan.
Choice = tuple[Verdict, ...]


def ask(implementation: Implementation, problem: Op, engine: Engine) -> Verdict:
    try:
        unsupported = problem.unsupported_attribute()
        require(unsupported is None, str(unsupported))
        plan = implementation.plan(problem, engine)
        for number, child in enumerate(plan.children):
            last = choose(engine, child, None)[-1]
            require(last.plan, f"no implementation takes child {number}: {last.reason}")
        return Verdict(implementation.name, plan)
    except Declined as declined:
        return Verdict(implementation.name, None, str(declined), verbose.origin(declined))


def choose(engine: Engine, problem: Op, pinned: str | None) -> Choice:
    if not isinstance(pinned, str | None):
        raise mismatch("impl", "an implementation's name", shown(pinned))
    if is_tracing():
        return _walk(engine, problem, pinned)
    key = device_of(engine), problem, pinned
    choice: Choice = cache.choices.get(key, lambda: _walk(engine, problem, pinned))[0]
    return choice


def implementations(engine: Engine, problem: Op) -> Sequence[Implementation]:
    if problem.has_runtime_dims:
        return [RUNTIME_DIMS]
    return backends[engine.kind].implementations(type(problem))


def _walk(engine: Engine, problem: Op, pinned: str | None) -> Choice:
    listed = implementations(engine, problem)
    candidates = [each for each in listed if pinned in (None, each.name)]
    if not candidates:
        names = ", ".join(dict.fromkeys(each.name for each in listed))
        raise mismatch("impl", f"one of {names} on {engine}", shown(pinned))
    verdicts = []
    for implementation in candidates:
        verdicts.append(ask(implementation, problem, engine))
        if verdicts[-1].plan:
            break
    return tuple(verdicts)
