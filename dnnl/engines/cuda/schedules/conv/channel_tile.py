"""A thread's channels on ordinary cores, and its vectors of weights."""

from collections.abc import Iterator
from typing import NamedTuple

from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.schedules.conv.factors import (
    GROUP,
    OUTPUT,
    ConvFactor,
    packed_weights,
    weights_in_place,
)
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.conv.tuning import DepthwiseTuning
from dnnl.ir.convolution import Convolution


class ChannelTile(NamedTuple):
    """As in factors.cuh."""

    groups: int
    outputs: int
    inputs: int

    @classmethod
    def each(cls, node: Convolution, widest: int, inputs: int) -> Iterator["ChannelTile"]:
        """Those of 1, 2, 4, ... results that divide the channels, with so many inputs a group."""
        outputs, results = node.out_channels, 1
        while results <= widest:
            groups = results // outputs
            if outputs % results == 0:
                yield cls(1, results, inputs)
            elif (
                results % outputs == 0 and node.groups % groups == 0 and inputs == node.in_channels
            ):
                yield cls(int(groups), int(outputs), inputs)
            results *= 2

    @property
    def results(self) -> int:
        return self.groups * self.outputs

    @property
    def sources(self) -> int:
        return self.groups * self.inputs

    def to_struct(self) -> Struct:
        return Struct("ChannelTile", self)

    def weights(self, conv: ConvFusion, scattered_loads: int) -> ConvFactor:
        """Packed, unless a warp's lie together, or all the warps make few such loads."""
        weights, outputs = weights_in_place(conv), conv.node.out_channels
        if weights:
            is_one_run = weights.strides[GROUP] == weights.strides[OUTPUT] * outputs
            most = conv.gpu.multiprocessors * conv.gpu.tuning(DepthwiseTuning).max_scattered_loads
            is_cheap = weights.is_contiguous(_vector_dim(conv)) or scattered_loads <= most
            if is_cheap and (is_one_run or 1 in (self.groups, self.outputs)):
                return weights
        return packed_weights(conv, conv.node.type)

    def vectors(self, conv: ConvFusion, weights: ConvFactor) -> Struct:
        """Of the weights, along the results' channels."""
        dim = _vector_dim(conv)
        return weights.to_struct(dim, weights.width(dim, self.results))


def _vector_dim(conv: ConvFusion) -> int:
    return GROUP if conv.node.out_channels == 1 else OUTPUT
