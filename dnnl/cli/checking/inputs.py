"""The host's copy of a problem's inputs."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from dnnl import Arg
from dnnl.cli.checking.bounds import Bounds
from dnnl.cli.checking.boxes import Box, sources
from dnnl.cli.checking.types import Array


@attrs.frozen
class Inputs:
    arrays: Mapping[int, Array]  # in logical order, all of the problem's rank
    peaks: Mapping[int, float]  # no element of an array is larger
    in_f32: bool  # whether an engine may compute in f32

    @property
    def smallest_normal(self) -> float:
        return float(np.finfo(np.float32 if self.in_f32 else np.float64).smallest_normal)

    def part(self, arg: int, box: Box) -> Array:
        """The elements that broadcast to `box`."""
        array = self.arrays[arg]
        pairs = zip(box, array.shape, strict=True)
        return array[tuple(slice(None) if extent == 1 else side for side, extent in pairs)]

    def parts(self, box: Box) -> dict[int, Array]:
        return {arg: self.part(arg, box) for arg in self.arrays}

    def scale(self, arg: int) -> float:
        """The one scale of an argument, or 1."""
        scales = self.arrays.get(Arg.ATTR_SCALES | arg)
        return 1.0 if scales is None else float(scales.item())

    def reduced_into(self, arg: int, box: Box, kept: Sequence[int]) -> Array:
        """The elements that reduce into `box` of a tensor of dims `kept`."""
        return self.arrays[arg][sources(box, kept, self.arrays[arg].shape)]

    def around(self, result: Array, error: Array | float) -> Bounds:
        """Bounds on an f64 result, whose error is a size times a number of roundings."""
        return Bounds(result, result, np.isnan(result)).widened(error, error, self.in_f32)
