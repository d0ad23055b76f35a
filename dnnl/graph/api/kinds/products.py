"""Matmul and the convolutions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, PACKED, DataType
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims
from dnnl.core.op import Op
from dnnl.graph import layers
from dnnl.graph.api.kinds.quantization import Scaled, scaling
from dnnl.graph.api.kinds.windows import WINDOW, WindowSizes, channels_first, spatial
from dnnl.graph.api.schema import REQUIRED, OpCall, kind
from dnnl.graph.nodes import Node
from dnnl.primitives import convolution as conv
from dnnl.primitives import deconvolution as deconv


@kind("MatMul", (2, 3), transpose_a=False, transpose_b=False, accumulation_mode="strict")
def _matmul(call: OpCall) -> Node:
    g, attr, args = call.g, call.recording.attr, (Arg.SRC, Arg.WEIGHTS)
    flags = call["transpose_a"], call["transpose_b"]
    rank = max(len(each.dims) for each in call.inputs[:2])

    def factor(x: Node, is_transposed: bool) -> Node:
        order = *range(len(x.dims) - 2), -1, -2
        return g.permute(x, order) if is_transposed and len(x.dims) > 1 else x

    factors = [*map(factor, call.inputs[:2], flags)]
    quantization: dict[int, Node] = {}
    # Attention's keys and values are dequantized apart, or it would not be recognized.
    for place in _quantized_factors(call, weights_alone=len(call.inputs[1].dims) == 2):
        given = call.recording.dequantized[call.inputs[place]]
        scaled = Scaled(
            *(it and layers.with_rank(g, factor(it, flags[place]), rank) for it in given)
        )
        attr, tensors = scaling(call, attr, args[place], scaled)
        factors[place], quantization = scaled.values, quantization | tensors
    bias = call.optional(2)
    if bias and bias.size == 1:  # the product of two vectors has no axis for it
        bias = g.reshape(bias, ())
    a, b = factors
    return layers.matmul(g, a, b, bias, dtype=call.dtype, attr=attr, others=quantization)


def _quantized_factors(call: OpCall, weights_alone: bool) -> tuple[int, ...]:
    """The places of those that the primitive can take as they are stored."""
    x, weights = (call.recording.dequantized.get(each) for each in call.inputs[:2])
    if not weights or min(len(each.dims) for each in call.inputs[:2]) < 2:
        return ()
    if x and (x.values.type in INTEGERS) == (weights.values.type in INTEGERS):
        return 0, 1
    return (1,) if weights_alone else ()


class _Filter:
    """The weights of an op, and the (G, OC / G, IC / G, K...) that a primitive has for them.

    O counts the channels of all groups, and I those of one. A ConvTranspose may also have them the
    other way round, as PyTorch does, which the channels of its data then show.
    """

    def __init__(
        self, call: OpCall, dims: Dims, src: int | None = None, dst: int | None = None
    ) -> None:
        self._g, groups, letters = call.g, call["groups"], call["weights_format"]
        if not 3 <= len(dims) <= 5:
            raise mismatch("the weights", "O, I and 1 to 3 spatial dims", dims)
        axes = letters.replace("X", "X" * (len(dims) - 2))
        self.order = sorted(range(len(dims)), key=lambda dim: "OIX".index(axes[dim]))
        self._whole = outputs, inputs, *self.kernel = [dims[dim] for dim in self.order]
        self._splits_inputs = groups > 1 and (src == inputs or dst == outputs * groups)
        if groups < 1 or (inputs if self._splits_inputs else outputs) % groups:
            raise mismatch("groups", f"a divisor of the channels of {dims}", groups)
        own = (outputs, inputs // groups) if self._splits_inputs else (outputs // groups, inputs)
        self.outputs, self.inputs = (each * groups for each in own)
        self.dims = *[groups] * (groups > 1), *own, *self.kernel

    def grouped(self, weights: Node) -> Node:
        g, weights = self._g, self._g.permute(weights, self.order)
        if not self._splits_inputs:
            return g.reshape(weights, self.dims)
        return self._swapped(g.reshape(weights, (self.dims[1], self.dims[0], *self.dims[2:])))

    def as_given(self, grouped: Node) -> Node:
        whole = self._g.reshape(
            self._swapped(grouped) if self._splits_inputs else grouped, self._whole
        )
        return self._g.permute(whole, [self.order.index(dim) for dim in range(len(self.order))])

    def _swapped(self, x: Node) -> Node:
        return self._g.permute(x, (1, 0, *range(2, len(x.dims))))


def _called(
    call: OpCall,
    op: type[Op],
    inputs: Mapping[Any, Node | None],
    output: Arg,
    dims: Dims,
    geometry: WindowSizes,
    attr: PrimitiveAttr | None = None,
) -> Node:
    params = geometry.params() | {"algorithm": "direct", "dilates": geometry.gaps}
    params |= {"prop_kind": "forward_inference"} if output is Arg.DST else {}
    return call.g.call(
        op, inputs, {output: (dims, call.dtype)}, attr or call.recording.attr, **params
    )[output]


def _data(call: OpCall, number: int) -> Node:
    channels_first(call, call.inputs[number].dims)
    return call.channels_first(call.inputs[number])


def _geometry(call: OpCall, weights: _Filter, data: Dims, is_source: bool = True) -> WindowSizes:
    if len(weights.kernel) != len(data) - 2:
        raise mismatch("the weights", f"the rank of the data, {len(data)}", len(weights.kernel) + 2)
    return WindowSizes.of(call, weights.kernel, data[2:] if is_source else None)


def _spread(call: OpCall, geometry: WindowSizes, counts: Dims) -> tuple[WindowSizes, Dims]:
    """The sizes that so many windows cover, with the output padding."""
    more = spatial(call, "output_padding", len(counts), 0)
    geometry = geometry._replace(
        after=tuple(a - b for a, b in zip(geometry.after, more, strict=True))
    )
    given = zip(
        counts, geometry.strides, geometry.reaches, geometry.before, geometry.after, strict=True
    )
    return geometry, tuple((n - 1) * stride + reach - a - b for n, stride, reach, a, b in given)


def _forward(is_transposed: bool, call: OpCall) -> Node:
    x, given = _data(call, 0), call.inputs[1]
    weights = _Filter(call, given.dims, src=x.dims[1] if is_transposed else None)
    geometry = _geometry(call, weights, x.dims, not is_transposed)
    if weights.inputs != x.dims[1]:
        formats = f"{call['weights_format']}, with groups={call['groups']}"
        expected = f"the {x.dims[1]} channels of the {call['data_format']} data"
        raise mismatch("the weights", expected, f"{weights.inputs}, as they are {formats}")
    op: type[Op] = conv.ConvolutionForwardOp
    if is_transposed:
        op, (geometry, sizes) = deconv.DeconvolutionForwardOp, _spread(call, geometry, x.dims[2:])
    else:
        sizes = geometry.counts(x.dims[2:])
    inputs = {Arg.SRC: x, Arg.WEIGHTS: weights.grouped(given), Arg.BIAS: call.optional(2)}
    attr, quantized = _quantized_convolution(call, weights)
    dims = x.dims[0], weights.outputs, *sizes
    result = _called(call, op, {**inputs, **quantized}, Arg.DST, dims, geometry, attr)
    return call.in_data_format(result)


def _quantized_convolution(call: OpCall, weights: _Filter) -> tuple[PrimitiveAttr, dict[int, Node]]:
    """The arguments that change, if src has one scale, and the weights one for each output."""
    g, attr = call.g, call.recording.attr
    if not _quantized_factors(call, weights_alone=False):
        return attr, {}
    x, w = (call.recording.dequantized[each] for each in call.inputs[:2])
    own = w.scales.dims[weights.order[0]]
    is_per_output = w.scales.size == own and own in (1, weights.outputs)
    singles = (it.size == 1 for it in (x.scales, x.zero_points, w.zero_points) if it)
    is_packed = x.values.type in PACKED or w.values.type in PACKED
    if is_packed or not (is_per_output and all(singles)):
        return attr, {}
    tensors: dict[int, Node] = {
        Arg.SRC: call.channels_first(x.values),
        Arg.WEIGHTS: weights.grouped(w.values),
    }
    outputs = weights.dims[: -len(weights.kernel) - 1] if own > 1 else ()
    for arg, given, leading in ((Arg.SRC, x, ()), (Arg.WEIGHTS, w, outputs)):
        ones = (1,) * len(tensors[arg].dims)
        scales = g.reshape(g.cast(given.scales, DataType.f32), (*leading, *ones[len(leading) :]))
        zero_points = given.zero_points and g.reshape(g.cast(given.zero_points, DataType.s32), ones)
        attr, more = scaling(call, attr, arg, Scaled(tensors[arg], scales, zero_points))
        tensors |= more
    return attr, tensors


def _backward_data(is_transposed: bool, call: OpCall) -> Node:
    dy, given = _data(call, 0), call.inputs[1]
    weights = _Filter(call, given.dims, dst=dy.dims[1] if is_transposed else None)
    op: type[Op] = conv.ConvolutionBackwardDataOp
    if is_transposed:
        op, geometry = deconv.DeconvolutionBackwardDataOp, _geometry(call, weights, dy.dims)
        dims = dy.dims[0], weights.inputs, *geometry.counts(dy.dims[2:])
    else:
        dims = channels_first(call, call.shape("dst_shape"))
        geometry = _geometry(call, weights, dims)
    inputs = {Arg.DIFF_DST: dy, Arg.WEIGHTS: weights.grouped(given)}
    return call.in_data_format(_called(call, op, inputs, Arg.DIFF_SRC, dims, geometry))


def _backward_weights(is_transposed: bool, call: OpCall) -> Node:
    x, dy = _data(call, 0), _data(call, 1)
    weights = _Filter(call, call.shape("weights_shape"), src=x.dims[1] if is_transposed else None)
    op: type[Op] = conv.ConvolutionBackwardWeightsOp
    if is_transposed:
        op = deconv.DeconvolutionBackwardWeightsOp
    geometry = _geometry(call, weights, (dy if is_transposed else x).dims)
    inputs = {Arg.SRC: x, Arg.DIFF_DST: dy}
    return weights.as_given(_called(call, op, inputs, Arg.DIFF_WEIGHTS, weights.dims, geometry))


for _name, _is_transposed in (("Convolution", False), ("ConvTranspose", True)):
    _shared: dict[str, Any] = WINDOW | {"dilations": REQUIRED, "groups": 1}
    _shared["weights_format"] = "XOI" if _is_transposed else "XIO"
    _shared["choices"] = {"weights_format": "XOI IOX" if _is_transposed else "XIO OIX"}
    _padded: dict[str, Any] = _shared | {"output_padding": None}
    _shaped: dict[str, Any] = _padded | {"dst_shape": None, "shape_input": 2}
    kind(_name, (2, 3), **_padded if _is_transposed else _shared)(partial(_forward, _is_transposed))
    kind(f"{_name}BackwardData", 2, **_shared if _is_transposed else _shaped)(
        partial(_backward_data, _is_transposed)
    )
    kind(f"{_name}BackwardWeights", 2, shape_input=2, weights_shape=None, **_shared)(
        partial(_backward_weights, _is_transposed)
    )
