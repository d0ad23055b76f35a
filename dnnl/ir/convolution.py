"""Convolutions: sums of products over channels, and over a window along each spatial dim."""

from collections.abc import Iterable, Sequence

import attrs

from dnnl.core.data_type import DataType
from dnnl.core.layout import Dims
from dnnl.ir.values import Value
from dnnl.ir.windows import Window


@attrs.frozen(eq=False, repr=False)
class Convolution(Value):
    """Joins data (N, G * IC, I...), weights (G, OC, IC, K...) and results (N, G * OC, O...).

    Two of these are its `args`, which have their own dims and are converted to this value's type.
    The third has the fusion's dims. Tap k joins `i = o * stride + k * dilation - padding` to o, or
    with transposed windows `o = i * stride + k * dilation - padding` to i. Outside the data, it is
    the value that counts as 0, whatever it would be made of.
    """

    images: int
    groups: int
    in_channels: int  # of a group
    out_channels: int
    windows: tuple[Window, ...]  # from I to O, for each spatial dim
    may_round_to: frozenset[str]  # the formats that fpmath mode allows the factors

    @property
    def is_transposed(self) -> bool:
        return self.windows[0].is_transposed

    @property
    def kernel(self) -> Dims:
        return tuple((each.width - 1) // each.dilation + 1 for each in self.windows)

    @property
    def strides(self) -> Dims:
        return tuple(each.up if each.is_transposed else each.down for each in self.windows)

    @property
    def dilations(self) -> Dims:
        """The distances between taps."""
        return tuple(each.dilation for each in self.windows)

    @property
    def paddings(self) -> Dims:
        return tuple((it.transposed() if it.is_transposed else it).padding for it in self.windows)

    @property
    def data_dims(self) -> Dims:
        return self.images, self.groups * self.in_channels, *(it.source for it in self.windows)

    @property
    def weights_dims(self) -> Dims:
        return self.groups, self.out_channels, self.in_channels, *self.kernel

    @property
    def result_dims(self) -> Dims:
        return self.images, self.groups * self.out_channels, *(it.result for it in self.windows)


@attrs.frozen(eq=False, repr=False)
class Convolved(Convolution):
    """The results, from the data and the weights."""


@attrs.frozen(eq=False, repr=False)
class WeightsGradient(Convolution):
    """The weights' gradient, from the data and the results' gradient. No window is transposed."""


def convolution_windows(
    source: Dims, result: Dims, kernel: Dims, strides: Dims, dilations: Dims, paddings: Dims
) -> tuple[Window, ...]:
    """From a value for each spatial dim. A dilation of 1 is dense."""
    dims = zip(source, result, kernel, strides, dilations, paddings, strict=True)
    return tuple(
        Window(dim, i, o, (k - 1) * dilation + 1, padding, stride, dilation=dilation)
        for dim, (i, o, k, stride, dilation, padding) in enumerate(dims, 2)
    )


def convolved(
    data: Value,
    weights: Value,
    images: int,
    weights_dims: Dims,
    windows: Sequence[Window],
    data_type: DataType,
    may_round_to: Iterable[str] = (),
) -> Convolved:
    """For the data's gradient, transpose the windows, and swap the weights' OC and IC."""
    groups, outputs, inputs = weights_dims[:3]
    sizes = images, groups, inputs, outputs
    return Convolved(data_type, (data, weights), *sizes, tuple(windows), frozenset(may_round_to))


def weights_gradient(
    data: Value,
    gradient: Value,
    images: int,
    weights_dims: Dims,
    windows: Sequence[Window],
    data_type: DataType,
    may_round_to: Iterable[str] = (),
) -> WeightsGradient:
    groups, outputs, inputs = weights_dims[:3]
    sizes, roundings = (images, groups, inputs, outputs), frozenset(may_round_to)
    return WeightsGradient(data_type, (data, gradient), *sizes, tuple(windows), roundings)
