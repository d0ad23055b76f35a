"""oneDNN's programming model in Python, on NVIDIA GPUs and on a NumPy reference engine.

The names in `__all__` are the public API. The submodules are private, except `graph`, `ops`,
`post_ops` and `torch`.
"""

import typing as _typing

from dnnl import post_ops
from dnnl.core.attr import Dropout, PrimitiveAttr
from dnnl.core.data_type import DataType
from dnnl.core.enums import Algorithm, Arg, NormalizationFlags, PropKind, ScratchpadMode
from dnnl.core.errors import (
    DeviceError,
    Error,
    InvalidArgumentsError,
    OutOfMemoryError,
    UnimplementedError,
)
from dnnl.core.forking import import_lazily as _import_lazily
from dnnl.core.layout import RUNTIME_DIM_VAL
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.quantization import Quantization
from dnnl.core.version import VERSION as _VERSION
from dnnl.engines.cuda.driver.platform import CudaPlatform as _CudaPlatform
from dnnl.engines.reference.platform import ReferencePlatform as _ReferencePlatform
from dnnl.primitives.batch_normalization import (
    BatchNormalizationBackward,
    BatchNormalizationForward,
)
from dnnl.primitives.binary import Binary
from dnnl.primitives.concat import Concat
from dnnl.primitives.convolution import (
    ConvolutionBackwardData,
    ConvolutionBackwardWeights,
    ConvolutionForward,
)
from dnnl.primitives.deconvolution import (
    DeconvolutionBackwardData,
    DeconvolutionBackwardWeights,
    DeconvolutionForward,
)
from dnnl.primitives.eltwise import EltwiseBackward, EltwiseForward
from dnnl.primitives.group_normalization import (
    GroupNormalizationBackward,
    GroupNormalizationForward,
)
from dnnl.primitives.inner_product import (
    InnerProductBackwardData,
    InnerProductBackwardWeights,
    InnerProductForward,
)
from dnnl.primitives.layer_normalization import (
    LayerNormalizationBackward,
    LayerNormalizationForward,
)
from dnnl.primitives.lrn import LrnBackward, LrnForward
from dnnl.primitives.matmul import Matmul
from dnnl.primitives.pooling import PoolingBackward, PoolingForward
from dnnl.primitives.prelu import PreluBackward, PreluForward
from dnnl.primitives.reduction import Reduction
from dnnl.primitives.reorder import Reorder
from dnnl.primitives.resampling import ResamplingBackward, ResamplingForward
from dnnl.primitives.sdpa import SdpaBackward, SdpaForward
from dnnl.primitives.shuffle import ShuffleBackward, ShuffleForward
from dnnl.primitives.softmax import SoftmaxBackward, SoftmaxForward
from dnnl.primitives.sum import Sum
from dnnl.runtime.backend import backends as _backends
from dnnl.runtime.cache import cache_info, set_primitive_cache_capacity
from dnnl.runtime.engine import Engine
from dnnl.runtime.engine import register as _register
from dnnl.runtime.memory import Memory
from dnnl.runtime.primitive import Primitive
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.runtime.stream import Stream
from dnnl.runtime.verbose import set_verbose, verbose

__version__ = _VERSION
__all__ = [
    "RUNTIME_DIM_VAL",
    "Algorithm",
    "Arg",
    "BatchNormalizationBackward",
    "BatchNormalizationForward",
    "Binary",
    "Concat",
    "ConvolutionBackwardData",
    "ConvolutionBackwardWeights",
    "ConvolutionForward",
    "DataType",
    "DeconvolutionBackwardData",
    "DeconvolutionBackwardWeights",
    "DeconvolutionForward",
    "DeviceError",
    "Dropout",
    "EltwiseBackward",
    "EltwiseForward",
    "Engine",
    "Error",
    "GroupNormalizationBackward",
    "GroupNormalizationForward",
    "InnerProductBackwardData",
    "InnerProductBackwardWeights",
    "InnerProductForward",
    "InvalidArgumentsError",
    "LayerNormalizationBackward",
    "LayerNormalizationForward",
    "LrnBackward",
    "LrnForward",
    "Matmul",
    "Memory",
    "MemoryDesc",
    "NormalizationFlags",
    "OutOfMemoryError",
    "PoolingBackward",
    "PoolingForward",
    "PreluBackward",
    "PreluForward",
    "Primitive",
    "PrimitiveAttr",
    "PrimitiveDesc",
    "PropKind",
    "Quantization",
    "Reduction",
    "Reorder",
    "ResamplingBackward",
    "ResamplingForward",
    "ScratchpadMode",
    "SdpaBackward",
    "SdpaForward",
    "ShuffleBackward",
    "ShuffleForward",
    "SoftmaxBackward",
    "SoftmaxForward",
    "Stream",
    "Sum",
    "UnimplementedError",
    "cache_info",
    "graph",
    "ops",
    "post_ops",
    "set_primitive_cache_capacity",
    "set_verbose",
    "verbose",
]

if _typing.TYPE_CHECKING:
    from dnnl import graph, ops
    from dnnl import torch as torch
else:

    def __getattr__(name: str) -> object:
        # None is needed by every program, and `torch` imports PyTorch.
        if name in ("graph", "ops", "torch"):
            return _import_lazily(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_backends.modules.update(cpu="dnnl.engines.reference.backend", gpu="dnnl.engines.cuda.backend")
_register("cpu", _ReferencePlatform())
_register("gpu", _CudaPlatform())

# Pickles and tracebacks then name the public path, which stays when private files move.
for _public in map(globals().get, __all__):
    if callable(_public):
        _public.__module__ = __name__
        getattr(_public, "PrimitiveDesc", _public).__module__ = __name__
