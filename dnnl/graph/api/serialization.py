"""oneDNN's JSON for a graph."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dnnl.core.errors import InvalidArgumentsError, invalid, mismatch
from dnnl.core.values import shown
from dnnl.graph.api.logical_tensor import UNKNOWN_DIM, LogicalTensor
from dnnl.graph.api.op import Op, naming, title
from dnnl.graph.api.schema import ATTRIBUTE_TYPES, attribute_value

T = TypeVar("T")

MAX_OPS = 20_000
MAX_FILE_BYTES = 64 << 20
_FORMAT_VERSION = "3.13.0"  # of oneDNN
_JSON_NAMES: dict[type, str] = {dict: "an object", list: "a list"}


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
        raise InvalidArgumentsError(f"a graph's file has at most {MAX_FILE_BYTES >> 20} MiB")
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
    return {"true": True, "false": False}.get(value.lower(), value) if type(value) is str else value


def _whole(value: Any) -> Any:
    """A tool that has only floats writes 2 as 2.0, and rounds the unknown dim to its own value."""
    if isinstance(value, list):
        return [each if isinstance(each, list) else _whole(each) for each in value]
    if (
        type(value) is int
        and value < UNKNOWN_DIM
        and float(max(value, 2 * UNKNOWN_DIM)) == UNKNOWN_DIM
    ):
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
        value = _member(_typed("it", given, dict), "value")
    return value if ATTRIBUTE_TYPES.get(name, "").startswith("f32") else _flag(_whole(value))


def _tensor(given: object) -> LogicalTensor:
    fields = _typed("a tensor", given, dict)
    id = _whole(_member(fields, "id"))
    with naming(f"tensor {shown(id)}"):
        dims, layout = (
            _whole(_member(fields, "shape", list)),
            fields.get("layout_type") or "strided",
        )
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
        "graph": [
            {
                "id": op.id,
                "name": op.name,
                "kind": op.kind,
                "attrs": {
                    it: _attribute_fields(it, op.attrs[it])
                    for it in op.attrs
                    if op.kind != "Wildcard"
                },
                "inputs": [*map(_tensor_fields, op.inputs)],
                "outputs": [*map(_tensor_fields, op.outputs)],
            }
            for op in graph.ops
        ],
    }
    as_path(path).write_text(json.dumps(top, indent=2) + "\n", "utf-8")


def _attribute_fields(name: str, given: object) -> dict[str, object]:
    value = attribute_value(name, given)
    return {"type": ATTRIBUTE_TYPES[name], "value": int(value) if type(value) is bool else value}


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
