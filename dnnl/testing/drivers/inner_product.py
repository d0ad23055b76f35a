"""`--ip`."""

import random
from collections.abc import Mapping
from typing import Self

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.engines.reference.inner_product import product_of_scales
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.inner_product import (
    InnerProductBackwardDataOp,
    InnerProductBackwardWeightsOp,
    InnerProductForwardOp,
    InnerProductOp,
)
from dnnl.testing.checker import checkers
from dnnl.testing.errors import expected
from dnnl.testing.keyed import Keys
from dnnl.testing.product_checker import ProductChecker
from dnnl.testing.weighted_case import LayerCase

_OPS = InnerProductForwardOp, InnerProductBackwardDataOp, InnerProductBackwardWeightsOp


class InnerProductCase(LayerCase, ops=_OPS):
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

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        keys = Keys(sizes, others=("oc",))
        dims = keys.src_dims()
        return cls((dims, (keys.integer("oc"),)), name, texts)

    @property
    def shapes_text(self) -> str:
        return f"{keyed_text(self.shapes[0])}oc{self.shapes[1][0]}"

    def dims_of(self, field: TensorField, index: int) -> Dims:
        (mb, *others), (oc,) = self.shapes
        mb = self["mb"] or mb
        return {"src": (mb, *others), "wei": (oc, *others), "dst": (mb, oc)}[field.label]

    @property
    def output_channels(self) -> int:
        return self.shapes[1][0]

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
