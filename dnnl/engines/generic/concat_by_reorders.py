"""A concat of anything, as a reorder of each input into its part of dst.

Where two inputs share a block of dst, the parts go to an unblocked copy in the scratchpad, and one
more reorder takes that to dst.
"""

from collections.abc import Sequence
from functools import partial

import attrs

from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr, host_scalars, with_host_scalars
from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.enums import Arg
from dnnl.core.memory_desc import describe, layout_of, unblocked_like
from dnnl.primitives.concat import ConcatOp
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Launch, Plan, Program, Views, in_turn
from dnnl.runtime.workspace import Workspace

_SCALED = PrimitiveAttr(scales_masks={Arg.SRC: 0})


class ConcatByReorders(Plan):
    children: Sequence[ReorderOp]

    def __init__(self, problem: ConcatOp, engine: Engine) -> None:
        self._problem, self._joined = problem, problem.dst
        if problem.pieces and problem.cuts_blocks(problem.dst):
            self._joined = unblocked_like(problem.dst, problem.dst.dims, problem.dst.data_type)
            self.scratch_size = self._joined.size

        children, self._displacements = [], []
        for arg, piece in problem.pieces.items():
            src = problem.tensors[arg]
            offsets = tuple(piece.start * (dim == problem.axis) for dim in range(len(src.dims)))
            # A part is moved by its address, so that parts of one shape are one cached primitive.
            part = layout_of(self._joined).part(src.dims, offsets)
            moved = attrs.evolve(part, offset=part.offset - part.span.start)
            dst = describe(moved, problem.dst.data_type)
            attr = _SCALED if arg in problem.attr.scales_masks else DEFAULT_ATTR
            if Arg.ATTR_SCALES | arg in host_scalars(problem.attr):
                attr = with_host_scalars(attr, Arg.ATTR_SCALES | Arg.SRC)
            children.append(ReorderOp.on(engine, src, dst, attr))
            self._displacements.append(part.span.start * ITEM_SIZES[dst.data_type])
        if self.scratch_size:
            children.append(ReorderOp.on(engine, self._joined, problem.dst))
        self.children = tuple(children)

    def describe(self) -> str:
        way = " by way of the scratchpad, as an input cuts a block" * bool(self.scratch_size)
        return f"a reorder for each of {len(self._displacements)} inputs{way}"

    def build(self, children: Sequence[Program]) -> Program:
        return partial(self._bind, children)

    def _bind(self, programs: Sequence[Program], views: Views, workspace: Workspace) -> Launch:
        joined = views[Arg.SCRATCHPAD if self.scratch_size else Arg.DST]._replace(desc=self._joined)
        calls: list[Views] = []
        parts = zip(self._problem.pieces, self._displacements, self.children, strict=False)
        for arg, displacement, child in parts:
            part = joined._replace(desc=child.dst, address=joined.address + displacement)
            scale = views.get(Arg.ATTR_SCALES | arg)
            scales = {Arg.ATTR_SCALES | Arg.SRC: scale} if scale else {}
            calls.append({Arg.SRC: views[arg], Arg.DST: part, **scales})
        if self.scratch_size:
            calls.append({Arg.SRC: joined, Arg.DST: views[Arg.DST]})
        return in_turn([each(args, workspace) for each, args in zip(programs, calls, strict=True)])
