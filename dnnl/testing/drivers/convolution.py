"""`--conv`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import attrs

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.post_ops import Depthwise, PostOp
from dnnl.primitives.convolution import (
    ConvolutionBackwardDataOp,
    ConvolutionBackwardWeightsOp,
    ConvolutionForwardOp,
)
from dnnl.testing.checker import checkers
from dnnl.testing.convolution import COMMON, OPTIONS, ConvolutionChecker, ConvolvingCase, algorithm

_OPS = ConvolutionForwardOp, ConvolutionBackwardDataOp, ConvolutionBackwardWeightsOp
_PARAMETERS = "weights_desc", "bias_desc"


class ConvolutionCase(ConvolvingCase, ops=_OPS):
    usage = f"--conv {OPTIONS}"
    examples = (
        "--dir=FWD_B,BWD_D,BWD_WB --stag=abx g2mb2_ic4oc6_ih5kh3sh2ph1_iw6kw2dw1",
        "--dir=FWD_I --dt=u8:s8:s8 --attr-scales=src:common:0.3+wei:per_oc+dst:common:2"
        " --attr-zero-points=src:per_dim_1 --attr-post-ops=relu mb2_ic5oc3_iw7kw3pw2",
    )
    common = (
        f"{COMMON} --wtag=axb mb{{m}}_ic3oc64_ih224kh7sh2ph3",
        f"{COMMON} --wtag=axb mb{{m}}_ic64oc64_ih56kh3ph1",
        f"{COMMON} --wtag=axb mb{{m}}_ic256oc256_ih14kh3ph1",
        f"{COMMON} --wtag=axb mb{{m}}_ic512oc128_ih28kh1",
        f"{COMMON} --wtag=abx g96mb{{m}}_ic96oc96_ih56kh3ph1",
    )
    parsers = {**ConvolvingCase.parsers, "alg": partial(algorithm, "convolution")}

    def attr(self, given: Mapping[str, Any]) -> PrimitiveAttr:
        """A depthwise post-op has weights and a bias of the convolution's types."""

        def typed(post_op: PostOp) -> PostOp:
            if not (isinstance(post_op, Depthwise) and "bias_desc" in given):
                return post_op
            weights, bias = (it and it.data_type for it in map(given.get, _PARAMETERS))
            return attrs.evolve(post_op, weights_data_type=weights, bias_data_type=bias)

        attr = super().attr(given)
        return attrs.evolve(attr, post_ops=map(typed, attr.post_ops))


checkers.of(*_OPS)(ConvolutionChecker)
