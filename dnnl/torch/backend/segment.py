"""A run of operators with no fallback between them: one graph, called on tensors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from dnnl.core.data_type import DataType
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.executor import Executable, GraphFunction
from dnnl.graph.strided import row_major
from dnnl.torch.backend import nodes
from dnnl.torch.backend.cuda_graphs import GraphPool, Replayed, Run
from dnnl.torch.backend.lowering import DATA_TYPES
from dnnl.torch.backend.nodes import aten, fake, hint
from dnnl.torch.backend.rules.pointwise import RANDOM_RULES
from dnnl.torch.backend.running import large_bytes, placement, runner
from dnnl.torch.backend.translation import Translation

_MAX_SHAPES = 256  # whose calls a segment keeps ready


class Segment:
    """`inputs` are what it reads: tensors and sizes.

    Dynamo has checked the strides of those in `guarded`. The `outputs` in `free` may have any
    layout, and the others get the one that PyTorch traced.
    """

    def __init__(
        self,
        operators: Sequence[fx.Node],
        inputs: Sequence[fx.Node],
        outputs: Sequence[fx.Node],
        guarded: Collection[fx.Node],
        free: Collection[fx.Node],
        has_cuda_graphs: bool,
    ) -> None:
        self.operators, self.outputs, self._free = operators, outputs, free
        self.tensors = [each for each in inputs if isinstance(fake(each), Tensor)]
        self.numbers = [each for each in inputs if each not in self.tensors]
        self.device = nodes.device_of(operators[0])
        self.is_random = any(nodes.look_up(RANDOM_RULES, each) for each in operators)
        guarded = {it for it in self.tensors if it in guarded and fake(it).device == self.device}
        # The tensors whose dims and strides are read at each call.
        self._varying = [
            place
            for place, each in enumerate(self.tensors)
            if fake(each).dim() and not (each in guarded and nodes.is_static(fake(each)))
        ]
        updates = (each for each in operators if each.target is aten.copy_.default)
        self._written = {nodes.base_of(each.args[0]) for each in updates}
        self._pool = GraphPool() if has_cuda_graphs and self.device.type == "cuda" else None
        held = map(fake, (*self.tensors, *outputs))
        self._large_bytes = large_bytes(sum(hint(it.numel()) * it.itemsize for it in held))
        engine, stream = placement(self.device)
        self._function = GraphFunction(self._build, engine, stream)
        self._stream = stream.current if stream else int
        self._runs: dict[tuple[int, ...], Run] = {}

    def __call__(self, tensors: list[Tensor], *numbers: int) -> Sequence[Tensor]:
        """It empties the list, so that each tensor is freed after its last use."""
        sizes = numbers
        if self._varying:
            found = list(numbers)
            for place in self._varying:
                found += tensors[place].shape
                found += tensors[place].stride()
            sizes = tuple(found)
        if (run := self._runs.get(sizes)) is None:
            run = self._prepare(sizes)
        if self.is_random:
            tensors.append(torch.randint(2**62, (), device=self.device))
        return run(tensors)

    def as_traced(self, strides: Mapping[str, Sequence[int]]) -> Executable:
        """At the sizes of the trace, but for the strides of the inputs that are named."""
        return self._function.executable(self.traced_sizes(strides))

    def traced_sizes(self, strides: Mapping[str, Sequence[int]]) -> tuple[int, ...]:
        sizes = [*map(fake, self.numbers)]
        for node in map(self.tensors.__getitem__, self._varying):
            sizes += *fake(node).shape, *strides.get(node.name, fake(node).stride())
        return tuple(map(hint, sizes))

    def _prepare(self, sizes: tuple[int, ...]) -> Run:
        dtypes = [fake(each).dtype for each in self.outputs]
        run = runner(self._function.executable(sizes), dtypes, self.device, self._stream)
        if self._pool:
            written = [place for place, it in enumerate(self.tensors) if it in self._written]
            run = Replayed(run, written, self.device.index, self._pool)
        if len(self._runs) >= _MAX_SHAPES:
            self._runs.clear()
        self._runs[sizes] = run
        return run

    def _build(self, g: GraphBuilder, sizes: Sequence[int]) -> None:
        given, g.large_bytes = iter(sizes), self._large_bytes
        values: dict[fx.Node, Any] = {each: next(given) for each in self.numbers}
        for place, each in enumerate(self.tensors):
            tensor = fake(each)
            dims, strides = (
                [next(given) if place in self._varying else hint(n) for n in part]
                for part in (tensor.shape, tensor.stride())
            )
            values[each] = g.input(dims, DATA_TYPES[tensor.dtype], strides)
        written = {values[each] for each in self._written}
        translation = Translation(g, values, g.input((), DataType.s64) if self.is_random else None)
        for each in self.operators:
            value = translation[each]
            # A rule may give back its argument, but a clone must not see later updates.
            if getattr(value, "base", None) in written and not nodes.writes(each):
                values[each] = g.copy(value)
        for each in self.outputs:
            value = translation[each]
            layout = None if each in self._free else _strides(fake(each), value.dims)
            g.output(value, layout, is_separate=True)


def _strides(like: Tensor, dims: Sequence[int]) -> tuple[int, ...]:
    if nodes.is_static(like):
        return tuple(map(hint, like.stride()))
    order = nodes.order_of(like)
    strides = dict(zip(order, row_major([dims[dim] for dim in order]), strict=True))
    return tuple(strides[dim] for dim in range(len(dims)))
