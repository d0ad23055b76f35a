"""What `torch.compile` passes as `options=` or `mode=`."""

from collections.abc import Mapping
from typing import NamedTuple

from dnnl.core.errors import mismatch
from dnnl.core.spelling import suggestion
from dnnl.core.values import as_bool, shown

# Inductor's modes, and whether each means CUDA graphs.
_MODES = {
    "default": False,
    "reduce-overhead": True,
    "max-autotune": True,
    "max-autotune-no-cudagraphs": False,
}


class CompileOptions(NamedTuple):
    fallback: bool = True
    cuda_graphs: bool = False


def as_options(options: Mapping[str, object] | None, mode: str | None) -> CompileOptions:
    if mode is not None and mode not in _MODES:
        raise mismatch("mode", f"one of {', '.join(_MODES)}", shown(mode))
    given = {"cuda_graphs": _MODES[mode or "default"]}
    for name, value in (options or {}).items():
        if name not in (known := CompileOptions._fields):
            raise mismatch("options", " or ".join(known), shown(name) + suggestion(name, known))
        given[name] = as_bool(name, value)
    return CompileOptions(**given)
