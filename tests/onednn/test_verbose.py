"""Our exec lines against oneDNN's, field by field."""

import numpy as np
import pytest

from dnnl import Arg, MemoryDesc
from dnnl.post_ops import Binary, Eltwise, Sum
from tests.helpers import logged, run, sum_inputs
from tests.onednn import library, oracle, ours
from tests.onednn.test_refusals import request

ARGUMENTS = [
    *(Arg.SRC, Arg.WEIGHTS, Arg.DIFF_DST),
    *sum_inputs(range(3)),
    *(kind | arg for kind in (Arg.ATTR_SCALES, Arg.ATTR_ZERO_POINTS) for arg in (Arg.SRC, Arg.DST)),
    *(Arg.post_op(index) | Arg.SRC_1 for index in range(3)),
]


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
    ],
)
def test_exec_line(make, capfd):
    pd = make(ours)
    inputs = {arg: np.ones(md.dims) for arg in ARGUMENTS if (md := pd.arg_desc(arg))}
    with logged("profile_exec") as events:
        run(ours.CPU, pd, inputs)
    library.call("set_verbose", 1)
    try:
        make(oracle).run(inputs)
    finally:
        library.call("set_verbose", 0)
    lines = [line.split(",")[3:] for line in capfd.readouterr().out.splitlines()]
    # Reorders that carry the data in and out print too.
    assert comparable(events[0]) in [comparable(line) for line in lines if line[:1] == ["exec"]]
