"""`--sdpa`."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, Self

from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.quantization import masked_dims
from dnnl.primitives.sdpa import CAUSAL_CORNERS, SdpaBackwardOp, SdpaForwardOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, tags
from dnnl.testing.case import Case
from dnnl.testing.checker import checkers
from dnnl.testing.errors import expected
from dnnl.testing.logged import LoggedProblem, LoggedTensor, joined, named_values
from dnnl.testing.sdpa_checker import SdpaChecker

_TAGS = "qtag", "ktag", "vtag", "dtag"
_BUFFERS = {"buffer": 0b1111, "buffer_2d": 0b1100, "buffer_1d": 0b1000}  # the dims that they have
_MASKS = "none", *_BUFFERS, *(f"causal_{corner}" for corner in CAUSAL_CORNERS)
_DEFAULT_SCALES = "library", "mul", "div"
_CALL = "--dt={dt} --ktag=abdc"


def _transposed(dims: Dims) -> Dims:
    return *dims[:2], dims[3], dims[2]


class SdpaCase(Case, ops=(SdpaForwardOp, SdpaBackwardOp)):
    """As in oneDNN, the keys' dims, tags and strides are those of (B, Hkv, D, Skv)."""

    usage = (
        "--sdpa --dir=FWD_I --dt=f32 --qtag=abx --ktag=abx --vtag=abx --dtag=abx --strides=:"
        " --mask=none --mdt=f32 --mtag=abx --mstrides= --mmask= --diff-mdt=undef --causal="
        " --scale=library QDIMS:KDIMS:VDIMS"
    )
    examples = (
        "--dir=FWD_D,BWD_D --mask=buffer_2d --causal=bottom_right 2x4x5x8:2x2x8x7:2x2x7x12",
    )
    common = (
        f"{_CALL} 1x8x{{m}}x64:1x8x64x{{n}}:1x8x{{n}}x64",
        f"{_CALL} 1x8x{{m}}x128:1x2x128x{{n}}:1x2x{{n}}x128",
    )
    parsers = {
        **dict.fromkeys(_TAGS, options.several(tags.tag, 2)),
        "mask": options.one_of(_MASKS),
        "mdt": options.data_type,
        "mtag": tags.tag,
        "mstrides": options.optional(options.strides),
        "mmask": options.optional(options.integer(0, 15)),
        "diff-mdt": options.one_of(("undef", *options.DATA_TYPES)),
        "causal": options.optional(options.one_of(CAUSAL_CORNERS)),
        "scale": lambda text: None if text.lower() in _DEFAULT_SCALES else options.number(text),
    }
    samples = {
        "mask": ",".join(("none", "buffer", "buffer", *_MASKS)),
        "mdt": "f32,f16,bf16,u8,u8",
        "mtag": "abx,abx,abx,abdc,dcba,abCd4c",
        "mmask": ",,,0,5,7,9,10,13",
        "diff-mdt": "undef,undef,f32",
        "causal": ",,,top_left,bottom_right",
        "scale": "library,library,library,0.25,-0.5,0",
    }

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        shapes = options.several(options.dims)(sizes) if sizes.count(":") == 2 else ()
        if [len(each) for each in shapes] != [4] * 3:
            raise expected("an option, or a problem of the form QDIMS:KDIMS:VDIMS, in 4-D", sizes)
        return cls(shapes, name, texts)

    def dims_of(self, field: TensorField, index: int) -> Dims:
        query, key, value = self.shapes
        dims = {"query": query, "key": key, "value": value, "dst": (*query[:3], value[3])}
        return dims[field.name.removeprefix("diff_")]

    def entries(self, name: str, fields: Sequence[TensorField]) -> list[Any]:
        """A tag may be followed by its gradient's."""
        if name != "tag":
            return super().entries(name, fields)
        return [self[each][place] for place in (0, -1) for each in _TAGS][: len(fields)]

    def descs(self) -> dict[str, Any]:
        given = super().descs()
        for name in given.keys() & {"key_desc", "diff_key_desc"}:
            given[name] = given[name].permute_axes(_transposed((0, 1, 2, 3)))
        if self["mask"] in _BUFFERS:
            own = _BUFFERS[self["mask"]] if self["mmask"] is None else self["mmask"]
            dims = masked_dims((*self.shapes[0][:3], self.shapes[1][3]), own)
            given["mask_desc"] = tags.memory_desc(dims, self["mdt"], self["mtag"], self["mstrides"])
            if self.op is SdpaBackwardOp and self["diff-mdt"] != "undef":
                data_type = options.offered_type(self["diff-mdt"])
                given["diff_mask_desc"] = MemoryDesc(dims, data_type, "any")
        return given

    def parameters(self, engine: Engine) -> dict[str, Any]:
        given = super().parameters(engine)
        return given | {"causal": self["mask"].partition("causal_")[2] or given["causal"]}

    @classmethod
    def spell_tensors(cls, tensors: list[tuple[TensorField, LoggedTensor]]) -> dict[str, str]:
        texts = super().spell_tensors(tensors)
        del texts["tag"]
        layouts = [each.tag_entry for _, each in tensors]
        return texts | {name: joined(dict.fromkeys(layouts[i::4])) for i, name in enumerate(_TAGS)}

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        """oneDNN's own lines name the kind of mask in `msk`."""
        texts = super().spell_parameters(logged)
        texts["mask"] = named_values(logged.auxiliary).get("msk", "")
        for each in logged.tensors():
            if each.label == "msk":
                texts |= {"mask": texts["mask"] or "buffer", "mmask": each.mask}
                texts |= {"mdt": each.data_type, "mtag": each.tag_entry}
                texts["mstrides"] = each.strides_entry
            elif each.label == "diff_msk":
                texts["diff-mdt"] = each.data_type
        return texts

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        if len(dims) != 4:
            raise expected("4 dims", dims_text(dims))
        batch, kv_heads, size, keys = sorted(dims)
        size, keys = draw.sample([size, keys], 2) if keys <= 512 else (size, keys)
        queries = draw.choice([1, 2, 7, 70, min(keys, 200), min(keys, 200)])
        heads, value_size = kv_heads * draw.choice([1, 1, 2, 3]), draw.choice([size, size, 8, 24])
        key = batch, kv_heads, size, keys
        return [(batch, heads, queries, size), key, (batch, kv_heads, keys, value_size)]


checkers.of(SdpaForwardOp, SdpaBackwardOp)(SdpaChecker)
