"""What the drivers of convolution and deconvolution share."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Algorithm, Arg
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims
from dnnl.engines.reference import convolution as reference
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.convolving import ConvolutionOp, convolution_text
from dnnl.primitives.spatial import WindowDim
from dnnl.runtime.engine import Engine
from dnnl.testing import options
from dnnl.testing.errors import expected
from dnnl.testing.factors import Magnitudes
from dnnl.testing.keyed import Keys
from dnnl.testing.product_checker import ProductChecker
from dnnl.testing.weighted_case import LayerCase
from dnnl.testing.windows import SpatialCase, completed_window, random_windows

OPTIONS = (
    "--dir=FWD_B --dt=f32 --bia-dt=undef --stag=any --wtag=any --dtag=any --strides=::"
    " --alg=direct --mb=0 PROBLEM"
)
COMMON = "--dir=FWD_I,BWD_D,BWD_W --dt={dt} --bia-dt=undef,{dt} --stag=axb --dtag=axb"


def algorithm(family: str, text: str) -> Algorithm:
    return options.algorithm(family)("winograd" if text.lower() == "wino" else text)


class ConvolvingCase(LayerCase):
    """Its shapes are src, dst, any groups, the kernel, strides, dilation and left padding."""

    is_transposed: ClassVar[bool] = False

    @classmethod
    def completed(cls, given: Mapping[str, int], text: str) -> Dims:
        """A dim's i, o, k, s, d and p."""
        return completed_window(given, text)

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        keys = Keys(sizes, "ioksdp", others=("g", "oc"))
        dims = [cls.completed(each, sizes) for each in keys.spatial(required="ik")]
        src, dst = SpatialCase.src_and_dst(keys, [(each[0], each[1]) for each in dims], sizes)
        dst, groups = (dst[0], keys.integer("oc"), *dst[2:]), keys.integer("g", 1)
        if not groups or src[1] % groups or dst[1] % groups:
            raise expected("a number of groups that divides ic and oc", sizes)
        window = zip(*(each[2:] for each in dims), strict=True)
        return cls((src, dst, (groups,) * ("g" in keys), *window), name, texts)

    @property
    def shapes_text(self) -> str:
        return convolution_text(*self.shapes)

    @property
    def output_channels(self) -> int:
        return self.shapes[1][1]

    @property
    def per_oc(self) -> int:
        return 3 if self.shapes[2] else 1

    def dims_of(self, field: TensorField, index: int) -> Dims:
        src, dst, groups, kernel = self.shapes[:4]
        if field.label == "wei":
            return *groups, *(it[1] // max(groups, default=1) for it in (dst, src)), *kernel
        dims = src if field.label == "src" else dst
        return self["mb"] or dims[0], *dims[1:]

    def parameters(self, engine: Engine) -> dict[str, Any]:
        src, dst, _, kernel, strides, dilates, before = self.shapes
        x, y = (dst, src) if self.is_transposed else (src, dst)
        dims = map(WindowDim, x[2:], y[2:], kernel, strides, (it + 1 for it in dilates), before)
        # The least that gives these sizes, unless a larger one does too and is allowed.
        after = [it.end - it.src for it in dims]
        after = [max(it, min(it + s - 1, 1 - s)) for it, s in zip(after, strides, strict=True)]
        window = {"strides": strides, "dilates": dilates, "padding_l": before, "padding_r": after}
        return super().parameters(engine) | window

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        batch, channels, *sizes = SpatialCase.random_src(draw, dims)
        groups = draw.choice([it for it in (1, 1, 1, 2, 4, channels) if channels % it == 0])
        others = groups * draw.choice([1, 1, 2, 3] if groups > 4 else [1, 2, 3, 8, 16, 17, 40])
        points, *window = random_windows(draw, tuple(sizes), 3 if dims[4:] else 7)
        if draw.random() < 0.15:  # a matrix product
            points, window = tuple(sizes), [(it,) * len(sizes) for it in (1, 1, 0, 0)]
        x, y = (batch, channels, *sizes), (batch, others, *points)
        has_groups = groups > 1 or draw.random() < 0.2
        return [*((y, x) if cls.is_transposed else (x, y)), (groups,) * has_groups, *window]


class ConvolutionChecker(ProductChecker[ConvolutionOp]):
    def __init__(self, problem: ConvolutionOp) -> None:
        super().__init__(problem)
        self.factors.length, self.factors.has_scaled_terms = problem.terms, False

    @property
    def summed(self) -> Mapping[Arg, Sequence[int]]:
        """Only diff_bias is bounded by these: a window takes but a part of them."""
        problem = self.problem
        return {arg: [0, *range(2, len(problem.tensors[arg].dims))] for arg in problem.factors}

    def factor(self, arg: Arg, chunk: Chunk) -> Array:
        return reference.factor(self.inputs, arg, chunk)

    def largest_sum(self, read: reference.Reader) -> float:
        return max((float(it.max()) for _, it in reference.sums(self.problem, read)), default=0.0)

    def reach(self, first: Magnitudes, second: Magnitudes) -> float:
        return self.largest_sum(lambda arg, chunk: np.abs(self.factor(arg, chunk)))

    def outer_scale(self, chunk: Chunk) -> Array:
        return reference.product_of_scales(self.inputs, chunk)
