"""What a rule is given: the graph's builder, and what PyTorch says of the operator's results."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily

from dnnl.core.data_type import DTYPE_NAMES, INTEGERS, SMALL_TYPES, DataType, integer_range, largest
from dnnl.graph import layers
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node

Rule = Callable[..., Any]
Rules = dict[object, Rule]
DATA_TYPES = {getattr(torch, DTYPE_NAMES[it]): it for it in DataType if it not in SMALL_TYPES}
DATA_TYPES[torch.bool] = DataType.u8
# Past the range of float8_e4m3fn, some releases of PyTorch give its largest value, and others NaN.
with unset_fake_temporarily():
    _SATURATES = torch.tensor(1e4, device="cpu").to(torch.float8_e4m3fn).item() == 448


class Lowering:
    """Sizes come from the nodes, and never from `results`, whose sizes are PyTorch's symbols.

    A rule declines with `require`, on what is the same at every size. Its results are converted to
    their types afterwards.
    """

    def __init__(
        self,
        g: GraphBuilder,
        results: Sequence[Any],
        used: Collection[int],
        new_seed: Callable[[], Node],
    ) -> None:
        self.g, self.results, self.used, self.new_seed = g, results, used, new_seed
        self.like: Tensor = next(each for each in results if each is not None)
        self.type, self.is_bool = DATA_TYPES[self.like.dtype], self.like.dtype is torch.bool

    @property
    def is_integer(self) -> bool:
        return self.type in INTEGERS

    def map(self, function: str, *args: Any) -> Node:
        """In the result's type."""
        return self.g.map(function, *map(self.term, args), dtype=self.type)

    def term(self, x: Any) -> Any:
        """An f64 of no dims does not decide the type of the arithmetic."""
        if not isinstance(x, Node):
            return x * 1  # a bool becomes an int
        is_weak = x.type is DataType.f64 and not x.dims and not self.is_integer
        return self.g.cast(x, DataType.f32) if is_weak and self.type is not x.type else x

    def cast(self, x: Any) -> Node:
        """A tensor or a number, converted to the result's type as PyTorch would."""
        if not isinstance(x, Node):
            return self.full((), x)
        if self.type is DataType.f8_e4m3 and _SATURATES and x.type is not self.type:
            x = self.g.map(
                "clip", layers.widened(self.g, x), -largest(self.type), largest(self.type)
            )
        return self.g.map("ne", x, 0) if self.is_bool else self.g.cast(x, self.type, wrap=True)

    def full(self, dims: Sequence[int], value: Any) -> Node:
        if self.is_bool or (self.is_integer and isinstance(value, float)):
            value = int(bool(value) if self.is_bool else value)
        if self.is_integer and isinstance(value, int):
            low, high = integer_range(self.type)
            value = (value - low) % (high - low + 1) + low
        return self.g.full(dims, value * 1, self.type)
