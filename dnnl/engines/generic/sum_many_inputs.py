"""A sum of many inputs, as a chain of sums of a few.

The first child takes 8 inputs; each later one takes the running total and 7 more. The total
stays in the scratchpad, in the arithmetic type, so dst is rounded once and may be any input.
"""

from collections.abc import Sequence
from functools import partial

from dnnl.core.attr import child_attr
from dnnl.core.enums import Arg
from dnnl.core.errors import Declined, InvalidArgumentsError, require
from dnnl.core.memory_desc import dense_like
from dnnl.primitives.sum import SumOp
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation, Launch, Plan, Program, Views, in_turn
from dnnl.runtime.workspace import Workspace

MAX_PLAIN_INPUTS = 8


def require_few_inputs(problem: SumOp) -> None:
    """For the implementations that leave long sums to the chain."""
    count = len(problem.srcs)
    require(count <= MAX_PLAIN_INPUTS, f"{count} inputs are more than {MAX_PLAIN_INPUTS}")


class _Chain(Plan):
    def __init__(self, problem: SumOp, engine: Engine) -> None:
        count = len(problem.srcs)
        require(count > MAX_PLAIN_INPUTS, f"{MAX_PLAIN_INPUTS} inputs or fewer need no chain")
        try:
            self._total = dense_like(problem.dst, data_type=problem.arithmetic)
        except InvalidArgumentsError as error:
            raise Declined(f"the running total is too large: {error}") from error
        self.scratch_size = self._total.size
        stops = [*range(MAX_PLAIN_INPUTS, count, MAX_PLAIN_INPUTS - 1), count]
        self._links = list(map(range, [0, *stops], stops))
        self.children = tuple(self._child(problem, link) for link in self._links)

    def _child(self, problem: SumOp, link: range) -> SumOp:
        scales = [problem.scales[index] for index in link]
        srcs = [problem.srcs[index] for index in link]
        if link is not self._links[0]:
            scales, srcs = [1.0, *scales], [self._total, *srcs]
        dst = problem.dst if link is self._links[-1] else self._total
        return SumOp(child_attr(problem.attr), dst_desc=dst, scales=scales, src_descs=srcs)

    def describe(self) -> str:
        return f"a chain of {len(self.children)} sums, with the total in {self._total.data_type}"

    def build(self, children: Sequence[Program]) -> Program:
        return partial(self._bind, children)

    def _bind(self, programs: Sequence[Program], views: Views, workspace: Workspace) -> Launch:
        total = views.get(Arg.SCRATCHPAD, views[Arg.DST])._replace(desc=self._total)
        launches = []
        for program, link in zip(programs, self._links, strict=True):
            srcs = [views[Arg.MULTIPLE_SRC + index] for index in link]
            if link is not self._links[0]:
                srcs.insert(0, total)
            args = dict(enumerate(srcs, Arg.MULTIPLE_SRC.value))
            args[Arg.DST] = views[Arg.DST] if link is self._links[-1] else total
            launches.append(program(args, workspace))
        return in_turn(launches)


SUM_MANY_INPUTS = Implementation("ref:sum_many_inputs", _Chain)
