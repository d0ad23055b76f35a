"""From a logged problem to the benchdnn line that repeats it."""

import re
from typing import NamedTuple

import dnnl
from dnnl.cli.checking import reference
from dnnl.cli.errors import Skipped, UsageError, expected
from dnnl.cli.parser import Script
from dnnl.cli.report.drivers import DRIVERS, strides_of
from dnnl.cli.report.fields import Fields, Tensor, named_values


class Repro(NamedTuple):
    command: str  # empty if there is none
    note: str = ""  # why there is none, or how it differs from the logged problem
    bytes_moved: int | None = None


def repro(fields: Fields) -> Repro:
    if fields.primitive not in DRIVERS:
        return Repro("", f"dnnl has no {fields.primitive}")
    try:
        tensors = fields.tensors()
        (problem,) = Script(_arguments(fields, tensors))
        command = f"dnnl benchdnn {problem}"
        try:
            with dnnl.verbose("none"):
                size = problem.bytes_moved(problem.describe(reference.ENGINE))
        except (Skipped, dnnl.UnimplementedError) as error:
            return Repro(command, f"dnnl does not run it: {str(error).splitlines()[-1].strip()}")
    except dnnl.Error as error:
        return Repro("", f"no benchdnn line: {error}")
    has_lost_gaps = any(each.strides and not strides_of(each) for each in tensors)
    return Repro(command, "without the gaps of its blocked tensors" * has_lost_gaps, size)


def _arguments(fields: Fields, tensors: list[Tensor]) -> list[str]:
    if not re.fullmatch(r"[0-9][0-9x:]*", fields.shapes):
        raise expected("fixed dims", fields.shapes)
    for each in tensors:
        if each.format_kind not in ("blocked", "any") or each.flags not in ("f0", ""):
            raise UsageError(f"the layout of {each.label} is private to oneDNN")
    driver = DRIVERS[fields.primitive]
    if len(tensors) < driver.fewest_tensors:
        raise expected(f"at least {driver.fewest_tensors} memory descriptors", fields.descriptors)
    options = driver.options(fields, tensors)
    for name, value in named_values(fields.attributes).items():
        if not name.startswith("attr-"):
            raise expected("an attribute", name)
        options[name] = _post_ops(value) if name == "attr-post-ops" else value
    # Left to its default, the engine is the GPU, and the line also runs where there is none.
    engine = ["--engine=cpu"] if fields.engine == "cpu" else []
    written = (f"--{name}={value}" for name, value in options.items())
    return [*engine, f"--{driver.name}", *written, fields.shapes]


def _post_ops(text: str) -> str:
    """A binary operand with no tag is row-major, and benchdnn takes no strides for one."""
    binary = r"(binary_\w+:\w+:\d+)(?::([a-zA-Z]\w*))?(?::[\dx]+)?"
    return re.sub(binary, lambda found: f"{found[1]}:{found[2] or 'abx'}", text)
