"""`--matmul`."""

import random
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims, dims_text
from dnnl.core.quantization import masked_dims
from dnnl.engines.reference import matmul as reference
from dnnl.engines.reference.tensor import Chunk, chunks, whole
from dnnl.primitives.matmul import MatmulOp, product_dims
from dnnl.testing import options, tags
from dnnl.testing.checker import checkers
from dnnl.testing.errors import Skipped, expected
from dnnl.testing.product_checker import ProductChecker
from dnnl.testing.values import Data, Derived
from dnnl.testing.weighted_case import WeightedCase

_ENCODING = re.compile(r"((csr|coo|packed)(\+[0-9.]+)?)?", re.IGNORECASE)


def _is_sparse(text: str) -> bool:
    if not _ENCODING.fullmatch(text):
        raise expected("csr, coo or packed, perhaps with a share of zeros as in csr+0.9", text)
    return bool(text)


class MatmulCase(WeightedCase, ops=(MatmulOp,)):
    usage = (
        "--matmul --dt=f32 --stag=any --wtag=any --dtag=any --strides=:: --bia-dt=undef"
        " --bia_mask=2 --runtime_dims_masks=0 --encoding=:: --grouped= SRC_DIMS:WEI_DIMS"
    )
    examples = (
        "--dt=bf16:bf16:f32 --wtag=acb --bia-dt=f32 --bia_mask=4 --attr-post-ops=sum+gelu_erf"
        " 2x5x40:1x40x9",
        "--dt=u8:s8:s8 --attr-scales=src:common:0.3+wei:per_oc+dst:common:2"
        " --attr-zero-points=src:common:3+dst:common:1 7x33:33x6",
        "--dt=f16:u4:f16 --attr-fpmath=f16:true --attr-scales=wei:per_ocic:f16:32x1"
        " --attr-zero-points=wei:per_ocic:u4:32x1 3x64:64x8",
    )
    common = ("--dt={dt} --stag=ab --wtag=ab,ba --dtag=ab {m}x{n}:{n}x{n}",)
    parsers = {
        **WeightedCase.parsers,
        "bia_mask": options.integer(),
        "runtime_dims_masks": options.several(options.integer(), 2),
        "encoding": options.several(_is_sparse, 3),
        "grouped": bool,
    }
    samples = {"bia-dt": "undef,undef,f32,bf16,s32", "bia_mask": "0,1,2,2,3,4,6"}
    runtime_option = "runtime_dims_masks"

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        if not 1 <= sizes.count(":") <= 2:
            raise expected("an option, or a problem of the form SRC_DIMS:WEI_DIMS", sizes)
        return cls(options.several(options.dims)(sizes), name, texts)

    @property
    def dst_dims(self) -> Dims:
        return self.shapes[2] if self.shapes[2:] else product_dims(*self.shapes)

    def dims_of(self, field: TensorField, index: int) -> Dims:
        return self.dst_dims if field.is_output else super().dims_of(field, index)

    def text_of(self, name: str) -> str:
        text = super().text_of(name)
        if name in ("attr-scales", "attr-zero-points"):
            n = 1 << len(self.dst_dims) - 1
            text = re.sub("(?i)per_ocic", str(n | n >> 1), text)
            text = re.sub("(?i)per_oc|per_dim_1", str(n), text)
        return text

    def runtime_mask(self, field: TensorField) -> int:
        src, weights = (*self[self.runtime_option], 0)[:2]
        n = 1 << len(self.dst_dims) - 1
        return int({"src": src, "weights": weights}.get(field.name, src & ~n | weights & n))

    def descs(self) -> dict[str, Any]:
        if any(self["encoding"]) or self["grouped"]:
            raise options.not_offered("sparse and grouped operands")
        src, weights, dst = (self.runtime_mask(field) for field, _ in self.tensors)
        m, n = (1 << len(self.dst_dims)) >> 2, 1 << len(self.dst_dims) - 1
        if src & m - 1 != weights & m - 1 or bool(src & n) != bool(weights & m):
            raise Skipped("invalid: run-time masks that disagree")
        layouts = zip(self.entries("tag", ()), [*self["strides"], None, None], strict=False)
        for mask, (tag, strides) in zip((src, weights, dst), layouts, strict=True):
            if mask and tag == "any" and not strides:
                raise Skipped("invalid: run-time dims with the tag any")
        given, bias = super().descs(), None
        if self["bia-dt"] != "undef":
            dims = masked_dims(given["dst_desc"].dims, self["bia_mask"])
            bias = tags.memory_desc(dims, self["bia-dt"], "abx")
        return given | {"bias_desc": bias}

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        if len(dims) < 2:
            raise expected("at least 2 dims", dims_text(dims))
        n = draw.choice([1, 2, 3, 8, 16, 17, 40])
        batches = [tuple(draw.choice([1, it, it]) for it in dims[:-2]) for _ in range(2)]
        m, k = dims[-2:]
        m, n = draw.sample([m, n], 2)
        return [(*batches[0], m, k), (*batches[1], k, n)]


@checkers.of(MatmulOp)
class MatmulChecker(ProductChecker[MatmulOp]):
    @property
    def summed(self) -> dict[Arg, range]:
        dims = range(self.problem.rank)
        return {Arg.SRC: dims[-1:], Arg.WEIGHTS: dims[-2:-1]}

    def factor(self, arg: Arg, chunk: Chunk) -> Array:
        return reference.factor(self.inputs, arg, chunk)

    def data(self, is_dyadic: bool = False) -> dict[int, Data]:
        sums = {Arg.ATTR_PRECOMPUTED_REDUCTIONS | Arg.SRC: Derived(self._sums_of_src)}
        return super().data(is_dyadic) | sums

    def _sums_of_src(self, _: object) -> Iterator[tuple[Chunk, Array]]:
        k, groups = self.problem.k, self.problem.attr.precomputed_reductions[Arg.SRC].groups
        starts = range(0, k, groups[-1] if groups else 1)
        for rows in chunks(whole(self.problem.src.dims[:-1]), copies=k) if k else ():
            src = self.inputs[Arg.SRC].read((*rows, range(k)))
            yield (*rows, range(len(starts))), np.add.reduceat(src, starts, axis=-1)

    def outer_scale(self, chunk: Chunk) -> Array:
        return reference.outer_scale(self.inputs, chunk)
