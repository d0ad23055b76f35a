"""The reference engine as the runtime sees it. Work is done by the time a call returns."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.op import Op
from dnnl.engines.generic.sum_many_inputs import SUM_MANY_INPUTS, require_few_inputs
from dnnl.engines.reference.reorder import convert
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensor, Tensors
from dnnl.primitives.sum import SumOp
from dnnl.runtime.backend import Backend, backends
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation, Launch, Plan, Program, Views
from dnnl.runtime.view import View
from dnnl.runtime.workspace import Workspace


class _NumpyPlan(Plan):
    def __init__(self, problem: Op, engine: Engine) -> None:
        # The chain's running total would saturate on the way.
        if isinstance(problem, SumOp) and not problem.may_wrap:
            require_few_inputs(problem)
        self._problem = problem

    def describe(self) -> str:
        return "NumPy on the host, in f64 or exact integers"

    def build(self, children: Sequence[Program]) -> Program:
        return self._bind

    def _bind(self, views: Views, workspace: Workspace) -> Launch:
        tensors = {
            arg: Tensor(views[arg]._replace(desc=desc), self._problem.tensor_groups.get(arg, ()))
            for arg, desc in self._problem.tensors.items()
        }
        return partial(self._run, tensors)

    def _run(self, tensors: Tensors, stream: int) -> None:
        with np.errstate(all="ignore"):  # inf and NaN are results like any other
            routines[type(self._problem)](self._problem, tensors)
        for arg in self._problem.outputs:
            tensors[arg].zero_padding()


class ReferenceBackend(Backend):
    def implementations(self, op: type[Op]) -> Sequence[Implementation]:
        return [Implementation("ref:any", _NumpyPlan), *[SUM_MANY_INPUTS] * (op is SumOp)]

    def copy(self, dst: View, src: View, stream: int) -> None:
        target = Tensor(dst)
        with np.errstate(all="ignore"):
            convert(target, Tensor(src))
        target.zero_padding()

    def export(self, view: View) -> Array:
        return view.logical_array()


backends["cpu"] = ReferenceBackend()
