"""The entry point: picks a subcommand, and turns errors into messages and exit codes."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import TextIO

from dnnl.cli.benchdnn.command import benchdnn
from dnnl.cli.explain import explain
from dnnl.cli.info import info
from dnnl.cli.report.command import report
from dnnl.cli.warm.command import warm
from dnnl.core.errors import Error
from dnnl.core.version import VERSION
from dnnl.testing.errors import expected

_COMMANDS: dict[str, Callable[[Sequence[str]], int]] = {
    "info": info,
    "benchdnn": benchdnn,
    "explain": explain,
    "report": report,
    "warm": warm,
}
_USAGE = """\
usage: dnnl COMMAND [ARGS]

  info      versions, engines and caches; where there is no GPU engine, why
  benchdnn  check, time or list problems written in benchdnn's syntax
  explain   which implementation takes such a problem, and why the others do not
  report    sum up a verbose log, from dnnl or from oneDNN
  warm      compile kernels ahead: those of a log, of such problems, or of the common calls

`dnnl COMMAND --help` describes a command."""


def main(args: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a problem's name may be in any script
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        code = _run(*(sys.argv[1:] if args is None else args) or ["--help"])
        sys.stdout.flush()
        return code
    except Error as error:
        return _fail(error)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader has had enough, as `head` does
        _discard(sys.stdout)
        return 141
    except OSError as error:  # such as a full disk
        try:
            sys.stdout.flush()
        except OSError:
            _discard(sys.stdout)
        return _fail(error)


def _run(command: str, *rest: str) -> int:
    if command in ("-h", "--help", "--version"):
        print(VERSION if command == "--version" else _USAGE)
        return 0
    if command not in _COMMANDS:
        raise expected(f"a command ({', '.join(_COMMANDS)})", command)
    return _COMMANDS[command](rest)


def _fail(error: Exception) -> int:
    try:
        print(f"dnnl: {error}", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)
    return 2


def _discard(stream: TextIO) -> None:
    """Python flushes it once more at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
