"""The options of benchdnn's driver for each primitive, from the fields of a verbose line."""

from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from dnnl.cli.errors import expected
from dnnl.cli.report.fields import Fields, Tensor, named_values

_LONGEST_LIST = 8  # more inputs of one kind are written once, with `--inputs`
_DIRECTIONS = {"forward_training": "FWD_D", "forward_inference": "FWD_I", "backward_data": "BWD_D"}

Options = dict[str, str]


def strides_of(tensor: Tensor) -> str:
    """A descriptor is made from strides or from blocks, never both."""
    return tensor.strides if tensor.tag.islower() else ""


def _tag(tensor: Tensor) -> str:
    is_row_major = ascii_lowercase.startswith(tensor.tag)
    return "abx" if is_row_major or strides_of(tensor) else tensor.tag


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
        "strides": _joined(strides_of, [*srcs, dst]),
    }


def _listed(tensors: Sequence[Tensor]) -> Options:
    """For the drivers whose lists have an entry for each tensor. One entry serves for all."""
    if not any(each.strides or each[1:] != tensors[0][1:] for each in tensors):
        tensors = tensors[:1]
    strides = _joined(strides_of, tensors)
    return {"dt": _types(tensors), "tag": _joined(_tag, tensors), "strides": strides}


def _auxiliary(fields: Fields, name: str) -> str:
    """A value that the line must have. An algorithm loses its primitive's prefix."""
    if not (value := named_values(fields.auxiliary).get(name)):
        raise expected("an algorithm" if name == "alg" else f"the {name}", fields.auxiliary)
    return value.removeprefix(f"{fields.primitive}_")


def _direction(fields: Fields) -> str:
    return _DIRECTIONS.get(fields.prop_kind, "BWD_DW")


def _reorder(fields: Fields, tensors: list[Tensor]) -> Options:
    crossing = fields.engine if fields.engine in ("cpu2gpu", "gpu2cpu") else ""
    return _src_and_dst(tensors[:1], tensors[1]) | {"cross-engine": crossing}


def _reduction(fields: Fields, tensors: list[Tensor]) -> Options:
    given, algorithm = named_values(fields.auxiliary), _auxiliary(fields, "alg")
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
        "dir": _direction(fields),
        "sdt": _types(tensors),
        "stag": _joined(_tag, tensors),
        "strides": _joined(strides_of, tensors),
    }


def _eltwise(fields: Fields, tensors: list[Tensor]) -> Options:
    # A tensor that is left out is like the one before it.
    count = 2 if fields.prop_kind.startswith("forward") else 3
    given = named_values(fields.auxiliary)
    return {
        "dir": _direction(fields),
        **_listed([*tensors, tensors[-1], tensors[-1]][:count]),
        "alg": _auxiliary(fields, "alg").replace("_use_dst_for_bwd", "_dst"),
        **{name: given.get(name, "") for name in ("alpha", "beta")},
    }


def _binary(fields: Fields, tensors: list[Tensor]) -> Options:
    *srcs, dst = tensors
    strides = _joined(strides_of, [*srcs[:2], dst, *srcs[2:]])
    own = {"stag": _joined(_tag, srcs), "strides": strides, "alg": _auxiliary(fields, "alg")}
    return _src_and_dst(srcs, dst) | own


def _concat(fields: Fields, tensors: list[Tensor]) -> Options:
    *srcs, dst = tensors
    are_alike = len({each[1:] for each in srcs}) == 1
    return _src_and_dst(srcs[:1] if are_alike else srcs, dst) | {"axis": _auxiliary(fields, "axis")}


def _softmax(fields: Fields, tensors: list[Tensor]) -> Options:
    algorithm, dsts = _auxiliary(fields, "alg"), _listed(tensors[1:])
    return _src_and_dst(tensors[:1], tensors[1]) | {
        "dir": _direction(fields),
        "ddt": dsts["dt"],
        "dtag": dsts["tag"],
        "strides": _joined(strides_of, tensors),
        "alg": {"accurate": "softmax", "log": "logsoftmax"}.get(algorithm, f"softmax_{algorithm}"),
        "axis": _auxiliary(fields, "axis"),
    }


def _lnorm(fields: Fields, tensors: list[Tensor]) -> Options:
    def labelled(*labels: str) -> list[Tensor]:
        return [each for each in tensors if each.label in labels]

    vectors = labelled("scale", "shift")[:1] + labelled("diff_scale", "diff_shift")[:1]
    return {
        "dir": _direction(fields),
        **_listed([*tensors[:2], *labelled("diff_src")]),
        "stat_tag": _joined(_tag, labelled("stats")),
        "ss_dt": ":".join(dict.fromkeys(each.data_type for each in vectors)),
        "flags": named_values(fields.auxiliary).get("flags", ""),
    }


class Driver(NamedTuple):
    name: str
    options: Callable[[Fields, list[Tensor]], Options]
    fewest_tensors: int = 2


DRIVERS = {
    "binary": Driver("binary", _binary, 3),
    "concat": Driver("concat", _concat),
    "eltwise": Driver("eltwise", _eltwise, 1),
    "layer_normalization": Driver("lnorm", _lnorm),
    "prelu": Driver("prelu", _prelu),
    "reduction": Driver("reduction", _reduction),
    "reorder": Driver("reorder", _reorder),
    "softmax": Driver("softmax", _softmax),
    "sum": Driver("sum", _sum),
}
