"""`--resampling`."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, Self

from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims, keyed_text
from dnnl.primitives.resampling import ResamplingBackwardOp, ResamplingForwardOp, ResamplingOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, tags
from dnnl.testing.checker import checkers
from dnnl.testing.errors import Skipped
from dnnl.testing.keyed import Keys
from dnnl.testing.logged import LoggedTensor
from dnnl.testing.windows import SpatialCase, WindowChecker

_COORDINATES = {"corners": "linear", "area": "linear", "floor": "nearest"}  # and their algorithm


class ResamplingCase(SpatialCase, ops=(ResamplingForwardOp, ResamplingBackwardOp)):
    usage = (
        "--resampling --dir=FWD_D --sdt=f32 --ddt=f32 --tag=abx --dtag=any --strides=:"
        " --alg=nearest --coordinates= --steps= --in-f32= --mb=0 PROBLEM"
    )
    examples = (
        "--dir=FWD_D,BWD_D --sdt=bf16 --ddt=bf16 --tag=axb --alg=linear mb2ic8_ih5oh10",
        "--dir=FWD_I,BWD_D mb2ic3_iw11ow7",
        "--dir=BWD_D --coordinates=floor --steps=10x17 --in-f32=1 ic3iw11ow18",
        "--ddt=s8 --alg=linear --attr-post-ops=sum+add:f32 ic3_id3od2",
    )
    common = (
        "--dir=FWD_D,BWD_D --sdt={dt} --ddt={dt} --tag=abx,axb --alg=nearest,linear"
        " mb{m}ic64ih32oh64",
    )
    parsers = {
        "tag": options.several(tags.tag, 1),
        "coordinates": options.optional(options.one_of(_COORDINATES)),
        "steps": options.optional(options.dims),
        "in-f32": options.optional(options.integer(0, 1)),
    }
    samples = {"coordinates": ",,,corners,area,floor", "in-f32": ",,1"}

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        keys = Keys(sizes, "io")
        pairs = [(each["i"], each["o"]) for each in keys.spatial(required="io")]
        return cls(cls.src_and_dst(keys, pairs, sizes), name, texts)

    @property
    def shapes_text(self) -> str:
        return keyed_text(self.shapes[0], "_", o=self.shapes[1][2:])

    def entries(self, name: str, fields: Sequence[TensorField]) -> list[Any]:
        return super().entries("tag" if name == "stag" else name, fields)

    @classmethod
    def spell_tensors(cls, tensors: list[tuple[TensorField, LoggedTensor]]) -> dict[str, str]:
        texts = super().spell_tensors(tensors)
        return {"tag" if name == "stag" else name: text for name, text in texts.items()}

    def parameters(self, engine: Engine) -> dict[str, Any]:
        (src, dst), name = self.shapes, self["coordinates"]
        if not self["alg"].endswith(_COORDINATES.get(name, "")):
            raise Skipped(f"invalid: --coordinates={name} is for --alg={_COORDINATES[name]}")
        if steps := self["steps"]:
            sizes = zip(src[2:], dst[2:], steps[::2], steps[1::2], strict=False)
            fits = all(a and 0 < b < 2**31 and (2 * o - 1) * a < 2 * i * b for i, o, a, b in sizes)
            if len(steps) != 2 * len(src[2:]) or not fits or name in ("corners", "area"):
                raise Skipped("invalid: --steps must be a fraction for each dim that stays in src")
        return super().parameters(engine)

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        def resized(size: int) -> int:
            return max(int(size * draw.choice([0.25, 0.5, 1, 2, 2, 3, draw.uniform(0.1, 3)])), 1)

        src = cls.random_src(draw, dims)
        return [src, (*src[:2], *map(resized, src[2:]))]


@checkers.of(ResamplingForwardOp, ResamplingBackwardOp)
class ResamplingChecker(WindowChecker[ResamplingOp]):
    @property
    def selects(self) -> bool:
        return self.problem.is_forward and not self.problem.is_linear

    @property
    def terms(self) -> int:
        ratios = (each if self.problem.is_forward else each[::-1] for each in self.problem.ratios)
        return math.prod(2 * -(-above // max(below, 1)) for above, below in ratios)

    @property
    def rounds_dyadic_data(self) -> bool:
        return self.problem.is_linear
