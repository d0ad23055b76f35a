"""Post-ops: steps applied to a primitive's result before it is rounded and stored."""

from dnnl.core.post_ops import Binary, Eltwise, Prelu, Sum

__all__ = ["Binary", "Eltwise", "Prelu", "Sum"]

for _class in (Binary, Eltwise, Prelu, Sum):
    _class.__module__ = __name__
