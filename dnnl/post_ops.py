"""Post-ops: steps applied to a primitive's result before it is rounded and stored."""

from dnnl.core.post_ops import Binary, Depthwise, Eltwise, Prelu, Sum

__all__ = ["Binary", "Depthwise", "Eltwise", "Prelu", "Sum"]

for _class in (Binary, Depthwise, Eltwise, Prelu, Sum):
    _class.__module__ = __name__
