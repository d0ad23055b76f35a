"""Resampling: src at other spatial sizes, by its nearest element or by linear interpolation."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Algorithm, Arg, PropKind
from dnnl.core.errors import mismatch
from dnnl.core.fields import algorithm_of, direction, extension, input, output, param
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.core.memory_desc import MAX_BYTES, MemoryDesc, dense_like
from dnnl.core.values import as_float
from dnnl.primitives.spatial import SpatialOp, like_the_hint
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_MAX_PRODUCT = 2**59  # of a dim's two sizes, so that coordinates are exact in 64-bit integers


def scaled_size(size: int, factor: float) -> int:
    """oneDNN multiplies in f32, where 100 * 0.29 is not below 29."""
    product = size * factor
    return int(product if product.is_integer() else np.float32(size) * np.float32(factor))


def _factors(name: str, values: Any, problem: SpatialOp) -> tuple[float, ...] | None:
    if values is None:
        return None
    factors = tuple(as_float(name, each) for each in problem.for_each_spatial_dim(name, values))
    if not all(0 < each < MAX_BYTES for each in factors):
        raise mismatch(name, "positive numbers below 2^63", factors)
    return factors


class ResamplingOp(SpatialOp):
    algorithm = algorithm_of("resampling")
    factors = param(tuple, _factors)
    # Where output o lies in src, if not at `(o + 0.5) * step - 0.5`. "corners" aligns the first
    # and the last of each, and "floor" is `floor(o * step)`. With "area", o is the mean of all
    # that [o, o + 1) * step touches.
    coordinates = extension(str, "coordinates")
    # The step in each dim as a numerator and a denominator, if it is not src's size over dst's.
    steps = extension(tuple, "steps")
    # Whether `nearest` multiplies by the step in f32, as PyTorch does. A tie may then fall short.
    in_f32 = extension(int, "in-f32")

    @property
    def is_linear(self) -> bool:
        return self.algorithm is Algorithm.resampling_linear

    @property
    def ratios(self) -> list[tuple[int, int]]:
        """`steps`, or what stands for them."""
        if self.steps:
            return list(zip(self.steps[::2], self.steps[1::2], strict=True))
        return list(zip(self.src_dims[2:], self.dst_dims[2:], strict=True))

    def check(self) -> None:
        src, dst = self.src_dims, self.dst_dims
        if 0 in src and 0 not in dst:
            expected = f"elements to fill {dims_text(dst)} from"
            raise mismatch(self.src_parameter, expected, dims_text(src))
        if any(a * b > _MAX_PRODUCT for a, b in zip(src[2:], dst[2:], strict=True)):
            expected = f"sizes whose products with those of {dims_text(src)} are within 2^59"
            raise mismatch(self.dst_parameter, expected, dims_text(dst))

    def shapes_text(self) -> str:
        return keyed_text(self.src_dims, "_", o=self.dst_dims[2:])


class ResamplingForwardOp(ResamplingOp, kind="resampling"):
    prop_kind = direction("forward")
    src = input(Arg.SRC, "src", cli="s")
    dst = output(
        Arg.DST,
        "dst",
        any_like="src",
        default="scaled_src",
        post_ops=(post_ops.Sum, post_ops.Eltwise, post_ops.Binary),
        cli="d",
    )

    @cached_property
    def dst_dims(self) -> Dims:
        if self.given["dst_desc"] is not None:
            return super().dst_dims
        if self.factors is None:
            raise mismatch("dst_desc", "a dnnl.MemoryDesc, as there are no factors", None)
        return (*self.src_dims[:2], *map(scaled_size, self.src_dims[2:], self.factors))

    @property
    def scaled_src(self) -> MemoryDesc:
        return dense_like(self.src, self.dst_dims)


class ResamplingBackwardOp(ResamplingOp, kind="resampling"):
    prop_kind = PropKind.backward_data
    diff_src = output(Arg.DIFF_SRC, "src", any_like="diff_dst", cli="s")
    diff_dst = input(Arg.DIFF_DST, "dst", any_like="given_diff_src", cli="d")


class ResamplingForward(Primitive):
    """Computes Arg.DST from Arg.SRC, then applies post-ops."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`factors` only size a `dst_desc` of None. Coordinates always follow from the sizes."""

        _op = ResamplingForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc | None,
            *,
            factors: Iterable[float] | None = None,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class ResamplingBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`factors` are there for code ported from oneDNN, and change nothing."""

        _op = ResamplingBackwardOp
        _hint = ResamplingForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            hint_fwd_pd: ResamplingForward.PrimitiveDesc | None = None,
            *,
            factors: Iterable[float] | None = None,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            given = dict(locals())
            if isinstance(hint_fwd_pd, self._hint):
                given |= like_the_hint(given, hint_fwd_pd)
            self._create(given)
