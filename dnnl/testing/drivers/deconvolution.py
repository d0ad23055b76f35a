"""`--deconv`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dnnl.core.layout import Dims
from dnnl.primitives.deconvolution import (
    DeconvolutionBackwardDataOp,
    DeconvolutionBackwardWeightsOp,
    DeconvolutionForwardOp,
)
from dnnl.runtime.engine import Engine
from dnnl.testing.checker import checkers
from dnnl.testing.convolution import COMMON, OPTIONS, ConvolutionChecker, ConvolvingCase, algorithm

_OPS = DeconvolutionForwardOp, DeconvolutionBackwardDataOp, DeconvolutionBackwardWeightsOp


class DeconvolutionCase(ConvolvingCase, ops=_OPS):
    usage = f"--deconv {OPTIONS}"
    examples = (
        "--dir=FWD_B,BWD_D,BWD_WB --stag=abx g2mb2_ic6oc4_ih3oh6kh3sh2ph1_iw4kw2dw1",
        "--dir=FWD_I --dt=u8:s8:s8 --attr-scales=wei:per_oc --attr-zero-points=src:common:3"
        " --attr-post-ops=relu mb2_ic5oc3_iw4kw2sw3",
    )
    common = (f"{COMMON} --wtag=bxa mb{{m}}_ic128oc64_ih28kh4sh2ph1",)
    parsers = {**ConvolvingCase.parsers, "alg": partial(algorithm, "deconvolution")}
    is_transposed = True

    @classmethod
    def completed(cls, given: Mapping[str, int], text: str) -> Dims:
        reach = (given["k"] - 1) * (given.get("d", 0) + 1) + 1
        size = (given["i"] - 1) * given.get("s", 1) + reach - 2 * given.get("p", 0)
        o, i, *window = super().completed(
            {**given, "i": given.get("o", size), "o": given["i"]}, text
        )
        return i, o, *window

    def parameters(self, engine: Engine) -> dict[str, Any]:
        given = super().parameters(engine)
        pairs = zip(given["padding_r"], given["strides"], strict=True)
        return given | {"has_long_tail": any(after <= -stride for after, stride in pairs) or None}


checkers.of(*_OPS)(ConvolutionChecker)
