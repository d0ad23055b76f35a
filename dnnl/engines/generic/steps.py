"""A plan whose children run in turn, on the problem's arguments and on temporaries."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from dnnl.core.enums import Arg
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.engines.generic.scratchpad import booked
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Launch, Plan, Program, Views, in_turn
from dnnl.runtime.workspace import Workspace


class Step(NamedTuple):
    problem: Op
    sources: Mapping[int, int]  # for each of its arguments, the parent's or a temporary's key


class Steps(Plan):
    def __init__(
        self, engine: Engine, steps: Sequence[Step], temporaries: Mapping[int, MemoryDesc]
    ) -> None:
        self._steps, self.children = steps, tuple(step.problem for step in steps)
        self.scratch_size, self._offsets = booked(engine, self.children, temporaries)

    def describe(self) -> str:
        return ", then ".join(f"a {child.kind}" for child in self.children)

    def build(self, children: Sequence[Program]) -> Program:
        return partial(self._bind, children)

    def _bind(self, programs: Sequence[Program], views: Views, workspace: Workspace) -> Launch:
        known, launches = dict(views), []
        # Without a scratchpad every temporary is empty, and any address will do.
        scratch = views.get(Arg.SCRATCHPAD) or next(iter(views.values()))
        for key, offset in self._offsets.items():
            known[key] = scratch._replace(address=scratch.address + offset)
        for program, (child, sources) in zip(programs, self._steps, strict=True):
            args = {
                arg: known[it]._replace(desc=child.arguments[arg]) for arg, it in sources.items()
            }
            if self.scratch_size:
                args[Arg.SCRATCHPAD] = scratch
            launches.append(program(args, workspace))
        return in_turn(launches)
