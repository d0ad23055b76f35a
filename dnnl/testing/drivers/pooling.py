"""`--pool`."""

import math
import random
from collections.abc import Mapping
from typing import Any, Self

from dnnl.core.data_type import Array
from dnnl.core.enums import Algorithm, Arg
from dnnl.core.layout import Dims, keyed_text
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.pooling import PoolingBackwardOp, PoolingForwardOp, PoolingOp
from dnnl.primitives.spatial import WindowDim
from dnnl.runtime.engine import Engine
from dnnl.testing import options
from dnnl.testing.bounds import Bounds
from dnnl.testing.checker import checkers
from dnnl.testing.errors import Skipped, expected
from dnnl.testing.keyed import Keys
from dnnl.testing.logged import LoggedProblem
from dnnl.testing.values import Data, Values
from dnnl.testing.windows import SpatialCase, WindowChecker, completed_window, random_windows

_SHORT_NAMES = {"avg_include_padding": "avg_p", "avg_exclude_padding": "avg_np", "max": "max"}
_ALGORITHMS = {
    name: Algorithm[f"pooling_{long}"]
    for long, short in _SHORT_NAMES.items()
    for name in (short, f"pooling_{long}")
}


class PoolingCase(SpatialCase, ops=(PoolingForwardOp, PoolingBackwardOp)):
    """Its other shapes are the kernel, the strides, the dilation and the left padding."""

    usage = "--pool --dir=FWD_D --dt=f32 --tag=abx --strides=: --alg=max --overhang= --mb=0 PROBLEM"
    examples = (
        "--dir=FWD_D,BWD_D --dt=bf16 --tag=axb mb2ic8_ih7oh4kh3sh2ph1",
        "--dir=FWD_I,BWD_D --alg=avg_np mb2ic3_iw9kw3sw2dw1pw2",
        "--dir=BWD_D --alg=avg_p --overhang=1 ic3iw6ow4kw3sw2pw1",
        "--dir=FWD_I --dt=u8:s8 --alg=avg_p --attr-post-ops=add:f32:per_oc ic3_id4kd2sd2",
    )
    common = (
        "--dir=FWD_I,FWD_D,BWD_D --dt={dt} --tag=abx,axb mb{m}ic64ih112kh3sh2ph1",
        "--dir=FWD_I,FWD_D,BWD_D --dt={dt} --tag=abx,axb mb{m}ic64ih112kh2sh2",
        "--dir=FWD_I,BWD_D --dt={dt} --tag=abx,axb --alg=avg_p mb{m}ic512ih7kh7",
    )
    parsers = {
        "alg": lambda text: _ALGORITHMS[options.one_of(_ALGORITHMS)(text)],
        "overhang": options.optional(options.dims),
    }
    samples = {"alg": "max,max,avg_p,avg_np"}

    @classmethod
    def from_sizes(cls, sizes: str, name: str, texts: Mapping[str, str]) -> Self:
        keys = Keys(sizes, "ioksdp")
        dims = [completed_window(each, sizes) for each in keys.spatial(required="ik")]
        tensors = cls.src_and_dst(keys, [(each[0], each[1]) for each in dims], sizes)
        return cls((*tensors, *zip(*(each[2:] for each in dims), strict=True)), name, texts)

    @property
    def shapes_text(self) -> str:
        src, dst, *window = self.shapes
        return keyed_text(src, "_", o=dst[2:], **dict(zip("ksdp", window, strict=True)))

    def parameters(self, engine: Engine) -> dict[str, Any]:
        src, dst, kernel, strides, dilation, padding = self.shapes
        spacing = (each + 1 for each in dilation)
        dims = list(map(WindowDim, src[2:], dst[2:], kernel, strides, spacing, padding))
        if self["alg"] is Algorithm.pooling_avg_exclude_padding and any(
            it.may_be_empty for it in dims
        ):
            raise Skipped("invalid: avg_np with a window wholly in the padding")
        overhang = self["overhang"] or (0,) * len(dims)
        if len(overhang) != len(dims) or any(
            a >= b.reach for a, b in zip(overhang, dims, strict=True)
        ):
            raise expected(
                "an overhang within the kernel, for each spatial dim", self.texts["overhang"]
            )
        after = [max(each.end - each.src, -each.stride) for each in dims]
        window = {"kernel": kernel, "strides": strides, "dilation": dilation}
        return super().parameters(engine) | window | {"padding_l": padding, "padding_r": after}

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        texts = super().spell_parameters(logged)
        return texts | {"alg": _SHORT_NAMES.get(texts["alg"], texts["alg"])}

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        src = cls.random_src(draw, dims)
        sizes, *others = random_windows(draw, src[2:], 7 if dims[4:] else 19)
        return [src, (*src[:2], *sizes), *others]


@checkers.of(PoolingForwardOp, PoolingBackwardOp)
class PoolingChecker(WindowChecker[PoolingOp]):
    @property
    def selects(self) -> bool:
        return self.problem.is_max and self.problem.is_forward

    @property
    def terms(self) -> int:
        if self.problem.is_forward:
            return math.prod(self.problem.kernel)
        dims = self.problem.pooled_dims
        return math.prod(min(each.kernel, -(-each.reach // each.stride)) for each in dims)

    @property
    def rounds_dyadic_data(self) -> bool:
        return not self.problem.is_max

    def dyadic_data(self) -> dict[int, Values]:
        taps = math.prod(self.problem.kernel)
        return {Arg.WORKSPACE: Values(lambda draw, count: draw.integers(0, taps, count) * 1.0)}

    def data(self) -> Mapping[int, Data]:
        return {**super().data(), **self.dyadic_data()}

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        return None if arg == Arg.WORKSPACE else super().bounds(arg, chunk, result)
