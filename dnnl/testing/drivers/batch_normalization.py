"""`--bnorm`."""

from dnnl.primitives.batch_normalization import BatchNormBackwardOp, BatchNormForwardOp
from dnnl.testing.channel_norm_case import ChannelNormCase
from dnnl.testing.checker import checkers
from dnnl.testing.normalization import NormBackwardChecker, NormForwardChecker


class BatchNormCase(ChannelNormCase, ops=(BatchNormForwardOp, BatchNormBackwardOp)):
    usage = (
        "--bnorm --dir=FWD_D --dt=f32 --tag=abx --strides=: --stat_dt= --ss_dt= --flags="
        " --inplace=false --mb=0 mbNicCidDihHiwWepsE"
    )
    examples = (
        "--flags=CHA --tag=axb --attr-post-ops=add:f32:per_oc mb2ic3ih2iw4",
        "--dir=BWD_DW --flags=CHA --dt=f16 --inplace=true mb3ic4iw6",
    )
    common = (
        "--dir=FWD_I --dt={dt} --tag=abx,axb --flags=GCH mb32ic256iw{n}",
        "--dir=FWD_D,BWD_DW --dt={dt} --tag=abx,axb --flags=CH mb32ic256iw{n}",
    )
    samples = {"flags": ",C,H,CH,CH,CHR,CHA,GCH,GR", "stat_dt": ",,,f64", "ss_dt": ",,,bf16"}


checkers[BatchNormForwardOp] = NormForwardChecker
checkers[BatchNormBackwardOp] = NormBackwardChecker
