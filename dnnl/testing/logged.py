"""A problem as a verbose line gives it."""

import re
from collections.abc import Iterable
from string import ascii_lowercase
from typing import NamedTuple

from dnnl.core.enums import Algorithm
from dnnl.core.fields import Param
from dnnl.testing.errors import expected
from dnnl.testing.options import short_name

# From the engine to the dims; the inner group ends with the primitive.
PROBLEM = r"(([cg]pu[\w:]*,\w+)(?:,[^,]*){6})"
# Older versions of oneDNN join the label and the type with "_", and print no strides.
_TENSOR = re.compile(
    r"(\w+?)[:_](f\d_e\dm\d|e8m0|[a-z]+\d+|undef):[apo0]*:(\w+):([\w*]*):(?:([-\dx]*):)?(.*?)"
    r"(?:_mask(\d+))?"
)
_DIRECTIONS = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
}


class LoggedTensor(NamedTuple):
    label: str
    data_type: str
    format_kind: str
    tag: str
    strides: str  # empty where the tag implies them
    flags: str
    mask: str = ""  # of the dims that a bias varies along

    def is_like(self, other: "LoggedTensor") -> bool:
        return self[1:] == other[1:]

    @property
    def strides_entry(self) -> str:
        """For benchdnn, whose descriptors are made from strides or from blocks, never both."""
        return self.strides if self.tag.islower() else ""

    @property
    def tag_entry(self) -> str:
        return "abx" if ascii_lowercase.startswith(self.tag) or self.strides_entry else self.tag


class LoggedProblem(NamedTuple):
    engine: str
    primitive: str
    implementation: str
    prop_kind: str
    descriptors: str
    attributes: str
    auxiliary: str
    shapes: str

    @property
    def direction(self) -> str:
        return _DIRECTIONS.get(self.prop_kind, "BWD_DW")

    def tensors(self) -> list[LoggedTensor]:
        """Those that the problem has: oneDNN prints an absent one with the type `undef`."""
        found = []
        for text in self.descriptors.split():
            if not (parts := _TENSOR.fullmatch(text)):
                raise expected("a memory descriptor", text)
            found.append(LoggedTensor(*parts.groups("")))
        return [each for each in found if each.data_type != "undef"]

    def value_of(self, param: Param) -> str:
        """As benchdnn writes it. Floats and flags may be left to their defaults."""
        value = named_values(self.auxiliary).get(param.label, "")
        if not value and param.type in (Algorithm, int) and not param.is_extension:
            what = f"the {param.label}" if param.type is int else "an algorithm"
            raise expected(what, self.auxiliary)
        return short_name(value, param.family) if param.type is Algorithm else value


def named_values(field: str) -> dict[str, str]:
    """The attributes, or the auxiliary field: `name:value name:value`."""
    return dict(each.partition(":")[::2] for each in field.split())


def joined(entries: Iterable[str]) -> str:
    """An option's list, which is empty if all its entries are."""
    return text if (text := ":".join(entries)).strip(":") else ""
