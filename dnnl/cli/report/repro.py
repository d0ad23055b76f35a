"""The benchdnn line that repeats a logged problem."""

from typing import NamedTuple

from dnnl.cli.parser import Script
from dnnl.core.errors import Error, UnimplementedError
from dnnl.runtime.engine import Engine
from dnnl.runtime.verbose import verbose
from dnnl.testing.checker import bytes_moved
from dnnl.testing.errors import Skipped
from dnnl.testing.logged import LoggedProblem
from dnnl.testing.repro import arguments


class Repro(NamedTuple):
    command: str  # empty if there is none
    note: str = ""  # why there is none, or how it differs from the logged problem
    bytes_moved: int | None = None


def repro(logged: LoggedProblem) -> Repro:
    try:
        (case,) = Script(arguments(logged))
        command = f"dnnl benchdnn {case}"
        try:
            with verbose("none"):
                size = bytes_moved(case.executed(case.describe(Engine("cpu")))._problem)
        except (Skipped, UnimplementedError) as error:
            return Repro(command, f"dnnl does not run it: {str(error).splitlines()[-1].strip()}")
    except Error as error:
        return Repro("", f"no benchdnn line: {error}")
    has_lost_gaps = any(each.strides and not each.strides_entry for each in logged.tensors())
    return Repro(command, "without the gaps of its blocked tensors" * has_lost_gaps, size)
