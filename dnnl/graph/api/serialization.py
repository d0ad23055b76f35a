"""oneDNN's JSON for a graph."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dnnl.core.errors import InvalidArgumentsError, invalid, mismatch
from dnnl.core.values import shown
from dnnl.graph.api.attributes import ATTRIBUTE_TYPES, attribute_value
from dnnl.graph.api.logical_tensor import LAYOUT_TYPES, UNKNOWN_DIM, LogicalTensor, as_choice
from dnnl.graph.api.op import Op, naming, title

T = TypeVar("T")

MAX_OPS = 20_000
MAX_FILE_BYTES = 64 << 20
_MAX_CONTAINERS = 4_000_000  # more than tensors can fill a file with; empty ones take a minute
_FORMAT_VERSION = "3.13.0"  # of oneDNN
_FLOAT_ROUNDING = 1024  # so much below -2^63 is still that number in f64
_TOO_LARGE = f"a graph's file has at most {MAX_FILE_BYTES >> 20} MiB"
_FOREIGN_TYPES = {bool: "bool", str: "string", int: "s64", float: "f32"}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_JSON_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}


class GraphFile(NamedTuple):
    engine_kind: str
    fpmath_mode: str
    apply_to_int: bool
    ops: Sequence[Op]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise mismatch("path", "a file's name", shown(path))
    return Path(path)


def read(path: str | os.PathLike[str]) -> GraphFile:
    with as_path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InvalidArgumentsError(_TOO_LARGE)
    if data.count(b"[") + data.count(b"{") > _MAX_CONTAINERS:
        raise InvalidArgumentsError(f"it has over {_MAX_CONTAINERS:,} lists and objects")
    try:
        top = _typed("the file", json.loads(data), dict)
    except InvalidArgumentsError:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentsError(f"it is not JSON: {error}") from None
    if len(ops := _member(top, "graph", list)) > MAX_OPS:
        raise InvalidArgumentsError(f"a graph has at most {MAX_OPS:,} ops, and this {len(ops):,}")
    return GraphFile(
        top.get("engine_kind") or "cpu",
        top.get("fpmath_mode") or "strict",
        _flag(top.get("fpmath_mode_apply_to_int") or False),
        [_op(number, each) for number, each in enumerate(ops)],
    )


def _typed(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise mismatch(name, _JSON_NAMES[kind], shown(value))
    return value


def _member(owner: dict[str, Any], name: str, kind: type[Any] = object) -> Any:
    if name not in owner:
        raise invalid(f'"{name}"', " is missing")
    return _typed(f'"{name}"', owner[name], kind)


def _flag(value: Any) -> Any:
    return _FLAGS.get(str(value).lower(), value) if type(value) in (str, int) else value


def _whole(value: Any) -> Any:
    """A tool that has only floats writes 2 as 2.0, and rounds the unknown dim to its own value."""
    if isinstance(value, list):
        return [each if isinstance(each, list) else _whole(each) for each in value]
    if type(value) is int and UNKNOWN_DIM - _FLOAT_ROUNDING <= value < UNKNOWN_DIM:
        return UNKNOWN_DIM
    return int(value) if type(value) is float and value.is_integer() else value


def _op(number: int, given: object) -> Op:
    fields = _typed(f'item {number} of "graph"', given, dict)
    id, kind, name = _whole(fields.get("id")), fields.get("kind"), fields.get("name") or ""
    with naming(f'item {number} of "graph"' if id is None else title(id, kind, name)):
        for each in ("id", "kind"):
            _member(fields, each)
        inputs, outputs = (map(_tensor, _member(fields, it, list)) for it in ("inputs", "outputs"))
        tensors = [*inputs], [*outputs]
        attributes = _typed('"attrs"', fields.get("attrs") or {}, dict)
        values = {key: _attribute(key, each) for key, each in attributes.items()}
    return Op(id, fields["kind"], *tensors, name, attrs=values)


def _attribute(name: str, given: object) -> object:
    with naming(f"attribute {shown(name)}"):
        value = _member(fields := _typed("it", given, dict), "value")
    own = ATTRIBUTE_TYPES.get(name) or _typed('"type"', fields.get("type", ""), str)
    if own == "bool":
        return _flag(_whole(value))
    return _whole(value) if own.startswith("s64") else value


def _tensor(given: object) -> LogicalTensor:
    fields = _typed("a tensor", given, dict)
    id = _whole(_member(fields, "id"))
    with naming(f"tensor {shown(id)}"):
        dims = _whole(_member(fields, "shape", list))
        layout = as_choice("layout_type", fields.get("layout_type") or "strided", LAYOUT_TYPES)
        is_ranked = dims != [UNKNOWN_DIM]
        strides = _whole(fields.get("stride")) if is_ranked and layout == "strided" else None
        return LogicalTensor(
            id,
            _member(fields, "dtype"),
            dims if is_ranked else None,
            layout,
            fields.get("property_type") or "undef",
            strides=None if strides == [UNKNOWN_DIM] else strides or None,
        )


def write(path: str | os.PathLike[str], graph: GraphFile) -> None:
    read_ids, written_ids = (
        dict.fromkeys(each.id for op in graph.ops for each in getattr(op, side))
        for side in ("inputs", "outputs")
    )
    top = {
        "version": _FORMAT_VERSION,
        "engine_kind": graph.engine_kind,
        "fpmath_mode": graph.fpmath_mode,
        "fpmath_mode_apply_to_int": str(graph.apply_to_int).lower(),
        "input_ports": [each for each in read_ids if each not in written_ids],
        "output_ports": [each for each in written_ids if each not in read_ids],
        "graph": [*map(_op_fields, graph.ops)],
    }
    if len(data := f"{json.dumps(top, indent=2)}\n".encode()) > MAX_FILE_BYTES:
        raise InvalidArgumentsError(_TOO_LARGE)
    _replace(as_path(path).resolve(), data)


def _replace(path: Path, data: bytes) -> None:
    """All at once, so that a failure leaves what was there."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"{path} is not a file that may be written")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        (partial := Path(folder, path.name)).write_bytes(data)
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)


