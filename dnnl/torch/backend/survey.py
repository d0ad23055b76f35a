"""Makes a model's programs without running them."""

from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch import fx

from dnnl.graph.explaining import PartitionInfo
from dnnl.torch.backend.entry import Compilation, Compiled
from dnnl.torch.backend.options import CompileOptions
from dnnl.torch.backend.program import AtenProgram, Fallback


class _Survey(Compilation):
    def __init__(self) -> None:
        super().__init__(CompileOptions())
        self.programs: dict[str, AtenProgram] = {}

    def partition(self, joint: fx.GraphModule, inputs: Any, **given: Any) -> Any:
        forward, backward = super().partition(joint, inputs, **given)
        self.programs = {"forward": self.forward(forward), "backward": self.backward(backward)}
        return forward, backward

    def finish(self, program: AtenProgram, graph: fx.GraphModule) -> Compiled:
        self.programs = self.programs or {"inference": program}
        compiled: Compiled = make_boxed_func(graph.forward)
        return compiled


def passes(
    model: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> list[tuple[str, list[PartitionInfo], list[Fallback]]]:
    """Each with a title. A graph break starts another graph."""
    surveys: list[_Survey] = []
    traced: list[CodeType] = []

    def backend(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Compiled:
        traced.append(torch._guards.TracingContext.get().traced_code[0])
        surveys.append(_Survey())
        return surveys[-1].of(module, example_inputs)

    # These versions of the code must neither meet Dynamo's limit on them, nor count towards it.
    limit = torch._dynamo.config.accumulated_recompile_limit
    try:
        with torch._dynamo.config.patch(recompile_limit=limit):
            torch.compile(model, backend=backend, dynamic=False)(*inputs, **keywords)
    finally:
        for code in traced:
            torch._dynamo.reset_code(code)
    found = []
    for number, survey in enumerate(surveys):
        saved: dict[str, Sequence[int]] = {}
        for name, program in survey.programs.items():
            found.append((f"graph {number}, {name}", program.partitions(saved), program.fallbacks))
    return found
