"""`--prelu`."""

import math
from typing import Any

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.core.fields import TensorField
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp, PreluOp
from dnnl.testing import options, values
from dnnl.testing.bounds import Bounds, roundings_in_sum
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.logged import LoggedTensor
from dnnl.testing.values import Values


class PreluCase(Case, ops=(PreluForwardOp, PreluBackwardOp)):
    usage = "--prelu --dir=FWD_D --sdt=f32 --stag=abx:any --strides=: SRC_DIMS:WEIGHTS_DIMS"
    examples = (
        "--sdt=bf16,s8:f32 --stag=aBx4b 3x7x5:1x7x1",
        "--dir=BWD_DW --sdt=f16:f32 --stag=axb 3x7x50:1x7x1",
        "--dir=BWD_DW --sdt=s8 9x4:9x1",
    )
    common = ("--dir=FWD_D,BWD_DW --sdt={dt}:{dt} {m}x{n}:1x1",)
    parsers = {"strides": options.strides_list(5)}
    one_entry_serves = False

    def left_out(self, name: str, field: TensorField, model: Any) -> Any:
        """After the weights, a tensor takes its model's tag, and with that its strides."""
        has_own_tag = field in [each for each, _ in self.tensors[: len(self["stag"])]]
        if field.arg == Arg.WEIGHTS or (name == "strides" and has_own_tag):
            return super().left_out(name, field, model)
        return model

    @classmethod
    def spell_tensors(cls, tensors: list[tuple[TensorField, LoggedTensor]]) -> dict[str, str]:
        logged = [each for _, each in tensors]
        if logged[-1].is_like(logged[-3]):  # dst like src, or diff_dst like diff_src
            logged.pop()
        if len(logged) == 4 and all(map(LoggedTensor.is_like, logged[:2], logged[2:])):
            del logged[2:]
        return super().spell_tensors(tensors[: len(logged)])


@checkers.of(PreluForwardOp, PreluBackwardOp)
class PreluChecker(Checker[PreluOp]):
    @property
    def cancels(self) -> bool:
        return isinstance(self.problem, PreluBackwardOp)

    def data(self) -> dict[int, Values]:
        # Zero is where the two branches meet. Forward, some integer products saturate.
        peak = 64 if isinstance(self.problem, PreluForwardOp) else 4
        return {Arg.SRC: Values(values.signed(0.25, peak), values.among(0), 1 / 16)}

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        problem = self.problem
        if arg == Arg.DIFF_WEIGHTS:
            length = math.prod(problem.src.dims) // math.prod(problem.weights.dims)
            reach = math.sqrt(length) * self.peaks[Arg.SRC] * self.peaks[Arg.DIFF_DST]
            return self.around(result, roundings_in_sum(length) * (np.abs(result) + reach))
        # A product of two values of one type is rounded just once, whatever the engine.
        is_exact = len({desc.data_type for desc in problem.tensors.values()}) == 1
        return None if is_exact else self.around(result, np.abs(result))
