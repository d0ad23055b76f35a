"""`--shuffle`."""

from dnnl.primitives.shuffle import ShuffleBackwardOp, ShuffleForwardOp
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers


class ShuffleCase(Case, ops=(ShuffleForwardOp, ShuffleBackwardOp)):
    usage = "--shuffle --dir=FWD_D --dt=f32 --tag=abx --strides=: --axis=1 --group=1 DIMS"
    examples = (
        "--dir=FWD_D,BWD_D --dt=bf16 --tag=abx,axb,aBx8b --group=4 2x12x5x8",
        "--dt=f32:s8 --tag=aBx4b:abx --axis=2 --group=3 2x5x6",
    )
    common = ("--dir=FWD_D,BWD_D --dt={dt} --group=2 {m}x8x{n}",)
    samples = {"group": "1,2,3,4"}


checkers.of(ShuffleForwardOp, ShuffleBackwardOp)(Checker)
