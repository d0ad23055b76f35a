"""The options that steer a run, and that no case's line repeats. None is a comma list."""

import re
import warnings

from dnnl.testing import options
from dnnl.testing.errors import UsageError, quoted
from dnnl.testing.options import Option


def _pattern(text: str) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(text)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise UsageError(f"{quoted(text)} is not a regular expression: {error}") from None


JOBS = Option("jobs", "1", options.integer(1, 1024))
START = Option("start", "0", options.integer())
MAX_MS = Option("max-ms-per-prb", "200", options.integer(1, 60_000))
FIX_TIMES = Option("fix-times-per-prb", "0", options.integer())
MATCH = Option("match", "", _pattern)

# They steer parts of oneDNN's benchdnn that have no counterpart here, and no result.
WITHOUT_EFFECT = (
    Option("allow-enum-tags-only", "true", options.boolean),
    Option("fast-ref", "true", options.boolean),
    Option("mem-check", "true", options.boolean),
    Option("verbose", "0", options.integer()),
)
