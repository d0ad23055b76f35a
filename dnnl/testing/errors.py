"""What stops a command, and what sets one problem aside."""

import reprlib

from dnnl.core.errors import Error, InvalidArgumentsError

_SHORT = reprlib.Repr()
_SHORT.maxstring = 120


class UsageError(InvalidArgumentsError):
    """The command line or a batch file is malformed."""


class Skipped(Error):
    """A well-formed problem is not run, for the reason in the message."""


def quoted(text: str) -> str:
    return _SHORT.repr(text)


def expected(what: str, text: str) -> UsageError:
    return UsageError(f"expected {what}, got {quoted(text)}")
