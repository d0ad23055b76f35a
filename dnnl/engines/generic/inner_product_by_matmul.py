"""An inner product, as a matmul on the same memory.

src and the weights, or their gradients, are matrices if each row's elements are evenly spaced, and
in the same order in both. Otherwise one of them, or at worst both, has a copy in the scratchpad
that is. diff_bias is a reduction.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import attrs

from dnnl.core.attr import child_attr
from dnnl.core.enums import Arg
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, dense_like, describe, layout_of, ordered
from dnnl.core.op import Op
from dnnl.primitives.inner_product import InnerProductOp, rows_like
from dnnl.primitives.matmul import MatmulOp
from dnnl.primitives.reduction import ReductionOp
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime import dispatch
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Launch, Plan, Program, Views, in_turn
from dnnl.runtime.view import View
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT, Workspace

_COPY = 1 << 30  # with an argument's number, stands for its copy in the scratchpad


class _Step(NamedTuple):
    problem: Op
    sources: Mapping[int, int]  # for each of its arguments, the inner product's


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
    return describe(
        Layout(dims, (layout.strides[0], rows.stride), (), layout.offset), desc.data_type
    )


def _matmul(
    problem: InnerProductOp, copies: Mapping[int, MemoryDesc], wide: Sequence[int]
) -> _Step:
    def matrix(arg: int, transposed: bool) -> MemoryDesc:
        desc = copies.get(arg, problem.tensors[arg])
        desc = _matrix(desc) if arg in wide else desc
        return desc.permute_axes((1, 0)) if transposed else desc

    (left, right), result = problem.factors, problem.outputs[0]
    attr = child_attr(problem.attr)
    if (scales := attr.scales.get(Arg.WEIGHTS)) and scales.mask:
        attr = attrs.evolve(attr, scales={**attr.scales, Arg.WEIGHTS: attrs.evolve(scales, mask=2)})
    child = MatmulOp(
        attr,
        src_desc=matrix(left, transposed=problem.summed[0].start == 0),
        weights_desc=matrix(right, transposed=problem.summed[1].start != 0),
        bias_desc=problem.tensors.get(Arg.BIAS),
        dst_desc=matrix(result, transposed=False),
    )
    own: dict[int, int] = {Arg.SRC: left, Arg.WEIGHTS: right, Arg.DST: result}
    sources = {arg: source | _COPY * (source in copies) for arg, source in own.items()}
    return _Step(child, {arg: sources.get(arg, arg) for arg in child.tensors})


def _bias_gradient(problem: InnerProductOp) -> _Step:
    sources: dict[int, int] = {Arg.SRC: Arg.DIFF_DST, Arg.DST: Arg.DIFF_BIAS}
    src, dst = (problem.tensors[arg] for arg in sources.values())
    attr = child_attr(problem.attr)
    return _Step(
        ReductionOp(attr, algorithm="sum", src_desc=src, dst_desc=dst, p=0, eps=0), sources
    )


class InnerProductByMatmul(Plan):
    def __init__(self, problem: InnerProductOp, engine: Engine) -> None:
        wide = [arg for arg, field in problem.own_fields.items() if field.name in problem.roles[:2]]
        copies = _copies({arg: problem.tensors[arg] for arg in wide})
        self._steps = [_matmul(problem, copies, wide)]
        for arg, copy in copies.items():
            ends = [(arg, problem.tensors[arg]), (arg | _COPY, copy)]
            is_output = arg in problem.outputs
            (source, src), (target, dst) = reversed(ends) if is_output else ends
            step = _Step(ReorderOp.on(engine, src, dst), {Arg.SRC: source, Arg.DST: target})
            self._steps.insert(len(self._steps) if is_output else 0, step)
        if Arg.DIFF_BIAS in problem.tensors:
            self._steps.append(_bias_gradient(problem))
        self.children = tuple(step.problem for step in self._steps)

        # The children run in turn, so they share the start of the scratchpad.
        plans = (dispatch.choose(engine, child, None)[-1].plan for child in self.children)
        self.scratch_size = max((plan.scratch_size for plan in plans if plan), default=0)
        self._offsets = {}
        for arg, copy in copies.items():
            offset = self._offsets[arg | _COPY] = (
                self.scratch_size + -self.scratch_size % SCRATCH_ALIGNMENT
            )
            self.scratch_size = offset + copy.size

    def describe(self) -> str:
        return ", then ".join(f"a {child.kind}" for child in self.children)

    def build(self, children: Sequence[Program]) -> Program:
        return partial(self._bind, children)

    def _bind(self, programs: Sequence[Program], views: Views, workspace: Workspace) -> Launch:
        shared: dict[int, View] = {}
        if scratch := views.get(Arg.SCRATCHPAD):
            shared[Arg.SCRATCHPAD] = scratch
            copies = {
                it: scratch._replace(address=scratch.address + n) for it, n in self._offsets.items()
            }
            views = {**views, **copies}
        launches = []
        for program, (child, sources) in zip(programs, self._steps, strict=True):
            args = {
                arg: views[it]._replace(desc=child.arguments[arg]) for arg, it in sources.items()
            }
            launches.append(program(args | shared, workspace))
        return in_turn(launches)
