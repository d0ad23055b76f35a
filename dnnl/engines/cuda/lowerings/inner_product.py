"""Inner product, which has no kernel of its own."""

from dnnl.engines.cuda.lowerings.lowering import implementations
from dnnl.engines.generic.inner_product_by_matmul import InnerProductByMatmul
from dnnl.primitives.inner_product import (
    InnerProductBackwardDataOp,
    InnerProductBackwardWeightsOp,
    InnerProductForwardOp,
)
from dnnl.runtime.implementation import Implementation

implementations.of(
    InnerProductForwardOp, InnerProductBackwardDataOp, InnerProductBackwardWeightsOp
)([Implementation("cuda:inner_product_by_matmul", InnerProductByMatmul)])
