"""The scalar functions of a graph, and the types that they compute in."""

from collections.abc import Iterable

from dnnl.core.data_type import INTEGERS, ITEM_BITS, DataType, arithmetic_of

# The eltwise algorithms take x and then those of alpha and beta that they use.
_ELTWISE = {
    1: "abs exp gelu_erf gelu_tanh log logistic mish round sqrt square tanh",
    2: "elu relu soft_relu swish",
    3: "clip clip_v2 hardsigmoid hardswish linear pow",
}
_FROM_DST = "clip_v2", "elu", "exp", "logistic", "relu", "sqrt", "tanh"
_OTHERS = {
    1: "cast ceil copy cos erf expm1 floor log1p neg quick_exp rsqrt sin trunc wrap",
    2: "add and div eq floor_div fmod ge gt is_kept le lt max min mul ne or prelu sub xor",
    3: "philox where",
}


def _counted(names: dict[int, str]) -> dict[str, int]:
    return {name: count for count, each in names.items() for name in each.split()}


ELTWISE = _counted(_ELTWISE)
# The gradients take dy first, and then x, or for `_from_dst` the result.
ARITIES = {
    **ELTWISE,
    **{f"{name}_diff": count + 1 for name, count in ELTWISE.items()},
    **{f"{name}_from_dst": ELTWISE[name] + 1 for name in _FROM_DST},
    **_counted(_OTHERS),
}
COMPARISONS = frozenset({"eq", "ge", "gt", "le", "lt", "ne"})
BITWISE = frozenset({"and", "or", "xor"})
# These take integers as integers. `div` then truncates, and what overflows wraps around.
INTEGRAL = COMPARISONS | BITWISE | {
    *("abs", "add", "copy", "div", "floor_div", "fmod", "max", "min", "mul", "neg", "philox"),
    *("square", "sub", "where"),
}  # fmt: skip
# So few instructions that computing one again is better than storing it.
CHEAP = (INTEGRAL - {"div", "floor_div", "fmod", "philox"}) | {
    *("cast", "clip", "clip_v2", "linear", "relu", "relu_diff", "relu_from_dst", "wrap"),
}
REDUCTIONS = frozenset({"max", "mean", "min", "prod", "sum", "var"})


def promoted(types: Iterable[DataType]) -> DataType:
    """The widest, where any float outranks any integer."""
    given = set(types)
    given = given - INTEGERS or given
    bits = max(ITEM_BITS[each] for each in given)
    first, *others = (each for each in given if ITEM_BITS[each] == bits)
    return arithmetic_of(given) if others else first
