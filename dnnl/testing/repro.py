"""From a logged problem to the benchdnn arguments that repeat it."""

import re

from dnnl.core.enums import Algorithm
from dnnl.core.fields import TensorField
from dnnl.core.op import OPS
from dnnl.testing import schema
from dnnl.testing.case import Case, drivers
from dnnl.testing.errors import UsageError, expected
from dnnl.testing.logged import LoggedProblem, LoggedTensor, named_values

_BINARY = re.compile(r"(binary_\w+):(\w+)(:[-\w:]+)")
_OPERAND = re.compile(r":(\d+)(?::([a-zA-Z]\w*))?(?::(-?\d+x[-\dx]+))?")
_DROPOUT = re.compile(r"(?:(?!s32|s64)(\w+))?(?::?s(?:32|64):([01]):([01]))?")


def _driver(logged: LoggedProblem) -> type[Case]:
    is_fused = "fused" in named_values(logged.attributes).get("attr-post-ops", "")
    if is_fused or logged.primitive in ("fused", "graph"):
        raise UsageError("a log does not describe a graph's fused work")
    for op in OPS:
        if op.kind == logged.primitive:
            return drivers[op]
    raise UsageError(f"dnnl has no {logged.primitive}")


def arguments(logged: LoggedProblem) -> list[str]:
    driver = _driver(logged)
    for each in logged.tensors():
        if each.format_kind not in ("blocked", "any") or each.flags not in ("f0", ""):
            raise UsageError(f"the layout of {each.label} is private to oneDNN")
        if each.tag == "*":
            raise UsageError(f"the strides of {each.label} are known only at execution")
    # Older versions of oneDNN follow a binary's shapes with dst's.
    if not re.fullmatch(r"[0-9a-z][0-9a-z:._]*", shapes := logged.shapes.partition(" ")[0]):
        raise expected("fixed dims", logged.shapes)
    texts = driver.spell_tensors(_with_fields(driver, logged)) | driver.spell_parameters(logged)
    for name, value in named_values(logged.attributes).items():
        if not name.startswith("attr-"):
            raise expected("an attribute", name)
        texts[name] = _BINARY.sub(_binary_post_op, value) if name == "attr-post-ops" else value
    if dropout := texts.get("attr-dropout"):
        texts["attr-dropout"] = _dropout(dropout)
    # Left to its default, the engine is the GPU, and the line also runs where there is none.
    engine = ["--engine=cpu"] if logged.engine == "cpu" else []
    written = (f"--{name}={value}" for name, value in texts.items() if value)
    return [*engine, f"--{driver.driver}", *written, shapes]


def _with_fields(
    driver: type[Case], logged: LoggedProblem
) -> list[tuple[TensorField, LoggedTensor]]:
    """The tensors that the options list, by position, as labels vary with oneDNN's version."""
    op = driver.op_of(logged.direction)
    unlisted = {it.label for each in driver.ops for it in each.tensor_fields if it.cli is None}
    tensors = [each for each in logged.tensors() if each.label not in unlisted]
    required = [it for it in schema.listed_fields(driver.ops[0]) if it.label and not it.unless_like]
    if len(tensors) < (fewest := sum(not each.is_optional for each in required)):
        raise expected(f"at least {fewest} memory descriptors", logged.descriptors)
    fields = []
    for field in schema.listed_fields(op):
        spare = len(tensors) - fewest
        fields += [field] * (1 + spare if field.is_variadic else spare > 0 or not field.is_optional)
    # A tensor that is not logged is like another.
    for field in fields[len(tensors) :]:
        earlier = {each.name: tensor for each, tensor in zip(fields, tensors, strict=False)}
        tensors.append(earlier.get(field.unless_like or schema.dims_model(field), tensors[0]))
    return list(zip(fields, tensors, strict=False))


def _dropout(logged: str) -> str:
    """A line has no probability, seed or offset, so any will do."""
    if not (found := _DROPOUT.fullmatch(logged)):
        raise expected("dropout as TAG:SEED_TYPE:0|1:0|1", logged)
    tag, has_offset, is_on_host = found.groups()
    return f"0.5:1:{tag or 'any'}:{has_offset or 0}:{is_on_host or 0}"


def _binary_post_op(found: re.Match[str]) -> str:
    """An operand with no tag is row-major, and one in blocks can have no strides."""
    algorithm, data_type, rest = found.groups()
    separator = "." if algorithm == Algorithm.binary_select else ":"
    operands = (
        separator.join(filter(None, (mask, tag or "abx", strides * tag.islower())))
        for mask, tag, strides in _OPERAND.findall(rest)
    )
    return f"{algorithm}:{data_type}{separator}{':'.join(operands)}"
