"""What a fused function is given in place of an array."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from dnnl.core.data_type import INTEGERS, as_data_type
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError, mismatch
from dnnl.core.values import as_int
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node
from dnnl.graph.views import as_axis
from dnnl.ops.functions import binary, eltwise, reduction
from dnnl.ops.functions.matmul import matmul
from dnnl.ops.fusing.slicing import sliced
from dnnl.ops.fusing.tracer import TracedValue, has_strides
from dnnl.ops.shapes import filled_in


def _arithmetic(function: Callable[..., Any]) -> Any:
    """The method, its reflection, and its form in place."""

    def in_place(self: "TracedArray", other: Any) -> "TracedArray":
        result = function(self, other)
        if self.node.type in INTEGERS and result.node.type not in INTEGERS:
            raise mismatch("a result in place", f"integers, as in {self.dtype}", result.dtype)
        self.tracer.write(self, result)
        return self

    return function, lambda b, a: function(a, b), in_place


def _comparison(name: str) -> Any:
    def compare(self: "TracedArray", other: Any) -> "TracedArray":
        return TracedArray(self.tracer, binary.binary(self, other, name).node, is_bool=True)

    return compare


def _mapped(function: str, needs_integers: bool = False) -> Callable[[Any, Any], Any]:
    """For an operator that no primitive has."""

    def apply(*pair: Any) -> "TracedArray":
        tracer = next(each.tracer for each in pair if isinstance(each, TracedArray))
        g, like = tracer.g, binary.multiply(*pair).node  # which has NumPy's type, and is dropped
        g.label, terms = function, [tracer.term(each) for each in pair]
        if needs_integers and like.type not in INTEGERS:
            raise mismatch(function, "integers or truths", like.type)
        if function == "pow":
            return TracedArray(tracer, g.power(terms[0], terms[1], like.type))
        is_bool = needs_integers and all(getattr(it, "is_bool", type(it) is bool) for it in pair)
        return TracedArray(tracer, g.map(function, *terms, dtype=like.type), is_bool=is_bool)

    return apply


class TracedArray(TracedValue):
    """With the methods and operators of an array."""

    __array_ufunc__ = None  # so that NumPy's and CuPy's operators leave it to ours

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def dtype(self) -> Any:
        return self.tracer.library.dtype_of(self.node.type, self.is_bool)

    @property
    def T(self) -> "TracedArray":
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> "TracedArray":
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: Any) -> "TracedArray":
        g = self.tracer.g
        node = g.reshape(self.node, filled_in(_integers(shape), self.size))
        if self.is_argument and not has_strides(node):  # the array's own library would copy it
            return TracedArray(self.tracer, g.copy(node), self.is_bool)
        return self._view(node)

    def permute(self, *axes: Any) -> "TracedArray":
        return self._view(self.tracer.g.permute(self.node, _integers(axes)))

    def transpose(self, *axes: Any) -> "TracedArray":
        """PyTorch's swaps two axes, and NumPy's orders them all."""
        if self.tracer.library.name == "PyTorch":
            return self.swapaxes(*axes)
        return self.permute(*axes) if axes else self.T

    def swapaxes(self, first: int, second: int) -> "TracedArray":
        order, (a, b) = list(range(self.ndim)), (as_axis(it, self.ndim) for it in (first, second))
        order[a], order[b] = order[b], order[a]
        return self.permute(order)

    def astype(self, dtype: Any) -> "TracedArray":
        g, is_bool = self.tracer.g, str(dtype).endswith(("bool", "bool'>"))
        g.label = "astype"
        if is_bool:
            return TracedArray(self.tracer, g.map("ne", self.node, 0), is_bool=True)
        return TracedArray(
            self.tracer, g.cast(g.copy(self.node), as_data_type("dtype", dtype), wrap=True)
        )

    sum, mean = reduction.sum, reduction.mean

    def _view(self, node: Node) -> "TracedArray":
        view = TracedArray(self.tracer, node, self.is_bool, self.is_argument)
        self.has_views = view.has_views = True
        return view

    def __getitem__(self, key: Any) -> "TracedArray":
        g, x = self.tracer.g, self.node
        if isinstance(key, tuple) and any(map(_is_array, key)):
            raise UnimplementedError("in ops.fuse, an array of indices must be the whole index")
        if _is_array(key):
            index = self.tracer.array(key)
            if index.is_bool:
                raise UnimplementedError("a mask as an index gives a shape that depends on data")
            g.label = "take"
            return TracedArray(self.tracer, g.take(x, index.node, 0), self.is_bool)
        return self._view(sliced(g, x, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        target = self[key]
        if not target.has_views:
            raise UnimplementedError(
                "ops.fuse assigns to slices, and not through an array of indices"
            )
        # `x[:n] += y` has written already, and then assigns the slice to itself.
        is_done = isinstance(value, TracedArray) and _is_same(self.tracer.g, value, target)
        if not is_done:
            self.tracer.write(target, value)

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator["TracedArray"]:
        return map(self.__getitem__, range(len(self)))

    def __neg__(self) -> "TracedArray":
        if self.is_bool:
            raise mismatch("-", "numbers", "truths, whose opposite is ~")
        self.tracer.g.label = "neg"
        return TracedArray(self.tracer, self.tracer.g.map("neg", self.node))

    def __invert__(self) -> Any:
        return self ^ (True if self.is_bool else -1)

    __abs__ = eltwise.abs
    __add__, __radd__, __iadd__ = _arithmetic(binary.add)
    __sub__, __rsub__, __isub__ = _arithmetic(binary.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(binary.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(binary.divide)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(matmul)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(_mapped("floor_div"))
    __pow__, __rpow__, __ipow__ = _arithmetic(_mapped("pow"))
    __and__, __rand__, __iand__ = _arithmetic(_mapped("and", needs_integers=True))
    __or__, __ror__, __ior__ = _arithmetic(_mapped("or", needs_integers=True))
    __xor__, __rxor__, __ixor__ = _arithmetic(_mapped("xor", needs_integers=True))
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, ("eq", "ne", "lt", "le", "gt", "ge")
    )

    def __bool__(self) -> NoReturn:
        raise InvalidArgumentsError(
            "ops.fuse cannot branch on a traced value, which is known only when the kernels run;"
            " use ops.where"
        )

    def _refuse_values(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidArgumentsError(
            "a traced array has no values yet; inside ops.fuse, compute with dnnl.ops and operators"
        )

    __array__ = __float__ = __int__ = __index__ = item = tolist = _refuse_values

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape} and dtype {self.node.type}>"


def _is_array(index: Any) -> bool:
    return isinstance(index, TracedValue) or getattr(index, "ndim", 0) > 0


def _integers(given: Sequence[Any]) -> list[int]:
    """From the integers themselves, or one sequence of them."""
    items = given[0] if len(given) == 1 and hasattr(given[0], "__iter__") else given
    return [as_int("shape", each) for each in items]


def _is_same(g: GraphBuilder, a: TracedArray, b: TracedArray) -> bool:
    x, y = g.current(a.node), g.current(b.node)
    return x.base is y.base and (x.dims, x.index) == (y.dims, y.index)
