"""Recognises a call whose arguments were checked before, so that it costs little but the launch."""

import sys
from collections.abc import Callable, Hashable
from functools import cache
from operator import attrgetter
from typing import Any

from dnnl.runtime.memory import Memory


def call_key(args: Any) -> Hashable | None:
    """Equal for arguments that are the same memory, described the same way. None if unknown."""
    try:
        return *args, *[_key_function(type(each))(each) for each in args.values()]  # type: ignore[arg-type]
    except (AttributeError, LookupError, RuntimeError, TypeError):  # the checks will say why
        return None


@cache
def _key_function(kind: type) -> Callable[[Any], Hashable]:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if issubclass(kind, Memory):
        return attrgetter("_serial")
    if cupy and issubclass(kind, cupy.ndarray):
        return attrgetter("data.ptr", "shape", "strides", "dtype")
    if torch and kind in (torch.Tensor, torch.nn.Parameter):
        return lambda t: (t.data_ptr(), t.shape, t.stride(), t.dtype, t.is_cuda, t.is_neg())
    raise LookupError(kind)
