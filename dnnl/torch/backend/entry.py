"""From Dynamo's graph, through AOTAutograd, to a program for each pass."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch.utils.checkpoint import CheckpointPolicy

from dnnl.core.errors import Error, UnimplementedError, warn
from dnnl.torch.backend import nodes
from dnnl.torch.backend.decompositions import decompositions
from dnnl.torch.backend.options import CompileOptions, as_options
from dnnl.torch.backend.program import AtenProgram
from dnnl.torch.backend.rules import rule_of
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
        self._saved_from: int | None = (
            None  # among the forward outputs, if they may take any layout
        )

    def of(self, module: fx.GraphModule, example_inputs: Sequence[Any]) -> Compiled:
        use_twins(module, self.options.fallback)
        compiled: Compiled = aot_autograd(
            fw_compiler=lambda graph, _: self.finish(self.forward(graph), graph),
            bw_compiler=lambda graph, _: self.finish(self.backward(graph), graph),
            partition_fn=self.partition,
            decompositions=decompositions(),
            keep_inference_input_mutations=True,
        )(module, example_inputs)
        return compiled

    def partition(self, joint: fx.GraphModule, inputs: Any, **given: Any) -> Any:
        for node in joint.graph.find_nodes(op="call_function", target=nodes.aten.alias.default):
            if all(each.op != "output" for each in node.users):
                node.replace_all_uses_with(node.args[0])
        _recompute_repeated_heads(joint.graph)
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **given)
        # PyTorch's operators may rely on the strides that were traced.
        operators = (each for each in backward.graph.nodes if hasattr(each.target, "_schema"))
        if all(rule_of(each) or nodes.is_number(each) for each in operators):
            self._saved_from = given["num_fwd_outputs"]
        return forward, backward

    def forward(self, graph: fx.GraphModule) -> AtenProgram:
        outputs, start = graph.graph.output_node().args[0], self._saved_from
        free = set() if start is None else set(outputs[start:]) - set(outputs[:start])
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


def _recompute_repeated_heads(graph: fx.Graph) -> None:
    """Models repeat their keys and values for each group of heads. Attention needs no such copy."""
    for attention in graph.find_nodes(op="call_function", target=torch.ops.dnnl.attention.default):
        for node in attention.args[1:3]:
            chain = [node]
            while nodes.is_view(chain[-1]) or chain[-1].target is nodes.aten.clone.default:
                if chain[-1].target is nodes.aten.expand.default:
                    for each in chain:
                        each.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)
                        each.meta.setdefault("ac_graph_id", 0)
                chain.append(chain[-1].args[0])


def _raising(error: Exception) -> Compiled:
    """Dynamo would wrap an error that was raised while it compiles, so this waits for the call."""

    def refuse(*_: object) -> NoReturn:
        raise error.with_traceback(None)

    refuse._boxed_call = True  # type: ignore[attr-defined]
    return refuse
