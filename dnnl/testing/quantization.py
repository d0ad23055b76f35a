"""`--attr-scales`, `--attr-zero-points` and `--attr-precomputed-reductions`."""

from collections.abc import Callable
from typing import NamedTuple

from dnnl.core.enums import QuantizationMode
from dnnl.core.layout import Dims
from dnnl.core.quantization import Quantization
from dnnl.testing import options
from dnnl.testing.entries import ALL_DIMS, arg_of, completed, entries, mask_of, within
from dnnl.testing.errors import expected

_DYNAMIC_POLICIES = {"mx": QuantizationMode.dynamic_mx, "dynamic_fp": QuantizationMode.dynamic_fp}
# The words that may end an entry, as in a verbose line.
_LAST_WORDS = "sazp", "sbzp", "host_scalar", *_DYNAMIC_POLICIES.values()


class QuantizationEntry(NamedTuple):
    """What an option says of one argument."""

    mask: int
    value: float | None  # None leaves the values to the test data
    data_type: str | None
    groups: Dims
    mode: str  # one of _LAST_WORDS

    def for_dims(self, dims: Dims) -> Quantization:
        if self.mode == "sbzp":
            raise options.not_offered("scales that apply before the zero point")
        return Quantization(
            within(self.mask, dims),
            self.groups,
            self.data_type and options.offered_type(self.data_type),
            self.mode if self.mode.startswith("dynamic") else QuantizationMode.static_sazp,
        )


def quantization_entries(
    parse_value: Callable[[str], float], text: str
) -> dict[int, QuantizationEntry]:
    found = {}
    for fields in entries(text.lower()):
        if len(fields) < 2:
            raise expected("ARG:POLICY[:VALUE][:TYPE[:GROUPS]]", ":".join(fields))
        name, policy, *rest = fields
        implied = (
            "host_scalar" if policy == "host_scalar" else _DYNAMIC_POLICIES.get(policy, "sazp")
        )
        mode = rest.pop() if rest and rest[-1] in _LAST_WORDS else implied
        arg, mask = arg_of(name), ALL_DIMS if policy in _DYNAMIC_POLICIES else mask_of(policy)
        value = parse_value(rest.pop(0)) if rest and rest[0] not in options.DATA_TYPES else None
        data_type, sizes = completed([name, *filter(None, rest)], "", "1")
        groups = options.dims(sizes)
        found[arg] = QuantizationEntry(
            mask,
            None if mask else value,
            options.optional(options.data_type)(data_type),
            () if set(groups) == {1} else groups,
            mode,
        )
    return found
