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
    for title, program in import_lazily("dnnl.torch.backend.survey").passes(
        model, inputs, keywords
    ):
        own = program.partitions()
        kernels = sum(each.kernels for each in own)
        lines.append(
            f"{title}: {len(own)} partitions, {kernels} kernels,"
            f" {len(program.fallbacks)} in PyTorch"
        )
        for number, each in enumerate(own):
            lines += f"  partition {number}: {each}", f"    apart: {each.reason}"
        for each, count in Counter(program.fallbacks).items():
            lines.append(f"  in PyTorch: {each}" + f" ({count} times)" * (count > 1))
        partitions += own
        fallbacks += program.fallbacks
    return CompileReport(partitions, fallbacks, "\n".join(lines) or "no operator was traced")
