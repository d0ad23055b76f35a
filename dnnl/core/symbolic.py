"""Sizes that record what is computed from them, so that it can be repeated for other sizes.

Code that is run on them needs no change. Its arithmetic becomes the lines of a Python function,
and each branch that it takes becomes a guard. Whatever else it does with a size, such as hashing it
or counting up to it, guards on that exact value. So where the guards hold, the function gives what
the code would. Only text is not guarded: a size prints as the value that it was traced with.
"""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, Self, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_KEPT_SEARCHES = 16

_current: ContextVar["Trace | None"] = ContextVar("trace", default=None)


def is_tracing() -> bool:
    """Whether some sizes are symbolic. Nothing may then be looked up in a cache, or left in one."""
    return _current.get() is not None


class Trace:
    """A context, outside which its sizes are of no use."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[str, str] = {}  # of the expressions and guards so far
        self._inputs: dict[int, SymInt] = {}  # by value
        self._constants: dict[str, object] = {"gcd": math.gcd, "inf": math.inf}
        self._drops_calls = False

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)

    def input(self, expression: str, value: int) -> int:
        """Sizes that are equal become one, so that comparing them costs no more guards."""
        size = self.define(expression, value)
        same = value if value in (0, 1) else self._inputs.setdefault(value, size)
        if same is not size:
            self.guard(f"{size.name} == {_spelled(same)}")
        return cast(int, same)

    def define(self, expression: str, value: Any) -> "SymInt":
        return SymInt(self, self._name(expression), value)

    def guard(self, condition: str) -> None:
        self._require_open()
        if condition not in self._names:
            self._names[condition] = ""
            self._lines.append(f"if not {condition}: return None")

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """The result, or its placeholder if it depends on sizes."""
        if not _is_symbolic(arguments):
            return function(*arguments)
        return defaultdict(int) if self._drops_calls else self.run(function, *arguments)

    @contextmanager
    def only_guards(self) -> Iterator[None]:
        """Leaves deferred calls out. The same code can then be traced with no guard among them."""
        self._drops_calls = True
        yield
        self._drops_calls = False

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The placeholder of a call that is made each time."""
        spelled = ", ".join(map(self._spell, arguments))
        return self.placeholder(f"{self.constant(function)}({spelled})")

    def placeholder(self, expression: str) -> Any:
        """For a value that is no size."""
        return _Result(self, expression if expression.isidentifier() else self._name(expression))

    def constant(self, value: object) -> str:
        """Its name in expressions."""
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def search(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """The integers that it gives, as sizes."""
        found = function(*_concrete(arguments))
        if not _is_symbolic(arguments):
            return found
        name = self.call(function, arguments).name
        return tuple(self.define(f"{name}[{place}]", each) for place, each in enumerate(found))

    def compile(self, parameters: str, result: object) -> Callable[..., Any]:
        """A function that gives `result` for other sizes, or None where a guard fails."""
        body = "".join(f"    {line}\n" for line in [*self._lines, f"return {self._spell(result)}"])
        exec(f"def traced({parameters}):\n{body}", names := dict(self._constants))
        return cast(Callable[..., Any], names["traced"])

    def _name(self, expression: str) -> str:
        self._require_open()
        if (name := self._names.get(expression)) is None:
            name = self._names[expression] = f"v{len(self._names)}"
            self._lines.append(f"{name} = {expression}")
        return name

    def _spell(self, value: Any) -> str:
        if type(value) in (int, SymInt, _Result):
            return _spelled(value)
        if not _is_symbolic(value):
            return self.constant(value)
        if isinstance(value, dict):
            pairs = (f"{self._spell(key)}: {self._spell(each)}" for key, each in value.items())
            return f"{{{', '.join(pairs)}}}"
        items = "".join(f"{self._spell(each)}, " for each in value)
        if isinstance(value, list):
            return f"[{items}]"
        return f"{self._spell(type(value))}({items})" if hasattr(value, "_fields") else f"({items})"

    def _require_open(self) -> None:
        if _current.get() is not self:
            raise AssertionError("a symbolic size has outlived its trace")


class _Result:
    """Of a deferred call. It can only be passed on, or asked for an item that is an integer."""

    __iter__ = None

    def __init__(self, trace: Trace, name: str) -> None:
        self._trace, self.name = trace, name

    def __getitem__(self, place: int) -> "SymInt":
        return self._trace.define(f"{self.name}[{place}]", 0)


def _is_symbolic(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_is_symbolic, value.values() if isinstance(value, dict) else value))
    return isinstance(value, SymInt | _Result)


def _concrete(value: Any) -> Any:
    if not isinstance(value, tuple):
        return _value(value)
    items = map(_concrete, value)
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def deferred(function: Callable[P, T]) -> Callable[P, T]:
    """A trace records a call on its sizes, and does not make it.

    This is how sizes get into a closure. They may be within tuples, lists and dicts.
    """

    def call(*arguments: Any) -> Any:
        trace = _current.get()
        return trace.call(function, arguments) if trace else cast(Any, function)(*arguments)

    return cast(Callable[P, T], call)


