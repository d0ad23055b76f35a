"""Keeps torch.compile, which cannot follow raw addresses, out of our code.

An entry point spells out its test for being traced, as a call would cost more than the test.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(function: Function, numpy: ModuleType) -> Function:
    """`function` as a break in the graph.

    The caller must name NumPy. Dynamo passes over a function that holds no tensor and names no
    array library, so that its test fails, and then traces the functions that it calls.
    """
    disabled: Function = sys.modules["torch.compiler"].disable(function)
    return disabled
