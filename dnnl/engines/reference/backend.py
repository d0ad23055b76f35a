"""The reference engine as the framework sees it. Work is done by the time a call returns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dnnl.core.backend import Allocation, Backend, Platform, View
from dnnl.core.engine import Engine
from dnnl.core.errors import OutOfMemoryError
from dnnl.core.host import Array, logical_array
from dnnl.core.implementation import Implementation, Launch, Plan, Program, Views
from dnnl.core.problem import Problem
from dnnl.core.workspace import Workspace
from dnnl.engines.generic.sum_many_inputs import require_few_inputs, sum_many_inputs
from dnnl.engines.reference.binary import binary
from dnnl.engines.reference.concat import concat
from dnnl.engines.reference.eltwise import eltwise_backward, eltwise_forward
from dnnl.engines.reference.layer_normalization import normalize, normalize_backward
from dnnl.engines.reference.prelu import prelu_backward, prelu_forward
from dnnl.engines.reference.reduction import reduction
from dnnl.engines.reference.reorder import convert, reorder
from dnnl.engines.reference.softmax import softmax_backward, softmax_forward
from dnnl.engines.reference.sum import sum_inputs
from dnnl.engines.reference.tensor import Tensor, Tensors
from dnnl.primitives.binary import BinaryProblem
from dnnl.primitives.concat import ConcatProblem
from dnnl.primitives.eltwise import EltwiseBackwardProblem, EltwiseForwardProblem
from dnnl.primitives.layer_normalization import NormBackwardProblem, NormForwardProblem
from dnnl.primitives.prelu import PreluBackwardProblem, PreluForwardProblem
from dnnl.primitives.reduction import ReductionProblem
from dnnl.primitives.reorder import ReorderProblem
from dnnl.primitives.softmax import SoftmaxBackwardProblem, SoftmaxForwardProblem
from dnnl.primitives.sum import SumProblem

_ALIGNMENT = 64  # what DLPack consumers need to take memory without a copy
_ROUTINES: dict[type[Problem], Callable[[Any, Tensors], None]] = {
    ReorderProblem: reorder,
    SumProblem: sum_inputs,
    PreluForwardProblem: prelu_forward,
    PreluBackwardProblem: prelu_backward,
    ReductionProblem: reduction,
    EltwiseForwardProblem: eltwise_forward,
    EltwiseBackwardProblem: eltwise_backward,
    BinaryProblem: binary,
    ConcatProblem: concat,
    SoftmaxForwardProblem: softmax_forward,
    SoftmaxBackwardProblem: softmax_backward,
    NormForwardProblem: normalize,
    NormBackwardProblem: normalize_backward,
}


class _NumpyPlan(Plan):
    def __init__(self, problem: Problem) -> None:
        if isinstance(problem, SumProblem):
            require_few_inputs(problem)
        self._problem = problem

    def describe(self) -> str:
        return "NumPy on the host, in f64 or exact integers"

    def build(self, backend: Backend) -> Program:
        return self._bind

    def _bind(self, views: Views, workspace: Workspace) -> Launch:
        descs = self._problem.tensors.items()
        return partial(self._run, {arg: Tensor(views[arg]._replace(desc=d)) for arg, d in descs})

    def _run(self, tensors: Tensors, stream: int) -> None:
        with np.errstate(all="ignore"):  # inf and NaN are results like any other
            _ROUTINES[type(self._problem)](self._problem, tensors)
        for arg in self._problem.outputs:
            tensors[arg].zero_padding()


class ReferenceBackend(Backend):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def describe(self) -> str:
        return f"cpu,runtime:NumPy {np.__version__}"

    def implementations(self, problem: Problem) -> Sequence[Implementation]:
        chain = [sum_many_inputs(self.engine)] if isinstance(problem, SumProblem) else []
        return [Implementation("ref:any", _NumpyPlan), *chain]

    def allocate(self, size: int, stream: int, *, zeroed: bool = False) -> Allocation:
        try:
            buffer = (np.zeros if zeroed else np.empty)(size + _ALIGNMENT, np.uint8)
        except (MemoryError, ValueError) as error:
            raise OutOfMemoryError(f"{self.engine} cannot allocate {size} bytes") from error
        return Allocation(buffer.ctypes.data + -buffer.ctypes.data % _ALIGNMENT, buffer)

    def copy(self, dst: View, src: View, stream: int) -> None:
        target = Tensor(dst)
        with np.errstate(all="ignore"):
            convert(target, Tensor(src))
        target.zero_padding()

    def export(self, view: View) -> Array:
        return logical_array(view)

    def current_stream(self) -> int:
        return 0

    def is_capturing(self, stream: int) -> bool:
        return False

    def order(self, first: int, then: int) -> None:
        """There is nothing to order."""

    def synchronize(self, stream: int | None) -> None:
        """There is nothing to wait for."""


class ReferencePlatform(Platform):
    def count(self) -> int:
        return 1

    def has_hardware(self) -> bool:
        return True

    def open(self, engine: Engine) -> Backend:
        return ReferenceBackend(engine)