def search(function: Callable[P, T]) -> Callable[P, T]:
    """For a pure function with too many branches to guard. A trace repeats the whole call.

    Its sizes may be within tuples, and it gives a tuple of so many integers. The last few answers
    are kept, as one trace after another may ask the same.
    """
    cached = functools.lru_cache(_KEPT_SEARCHES)(function)

    def call(*arguments: Any) -> Any:
        trace = _current.get()
        return trace.search(cached, arguments) if trace else cached(*arguments)

    return cast(Callable[P, T], call)


def lru_cache(size: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """As in `functools`, but a trace goes round it."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        cached = functools.lru_cache(size)(function)

        def call(*arguments: Any) -> T:
            return (function if _current.get() else cached)(*arguments)

        call.__dict__["cache_clear"] = cached.cache_clear
        return call

    return decorate


def _spelled(number: Any) -> str:
    if isinstance(number, SymInt | _Result):
        return number.name
    return f"({number!r})" if type(number) is float else f"({operator.index(number)})"


def _value(number: Any) -> Any:
    return number.value if type(number) is SymInt else number


def _arithmetic(sign: str, function: Callable[[Any, Any], Any], unit: int | None = None) -> Any:
    """The method, and its reflection. `unit` is the right operand that changes nothing."""
    commutes = sign in "+*&|"

    def apply(trace: Trace, a: Any, b: Any) -> Any:
        if not isinstance(a, _NUMBERS) or not isinstance(b, _NUMBERS):
            return NotImplemented
        if commutes and (type(a) is not SymInt or (type(b) is SymInt and a.name > b.name)):
            a, b = b, a
        value = function(_value(a), _value(b))
        if type(b) is SymInt:
            if sign in ("-", "%") and type(a) is SymInt and a.name == b.name:
                return value
        elif type(b) is not float and type(value) is int:
            if b == unit:
                return a
            if (sign, b) in (("*", 0), ("%", 1)):
                return 0
        return trace.define(f"{_spelled(a)} {sign} {_spelled(b)}", value)

    return lambda a, b: apply(a.trace, a, b), lambda b, a: apply(b.trace, a, b)


def _comparison(sign: str, function: Callable[[Any, Any], bool]) -> Any:
    def compare(self: "SymInt", other: Any) -> Any:
        if not isinstance(other, _NUMBERS):
            return NotImplemented
        holds = function(self.value, _value(other))
        if _spelled(other) != self.name:
            condition = f"({self.name} {sign} {_spelled(other)})"
            self.trace.guard(condition if holds else f"(not {condition})")
        return holds

    return compare


class SymInt:
    """A size, or a number that was computed from sizes, with its value in this trace."""

    __slots__ = ("name", "trace", "value")

    def __init__(self, trace: Trace, name: str, value: Any) -> None:
        self.trace, self.name, self.value = trace, name, value

    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv, 1)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __pow__, __rpow__ = _arithmetic("**", operator.pow, 1)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift, 0)
    __rshift__, __rrshift__ = _arithmetic(">>", operator.rshift, 0)
    __and__, __rand__ = _arithmetic("&", operator.and_)
    __or__, __ror__ = _arithmetic("|", operator.or_, 0)
    __xor__, __rxor__ = _arithmetic("^", operator.xor, 0)
    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> "SymInt":
        return self.trace.define(f"-{self.name}", -self.value)

    def __abs__(self) -> "SymInt":
        return self if self >= 0 else -self

    def bit_length(self) -> "SymInt":
        return self.trace.define(f"{self.name}.bit_length()", self.value.bit_length())

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return operator.index(self._exact())

    def __int__(self) -> int:
        return int(self._exact())

    def __float__(self) -> float:
        return float(self._exact())

    def __hash__(self) -> int:
        return hash(self._exact())

    def __repr__(self) -> str:
        return repr(self.value)

    def _exact(self) -> Any:
        self.trace.guard(f"({self.name} == {_spelled(self.value)})")
        return self.value


_NUMBERS = int, float, SymInt


def example(number: T) -> T:
    """Its value in this trace, unguarded. For a choice that is right at any size."""
    return cast(T, _value(number))


def maximum(numbers: Sequence[int]) -> int:
    """`max`, which would guard on which of them it is."""
    given: Sequence[Any] = numbers
    known = max((each for each in given if type(each) is not SymInt), default=0)
    if not (sizes := {each.name: each for each in given if type(each) is SymInt}):
        return cast(int, known)
    trace, value = next(iter(sizes.values())).trace, max(map(_value, given))
    return cast(int, trace.define(f"max({known}, {', '.join(sorted(sizes))})", value))


def gcd(*numbers: int) -> int:
    """`math.gcd`, which would take symbolic sizes at their exact values."""
    given: Sequence[Any] = numbers
    if SymInt not in map(type, given):
        return math.gcd(*given)
    sizes = {each.name: each for each in given if type(each) is SymInt}
    known = math.gcd(*(each for each in given if type(each) is not SymInt))
    if known == 1:
        return 1
    trace, value = next(iter(sizes.values())).trace, math.gcd(*map(_value, given))
    return cast(int, trace.define(f"gcd({known}, {', '.join(sorted(sizes))})", value))
