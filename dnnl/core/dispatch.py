"""Dispatch: the first implementation in an engine's list that accepts a problem gets it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from dnnl.core import cache, verbose
from dnnl.core.backend import Backend
from dnnl.core.errors import mismatch
from dnnl.core.implementation import Declined, Implementation, Plan, require
from dnnl.core.problem import Problem
from dnnl.core.values import shown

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


def ask(implementation: Implementation, problem: Problem) -> Verdict:
    try:
        unsupported = problem.unsupported_attribute()
        require(unsupported is None, str(unsupported))
        with nesting():
            return Verdict(implementation.name, implementation.plan(problem))
    except Declined as declined:
        return Verdict(implementation.name, None, str(declined), verbose.origin(declined))


def choose(backend: Backend, problem: Problem, pinned: str | None) -> Choice:
    if not isinstance(pinned, str | None):
        raise mismatch("impl", "an implementation's name", shown(pinned))
    return cache.choices.get((backend, problem, pinned), lambda: _walk(backend, problem, pinned))[0]


def _walk(backend: Backend, problem: Problem, pinned: str | None) -> Choice:
    listed = backend.implementations(problem)
    candidates = [each for each in listed if pinned in (None, each.name)]
    if not candidates:
        names = ", ".join(each.name for each in listed)
        raise mismatch("impl", f"one of {names} on {backend.engine}", shown(pinned))
    verdicts = []
    for implementation in candidates:
        verdicts.append(ask(implementation, problem))
        if verdicts[-1].plan:
            break
    return tuple(verdicts)
