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
MAX_MS = Option("max-ms-per-prb", "200", lambda text: min(max(options.number(text), 1), 60_000))
FIX_TIMES = Option("fix-times-per-prb", "0", options.integer())
REPEATS = Option("repeats-per-prb", "1", options.integer())
SAME_PD_CHECK = Option("attr-same-pd-check", "false", options.boolean)
BUFFER_PREFIX = Option("buffer-prefix", "", str)
MATCH = Option("match", "", _pattern)

# They steer parts of oneDNN's benchdnn that have no counterpart here, and no result.
WITHOUT_EFFECT = (
    Option("allow-enum-tags-only", "true", options.boolean),
    Option("fast-ref", "true", options.boolean),
    Option("fast-ref-gpu", "true", options.boolean),
    Option("mem-check", "true", options.boolean),
    Option("verbose", "0", options.integer()),
)
# Nor do these change a verdict, but whoever sets one expects a difference, and gets a note.
IGNORED = {
    Option("canonical", "false", str): "a repro line leaves out defaults",
    Option("check-ref-impl", "false", str): "use --skip-impl",
    Option("cold-cache", "none", str): "caches stay warm",
    Option("cpu-isa-hints", "none", str): "the reference engine is NumPy",
    Option("ctx-exe", "auto", str): "the reference engine has no threads",
    Option("ctx-init", "auto", str): "the reference engine has no threads",
    Option("execution-mode", "direct", str): "only timings use a CUDA graph",
    Option("memory-kind", "usm", str): "buffers are CUDA device memory",
    Option("mode-modifier", "", str): "use --jobs for parallel runs",
    Option("num-streams", "1", str): "timings use one stream",
    Option("perf-template", "def", str): "timings have one format",
    Option("stream-kind", "def", str): "CUDA streams are in order",
    Option("summary", "", str): "the summary has one format",
}
