"""An inner product, as a matmul on the same memory.

src and the weights, or their gradients, are matrices if each row's elements are evenly spaced, and
in the same order in both. Otherwise one of them, or at worst both, has a copy in the scratchpad
that is. diff_bias is a reduction.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import attrs

from dnnl.core.attr import PrimitiveAttr, child_attr
from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, dense_like, describe, layout_of, ordered
from dnnl.core.op import Op
from dnnl.engines.generic.steps import Step, Steps
from dnnl.primitives.inner_product import InnerProductOp, rows_like
from dnnl.primitives.matmul import MatmulOp
from dnnl.primitives.reduction import ReductionOp
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime.engine import Engine

_COPY = 1 << 30  # with an argument's number, stands for its copy in the scratchpad


class _Rows(NamedTuple):
    """How the elements of a row lie."""

    order: tuple[object, ...]  # the digits of their index, innermost first
    stride: int


def _rows(desc: MemoryDesc) -> _Rows | None:
    """None unless the tensor is a matrix."""
    layout = layout_of(desc)
    levels = sorted((it for it in layout.levels if it.dim), key=lambda it: abs(it.stride))
    is_even = all(outer.stride == it.stride * it.extent for it, outer in pairwise(levels))
    if not is_even or layout.padded_dims != layout.dims or layout.block_sizes[0] > 1:
        return None
    return _Rows(tuple(it[:3] for it in levels), levels[0].stride if levels else 1)


def _copies(descs: Mapping[int, MemoryDesc]) -> dict[int, MemoryDesc]:
    """The fewest bytes to copy for these tensors to be matrices with their rows in one order."""
    filled = {arg: desc for arg, desc in descs.items() if desc.size}

    def in_order_of(model: MemoryDesc) -> dict[int, MemoryDesc]:
        dense = {arg: dense_like(model, it.dims, it.data_type) for arg, it in filled.items()}
        pairs = ((arg, _rows(filled[arg]), _rows(it)) for arg, it in dense.items())
        return {arg: dense[arg] for arg, a, b in pairs if not (a and b and a.order == b.order)}

    row_major = ordered(range(len(next(iter(descs.values())).dims)))
    choices = map(in_order_of, [*map(rows_like, filled.values()), row_major])
    return min(choices, key=lambda copies: sum(each.size for each in copies.values()))


def _matrix(desc: MemoryDesc) -> MemoryDesc:
    layout, dims = layout_of(desc), (desc.dims[0], math.prod(desc.dims[1:]))
    if not (desc.size and (rows := _rows(desc))):
        return MemoryDesc(dims, desc.data_type)
    strides = layout.strides[0], rows.stride
    return describe(Layout(dims, strides, (), layout.offset), desc.data_type)


def _step(child: Op, sources: Mapping[int, int]) -> Step:
    """Its other arguments keep their numbers."""
    return Step(child, {arg: arg for arg in child.tensors} | dict(sources))


class InnerProductByMatmul(Steps):
    def __init__(self, problem: InnerProductOp, engine: Engine) -> None:
        self._problem, result = problem, problem.outputs[0]
        self._flattened = [getattr(type(problem), role).arg for role in problem.roles[:2]]
        self._copies = _copies({arg: problem.tensors[arg] for arg in self._flattened})
        # Stochastic rounding draws by an element's offset, so it is for the last child to do.
        rounding = {Arg.DST: "stochastic"} if problem.attr.rounding_modes else {}
        if rounding and result in self._copies:
            self._copies[result] = dense_like(self._copies[result], data_type=DataType.f32)

        steps = [self._matmul({} if result in self._copies else rounding)]
        for arg, copy in self._copies.items():
            if arg == result:
                child = ReorderOp.on(
                    engine, copy, problem.tensors[arg], PrimitiveAttr(rounding_modes=rounding)
                )
                steps.append(_step(child, {Arg.SRC: arg | _COPY, Arg.DST: arg}))
            else:
                child = ReorderOp.on(engine, problem.tensors[arg], copy)
                steps.insert(0, _step(child, {Arg.SRC: arg, Arg.DST: arg | _COPY}))
        if Arg.DIFF_BIAS in problem.tensors:
            steps.append(self._reduction())
        temporaries = {arg | _COPY: copy for arg, copy in self._copies.items()}
        super().__init__(engine, steps, temporaries)

    def _matmul(self, rounding_modes: Mapping[Arg, str]) -> Step:
        def matrix(arg: int, is_transposed: bool = False) -> MemoryDesc:
            desc = self._copies.get(arg, problem.tensors[arg])
            desc = _matrix(desc) if arg in self._flattened else desc
            return desc.permute_axes((1, 0)) if is_transposed else desc

        problem = self._problem
        (left, right), result = problem.factors, problem.outputs[0]
        # Only the weights' scales may vary, along OC, which is the matmul's N.
        scales = {
            arg: attrs.evolve(it, mask=it.mask << 1) for arg, it in problem.attr.scales.items()
        }
        child = MatmulOp(
            attrs.evolve(child_attr(problem.attr), scales=scales, rounding_modes=rounding_modes),
            src_desc=matrix(left, is_transposed=problem.summed[0].start == 0),
            weights_desc=matrix(right, is_transposed=problem.summed[1].start != 0),
            bias_desc=problem.tensors.get(Arg.BIAS),
            dst_desc=matrix(result),
        )
        own = {Arg.SRC: left, Arg.WEIGHTS: right, Arg.DST: result}.items()
        return _step(child, {arg: it | _COPY * (it in self._copies) for arg, it in own})

    def _reduction(self) -> Step:
        sources: dict[int, int] = {Arg.SRC: Arg.DIFF_DST, Arg.DST: Arg.DIFF_BIAS}
        src, dst = (self._problem.tensors[arg] for arg in sources.values())
        attr = PrimitiveAttr(deterministic=self._problem.attr.deterministic)
        child = ReductionOp(attr, algorithm="sum", src_desc=src, dst_desc=dst, p=0, eps=0)
        return _step(child, sources)
