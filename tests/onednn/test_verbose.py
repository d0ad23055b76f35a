"""Our exec lines against oneDNN's, field by field."""

import numpy as np
import pytest

from dnnl import Arg, MemoryDesc
from dnnl.post_ops import Binary, Eltwise, Sum
from tests.helpers import logged, results, sum_inputs
from tests.onednn import library, oracle, ours
from tests.onednn.test_refusals import INFERENCE, TRAINING, request


def binary(algorithm, *dims):
    return Binary(algorithm, MemoryDesc(dims, "f32"))


def comparable(fields):
    """Without the implementation's name and the time."""
    return fields[:3] + fields[4:-1]


@pytest.mark.parametrize(
    "make",
    [
        request("reorder", "2x3x4x5", "2x3x4x5:f32:aBcd16b"),
        request("reorder", "2x3x4x5:s8:cdba", "2x3x4x5:u8:ABcd4b16a4b"),
        request("reorder", "1x3x1x5:s8:acdb", "1x3x1x5:u8:abcd"),
        request("reorder", "2x1x4x5:s8:acdb", "2x1x4x5:u8:aBcd8b"),
        request("reorder", "2x3", "2x3:f32:ba", post_ops=[Sum(0.5)]),
        request(
            "reorder",
            "2x3:u8",
            "2x3:s8",
            scales_masks={Arg.SRC: 2, Arg.DST: 0},
            zero_points_masks={Arg.SRC: 0, Arg.DST: 0},
            post_ops=[Sum()],
        ),
        request("add", "2x3x4:f32:any", "2x3x4:s8:acb", "2x3x4:f32:aBc8b", "2x3x4"),
        request("prelu_forward", "2x3x4x5", "1x3x1x1", "2x3x4x5"),
        request("prelu_forward", "2x3x4x5:f32:acdb", "1x3x1x1:f32:any", "2x3x4x5:f32:any"),
        request("prelu_backward", "2x3x4", "1x3x1", "2x3x4", "1x3x1:f32:any", "2x3x4"),
        request("norm_lp_sum", "2x3x4x5", "2x3x1x1", p=2.5),
        request("norm_lp_max", "2x3x4x5:f32:acdb", "2x3x1x1:f32:any"),
        request("norm_lp_max", "2x3x4x5:f32:aBcd8b", "2x1x4x1:f32:any"),
        request(
            "norm_lp_sum",
            "2x3",
            "2x1",
            scratchpad_mode="user",
            accumulation_mode="relaxed",
            fpmath_mode="bf16",
            deterministic=True,
        ),
        request(
            "norm_lp_sum",
            "2x3x4",
            "2x3x1",
            post_ops=[Eltwise("relu"), Eltwise("relu", 0.1), Eltwise("linear", 0, 2), Sum(2)],
        ),
        request(
            "norm_lp_sum",
            "2x3x4",
            "2x3x1",
            post_ops=[binary("add", 1, 1, 1), binary("mul", 1, 3, 1), binary("max", 2, 3, 1)],
        ),
        request("eltwise_forward", TRAINING, "relu", "2x3x4:f32:aBc8b", "2x3x4:f32:any"),
        request("eltwise_forward", INFERENCE, "linear", "2x3", "2x3", 0.5, -2),
        request("eltwise_forward", INFERENCE, "exp", "2x3", "2x3", post_ops=[binary("add", 1, 3)]),
        request("eltwise_backward", "elu", "2x3:f32:any", "2x3:f32:any", "2x3:f32:ba", 0.25),
        request("eltwise_backward", "exp_use_dst_for_bwd", "2x3", "2x3", "2x3"),
        request("binary", "add", "2x3x4:f32:acb", "1x3x1:s8:any", "2x3x4:f32:any"),
        request("binary", "ge", "2x1", "1x3", "2x3", scales_masks={Arg.SRC_0: 0, Arg.SRC_1: 0}),
        request("binary", "select", "2x3", "1x3", "2x3", src2_desc="2x3:s8:any"),
        request("concat", None, 1, ["2x3x4", "2x5x4"]),
        request(
            "concat",
            "2x8x4:s8:any",
            1,
            ["2x3x4:f32:acb", "2x5x4"],
            scales_masks=dict.fromkeys(sum_inputs(range(2)), 0),
        ),
        request("softmax_forward", INFERENCE, "log", "2x3x4:f32:acb", "2x3x4:f32:any", 1),
        request(
            "softmax_forward",
            TRAINING,
            "accurate",
            *("2x3:s8", "2x3:u8", 0),
            scales_masks={Arg.SRC: 0, Arg.DST: 0},
        ),
        request("shuffle_forward", "2x12x8x8", "2x12x8x8:f32:any", 1, 4),
        request("shuffle_backward", "2x12x8:s8:acb", "2x12x8:s8:acb", 2, 2),
        request("softmax_backward", "log", "2x3:f32:any", "2x3", "2x3:f32:ba", 1),
        *(
            request("norm_forward", prop_kind, "2x3x4:f32:bac", "2x3x4:f32:any", 1e-5, flags)
            for prop_kind in (TRAINING, INFERENCE)
            for flags in (0, 0x1, 0x2, 0x4, 0x20, 0x27)
        ),
        request("norm_forward", TRAINING, "2x3x4", "2x3x4", 1e-5, 0, stat_desc="2x3:f32:any"),
        request("norm_forward", TRAINING, "2x3", "2x3", 1e-5, 0x6, scale_shift_data_type="bf16"),
        *(
            request("norm_backward", "backward", "2x3x4:f32:any", "2x3x4", "2x3x4", 1e-5, flags)
            for flags in (0, 0x1, 0x2, 0x4, 0x20, 0x27)
        ),
        request("norm_backward", "backward_data", "2x3", "2x3:f32:any", "2x3", 1e-5, 0),
    ],
)
def test_exec_line(make, capfd):
    pd = make(ours)
    inputs = {arg: np.ones(md.dims) for arg, md in pd._problem.arguments.items()}
    with logged("profile_exec") as events:
        results(ours.CPU, pd, inputs)
    with library.verbose():
        make(oracle).results(inputs, ())
    lines = [line.split(",")[3:] for line in capfd.readouterr().out.splitlines()]
    # Reorders that carry the data in and out print too.
    assert comparable(events[0]) in [comparable(line) for line in lines if line[:1] == ["exec"]]
