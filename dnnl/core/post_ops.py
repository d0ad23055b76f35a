"""Post-ops: steps applied to a primitive's result before it is rounded and stored."""

from typing import Any

import attrs

from dnnl.core.data_type import DataType, as_data_type
from dnnl.core.enums import Algorithm, Arg, as_member, forward_function
from dnnl.core.errors import InvalidArgumentsError, mismatch
from dnnl.core.instruction import Instruction
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.tags import MAX_DIMS
from dnnl.core.values import as_float, as_instance, as_int_between, float_bits

_USES_BETA = frozenset({"linear", "hardsigmoid", "hardswish", "clip", "clip_v2", "pow"})
_USES_ALPHA = _USES_BETA | {"relu", "elu", "soft_relu", "swish"}


def as_mask(name: str, value: object) -> int:
    return as_int_between(name, value, 0, 2**MAX_DIMS - 1)


class PickledAsCall:
    """Pickles as a call of its constructor."""

    __slots__ = ()
    __attrs_attrs__: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in self.__attrs_attrs__)


def _repr_without_nones(value: Any) -> str:
    given = attrs.asdict(value, recurse=False).items()
    fields = (f"{name}={it!r}" for name, it in given if it is not None)
    return f"{type(value).__name__}({', '.join(fields)})"


@attrs.frozen(init=False, repr=False)
class Sum(PickledAsCall):
    """Adds `scale * (dst - zero_point)`, where dst is what the destination held beforehand.

    With a `data_type`, of the size of dst's, dst's bits are read as that type.
    """

    scale: float = attrs.field(eq=float_bits)
    zero_point: int
    data_type: DataType | None

    def __init__(self, scale: float = 1.0, zero_point: int = 0, data_type: Any = None) -> None:
        self.__attrs_init__(
            as_float("scale", scale),
            as_int_between("zero_point", zero_point, -(2**31), 2**31 - 1),
            None if data_type is None else as_data_type("data_type", data_type),
        )

    __repr__ = _repr_without_nones


@attrs.frozen(init=False)
class Eltwise(PickledAsCall):
    """Applies an eltwise algorithm.

    `alpha` and `beta` are required where the algorithm uses them, except relu's alpha (0).
    One that it does not use is stored as None.
    """

    algorithm: Algorithm
    alpha: float | None = attrs.field(eq=float_bits)
    beta: float | None = attrs.field(eq=float_bits)

    def __init__(
        self, algorithm: Algorithm | str, alpha: float | None = None, beta: float | None = None
    ) -> None:
        algorithm = as_member("algorithm", algorithm, Algorithm, "eltwise_")
        function = forward_function(algorithm)
        if function == "relu" and alpha is None:
            alpha = 0.0
        alpha = _parameter(algorithm, "alpha", alpha, used=function in _USES_ALPHA)
        beta = _parameter(algorithm, "beta", beta, used=function in _USES_BETA)
        if alpha is not None:
            if function.startswith("clip") and beta is not None and not alpha <= beta:
                raise mismatch(algorithm, "alpha <= beta", f"alpha {alpha} and beta {beta}")
            # With a negative slope, dst's sign would not tell backward which branch was taken.
            if function in ("relu", "elu") and algorithm.endswith("_bwd") and not alpha >= 0:
                raise mismatch(algorithm, "alpha >= 0", alpha)
        self.__attrs_init__(algorithm, alpha, beta)


def parameters_of(function: Eltwise) -> tuple[float, ...]:
    """Those of alpha and beta that the algorithm uses."""
    return tuple(each for each in (function.alpha, function.beta) if each is not None)


def _parameter(algorithm: Algorithm, name: str, value: float | None, used: bool) -> float | None:
    if value is None and used:
        raise InvalidArgumentsError(f"{algorithm} requires ", name, argument=name)
    number = None if value is None else as_float(name, value)
    return number if used else None


@attrs.frozen(init=False, repr=False)
class Binary(PickledAsCall):
    """Combines the result with the tensor `Arg.post_op(i) | Arg.SRC_1`, which may broadcast.

    Select keeps the result where the condition `Arg.post_op(i) | Arg.SRC_2` is not zero.
    """

    algorithm: Algorithm
    src1_desc: MemoryDesc
    src2_desc: MemoryDesc | None

    def __init__(
        self, algorithm: Algorithm | str, src1_desc: MemoryDesc, src2_desc: MemoryDesc | None = None
    ) -> None:
        algorithm = as_member("algorithm", algorithm, Algorithm, "binary_")
        require_condition(algorithm, src2_desc)
        if src2_desc is not None:
            as_instance("src2_desc", src2_desc, MemoryDesc)
        self.__attrs_init__(algorithm, as_instance("src1_desc", src1_desc, MemoryDesc), src2_desc)

    __repr__ = _repr_without_nones


def require_condition(algorithm: Algorithm, src2_desc: object) -> None:
    """Select has one, and no other binary algorithm does."""
    if algorithm is Algorithm.binary_select and src2_desc is None:
        raise mismatch("src2_desc", f"the condition of {algorithm}", "None")
    if algorithm is not Algorithm.binary_select and src2_desc is not None:
        raise mismatch("src2_desc", f"None, as {algorithm} has two sources", src2_desc)


def sources_of(post_op: Binary) -> dict[int, MemoryDesc]:
    """By argument, without the post-op's prefix."""
    return dict(enumerate(filter(None, (post_op.src1_desc, post_op.src2_desc)), Arg.SRC_1))


@attrs.frozen(init=False)
class Prelu(PickledAsCall):
    """Applies PReLU with the flat f32 weights `Arg.post_op(i) | Arg.WEIGHTS`.

    Bit d of `mask` says that the weights vary along dim d.
    """

    mask: int

    def __init__(self, mask: int) -> None:
        self.__attrs_init__(as_mask("mask", mask))


@attrs.frozen(init=False)
class Depthwise(PickledAsCall):
    """Follows a 2-D 1x1 convolution with a depthwise one, whose result is the primitive's dst.

    Its weights, (OC, 1, 1, kernel_size, kernel_size), are `Arg.ATTR_POST_OP_DW | Arg.WEIGHTS`. With
    a `bias_data_type`, it has the bias `Arg.ATTR_POST_OP_DW | Arg.BIAS`. Each spatial size is
    divided by `stride_size`, and rounded up.
    """

    weights_data_type: DataType
    bias_data_type: DataType | None
    dst_data_type: DataType
    kernel_size: int
    stride_size: int
    padding_l_size: int

    def __init__(
        self,
        weights_data_type: Any,
        bias_data_type: Any,
        dst_data_type: Any,
        kernel_size: int,
        stride_size: int,
        padding_l_size: int,
    ) -> None:
        kernel = as_int_between("kernel_size", kernel_size, 1, 2**31 - 1)
        self.__attrs_init__(
            as_data_type("weights_data_type", weights_data_type),
            None if bias_data_type is None else as_data_type("bias_data_type", bias_data_type),
            as_data_type("dst_data_type", dst_data_type),
            kernel,
            as_int_between("stride_size", stride_size, 1, 2**31 - 1),
            as_int_between("padding_l_size", padding_l_size, 0, kernel - 1),
        )


@attrs.frozen
class FusedEpilogue:
    """A graph's epilogue. It ends a chain of binary post-ops, which only name its tensors."""

    program: tuple[Instruction, ...]


PostOp = Sum | Eltwise | Binary | Prelu | Depthwise | FusedEpilogue
