"""A function that was traced gives what its code gives, or None."""

import math
from fractions import Fraction

import pytest

from dnnl.core.symbolic import Trace, deferred, gcd, search

FUNCTIONS = {
    "arithmetic": lambda a, b: (-a // b, 100 % a, a * 1 + 0, 0 * b, a - a, 2**b, a ^ b, a / b),
    "bits": lambda a, b: (1 << (a - 1).bit_length(), a >> 1 & b | 4, 64 >> b, *divmod(a, b)),
    "branches": lambda a, b: (min(a, b), abs(a - b), a % 4 and b, *sorted([b, 7, a])),
    "divisors": lambda a, b: (gcd(a, b), gcd(8, a, 0), gcd(3, 4, b), math.prod([a, b, 3])),
    "division by a guarded zero": lambda a, b: (b // (a % 3) if a % 3 else -1,),
    "sets": lambda a, b: (len({a % 3, 2}), {0: 5}.get(b % 2, b)),
    "counting": lambda a, b: (sum(range(a % 4)), [3, 1][b % 2], math.gcd(a % 5, 4)),
    "deferred calls": lambda a, b: (deferred(str)({"a": [a, (b + 1, None)]}), deferred(len)("x")),
    "searches": lambda a, b: (*search(lambda pair: tuple(sorted(pair)))((a, b + 1)), a % 2),
    "conversions": lambda a, b: (int(a / 8) + b, float(b % 2), a * 0.0 + 1.5 * b),
}
PAIRS = [(a, b) for a in range(1, 14) for b in range(1, 10)]


def traced(function, a, b):
    with Trace() as trace:
        return trace.compile("a, b", function(trace.input("a", a), trace.input("b", b)))


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_it_is_right_wherever_its_guards_hold(function):
    served = 0
    for example in PAIRS[::5]:
        compiled = traced(function, *example)
        assert compiled(*example) == function(*example)
        results = {pair: found for pair in PAIRS if (found := compiled(*pair)) is not None}
        assert results == {pair: function(*pair) for pair in results}
        served += len(results)
    assert served > 2 * len(PAIRS[::5])


def test_a_number_of_another_kind_is_refused_and_not_taken_as_a_constant():
    with pytest.raises(TypeError), Trace() as trace:
        trace.input("a", 5) * Fraction(1, 2)


def test_a_size_that_a_closure_hides_is_never_taken_for_another():
    hidden = traced(lambda a, b: lambda: a + 1, 5, 7)(6, 7)
    with pytest.raises(AssertionError, match="outlived"):
        hidden()


def test_guards_can_come_before_all_of_some_calls():
    made = []

    def record(*sizes):
        for size in sizes:
            if size % 2 == 0:
                deferred(made.append)(size)

    with Trace() as trace:
        sizes = trace.input("a", 2), trace.input("b", 4)
        with trace.only_guards():
            record(*sizes)
        record(*sizes)
        function = trace.compile("a, b", True)
    assert (function(6, 7), made) == (None, [])
    assert (function(6, 8), made) == (True, [6, 8])
