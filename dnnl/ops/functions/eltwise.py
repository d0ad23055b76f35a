"""Eltwise and its gradient."""

from typing import Any, Protocol

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Algorithm
from dnnl.core.errors import mismatch
from dnnl.core.post_ops import Eltwise
from dnnl.core.values import shown
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.options import as_bits
from dnnl.ops.post_ops import PostOps
from dnnl.ops.promotion import keeps_integers
from dnnl.primitives.eltwise import EltwiseBackward, EltwiseForward

_GELU = {"none": "gelu_erf", "tanh": "gelu_tanh"}


def eltwise(
    x: Any,
    algorithm: Algorithm | str,
    alpha: float | None = None,
    beta: float | None = None,
    *,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """An eltwise algorithm, such as "gelu_erf", of each element. `out` may be `x`.

    `alpha` and `beta` are required where the algorithm uses them, except relu's alpha.
    """
    alpha_bits = None if alpha is None else as_bits("alpha", alpha)
    beta_bits = None if beta is None else as_bits("beta", beta)
    return run(bind_eltwise, (algorithm, alpha_bits, beta_bits), dtype, out, x, post_ops=post_ops)


def gelu(
    x: Any,
    approximate: str = "none",
    *,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """GELU: exact, or with `approximate="tanh"` as in GPT-2. Integers give f32."""
    return run(_bind_everyday, (gelu_algorithm(approximate),), dtype, out, x, post_ops=post_ops)


def gelu_algorithm(approximate: object) -> str:
    if not isinstance(approximate, str) or approximate not in _GELU:
        raise mismatch("approximate", "'none' or 'tanh'", shown(approximate))
    return _GELU[approximate]


class _Unary(Protocol):
    def __call__(
        self, x: Any, *, dtype: Any = None, out: Any = None, post_ops: PostOps = None
    ) -> Any: ...


def _unary(doc: str, *options: Any) -> _Unary:
    def function(x: Any, *, dtype: Any = None, out: Any = None, post_ops: PostOps = None) -> Any:
        return run(_bind_everyday, options, dtype, out, x, post_ops=post_ops)

    function.__doc__ = doc
    return function


relu = _unary("`x` where it is positive, else 0.", "relu")
abs = _unary("The absolute value.", "abs")
silu = _unary("`x * sigmoid(x)`. Integers give f32.", "swish", 1.0)
sigmoid = _unary("`1 / (1 + exp(-x))`. Integers give f32.", "logistic")
tanh = _unary("The hyperbolic tangent. Integers give f32.", "tanh")
exp = _unary("The exponential. Integers give f32.", "exp")
log = _unary("The natural logarithm. Integers give f32.", "log")
sqrt = _unary("The square root. Integers give f32.", "sqrt")


@binder("x")
def bind_eltwise(call: CallDesc, algorithm: str, *hex_parameters: str | None) -> Binding:
    [x] = call.inputs
    alpha, beta = (None if each is None else float.fromhex(each) for each in hex_parameters)
    pd = EltwiseForward.PrimitiveDesc(
        call.engine, "forward", algorithm, x.md, call.dst_like(x), alpha, beta, attr=ATTR
    )
    return Binding(pd, x.shape, has_fractions=not keeps_integers(Eltwise(algorithm, alpha, beta)))


@binder("x")
def _bind_everyday(call: CallDesc, algorithm: str, alpha: float | None = None) -> Binding:
    [x] = call.inputs
    needs_floats = x.md.data_type in INTEGERS and not keeps_integers(Eltwise(algorithm, alpha))
    dst = call.dst_like(x, DataType.f32 if needs_floats else None)
    pd = EltwiseForward.PrimitiveDesc(
        call.engine, "forward", algorithm, x.md, dst, alpha, attr=ATTR
    )
    return Binding(pd, x.shape)


@binder("x", "diff_dst")
def bind_eltwise_backward(call: CallDesc, algorithm: str, alpha: float | None = None) -> Binding:
    x, diff_dst = call.inputs
    descs = call.dst_like(x), diff_dst.md, x.md
    pd = EltwiseBackward.PrimitiveDesc(call.engine, algorithm, *descs, alpha, attr=ATTR)
    return Binding(pd, x.shape)
