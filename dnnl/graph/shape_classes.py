"""Repeats a plan at new sizes, from a trace of the code that made it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from dnnl.core.symbolic import Trace

T = TypeVar("T")
Sizes = tuple[Any, ...]

_MAX_CLASSES = 64
# Past the first few traces, each must be earned: by sizes that a class served, or by many others.
_FREE_TRACES, _MISSES_PER_TRACE = 16, 8


class ShapeClasses(Generic[T]):
    """Only the sizes that have been seen to change are symbolic."""

    def __init__(self, plan: Callable[[Sizes], T]) -> None:
        self._plan = plan
        # The last one used comes first. Threads replace the tuple, and so need no lock.
        self._classes: tuple[Callable[[Sizes], T | None], ...] = ()
        self._fixed: Sizes | None = None  # with None for each that has changed
        self._credit: float = _FREE_TRACES
        self._has_missed = False
        self.is_traceable = True

    def known(self, sizes: Sizes) -> T | None:
        for place, traced in enumerate(classes := self._classes):
            if (found := traced(sizes)) is not None:
                if place:
                    self._classes = traced, *classes[:place], *classes[place + 1 :]
                self._credit += 1
                return found
        return None

    def learn(self, sizes: Sizes) -> T | None:
        """For sizes that no class has. Gives their plan, if it traced one."""
        pairs = zip(self._fixed or sizes, sizes, strict=True)
        self._fixed = fixed = tuple(old if old == new else None for old, new in pairs)
        if None not in fixed or not self.is_traceable or len(self._classes) >= _MAX_CLASSES:
            return None
        # The first miss is often a coincidence of sizes, whose class would serve no others.
        self._has_missed = bool(self._classes) and not self._has_missed
        if self._has_missed:
            return None
        if self._credit < 1:
            self._credit += 1 / _MISSES_PER_TRACE
            return None
        self._credit -= 1
        try:
            traced = self._traced(sizes, fixed)
        except Exception:  # its code needs real ints, or else planning will say what is wrong
            self.is_traceable = False
            return None
        self._classes = traced, *self._classes
        return traced(sizes)

    def _traced(self, sizes: Sizes, fixed: Sizes) -> Callable[[Sizes], T | None]:
        with Trace() as trace:
            symbolic = []
            for place, (size, known) in enumerate(zip(sizes, fixed, strict=True)):
                if known is not None:
                    trace.guard(f"sizes[{place}] == {size!r}")
                elif type(size) is float:
                    size = trace.define(f"sizes[{place}]", size)
                else:
                    size = trace.input(f"sizes[{place}]", size)
                symbolic.append(size)
            return trace.compile("sizes", self._plan(tuple(symbolic)))
