"""What the calls of a function ran."""

from collections.abc import Callable
from typing import Any

from dnnl.core.errors import mismatch
from dnnl.core.values import shown
from dnnl.runtime.call_cache import listening
from dnnl.runtime.primitive_desc import PrimitiveDesc


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Calls `function`, and returns `PrimitiveDesc.explain()` for each problem that it ran.

    It may be a function of `dnnl.ops` or `dnnl.torch`, or anything that calls them.
    """
    if not callable(function):
        raise mismatch("function", "a function, as in explain(ops.sum, x, axis=0)", shown(function))
    seen: dict[PrimitiveDesc, None] = {}
    with listening(seen.setdefault):
        function(*args, **kwargs)
    return "\n".join(pd.explain() for pd in list(seen)) or "no call of dnnl.ops or dnnl.torch"
