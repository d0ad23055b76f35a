"""What a fused function is given in place of an array."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from dnnl.core.data_type import INTEGERS, DataType, as_data_type
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError, mismatch
from dnnl.core.symbolic import SymInt
from dnnl.core.values import as_int
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import InputNode, Node, UpdateNode
from dnnl.graph.views import as_axis
from dnnl.ops.binding import Binder, Placeholder
from dnnl.ops.functions import binary, eltwise, reduction
from dnnl.ops.functions.matmul import matmul
from dnnl.ops.fusing.recording import record
from dnnl.ops.scalars import is_number
from dnnl.ops.shapes import filled_in


class Tracer:
    """One run of a function. `capture` makes an input of an array that was no argument."""

    def __init__(
        self,
        g: GraphBuilder,
        capture: Callable[[Any], "TracedArray"],
        dtype_of: Callable[[DataType, bool], Any],
        is_torch: bool,
    ) -> None:
        self.g, self._capture, self.dtype_of, self.is_torch = g, capture, dtype_of, is_torch
        self.written: set[Node] = set()  # the inputs
        self.is_open = True

    def array(self, value: Any) -> "TracedArray":
        found = value if isinstance(value, TracedArray) else self._capture(value)
        if found.tracer is not self or not self.is_open:
            raise InvalidArgumentsError("a traced array was kept from another call of ops.fuse")
        return found

    def term(self, value: Any) -> Any:
        """A node, but for a number or None."""
        is_plain = value is None or is_number(value) or type(value) is SymInt
        return value if is_plain else self.array(value).node

    def write(self, target: "TracedArray", value: Any) -> None:
        base = target.node.base
        while isinstance(base, UpdateNode):
            base = base.args[0]
        term = self.term(value)
        if isinstance(base, InputNode) and target.is_argument:
            self.g.label = "assignment"
            self.written.add(base)
            self.g.update(target.node, _converted(self.g, term, target))
        elif target.has_views:
            message = "ops.fuse writes only to arguments, and to whole results that have no view"
            raise UnimplementedError(message)
        else:
            target.node = self.g.expand(_converted(self.g, term, target), target.shape)


def _converted(g: GraphBuilder, term: Any, like: "TracedArray") -> Node:
    node = (
        term
        if isinstance(term, Node)
        else g.full((), term * 1, DataType.f64 if isinstance(term, float) else like.node.type)
    )
    return g.map("ne", node, 0) if like.is_bool else g.cast(node, like.node.type, wrap=True)


def _arithmetic(function: Callable[..., Any]) -> Any:
    """The method, its reflection, and its form in place."""

    def in_place(self: "TracedArray", other: Any) -> "TracedArray":
        self.tracer.write(self, function(self, other))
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


class TracedArray(Placeholder):
    """It has a shape and a type, but no values."""

    __array_ufunc__ = None  # so that NumPy's and CuPy's operators leave it to ours

    def __init__(
        self, tracer: Tracer, node: Node, is_bool: bool = False, is_argument: bool = False
    ) -> None:
        self.tracer, self.node, self.is_bool = tracer, node, is_bool
        self.is_argument = is_argument  # or a view of one
        self.has_views = False

    def record(
        self, binder: Binder, options: Sequence[Any], dtype: Any, out: Any, arrays: Sequence[Any]
    ) -> Any:
        tracer, target = self.tracer, None if out is None else self.tracer.array(out)
        terms = [tracer.term(each) for each in arrays]
        bools = [
            tracer.array(it).node for it in arrays if str(getattr(it, "dtype", "")).endswith("bool")
        ]
        if target is not None and dtype is None:
            dtype = target.node.type
        tracer.g.label = ""
        found = record(tracer.g, binder, options, dtype, terms, bools)
        results = [TracedArray(tracer, each) for each in found]
        if target is None:
            return results[0] if len(results) == 1 else tuple(results)
        if (found[0].dims, found[0].type) != (target.shape, target.node.type):
            expected = f"shape {found[0].dims} and dtype {found[0].type}"
            raise mismatch("out", expected, f"{target.shape} and {target.node.type}")
        tracer.write(target, results[0])
        return out

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.dims

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def dtype(self) -> Any:
        return self.tracer.dtype_of(self.node.type, self.is_bool)

    @property
    def T(self) -> "TracedArray":
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> "TracedArray":
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: Any) -> "TracedArray":
        return self._view(self.tracer.g.reshape(self.node, filled_in(_integers(shape), self.size)))

    def permute(self, *axes: Any) -> "TracedArray":
        return self._view(self.tracer.g.permute(self.node, _integers(axes)))

    def transpose(self, *axes: Any) -> "TracedArray":
        """PyTorch's swaps two axes, and NumPy's orders them all."""
        if self.tracer.is_torch:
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
        g, x, axis = self.tracer.g, self.node, 0
        if not isinstance(key, tuple) and getattr(key, "ndim", 0) > 0:
            index = self.tracer.array(key)
            if index.is_bool:
                raise UnimplementedError("a mask as an index gives a shape that depends on data")
            g.label = "take"
            return TracedArray(self.tracer, g.take(x, index.node, 0), self.is_bool)
        items = key if isinstance(key, tuple) else (key,)
        left = self.ndim - sum(each is not None and each is not ... for each in items)
        if left < 0 or sum(each is ... for each in items) > 1:
            raise IndexError(f"too many indices for shape {self.shape}")
        for item in items:
            before, after = x.dims[:axis], x.dims[axis:]
            if item is ...:
                axis += left
            elif item is None:
                x, axis = g.reshape(x, (*before, 1, *after)), axis + 1
            elif isinstance(item, slice):
                x, axis = g.slice(x, axis, *_range(item, after[0])), axis + 1
            elif -after[0] <= (at := as_int("index", item)) < after[0]:
                at += after[0] * (at < 0)
                x = g.reshape(g.slice(x, axis, at, at + 1), (*before, *after[1:]))
            else:
                raise IndexError(f"index {at} is outside an axis of {after[0]}")
        return self._view(x)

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


def _integers(given: Sequence[Any]) -> list[int]:
    """From the integers themselves, or one sequence of them."""
    items = given[0] if len(given) == 1 and hasattr(given[0], "__iter__") else given
    return [as_int("shape", each) for each in items]


def _range(item: slice, size: int) -> tuple[int, int, int]:
    """As `slice.indices`, which would fix a symbolic size."""
    step = 1 if item.step is None else as_int("step", item.step)
    if not step:
        raise mismatch("step", "an integer other than 0", step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: int) -> int:
        if given is None:
            return default
        index = as_int("slice", given)
        return max(index + size, low) if index < 0 else min(index, high)

    first, last = (low, high) if step > 0 else (high, low)
    return bound(item.start, first), bound(item.stop, last), step


def _is_same(g: GraphBuilder, a: TracedArray, b: TracedArray) -> bool:
    x, y = g.current(a.node), g.current(b.node)
    return x.base is y.base and (x.dims, x.index) == (y.dims, y.index)
