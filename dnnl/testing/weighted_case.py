"""What the drivers of ops with a src, weights, a bias and a dst share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from dnnl.core.fields import TensorField
from dnnl.testing import options, tags
from dnnl.testing.case import Case
from dnnl.testing.logged import LoggedProblem, LoggedTensor

_TAGS = "stag", "wtag", "dtag"


class WeightedCase(Case):
    """`--dt` and `--strides` list the three tensors, each has a tag, and the bias is apart."""

    parsers: ClassVar[Mapping[str, Callable[[str], Any]]] = {
        **dict.fromkeys(_TAGS, tags.tag),
        "strides": options.strides_list(3),
        "bia-dt": options.one_of(("undef", *options.DATA_TYPES)),
    }

    def entries(self, name: str, fields: Sequence[TensorField]) -> list[Any]:
        return [self[each] for each in _TAGS] if name == "tag" else super().entries(name, fields)

    @classmethod
    def spell_tensors(cls, tensors: list[tuple[TensorField, LoggedTensor]]) -> dict[str, str]:
        texts = super().spell_tensors(tensors)
        del texts["tag"]
        return texts | {name: it.tag_entry for name, (_, it) in zip(_TAGS, tensors, strict=True)}

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        texts = super().spell_parameters(logged)
        for bias in (each for each in logged.tensors() if each.label == "bia"):
            texts |= {"bia-dt": bias.data_type} | ({"bia_mask": bias.mask} if bias.mask else {})
        return texts
