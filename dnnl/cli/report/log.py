"""Finds the verbose lines among a program's output."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from functools import partial

from dnnl.cli.terminal import Meter
from dnnl.testing.errors import UsageError, quoted

MARKER = "onednn_verbose,"
_MARKERS = re.compile(f"{MARKER}|dnnl_verbose,")  # oneDNN 1 and 2 print the second
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_LONGEST_LINE = 1 << 20  # a sum of 3072 inputs fits; a longer line is read in pieces
_LINES_BETWEEN_UPDATES = 4096


def messages(name: str) -> Iterator[tuple[int, str]]:
    """What follows each marker in a file, or with "-" in stdin, and the line's number."""
    try:
        source = sys.stdin.fileno() if name == "-" else name
        with open(source, "rb", closefd=name != "-") as file:
            yield from _messages(file)
    except OSError as error:
        raise UsageError(f"cannot read {quoted(name)}: {error.strerror or error}") from None


def _messages(file: io.BufferedReader) -> Iterator[tuple[int, str]]:
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    # Windows PowerShell redirects output as UTF-16.
    is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_wide else "utf-8"
    with io.TextIOWrapper(file, encoding, "replace") as text, Meter(size or None) as meter:
        for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
            if "\x1b" in line:
                line = _COLOUR.sub("", line)
            # Threads and progress bars leave lines unfinished, so a marker may be anywhere.
            for message in _MARKERS.split(line)[1:]:
                yield number, message
            if not number % _LINES_BETWEEN_UPDATES:
                meter.update(file.tell() if size else 0, f"{number:,} lines")