def _op_fields(op: Op) -> dict[str, object]:
    is_foreign = op.kind == "Wildcard"
    with naming(op):
        attributes = {
            name: _attribute_fields(name, it, is_foreign) for name, it in op.attrs.items()
        }
    return {
        "id": op.id,
        "name": op.name,
        "kind": op.kind,
        "attrs": attributes,
        "inputs": [*map(_tensor_fields, op.inputs)],
        "outputs": [*map(_tensor_fields, op.outputs)],
    }


def _attribute_fields(name: str, value: Any, is_foreign: bool) -> dict[str, object]:
    if is_foreign:
        own = _foreign_type(name, value)
    else:
        own, value = ATTRIBUTE_TYPES[name], attribute_value(name, value)
    return {"type": own, "value": int(value) if type(value) is bool else value}


def _foreign_type(name: str, value: object) -> str:
    """A Wildcard's attributes are the caller's own, so their values give their types."""
    if isinstance(value, tuple) and (types := set(map(type, value))) <= {int, float}:
        return "f32[]" if float in types else "s64[]"
    if type(value) not in _FOREIGN_TYPES:
        raise mismatch(name, "a flag, a string, a number or a list of numbers", shown(value))
    return _FOREIGN_TYPES[type(value)]


def _tensor_fields(tensor: LogicalTensor) -> dict[str, object]:
    dims = (UNKNOWN_DIM,) if tensor.dims is None else tensor.dims
    return {
        "id": tensor.id,
        "dtype": str(tensor.data_type),
        "shape": dims,
        "stride": (UNKNOWN_DIM,) * len(dims) if tensor.strides is None else tensor.strides,
        "layout_type": tensor.layout_type,
        "property_type": tensor.property_type,
    }
