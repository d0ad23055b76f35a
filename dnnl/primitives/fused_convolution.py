"""A 1x1 convolution with the depthwise post-op: two convolutions, and a tensor between them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, cast

import attrs

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr, host_scalars, with_host_scalars
from dnnl.core.enums import Arg, arg_name
from dnnl.core.fields import TensorField, input, output
from dnnl.core.memory_desc import MemoryDesc, dense_like, is_any
from dnnl.primitives.convolution import ConvolutionForwardOp

_DW = Arg.ATTR_POST_OP_DW
BETWEEN = _DW | Arg.SRC  # the first one's dst and the second one's src, which is no argument
# For each of the two, what the whole calls its arguments, and its scales.
_ARGS: tuple[Mapping[int, int], ...] = (
    {Arg.SRC: Arg.SRC, Arg.WEIGHTS: Arg.WEIGHTS, Arg.BIAS: Arg.BIAS, Arg.DST: BETWEEN},
    {Arg.SRC: BETWEEN, Arg.WEIGHTS: _DW | Arg.WEIGHTS, Arg.BIAS: _DW | Arg.BIAS, Arg.DST: Arg.DST},
)
_SCALED = (
    {Arg.SRC: Arg.SRC, Arg.WEIGHTS: Arg.WEIGHTS, Arg.DST: Arg.DST},
    {Arg.SRC: Arg.DST, Arg.WEIGHTS: _DW | Arg.WEIGHTS, Arg.DST: _DW | Arg.DST},
)


class Stage(NamedTuple):
    problem: ConvolutionForwardOp
    sources: Mapping[int, int]  # for each of its arguments, that of the whole


class _Between(TensorField):
    def was_any(self, problem: Any) -> bool:
        """oneDNN logs that, though it is no argument."""
        return is_any(problem.given["dst_desc"])


class FusedConvolutionOp(ConvolutionForwardOp):
    """What `dst_desc` describes is the tensor between the two."""

    dst = cast(MemoryDesc, _Between("src_fused", any_like="dst_order"))
    fused_weights = input(_DW | Arg.WEIGHTS, "wei_fused", desc="second_weights")
    fused_bias = input(_DW | Arg.BIAS, "bia_fused", desc="second_bias", is_always_logged=True)
    result = output(Arg.DST, "dst", desc="second_dst")

    @cached_property
    def place(self) -> int:
        """The depthwise post-op's, in the chain."""
        return [*map(type, self.attr.post_ops)].index(post_ops.Depthwise)

    @property
    def depthwise(self) -> Any:
        return self.attr.post_ops[self.place]

    @property
    def second_weights(self) -> MemoryDesc:
        kernel = (self.depthwise.kernel_size,) * self.spatial_rank
        return MemoryDesc((self.dst.dims[1], 1, 1, *kernel), self.depthwise.weights_data_type)

    @property
    def second_bias(self) -> MemoryDesc | None:
        data_type = self.depthwise.bias_data_type
        return MemoryDesc(self.dst.dims[1:2], data_type) if data_type else None

    @property
    def second_dst(self) -> MemoryDesc:
        sizes = (-(-size // self.depthwise.stride_size) for size in self.dst.dims[2:])
        return dense_like(self.dst, (*self.dst.dims[:2], *sizes), self.depthwise.dst_data_type)

    @cached_property
    def stages(self) -> tuple[Stage, Stage]:
        step, rank = self.depthwise, self.spatial_rank
        stride, lacking = step.stride_size, step.kernel_size - step.padding_l_size
        pairs = zip(self.dst.dims[2:], self.result.dims[2:], strict=True)
        second = {
            "src_desc": self.dst,
            "weights_desc": self.fused_weights,
            "bias_desc": self.fused_bias,
            "dst_desc": self.result,
            "strides": [stride] * rank,
            "dilates": None,
            "padding_l": [step.padding_l_size] * rank,
            "padding_r": [(count - 1) * stride + lacking - size for size, count in pairs],
        }
        later = range(self.place + 1, len(self.attr.post_ops))
        return self._stage(0, range(self.place), {}), self._stage(1, later, second)

    def _stage(self, number: int, places: range, changes: dict[str, Any]) -> Stage:
        whole, sources = self.attr, dict(_ARGS[number])
        sources |= {Arg.ATTR_SCALES | a: Arg.ATTR_SCALES | b for a, b in _SCALED[number].items()}
        for index, place in enumerate(places):
            for arg in (Arg.SRC_1, Arg.SRC_2, Arg.WEIGHTS):
                sources[Arg.post_op(index) | arg] = Arg.post_op(place) | arg
        attr = PrimitiveAttr(
            post_ops=whole.post_ops[places.start : places.stop],
            scales={a: whole.scales[b] for a, b in _SCALED[number].items() if b in whole.scales},
            deterministic=whole.deterministic,
            accumulation_mode=whole.accumulation_mode,
            fpmath_mode=whole.fpmath_mode,
            fpmath_apply_to_int=whole.fpmath_apply_to_int,
        )
        numbers = (arg for arg, source in sources.items() if source in host_scalars(whole))
        problem = ConvolutionForwardOp(with_host_scalars(attr, *numbers), **self.given | changes)
        return Stage(problem, {arg: sources[arg] for arg in sources if arg in problem.tensors})

    def checked_attr(self) -> PrimitiveAttr:
        first, second = (stage.problem.attr.post_ops for stage in self.stages)
        return attrs.evolve(self.attr, post_ops=(*first, self.depthwise, *second))

    def _joined(self, name: str) -> dict[int, MemoryDesc]:
        return {
            source: getattr(problem, name)[arg]
            for problem, sources in self.stages
            for arg, source in sources.items()
            if source != BETWEEN
        }

    @cached_property
    def tensors(self) -> Mapping[int, MemoryDesc]:
        return self._joined("tensors")

    @cached_property
    def arguments(self) -> Mapping[int, MemoryDesc]:
        return self._joined("arguments")

    @cached_property
    def tensor_groups(self) -> Mapping[int, tuple[int, ...]]:
        return {}

    def unsupported_attribute(self) -> str | None:
        attr, beside = self.attr, "beside a depthwise post-op"
        if self.kernel != (1, 1):
            return "unsupported post-ops: a depthwise post-op follows only a 2-D 1x1 convolution"
        kinds = [*map(type, attr.post_ops)]
        if post_ops.Sum in kinds or kinds.count(post_ops.Depthwise) > 1:
            return f"unsupported post-ops: convolution takes no sum, and no other, {beside}"
        if attr.zero_points or attr.precomputed_reductions or attr.dropout or attr.rounding_modes:
            return f"unsupported attributes: convolution takes only scales and post-ops {beside}"
        for arg in attr.scales.keys() - {it for each in _SCALED for it in each.values()}:
            return f"unsupported scales: convolution takes none for {arg_name(arg)}"
        if attr.scales_masks.get(Arg.DST):
            return f"unsupported scales: convolution takes only mask 0 for Arg.DST {beside}"
        return next(filter(None, (it.problem.unsupported_attribute() for it in self.stages)), None)
