"""The exceptions that dnnl raises."""

from collections.abc import Mapping


class Error(Exception):
    """The base of every exception that dnnl raises."""


class InvalidArgumentsError(Error, ValueError):
    """The request is malformed."""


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
    return InvalidArgumentsError(f"{name}: expected {expected}, got {given}")
