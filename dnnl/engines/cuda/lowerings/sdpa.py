"""Attention. Its kernels are written whole, so their schedules take no fusion."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from dnnl.core.enums import Arg
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.lowerings.lowering import (
    Arguments,
    implementations,
    in_order,
    lazy_schedules,
    then_cudnn,
)
from dnnl.engines.cuda.plan import FusionPlan, Planner
from dnnl.engines.cuda.schedules.attention.problem import Attention, AttentionBackward
from dnnl.primitives.sdpa import SdpaBackwardOp, SdpaForwardOp, SdpaOp
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation

_ARGS = {
    "query": Arg.QUERIES,
    "key": Arg.KEYS,
    "value": Arg.VALUES,
    "mask": Arg.ATTN_MASK,
    "dst": Arg.DST,
    "lse": Arg.WORKSPACE,
    "diff_dst": Arg.DIFF_DST,
    "diff_query": Arg.DIFF_QUERIES,
    "diff_key": Arg.DIFF_KEYS,
    "diff_value": Arg.DIFF_VALUES,
    "diff_mask": Arg.DIFF_ATTN_MASK,
}


def _plan(
    kind: type[Attention], schedules: Mapping[str, Planner], problem: SdpaOp, engine: Engine
) -> FusionPlan:
    args, device = Arguments(problem), cuda_device(engine)
    operands: dict[str, Any] = {
        name: args.operand(_ARGS[name]) if _ARGS[name] in args else None
        for name in (*kind.INPUTS, *kind.OUTPUTS)
    }
    attention = kind(
        **operands,
        scale=problem.scale,
        diagonal=problem.diagonal,
        arithmetic=problem.float_arithmetic,
        deterministic=problem.attr.deterministic,
        gpu=device.properties,
    )
    return FusionPlan(attention, {it: arg for arg, it in args.operands.items()}, schedules, device)


_FORWARD = lazy_schedules(
    attention_decode="attention.mma",
    attention_wgmma="attention.wgmma",
    attention_mma="attention.mma",
    attention_simt="attention.simt",
)
_BACKWARD = lazy_schedules(
    attention_backward_wgmma="attention.backward_wgmma",
    attention_backward_mma="attention.mma",
    attention_backward_simt="attention.simt",
)


def _listed(kind: type[Attention], schedules: Mapping[str, Planner]) -> list[Implementation]:
    return then_cudnn(partial(in_order, partial(_plan, kind)), schedules, "cudnn_attention")


implementations[SdpaForwardOp] = _listed(Attention, _FORWARD)
implementations[SdpaBackwardOp] = _listed(AttentionBackward, _BACKWARD)
