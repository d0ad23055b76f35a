"""The exceptions that dnnl raises, and its warnings."""

import sys
import warnings
from collections.abc import Mapping

_PASSED_OVER = "dnnl", "contextlib"


class Error(Exception):
    """The base of every exception that dnnl raises."""


class InvalidArgumentsError(Error, ValueError):
    """The request is malformed. `argument` names what is at fault, if that is one thing."""

    def __init__(self, *parts: str, argument: str | None = None) -> None:
        super().__init__("".join(map(str, parts)))
        self.argument = argument
        self._parts = parts  # each name is a part of its own, so that a caller's can replace it


class UnimplementedError(Error, NotImplementedError):
    """The request is valid, but every implementation declined it.

    `reasons` maps each implementation's name to its reason.
    """

    def __init__(self, message: str, reasons: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = dict(reasons or {})


class OutOfMemoryError(Error, MemoryError):
    """An engine could not allocate memory."""


class DeviceError(Error):
    """The GPU, its driver or its compiler is missing or has failed."""


class Declined(Exception):
    """An implementation's reason for leaving a valid problem to the next one."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def mismatch(name: str, expected: object, given: object) -> InvalidArgumentsError:
    """The usual complaint: what is wrong, what was expected and what was given."""
    return invalid(name, f": expected {expected}, got {given}")


def invalid(name: str, *complaint: str) -> InvalidArgumentsError:
    return InvalidArgumentsError(name, *complaint, argument=name)


def renamed(error: InvalidArgumentsError, names: Mapping[str, str]) -> InvalidArgumentsError:
    """The error in the words of a caller that has other names for the arguments."""
    argument = error.argument and names.get(error.argument, error.argument)
    return InvalidArgumentsError(*(names.get(it, it) for it in error._parts), argument=argument)


def about(name: str, error: Exception) -> InvalidArgumentsError:
    """An error about some array, for a caller that calls that array `name`."""
    if isinstance(error, InvalidArgumentsError) and error.argument == "array":
        return renamed(error, {"array": name})
    return invalid(name, f": {error}")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the line of the caller's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _PASSED_OVER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
