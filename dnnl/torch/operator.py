"""A `torch.library` operator that plain eager calls go around.

Its way through the dispatcher is Python that takes longer than most of our kernels.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._C._functorch import TransformType, get_interpreter_stack
from torch.autograd import forward_ad
from torch.utils._pytree import tree_map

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


def _is_under_func_grad() -> bool:
    return any(each.key() == TransformType.Grad for each in get_interpreter_stack() or ())


class Operator:
    """Decorates a kernel `_NAME` to make `dnnl::NAME`. Only its first argument may be a list."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self._kernel = kernel
        self._name = kernel.__name__.removeprefix("_")
        self._registered = torch.library.custom_op(f"dnnl::{self._name}", kernel, mutates_args=())
        self._recorded: Callable[..., Any] | None = None
        self._transformable: Callable[..., Any] | None = None
        self._batched: Callable[..., Any] | None = None
        self.register_fake = self._registered.register_fake
        self._registered.register_vmap(self._vmap)

    def register_batched(self, rule: Callable[..., Any]) -> None:
        """For `vmap` over the first argument alone. It and the results have the batch as dim 0."""
        self._batched = rule

    def _vmap(self, info: Any, in_dims: Any, *arguments: Any) -> tuple[Any, Any]:
        def batched(tensor: Tensor, dim: int | None) -> Tensor:
            size = info.batch_size
            return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)

        def sample(index: int, value: Any, dim: Any) -> Any:
            if isinstance(dim, list):
                return [sample(index, *pair) for pair in zip(value, dim, strict=True)]
            return value if dim is None else value.select(dim, index)

        (first, *others), (dim, *other_dims) = arguments, in_dims
        if self._batched and not any(isinstance(each, int) for each in other_dims):
            is_list = isinstance(first, list)
            result = self._batched(
                list(map(batched, first, dim)) if is_list else batched(first, dim), *others
            )
        else:  # each sample has its own weights
            samples = [
                self(*(sample(index, *pair) for pair in zip(arguments, in_dims, strict=True)))
                for index in range(info.batch_size)
            ]
            result = tree_map(lambda *parts: torch.stack(parts), *samples)
        return result, tree_map(lambda _: 0, result)

    def register_autograd(self, gradients: Callable[..., Any], save: Callable[..., None]) -> None:
        self._registered.register_autograd(gradients, setup_context=save)
        kernel, registered = self._kernel, self._registered

        # Autograd sees only the tensors that are arguments themselves, so a list is spread out.
        def gathered(listed: int | None, *given: Any) -> tuple[Any, ...]:
            return given if listed is None else (list(given[:listed]), *given[listed:])

        def forward(ctx: Any, listed: int | None, *given: Any) -> Any:
            inputs = given if listed is None else gathered(listed, *given)
            output = kernel(*inputs)
            save(ctx, inputs, output)
            return output

        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
            first, *others = gradients(ctx, *grads)
            return None, *(first if isinstance(first, list) else [first]), *others

        def function(**methods: Callable[..., Any]) -> Any:
            members = {name: staticmethod(method) for name, method in methods.items()}
            made: Any = type(f"dnnl_{self._name}", (torch.autograd.Function,), members)
            return made.apply

        self._recorded = function(forward=forward, backward=backward)
        # `torch.func.grad` takes only this form, which costs more at each call.
        self._transformable = function(
            forward=lambda *spread: registered(*gathered(*spread)),
            setup_context=lambda ctx, spread, output: save(ctx, gathered(*spread), output),
            backward=backward,
            vmap=lambda info, dims, *spread: self._vmap(
                info, gathered(spread[0], *dims[1:]), *gathered(*spread)
            ),
        )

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
        elif self._transformable and _is_under_func_grad():
            return self._transformable(listed, *given)
        return self._registered(first, *others)
