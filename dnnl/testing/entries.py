"""The syntax that the `--attr-*` options share: entries between pluses, fields between colons."""

import re

from dnnl.core.enums import MAX_INPUTS, Arg
from dnnl.core.layout import Dims
from dnnl.core.tags import MAX_DIMS
from dnnl.testing import options
from dnnl.testing.errors import expected

ALL_DIMS = (1 << MAX_DIMS) - 1
_POLICIES = {
    "common": 0,
    "host_scalar": 0,
    "per_oc": 2,
    "per_ocic": 3,
    "per_dim_01": 3,
    **{f"per_dim_{dim}": 1 << dim for dim in range(4)},
    "per_tensor": ALL_DIMS,
}
_ARGS = {
    "src": Arg.SRC,
    "src0": Arg.SRC,
    "src1": Arg.SRC_1,
    "wei": Arg.WEIGHTS,
    "dst": Arg.DST,
    "diff_src": Arg.DIFF_SRC,
    "diff_weights": Arg.DIFF_WEIGHTS,
    "diff_wei": Arg.DIFF_WEIGHTS,
    "attr_post_op_dw_wei": Arg.ATTR_POST_OP_DW | Arg.WEIGHTS,
    "attr_post_op_dw_dst": Arg.ATTR_POST_OP_DW | Arg.DST,
}
ARG_NAMES: dict[int, str] = {arg: name for name, arg in _ARGS.items()}
int32 = options.integer(-(2**31), 2**31 - 1)


def entries(text: str) -> list[list[str]]:
    """The fields of each entry. The plus of `1e+3` separates nothing."""
    return [entry.split(":") for entry in re.split(r"\+(?![0-9.])", text)] if text else []


def completed(fields: list[str], *defaults: str) -> list[str]:
    """The fields after an entry's name, with defaults for those left out."""
    if len(fields) > len(defaults) + 1:
        raise expected(f"at most {len(defaults)} values after the name", ":".join(fields))
    return [*fields[1:], *defaults[len(fields) - 1 :]]


def arg_of(name: str) -> int:
    if numbered := re.fullmatch("msrc([0-9]+)", name):
        return Arg.MULTIPLE_SRC + options.integer(0, MAX_INPUTS - 1)(numbered[1])
    return _ARGS[options.one_of(_ARGS)(name)]


def mask_of(policy: str) -> int:
    if policy[:1].isdigit():
        return options.integer(0, ALL_DIMS)(policy)
    return _POLICIES[options.one_of(_POLICIES)(policy)]


def within(mask: int, dims: Dims) -> int:
    return mask & (1 << len(dims)) - 1
