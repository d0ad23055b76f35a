"""The command itself."""

import sys
from collections.abc import Sequence

from dnnl.cli.report import log
from dnnl.cli.report.sections import print_report
from dnnl.cli.report.totals import Totals
from dnnl.testing import options
from dnnl.testing.errors import UsageError, expected, quoted

_DEFAULT_TOP = 10
_USAGE = f"""\
usage: dnnl report [--top=N] [LOG ...]

Sums up verbose logs, from dnnl or from oneDNN: time by primitive, the slowest problems, why
implementations declined, and a benchdnn line for each. Other output in a log is passed over.
  ONEDNN_VERBOSE=profile,dispatch python train.py | dnnl report
With `caller` among the flags, it also gives the time by line of Python.

  LOG      a file; `-` or none is standard input
  --top=N  how many problems, reasons and errors to list ({_DEFAULT_TOP})"""


def report(args: Sequence[str]) -> int:
    if {"-h", "--help"} & set(args) or (not args and sys.stdin.isatty()):
        print(_USAGE)
        return 0
    top, names = _DEFAULT_TOP, []
    for arg in args:
        if arg.startswith("--top="):
            top = options.integer(1, 10_000)(arg.removeprefix("--top="))
        elif arg.startswith("-") and arg != "-":
            raise expected("--top=N or a log file", arg)
        else:
            names.append(arg)
    totals = Totals()
    for name in names or ["-"]:
        _read(name, totals)
    if not totals.messages:
        raise UsageError(
            f"no line holds {log.MARKER!r}; run the program with ONEDNN_VERBOSE=profile,dispatch"
            " and keep its standard output as plain text"
        )
    print(f"Verbose lines: {totals.messages:,}")
    print_report(totals, top)
    return 0


def _read(name: str, totals: Totals) -> None:
    unreadable, first = 0, ""
    for number, message in log.messages(name):
        if not totals.add(message):
            unreadable += 1
            first = first or f"line {number}: {quoted(message.strip())}"
    if unreadable:
        where = "standard input" if name == "-" else name
        warning = f"{where}: cut or garbled verbose lines are left out: {unreadable:,}"
        print(f"dnnl: {warning}; the first is {first}", file=sys.stderr)
