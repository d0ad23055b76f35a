"""From Dynamo's graph, through AOTAutograd, to a program for each pass."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from dnnl.core.errors import Error, UnimplementedError, warn
from dnnl.torch.backend.decompositions import decompositions
from dnnl.torch.backend.options import CompileOptions, as_options
from dnnl.torch.backend.program import AtenProgram
from dnnl.torch.backend.saving import cut, free_of_layout
from dnnl.torch.backend.twins import use_twins

Compiled = Callable[..., Any]


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
) -> Compiled:
    """What `torch.compile(model, backend="dnnl")` calls."""
    try:
        return Compilation(as_options(options, mode)).of(module, example_inputs)
    except Error as error:
        return _raising(error)


class Compilation:
    """Of one of Dynamo's graphs."""

    def __init__(self, options: CompileOptions) -> None:
        self.options = options
        self._free: set[str] = set()  # the saved tensors that may take any layout

    def of(self, module: fx.GraphModule, example_inputs: Sequence[Any]) -> Compiled:
        use_twins(module, self.options.fallback)
        needs_gradients = (getattr(each, "requires_grad", False) for each in example_inputs)
        is_training = torch.is_grad_enabled() and any(needs_gradients)
        compiled: Compiled = aot_autograd(
            fw_compiler=lambda graph, _: self.finish(self.forward(graph), graph),
            bw_compiler=lambda graph, _: self.finish(self.backward(graph), graph),
            partition_fn=self.partition,
            decompositions=decompositions(is_training),
            keep_inference_input_mutations=True,
        )(module, example_inputs)
        return compiled

    def partition(self, joint: fx.GraphModule, inputs: Any, **given: Any) -> Any:
        forward, backward = cut(joint, inputs, **given)
        self._free = free_of_layout(forward, backward, given["num_fwd_outputs"])
        return forward, backward

    def forward(self, graph: fx.GraphModule) -> AtenProgram:
        free = {each for each in graph.graph.nodes if each.name in self._free}
        return AtenProgram(graph, self.options, free=free)

    def backward(self, graph: fx.GraphModule) -> AtenProgram:
        return AtenProgram(graph, self.options, has_guards=False)

    def finish(self, program: AtenProgram, graph: fx.GraphModule) -> Compiled:
        if counts := Counter(program.fallbacks):
            listed = "; ".join(f"{it.operator} ({it.reason})" for it in counts)
            if not self.options.fallback:
                return _raising(
                    UnimplementedError(f"fallback is False, but {listed}", dict(counts.keys()))
                )
            warn(f"dnnl leaves to PyTorch: {listed}. dnnl.torch.explain shows the rest")
        return program.function()


def _raising(error: Exception) -> Compiled:
    """Dynamo would wrap an error that was raised while it compiles, so this waits for the call."""

    def refuse(*_: object) -> NoReturn:
        raise error.with_traceback(None)

    refuse._boxed_call = True  # type: ignore[attr-defined]
    return refuse
