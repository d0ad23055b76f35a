"""What the drivers of ops with a src, weights, a bias and a dst share."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from dnnl.core.fields import TensorField
from dnnl.core.op import Op
from dnnl.testing import options, tags
from dnnl.testing.case import Case
from dnnl.testing.errors import Skipped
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


class LayerCase(WeightedCase):
    """Its ops are forward, backward data and backward weights. `--dir` may ask for a bias."""

    samples: ClassVar[Mapping[str, str]] = {"bia-dt": "undef,undef,f32,bf16"}

    @property
    def output_channels(self) -> int:
        raise NotImplementedError

    @property
    def per_oc(self) -> int:
        """The mask of weights' scales for each output channel."""
        return 1

    @classmethod
    def op_of(cls, direction: str) -> type[Op]:
        return cls.ops[1] if direction == "BWD_D" else super().op_of(direction)

    def text_of(self, name: str) -> str:
        text = super().text_of(name)
        if name != "attr-scales":
            return text
        text = re.sub("(?i)dw_wei:per_oc(?!ic)", "dw_wei:3", text)
        return re.sub("(?i)wei:per_oc(?!ic)", f"wei:{self.per_oc}", text)

    def descs(self) -> dict[str, Any]:
        if self["dir"] == "BWD_DW":
            raise Skipped(f"invalid: {self.op.kind} has BWD_D and BWD_W apart")
        given, bias_type = super().descs(), self["bia-dt"]
        if bias_type == "undef" and self["dir"] in ("FWD_B", "BWD_WB"):
            bias_type = "f64" if [*given.values()][1].data_type == "f64" else "f32"
        dims = (self.output_channels,)
        bias = None if bias_type == "undef" else tags.memory_desc(dims, bias_type, "any")
        fields = (it for it in self.op.tensor_fields if it.label == "bia" and it.parameter)
        return given | {str(field.parameter): bias for field in fields}
