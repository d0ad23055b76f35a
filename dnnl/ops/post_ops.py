"""`post_ops=`: steps that any binder's primitive applies to its result, in the same kernel."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import attrs

from dnnl.core import post_ops
from dnnl.core.data_type import INTEGERS
from dnnl.core.enums import MAX_POST_OPS, Algorithm, Arg, forward_function
from dnnl.core.errors import InvalidArgumentsError, about, mismatch
from dnnl.core.layout import permute
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.spelling import suggestion
from dnnl.core.values import as_tuple, shown
from dnnl.ops.binding import ArrayDesc, Binder, Binding, CallDesc, attr_for
from dnnl.ops.promotion import COMPARISONS, keeps_integers
from dnnl.ops.shapes import require_broadcast, with_rank

PostOps = Sequence[str | Sequence[Any]] | None
# A binary step is its algorithm alone, since its operands are inputs of the call.
_Step = post_ops.Eltwise | Algorithm

_ALGORITHMS = {
    name: each
    for each in Algorithm
    if each.startswith(("eltwise_", "binary_"))
    for name in (each.value, each.partition("_")[2])
}
_BINARY = frozenset(name for name, each in _ALGORITHMS.items() if each.startswith("binary_"))


def fused(binder: Binder, inputs: int, items: Any) -> tuple[Binder, list[Any]]:
    """The binder of a call with these post-ops, and the inputs that follow the call's own."""
    if type(items) is not list:
        return _checked(binder, inputs, items)
    # Checking takes as long as the rest of a call, so the usual spellings are looked up.
    spelled: list[object] = []
    operands = []
    for item in items:
        if type(item) is str:
            spelled.append(item)
        elif type(item) is not tuple or len(item) != 2 or type(item[0]) is not str:
            return _checked(binder, inputs, items)
        elif item[0] in _BINARY:
            spelled.append((item[0], None))
            operands.append(item[1])
        elif type(item[1]) is float and item[1]:  # as a key, -0.0 would be 0.0
            spelled.append(item)
        else:
            return _checked(binder, inputs, items)
    return _as_spelled(binder, inputs, *spelled) if spelled else binder, operands


@lru_cache(maxsize=1024)
def _as_spelled(binder: Binder, inputs: int, *items: Any) -> Binder:
    return _checked(binder, inputs, items)[0]


def _checked(binder: Binder, inputs: int, items: Any) -> tuple[Binder, list[Any]]:
    steps: list[_Step] = []
    operands: list[Any] = []
    for index, item in enumerate(as_tuple("post_ops", items, MAX_POST_OPS)):
        try:
            step, its_operands = _parsed(item)
        except InvalidArgumentsError as error:
            raise about(f"post_ops[{index}]", error) from None
        steps.append(step)
        operands += its_operands
    return _extended(binder, inputs, tuple(steps)), operands


def _parsed(item: Any) -> tuple[_Step, Sequence[Any]]:
    name, *rest = item if isinstance(item, tuple | list) and item else (item,)
    algorithm = _ALGORITHMS.get(name.lower()) if isinstance(name, str) else None
    if algorithm is None:
        given = shown(name) + suggestion(name, _ALGORITHMS)
        raise mismatch("algorithm", "an eltwise or binary one", given)
    if algorithm.startswith("eltwise_"):
        if len(rest) > 2:
            raise mismatch(algorithm, "at most alpha and beta", f"{len(rest)} parameters")
        return post_ops.Eltwise(algorithm, *rest), ()
    if len(rest) != _operand_count(algorithm):
        takes = "an operand" + " and a condition" * (algorithm is Algorithm.binary_select)
        raise mismatch(algorithm, takes, f"{len(rest)} items")
    return algorithm, rest


def _operand_count(step: _Step) -> int:
    return 0 if isinstance(step, post_ops.Eltwise) else 1 + (step is Algorithm.binary_select)


@lru_cache(maxsize=1024)
def _extended(binder: Binder, inputs: int, steps: tuple[_Step, ...]) -> Binder:
    names = [
        f"post_ops[{index}][{place + 1}]"
        for index, step in enumerate(steps)
        for place in range(_operand_count(step))
    ]
    bind = partial(_bind, binder, steps, len(names))
    own = map(binder.name, range(inputs))
    return Binder(bind, (*own, *names), (*binder.numbers, *names), binder.optional)


def _bind(
    binder: Binder, steps: Sequence[_Step], count: int, call: CallDesc, *options: Any
) -> Binding:
    split = len(call.inputs) - count
    binding = binder.bind(call._replace(inputs=call.inputs[:split]), *options)
    pd, has_fractions, remaining = binding.pd, binding.has_fractions, iter(call.inputs[split:])
    chain = list(pd.attr.post_ops)
    inputs: list[tuple[int, ArrayDesc]] = []
    for step in steps:
        if isinstance(step, post_ops.Eltwise):
            chain.append(step)
            has_fractions |= not keeps_integers(step)
            continue
        operands = list(islice(remaining, _operand_count(step)))
        inputs += enumerate(operands, Arg.post_op(len(chain)) | Arg.SRC_1)
        chain.append(post_ops.Binary(step, *(_against_dst(each, binding) for each in operands)))
        is_whole = operands[0].md.data_type in INTEGERS and step is not Algorithm.binary_div
        has_fractions |= not is_whole and forward_function(step) not in COMPARISONS
    attr = attr_for(inputs, attrs.evolve(pd.attr, post_ops=chain))
    pd = pd._constructor(None)(*pd._call[0], attr=attr)
    return binding._replace(pd=pd, has_fractions=has_fractions)


def _against_dst(operand: ArrayDesc, binding: Binding) -> MemoryDesc:
    """An operand that broadcasts to the result, at the rank and in the dim order of dst."""
    shape, problem = binding.shape, binding.pd._problem
    require_broadcast(operand, shape)
    pairs = zip(with_rank(operand.shape, len(shape)), shape, strict=True)
    dims = problem.own_tensors[Arg.DST].dims
    order = binding.order or tuple(range(len(dims)))
    # The result's shape differs from dst's dims only by ones.
    extents = (own for own, whole in pairs if whole != 1)
    full = [1 if extent == 1 else next(extents) for extent in permute(dims, order)]
    # A Python number must neither lose digits nor slow the kernel down to f64.
    md = MemoryDesc((1,), problem.float_arithmetic) if operand.is_weak else operand.md
    return md.reshape(full).permute_axes(map(order.index, range(len(order))))
