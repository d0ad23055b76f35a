"""Recognises a call whose arguments were checked before, so that it costs little but the launch."""

from collections.abc import Callable, Hashable
from functools import cache
from operator import attrgetter
from typing import Any

from dnnl.runtime.foreign import class_of
from dnnl.runtime.memory import Memory


def call_key(args: Any) -> Hashable | None:
    """Equal for arguments that are the same memory, described the same way. None if unknown."""
    try:
        return *args, *[_key_function(type(each))(each) for each in args.values()]  # type: ignore[arg-type]
    except (AttributeError, LookupError, RuntimeError, TypeError):  # the checks will say why
        return None


@cache
def _key_function(kind: type) -> Callable[[Any], Hashable]:
    if issubclass(kind, Memory):
        return attrgetter("_serial")
    if issubclass(kind, class_of("cupy", "ndarray")):
        return attrgetter("data.ptr", "shape", "strides", "dtype")
    if kind in (class_of("torch", "Tensor"), class_of("torch.nn", "Parameter")):
        return lambda t: (t.data_ptr(), t.shape, t.stride(), t.dtype, t.is_cuda, t.is_neg())
    raise LookupError(kind)
