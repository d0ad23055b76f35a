"""The options that every driver shares, apart from attributes. None is a list of alternatives."""

import re
import warnings

from dnnl.cli.errors import UsageError, expected, quoted
from dnnl.cli.syntax import options
from dnnl.cli.syntax.options import Option


def _engine(text: str) -> tuple[str | None, int]:
    if not text:
        return None, 0
    kind, colon, index = text.partition(":")
    return options.one_of(("cpu", "gpu"))(kind), options.integer()(index) if colon else 0


def _names(text: str) -> tuple[str, ...]:
    if not re.fullmatch(r"[\w:,.+/-]*", text, re.ASCII):
        raise expected("parts of implementation names, between commas", text)
    return tuple(filter(None, text.lower().split(",")))


def _pattern(text: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(text)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise UsageError(f"{quoted(text)} is not a regular expression: {error}") from None


MODE = Option("mode", "C", options.one_of("CPL"))
ENGINE = Option("engine", "", _engine)
JOBS = Option("jobs", "1", options.integer(1, 1024))
START = Option("start", "0", options.integer())
MAX_MS = Option("max-ms-per-prb", "200", options.integer(1, 60_000))
FIX_TIMES = Option("fix-times-per-prb", "0", options.integer())

IMPL = Option("impl", "", _names)
SKIP_IMPL = Option("skip-impl", "", _names)
MATCH = Option("match", "", _pattern)

# They steer parts of oneDNN's benchdnn that have no counterpart here, and no result.
WITHOUT_EFFECT = (
    Option("allow-enum-tags-only", "true", options.boolean),
    Option("fast-ref", "true", options.boolean),
    Option("mem-check", "true", options.boolean),
    Option("verbose", "0", options.integer()),
)
