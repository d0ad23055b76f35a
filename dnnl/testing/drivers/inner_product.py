"""`--ip`."""

import random
import re
from collections.abc import Mapping
from typing import Any, Self

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.core.op import Op
from dnnl.engines.reference.inner_product import product_of_scales
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.inner_product import (
    InnerProductBackwardDataOp,
    InnerProductBackwardWeightsOp,
    InnerProductForwardOp,
    InnerProductOp,
)
from dnnl.testing import tags
from dnnl.testing.bounds import Bounds
from dnnl.testing.checker import checkers
from dnnl.testing.errors import Skipped, expected
from dnnl.testing.keyed import Keys
from dnnl.testing.product_checker import ProductChecker
from dnnl.testing.weighted_case import WeightedCase

_OPS = InnerProductForwardOp, InnerProductBackwardDataOp, InnerProductBackwardWeightsOp


class InnerProductCase(WeightedCase, ops=_OPS):
    """Its second shape is OC."""

    usage = (
        "--ip --dir=FWD_B --dt=f32 --bia-dt=undef --stag=any --wtag=any --dtag=any --strides=::"
        " --mb=0 PROBLEM"
    )
    examples = (
        "--dir=FWD_B,BWD_D,BWD_WB --stag=axb --wtag=abx mb5ic6ih3iw2oc7",
        "--dir=BWD_D --dt=bf16 --stag=abx,axb --wtag=abx --attr-rounding-mode=diff_src:stochastic"
        " mb2ic5iw3oc90",
        "--dir=FWD_I --dt=u8:s8:s8 --attr-scales=src:common:0.3+wei:per_oc+dst:common:2"
        " --attr-post-ops=relu mb3ic40oc9",
    )
    common = ("--dir=FWD_B,BWD_D,BWD_WB --dt={dt} --bia-dt={dt} mb{m}ic{n}oc{n}",)
    samples = {"bia-dt": "undef,undef,f32,bf16"}

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        keys = Keys(sizes, others=("oc",))
        dims = keys.src_dims()
        return cls((dims, (keys.integer("oc"),)), name, texts)

    @property
    def shapes_text(self) -> str:
        return f"{keyed_text(self.shapes[0])}oc{self.shapes[1][0]}"

    @classmethod
    def op_of(cls, direction: str) -> type[Op]:
        return cls.ops[1] if direction == "BWD_D" else super().op_of(direction)

    def text_of(self, name: str) -> str:
        text = super().text_of(name)
        return re.sub("(?i)wei:per_oc(?!ic)", "wei:1", text) if name == "attr-scales" else text

    def dims_of(self, field: TensorField, index: int) -> Dims:
        (mb, *others), (oc,) = self.shapes
        mb = self["mb"] or mb
        return {"src": (mb, *others), "wei": (oc, *others), "dst": (mb, oc)}[field.label]

    def descs(self) -> dict[str, Any]:
        if self["dir"] == "BWD_DW":
            raise Skipped("invalid: an inner product has BWD_D and BWD_W apart")
        given, bias_type = super().descs(), self["bia-dt"]
        if bias_type == "undef" and self["dir"] in ("FWD_B", "BWD_WB"):
            bias_type = "f64" if [*given.values()][1].data_type == "f64" else "f32"
        bias = None if bias_type == "undef" else tags.memory_desc(self.shapes[1], bias_type, "any")
        assert issubclass(self.op, InnerProductOp)
        return given | ({f"{self.op.bias_role}_desc": bias} if self.op.bias_role else {})

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        if not 2 <= len(dims) <= 5:
            raise expected("2 to 5 dims", dims_text(dims))
        mb, oc = draw.sample([dims[0], draw.choice([1, 2, 3, 8, 16, 17])], 2)
        return [(mb, *dims[1:]), (oc,)]


@checkers.of(*_OPS)
class InnerProductChecker(ProductChecker[InnerProductOp]):
    @property
    def summed(self) -> dict[Arg, range]:
        pairs = zip(self.problem.factors, self.problem.summed, strict=True)
        return {arg: range(len(self.problem.tensors[arg].dims))[dims] for arg, dims in pairs}

    def outer_scale(self, chunk: Chunk) -> Array:
        return product_of_scales(self.inputs, chunk)

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        if arg == Arg.DIFF_BIAS:
            return self.around(result, self.error_in_total_of(Arg.DIFF_DST))
        return super().bounds(arg, chunk, result)
