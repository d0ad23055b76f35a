"""A concat of anything, as a reorder of each input into its part of dst.

Where two inputs share a block of dst, the parts go to an unblocked copy in the scratchpad, and one
more reorder takes that to dst.
"""

from functools import partial

import attrs

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.backend import Backend
from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.engine import Engine
from dnnl.core.enums import Arg
from dnnl.core.implementation import Implementation, Launch, Plan, Program, Views
from dnnl.core.memory_desc import MemoryDesc, describe, layout_of, unblocked_like
from dnnl.core.primitive import program_of
from dnnl.core.workspace import Workspace
from dnnl.engines.generic.children import in_turn
from dnnl.primitives.concat import ConcatProblem, cuts_blocks
from dnnl.primitives.reorder import Reorder


def concat_by_reorders(name: str, engine: Engine) -> Implementation:
    return Implementation(name, partial(_Parts, engine))


class _Parts(Plan):
    def __init__(self, engine: Engine, problem: ConcatProblem) -> None:
        self._problem, self._joined = problem, problem.dst
        if problem.pieces and cuts_blocks(problem.srcs, problem.axis, problem.dst):
            self._joined = unblocked_like(problem.dst, problem.dst.dims, problem.dst.data_type)
            self.scratch_size = self._joined.size

        def reorder(src: MemoryDesc, dst: MemoryDesc, is_scaled: bool) -> Reorder.PrimitiveDesc:
            attr = PrimitiveAttr(scales_masks={Arg.SRC: 0}) if is_scaled else None
            return Reorder.PrimitiveDesc(engine, src, engine, dst, attr=attr)

        children, self._displacements = [], []
        for arg, piece in problem.pieces.items():
            src = problem.tensors[arg]
            offsets = tuple(piece.start * (dim == problem.axis) for dim in range(len(src.dims)))
            # A part is moved by its address, so that parts of one shape are one cached primitive.
            part = layout_of(self._joined).part(src.dims, offsets)
            moved = attrs.evolve(part, offset=part.offset - part.span.start)
            dst = describe(moved, problem.dst.data_type)
            children.append(reorder(src, dst, arg in problem.attr.scales_masks))
            self._displacements.append(part.span.start * ITEM_SIZES[dst.data_type])
        if self.scratch_size:
            children.append(reorder(self._joined, problem.dst, False))
        self.children = tuple(children)

    def describe(self) -> str:
        way = " by way of the scratchpad, as an input cuts a block" * bool(self.scratch_size)
        return f"a reorder for each of {len(self._displacements)} inputs{way}"

    def build(self, backend: Backend) -> Program:
        return partial(self._bind, [program_of(Reorder(child)) for child in self.children])

    def _bind(self, programs: list[Program], views: Views, workspace: Workspace) -> Launch:
        joined = views[Arg.SCRATCHPAD if self.scratch_size else Arg.DST]._replace(desc=self._joined)
        calls: list[Views] = []
        parts = zip(self._problem.pieces, self._displacements, self.children, strict=False)
        for arg, displacement, child in parts:
            part = joined._replace(desc=child.dst_desc(), address=joined.address + displacement)
            scale = views.get(Arg.ATTR_SCALES | arg)
            scales = {Arg.ATTR_SCALES | Arg.SRC: scale} if scale else {}
            calls.append({Arg.SRC: views[arg], Arg.DST: part, **scales})
        if self.scratch_size:
            calls.append({Arg.SRC: joined, Arg.DST: views[Arg.DST]})
        return in_turn([each(args, workspace) for each, args in zip(programs, calls, strict=True)])
