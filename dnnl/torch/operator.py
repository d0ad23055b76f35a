"""A `torch.library` operator that plain eager calls go around.

Its way through the dispatcher is Python that takes longer than most of our kernels.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

# Any other key, on a tensor or on the thread, is a mode, a transform or an unusual tensor.
_PLAIN_KEYS = (
    "CPU CUDA AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA ADInplaceOrView BackendSelect"
)
_UNUSUAL = ~reduce(
    DispatchKeySet.__or__,
    (DispatchKeySet(getattr(DispatchKey, key)) for key in _PLAIN_KEYS.split()),
).raw_repr()


def _is_plain(tensors: Sequence[Tensor]) -> bool:
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        if type(tensor) not in (Tensor, torch.nn.Parameter):
            return False
        keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return not keys & _UNUSUAL and forward_ad._current_level < 0


class Operator:
    """Decorates a kernel `_NAME` to make `dnnl::NAME`. Only its first argument may be a list."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self._kernel = kernel
        self._name = kernel.__name__.removeprefix("_")
        self._registered = torch.library.custom_op(f"dnnl::{self._name}", kernel, mutates_args=())
        self._recorded: Callable[..., Any] | None = None
        self.register_fake = self._registered.register_fake

    def register_autograd(self, gradients: Callable[..., Any], save: Callable[..., None]) -> None:
        self._registered.register_autograd(gradients, setup_context=save)
        kernel = self._kernel

        # Autograd sees only the tensors that are arguments themselves, so a list is spread out.
        def forward(ctx: Any, listed: int | None, *given: Any) -> Any:
            inputs = given if listed is None else (list(given[:listed]), *given[listed:])
            output = kernel(*inputs)
            save(ctx, inputs, output)
            return output

        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
            first, *others = gradients(ctx, *grads)
            return None, *(first if isinstance(first, list) else [first]), *others

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(f"dnnl_{self._name}", (torch.autograd.Function,), methods)
        self._recorded = function.apply

    def __call__(self, first: Any, *others: Any) -> Any:
        if torch.compiler.is_compiling():
            return self._registered(first, *others)
        listed = len(first) if isinstance(first, list) else None
        given = (first, *others) if listed is None else (*first, *others)
        tensors = [each for each in given if isinstance(each, Tensor)]
        if _is_plain(tensors):
            if not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
                return self._kernel(first, *others)
            if self._recorded:
                return self._recorded(listed, *given)
        return self._registered(first, *others)
