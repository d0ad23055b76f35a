"""A total over its count."""

from dnnl.ir.values import Value, call


def over_count(total: Value, count: Value | int) -> Value:
    """Rounded as a division is, without the long routine that one needs for its rare cases."""
    if isinstance(count, Value):
        return call("div_by_whole", total, count, call("reciprocal", count))
    return call("div_by_whole", total, count, 1 / count) if count else total / count
