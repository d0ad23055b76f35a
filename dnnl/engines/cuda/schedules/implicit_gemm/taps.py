"""Which pixels each result reads along one spatial dim. Plans taps.cuh."""

from collections.abc import Sequence
from typing import NamedTuple

from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.params import FastDivmod, Member, Struct
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.ir.convolution import Convolution

_MAX_PHASES = 256  # along a dim
_MAX_INDEX = 2**30  # so that sums of two still have 32 bits and a sign


class DimTaps(NamedTuple):
    """Tap j of result q is the source's `first + q * stride + j * step`."""

    source: int
    results: int
    length: int = 1
    stride: int = 1
    step: int = 1
    first: int = 0

    @property
    def reach(self) -> int:
        """From a result's lowest tap to its highest."""
        return (self.length - 1) * abs(self.step)

    @property
    def lowest(self) -> int:
        return self.first - self.reach if self.step < 0 else self.first

    @property
    def span(self) -> int:
        """From the lowest tap of all to just past the highest."""
        return (self.results - 1) * self.stride + self.reach + 1


class Phases(NamedTuple):
    """Neighbouring results that read the same pixels, each with weights of its own.

    Phase p of q is the result `result + p + q * result_step`, and its tap j has the weight
    `weight + p + j * weight_step`.
    """

    taps: DimTaps
    width: int = 1
    result: int = 0
    result_step: int = 1
    weight: int = 0
    weight_step: int = 1


def phases_of(node: Convolution) -> list[list[Phases]]:
    """For each spatial dim. Only transposed windows with a stride have several."""
    sizes = zip(node.windows, node.kernel, node.strides, node.dilations, node.paddings, strict=True)
    split = _transposed_phases if node.is_transposed else _one_phase
    return [split(window.source, window.result, *others) for window, *others in sizes]


def _one_phase(
    source: int, results: int, kernel: int, stride: int, dilation: int, padding: int
) -> list[Phases]:
    return [Phases(DimTaps(source, results, kernel, stride, dilation, -padding))]


def _transposed_phases(
    source: int, results: int, kernel: int, stride: int, dilation: int, padding: int
) -> list[Phases]:
    """Results that are `stride` apart take the same few weights, as a convolution with none."""
    require(stride <= _MAX_PHASES, f"it takes strides up to {_MAX_PHASES}")
    common = gcd(stride, dilation)
    apart, step = stride // common, -(dilation // common)
    first_weights = {(k * dilation - padding) % stride: k for k in range(min(apart, kernel))}
    found: list[Phases] = []
    for phase in range(min(stride, results)):
        taps, k = DimTaps(source, ceil_div(results - phase, stride), 0), first_weights.get(phase)
        if k is not None:
            first = (phase + padding - k * dilation) // stride
            taps = taps._replace(length=ceil_div(kernel - k, apart), step=step, first=first)
        if found and (last := found[-1]).taps == taps and k in (None, last.weight + last.width):
            found[-1] = last._replace(width=last.width + 1)
        else:
            found.append(Phases(taps, 1, phase, stride, k or 0, apart))
    return found


def taps_struct(taps: Sequence[DimTaps], tap_pitch: int) -> Struct:
    """`taps` start with the innermost dim."""
    fits = all(max(it.source, abs(it.lowest), it.span, it.stride) < _MAX_INDEX for it in taps)
    require(fits, "a spatial dim is too long")
    dims: list[Member] = [
        [
            FastDivmod(it.results),
            FastDivmod(it.length),
            *(n % 2**32 for n in (it.source, it.stride, it.step, it.lowest, it.first - it.lowest)),
        ]
        for it in taps
    ]
    return Struct("Taps", [len(taps)], FastDivmod(tap_pitch), *dims)
