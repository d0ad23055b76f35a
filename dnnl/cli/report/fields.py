"""A problem as a verbose line gives it."""

import re
from typing import NamedTuple

from dnnl.cli.errors import expected

# Older versions of oneDNN join the label and the type with "_", and print no strides.
_TENSOR = re.compile(
    r"(\w+?)[:_](f\d_e\dm\d|e8m0|[a-z]+\d+|undef):[apo0]*:(\w+):(\w*):(?:([-\dx]*):)?(.*)"
)


class Tensor(NamedTuple):
    label: str
    data_type: str
    format_kind: str
    tag: str
    strides: str  # empty where the tag implies them
    flags: str


class Fields(NamedTuple):
    engine: str
    primitive: str
    implementation: str
    prop_kind: str
    descriptors: str
    attributes: str
    auxiliary: str
    shapes: str

    def tensors(self) -> list[Tensor]:
        """Those that the problem has: oneDNN prints an absent one with the type `undef`."""
        found = []
        for text in self.descriptors.split():
            if not (parts := _TENSOR.fullmatch(text)):
                raise expected("a memory descriptor", text)
            found.append(Tensor(*parts.groups("")))
        return [each for each in found if each.data_type != "undef"]


def named_values(field: str) -> dict[str, str]:
    """The attributes, or the auxiliary field: `name:value name:value`."""
    return dict(each.partition(":")[::2] for each in field.split())
