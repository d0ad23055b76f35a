"""What the drivers of pooling, resampling and convolution share."""

import math
import random
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.spatial import SpatialOp
from dnnl.testing import values
from dnnl.testing.bounds import Bounds, roundings_in_sum
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker
from dnnl.testing.epilogue import after_post_ops
from dnnl.testing.errors import expected
from dnnl.testing.keyed import Keys
from dnnl.testing.values import Data, Values

P = TypeVar("P", bound=SpatialOp)

_ROUNDINGS_IN_WEIGHT = 8  # two or three in each dim, of a weight that is at most 1


def completed_window(given: Mapping[str, int], text: str) -> Dims:
    """A dim's i, o, k, s, d and p. benchdnn's divisions round toward zero."""
    i, k, s, d = given["i"], given["k"], given.get("s", 1), given.get("d", 0)
    if not (s and k):
        raise expected("kernels and strides of at least 1", text)
    reach = (k - 1) * (d + 1) + 1
    room = i - reach + 2 * given.get("p", 0)
    o = given.get("o", (room // s if room >= 0 else -(-room // s)) + 1)
    lacking = (o - 1) * s + reach - i if "o" in given else 0
    return i, o, k, s, d, given.get("p", lacking // 2 if lacking >= 0 else -(-lacking // 2))


def random_windows(draw: random.Random, sizes: Dims, widest: int) -> list[Dims]:
    """Over an image of these sizes: the result's, the kernel, strides, dilation and padding."""

    def window(size: int) -> Dims:
        kernel = draw.choice([1, 2, 2, 3, 3, 3, 5, widest])
        stride = draw.choice([1, 1, 2, 2, 3, kernel])
        spacing = draw.choice([1, 1, 1, 1, 2, 3])
        reach = (kernel - 1) * spacing + 1
        before, after = draw.choices([0, reach // 2, reach // 2, draw.randint(0, reach)], k=2)
        after = max(after, reach - size - before)
        return (size + before + after - reach) // stride + 1, kernel, stride, spacing - 1, before

    return list(zip(*map(window, sizes), strict=True))


class SpatialCase(Case):
    """Its first two shapes are src's and dst's."""

    def dims_of(self, field: TensorField, index: int) -> Dims:
        dims = self.shapes[field.label == "dst"]
        return (self["mb"] or dims[0], *dims[1:])

    @staticmethod
    def src_and_dst(keys: Keys, sizes: list[tuple[int, int]], text: str) -> tuple[Dims, Dims]:
        if not sizes:
            raise expected("a problem with a spatial dim", text)
        outer, (src, dst) = keys.batch_and_channels(), zip(*sizes, strict=True)
        return (*outer, *src), (*outer, *dst)

    @staticmethod
    def random_src(draw: random.Random, dims: Dims) -> Dims:
        """Of about as many elements as `dims`. Most have sides long enough for some windows."""
        if not 3 <= len(dims) <= 5:
            raise expected("3 to 5 dims", str(dims))
        return tuple(sorted(dims[:2]) + sorted(dims[2:])) if draw.random() < 0.7 else dims


class WindowChecker(Checker[P]):
    """Each result is one element of a window, or else a weighted sum of at most `terms`."""

    cancels = True

    @property
    def selects(self) -> bool:
        raise NotImplementedError

    @property
    def terms(self) -> int:
        raise NotImplementedError

    @property
    def source(self) -> int:
        return Arg.SRC if self.problem.is_forward else Arg.DIFF_DST

    @property
    def _walk(self) -> float:
        """How far partial sums wander, in elements. Forward, the weights add up to 1."""
        return 1 if self.problem.is_forward else math.sqrt(max(self.terms, 1))

    def data(self) -> Mapping[int, Data]:
        if self.selects:
            return super().data()
        source, result = (self.problem.tensors[it] for it in (self.source, self.problem.outputs[0]))
        room = 8.0 if self.has_arithmetic else values.room(result.data_type) / self._walk
        peak = max(min(room, values.usual_peak(source.data_type)), 1)
        return {self.source: Values(values.signed(peak / 16, peak))}

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        if self.selects and result.dtype == np.int64 and not self.has_arithmetic:
            return None
        # By value even where it selects, as a maximum may take either of two zeros.
        error: Array | float = 0
        if not self.selects:
            size = np.abs(result) + self._walk * self.peaks[self.source]
            error = (roundings_in_sum(self.terms) + _ROUNDINGS_IN_WEIGHT) * size
        return after_post_ops(self, self.around(result, error), chunk)
