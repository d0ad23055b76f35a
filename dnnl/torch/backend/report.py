"""`dnnl.torch.explain`."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from dnnl.core.errors import mismatch
from dnnl.core.forking import import_lazily
from dnnl.core.values import shown

if TYPE_CHECKING:
    from dnnl.graph.explaining import PartitionInfo
    from dnnl.torch.backend.program import Fallback


@attrs.frozen(repr=False)
class CompileReport:
    """Each partition and each fallback, in the order that they run. Its text lists them."""

    partitions: list["PartitionInfo"]
    fallbacks: list["Fallback"]
    _text: str

    def __repr__(self) -> str:
        return self._text


def explain(model: Callable[..., Any], /, *inputs: Any, **keywords: Any) -> CompileReport:
    """What `torch.compile(model, backend="dnnl")` would run for these inputs, and why.

    It calls the model once, in PyTorch, and compiles no kernel. Where gradients are recorded, the
    report has the backward pass too.
    """
    if not callable(model):
        raise mismatch("model", "a module or a function", shown(model))
    partitions, fallbacks, lines = [], [], []
    survey = import_lazily("dnnl.torch.backend.survey")
    for title, own, left in survey.passes(model, inputs, keywords):
        kernels = sum(each.kernels for each in own)
        counts = {"partition": len(own), "kernel": kernels}
        summary = ", ".join(f"{n} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        lines.append(f"{title}: {summary}, {len(left)} in PyTorch")
        for number, each in enumerate(own):
            lines += f"  partition {number}: {each}", f"    apart: {each.reason}"
        for each, count in Counter(left).items():
            lines.append(f"  in PyTorch: {each}" + f" ({count} times)" * (count > 1))
        partitions += own
        fallbacks += left
    return CompileReport(partitions, fallbacks, "\n".join(lines) or "no operator was traced")
