"""A total over its count."""

from dnnl.ir.values import Value, call


def inverse_of(count: Value | int) -> Value | float:
    return call("reciprocal", count) if isinstance(count, Value) else 1 / count


def over_count(total: Value, count: Value | int) -> Value:
    """Rounded as a division is, without the long routine that one needs for its rare cases."""
    return call("div_by_whole", total, count, inverse_of(count)) if count else total / count
