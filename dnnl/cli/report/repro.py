"""From a logged problem to the benchdnn line that repeats it."""

import re
from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import NamedTuple

import dnnl
from dnnl.cli.checking import reference
from dnnl.cli.errors import Skipped, UsageError, expected
from dnnl.cli.parser import Script
from dnnl.cli.report.fields import Fields, Tensor, named_values

_LONGEST_LIST = 8  # more inputs of one kind are written once, with `--inputs`
_DIRECTIONS = {"forward_training": "FWD_D", "forward_inference": "FWD_I"}

Options = dict[str, str]


class Repro(NamedTuple):
    command: str  # empty if there is none
    note: str = ""  # why there is none, or how it differs from the logged problem
    bytes_moved: int | None = None


def repro(fields: Fields) -> Repro:
    if fields.primitive not in _DRIVER_OPTIONS:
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
    has_lost_gaps = any(each.strides and not _strides(each) for each in tensors)
    return Repro(command, "without the gaps of its blocked tensors" * has_lost_gaps, size)


def _arguments(fields: Fields, tensors: list[Tensor]) -> list[str]:
    if not re.fullmatch(r"[0-9][0-9x:]*", fields.shapes):
        raise expected("fixed dims", fields.shapes)
    for each in tensors:
        if each.format_kind not in ("blocked", "any") or each.flags not in ("f0", ""):
            raise UsageError(f"the layout of {each.label} is private to oneDNN")
    if len(tensors) < 2:
        raise expected("at least two memory descriptors", fields.descriptors)
    options = _DRIVER_OPTIONS[fields.primitive](fields, tensors)
    for name, value in named_values(fields.attributes).items():
        if not name.startswith("attr-"):
            raise expected("an attribute", name)
        options[name] = _post_ops(value) if name == "attr-post-ops" else value
    # Left to its default, the engine is the GPU, and the line also runs where there is none.
    engine = ["--engine=cpu"] if fields.engine == "cpu" else []
    written = (f"--{name}={value}" for name, value in options.items())
    return [*engine, f"--{fields.primitive}", *written, fields.shapes]


def _post_ops(text: str) -> str:
    """A binary operand with no tag is row-major, and benchdnn takes no strides for one."""
    binary = r"(binary_\w+:\w+:\d+)(?::([a-zA-Z]\w*))?(?::[\dx]+)?"
    return re.sub(binary, lambda found: f"{found[1]}:{found[2] or 'abx'}", text)


def _strides(tensor: Tensor) -> str:
    """A descriptor is made from strides or from blocks, never both."""
    return tensor.strides if tensor.tag.islower() else ""


def _tag(tensor: Tensor) -> str:
    is_row_major = ascii_lowercase.startswith(tensor.tag)
    return "abx" if is_row_major or _strides(tensor) else tensor.tag


def _joined(part: Callable[[Tensor], str], tensors: Sequence[Tensor]) -> str:
    texts = list(map(part, tensors))
    return ":".join(texts) if any(texts) else ""


def _types(tensors: Sequence[Tensor]) -> str:
    return _joined(lambda each: each.data_type, tensors)


def _src_and_dst(srcs: Sequence[Tensor], dst: Tensor) -> Options:
    return {
        "sdt": _types(srcs),
        "ddt": dst.data_type,
        "stag": _joined(_tag, srcs if len(set(map(_tag, srcs))) > 1 else srcs[:1]),
        "dtag": _tag(dst),
        "strides": _joined(_strides, [*srcs, dst]),
    }


def _reorder(fields: Fields, tensors: list[Tensor]) -> Options:
    crossing = fields.engine if fields.engine in ("cpu2gpu", "gpu2cpu") else ""
    return _src_and_dst(tensors[:1], tensors[1]) | {"cross-engine": crossing}


def _reduction(fields: Fields, tensors: list[Tensor]) -> Options:
    given = named_values(fields.auxiliary)
    if not (algorithm := given.get("alg", "").removeprefix("reduction_")):
        raise expected("an algorithm", fields.auxiliary)
    norm = {name: given.get(name, "") for name in ("p", "eps") if "norm" in algorithm}
    return _src_and_dst(tensors[:1], tensors[1]) | {"alg": algorithm} | norm


def _sum(fields: Fields, tensors: list[Tensor]) -> Options:
    *srcs, dst = tensors
    if len(srcs) > _LONGEST_LIST and len({each[1:] for each in srcs}) == 1:
        return _src_and_dst(srcs[:1], dst) | {"scales": "1", "inputs": str(len(srcs))}
    return _src_and_dst(srcs, dst)


def _prelu(fields: Fields, tensors: list[Tensor]) -> Options:
    # The log's order is that of the driver's lists, and so are its defaults for what is left out.
    if [each[1:] for each in tensors[2:]] == [each[1:] for each in tensors[:2]]:
        tensors = tensors[:2]
    return {
        "dir": _DIRECTIONS.get(fields.prop_kind, "BWD_DW"),
        "sdt": _types(tensors),
        "stag": _joined(_tag, tensors),
        "strides": _joined(_strides, tensors),
    }


_DRIVER_OPTIONS = {"prelu": _prelu, "reduction": _reduction, "reorder": _reorder, "sum": _sum}
