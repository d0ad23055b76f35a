"""The product of two batches of matrices."""

from collections.abc import Iterable

import attrs

from dnnl.core.data_type import DataType
from dnnl.ir.values import Value


@attrs.frozen(eq=False, repr=False)
class Dot(Value):
    """At each (batch..., m, n) of a fusion, the sum over k of a[..., m, k] * b[..., k, n].

    The two `args` have those dims of their own, and are converted to this value's type.
    """

    depth: int  # K
    may_round_to: frozenset[str]  # the formats that fpmath mode allows the factors


def dot(
    a: Value, b: Value, depth: int, data_type: DataType, may_round_to: Iterable[str] = ()
) -> Value:
    return Dot(data_type, (a, b), depth, frozenset(may_round_to))
