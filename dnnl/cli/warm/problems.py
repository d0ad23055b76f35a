"""The problems to compile for: the common calls, those of logs, or those that are written out."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dnnl.cli.parser import DRIVERS, Script, runnable_script
from dnnl.cli.report.log import messages
from dnnl.core.enums import Arg
from dnnl.core.errors import Error
from dnnl.core.layout import Dims
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.testing.case import Case
from dnnl.testing.errors import UsageError, quoted
from dnnl.testing.graph_case import GraphCase
from dnnl.testing.graph_run import GraphRun
from dnnl.testing.logged import PROBLEM, LoggedProblem
from dnnl.testing.repro import arguments

TYPES = "f32", "f16", "bf16"
# A kernel serves a class of shapes, which follows from the sizes and from what divides them.
_ROWS = 1, 7, 64, 777, 4096
_ROUND = sorted(size << shift for size in (2, 3) for shift in range(13))
_LENGTHS = *_ROUND, *(n + 1 for n in _ROUND[2::2]), *(n + 2 for n in _ROUND[6::3])
SHAPES = tuple(itertools.product(_ROWS, _LENGTHS))
_LOGGED = re.compile(rf"\b{PROBLEM}")


class Problem(NamedTuple):
    case: Case
    ran_on: str = ""  # the implementation that a log names, which the program may have pinned

    def descriptors(self, engine: Engine) -> list[PrimitiveDesc]:
        if isinstance(self.case, GraphCase):
            return GraphRun(self.case.graph(engine.kind), engine).descriptors()
        pd = self.case.executed(self.case.primitive_desc(engine))
        if self.ran_on.startswith("cuda:") and self.ran_on != pd.impl_info_str():
            return [pd, *(it for it in pd.implementations() if it.impl_info_str() == self.ran_on)]
        return [pd, *self._with_numbers(pd)]

    def _with_numbers(self, pd: PrimitiveDesc) -> Iterator[PrimitiveDesc]:
        """A line does not say which arguments of one element `dnnl.ops` was given as numbers."""
        singles = [
            arg
            for arg, desc in pd._arguments.items()
            if set(desc.dims) == {1} and (arg in self.case.numbers or arg >= Arg.post_op(0))
        ]
        if singles and pd.attr.deterministic:
            for args in dict.fromkeys([*zip(singles), tuple(singles)]):
                yield pd._with_host_scalars(*args)


def common(drivers: Sequence[str], types: Sequence[str], shapes: Sequence[Dims]) -> list[Problem]:
    lines = (
        f"--{driver} --attr-deterministic=true {line}"  # as dnnl.ops and dnnl.torch ask for
        for driver in drivers or DRIVERS
        for line in DRIVERS[driver].common
    )
    return [
        Problem(case)
        for line, data_type in itertools.product(lines, types)
        for case in Script(_filled(line, data_type, shapes))
    ]


def _filled(line: str, data_type: str, shapes: Sequence[Dims]) -> list[str]:
    *options, problem = line.replace("{dt}", data_type).split()
    return [*options, *dict.fromkeys(problem.format(m=rows, n=length) for rows, length in shapes)]


def written(args: Sequence[str]) -> list[Problem]:
    return list(map(Problem, runnable_script("warm", args)))


def logged(names: Sequence[str], passed_over: Counter[str]) -> Iterator[Problem]:
    """Each distinct one. `passed_over` counts those that cannot be repeated, by reason."""
    found: dict[str, None] = {}
    for name in names:
        matches = (_LOGGED.search(message) for _, message in messages(name))
        if not (own := dict.fromkeys(each[1].strip() for each in matches if each)):
            raise UsageError(f"{quoted(name)} logs no problem; record it with ONEDNN_VERBOSE=all")
        found |= own
    for problem in (LoggedProblem(*text.split(",")) for text in found):
        try:
            (case,) = Script(arguments(problem))
        except Error as error:
            passed_over[str(error)] += 1
        else:
            yield Problem(case, problem.implementation)
