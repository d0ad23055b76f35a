"""A fusion of a convolution, and the kernels that run beside the convolution's own."""

from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from math import prod

import attrs

from dnnl.core.errors import require
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import MemoryDesc, dense_like, describe, layout_of, ordered
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.schedules.gemm.gemm import is_strided, stride_of
from dnnl.engines.cuda.schedules.gemm.passes import dims_of
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment, Schedule, with_temporaries
from dnnl.engines.cuda.schedules.pointwise.vector_map import padding_kernels
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.ir.convolution import Convolution, WeightsGradient
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import Reduced, sum_of
from dnnl.ir.values import Value, leaves, load, operands_of, substituted
from dnnl.ir.windows import Window

CHANNEL, COLUMN = 1, -1  # dims of data and results


@attrs.frozen(eq=False, slots=False)
class ConvFusion:
    """The fusion's outputs are its epilogue."""

    fusion: Fusion
    node: Convolution
    gpu: DeviceProperties
    misalignment: Misalignment
    # The bias's gradient: an output with an element for each channel of a factor, and that sum.
    bias: tuple[Operand, Reduced] | None = None

    @classmethod
    def of(cls, fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> "ConvFusion":
        nodes = [each for each in fusion.values if isinstance(each, Convolution)]
        require(len(nodes) == 1, "it takes one convolution")
        sums = {it: value for it, value in fusion.outputs.items() if isinstance(value, Reduced)}
        own = fusion.storing({it: value for it, value in fusion.outputs.items() if it not in sums})
        require(len(sums) < 2 and not own.reductions, "it takes no reduction but for a bias")
        return cls(own, nodes[0], gpu, misalignment, next(iter(sums.items()), None))

    @cached_property
    def windows(self) -> Sequence[Window]:
        """For depth, height and width, whichever the problem has."""
        return *[Window(0, 1, 1, 1)] * (3 - len(self.node.windows)), *self.node.windows

    @cached_property
    def kernel(self) -> Dims:
        return (1, 1, *self.node.kernel)[-3:]

    @cached_property
    def innermost(self) -> int:
        """CHANNEL or COLUMN, as the results or their gradient lie."""
        is_gradient = isinstance(self.node, WeightsGradient)
        first, *_ = operands_of(leaves([self.node.args[1]])) if is_gradient else self.fusion.outputs
        is_first = is_strided(first) and stride_of(first, COLUMN) == 1 != stride_of(first, CHANNEL)
        return COLUMN if is_first else CHANNEL

    def max_index(self, overhang: int) -> int:
        """A bound on what the windows compute, for up to so many results past the last."""
        return max(
            (it.result + overhang * it.up * it.dilation) * it.down
            + 2 * (it.source * it.up + it.width + abs(it.padding))
            for it in self.windows
        )

    def kernels(self, fusion: Fusion) -> list[Kernel]:
        """For a map, or one reduction."""
        return pass_kernels(fusion, self.gpu, self.misalignment)

    def with_channels_last(self) -> tuple["ConvFusion", list[Kernel]]:
        """One that only stores its sums, in that layout, and the kernels that finish this one."""
        fusion, node = self.fusion, self.node
        is_plain = list(fusion.outputs.values()) == [node]
        data_type = fusion.lead.desc.data_type if is_plain else node.type
        desc = dense_like(ordered([0, *range(2, len(fusion.dims)), 1]), fusion.dims, data_type)
        sums, finish = self.in_two(fusion, node, desc)
        return attrs.evolve(self, fusion=fusion.storing({sums: node})), finish

    def summed(self, partials: Operand, epilogue: Fusion, total: Value) -> list[Kernel]:
        """Runs a fusion in which `total` is the sum of `partials` over their last dims."""
        dims, rank = epilogue.dims, len(epilogue.dims)
        target, finish = self._target(epilogue, total)
        layout, extra = layout_of(target.desc), len(partials.dims) - rank
        longer = Layout(dims + (1,) * extra, layout.strides + (1,) * extra, (), layout.offset)
        view = Operand(target.name, describe(longer, target.desc.data_type), view_of=target.buffer)
        sums = {view: sum_of(load(partials), range(rank, rank + extra))}
        return with_temporaries(self.kernels(Fusion(partials.dims, sums)), partials) + finish

    def bias_kernels(self) -> list[Kernel]:
        if not self.bias or 0 in self.bias[0].dims:
            return []
        (output, total), dims = self.bias, dims_of(self.bias[1])
        target, finish = self._target(Fusion(output.dims, {output: total}), total)
        flat = target.desc.reshape((1, prod(output.dims), *(1,) * (len(dims) - 2)))
        view = Operand(target.name, flat, view_of=target.buffer)
        return self.kernels(Fusion(dims, {view: total})) + finish

    def _target(self, epilogue: Fusion, total: Value) -> tuple[Operand, list[Kernel]]:
        """Where a reduction can store `total`, and the kernels that then finish the fusion."""
        if list(epilogue.outputs.values()) == [total] and is_strided(epilogue.lead):
            return epilogue.lead, []
        return self.in_two(epilogue, total, MemoryDesc(epilogue.dims, total.type))

    def in_two(
        self, epilogue: Fusion, total: Value, desc: MemoryDesc
    ) -> tuple[Operand, list[Kernel]]:
        sums = Operand("the sums", desc)
        outputs = {it: substituted(x, {total: load(sums)}) for it, x in epilogue.outputs.items()}
        return sums, with_temporaries(self.kernels(epilogue.storing(outputs)), sums)


def conv_schedule(
    plan: Callable[[ConvFusion], list[Kernel]], *, sums_bias: bool = False
) -> Schedule:
    """Adds a pass for the outputs' padding, and one for the bias unless `plan` sums it."""

    @wraps(plan)
    def schedule(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
        conv = ConvFusion.of(fusion, gpu, misalignment)
        if 0 in conv.fusion.lead.dims:
            return conv.bias_kernels()
        kernels = [*plan(conv), *padding_kernels(conv.fusion.outputs)]
        return kernels if sums_bias else kernels + conv.bias_kernels()

    return schedule
