"""Convolution and deconvolution against oneDNN's: results, verbose lines and refusals."""

import re

import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Depthwise, Sum
from tests.cuda.compare import case_of
from tests.helpers import assert_same, run, whole_numbers
from tests.onednn import library, oracle, ours
from tests.onednn.test_layouts import attempt
from tests.onednn.test_products import check_results_and_exec_line, their_desc, their_descs
from tests.onednn.test_refusals import INVALID, UNIMPLEMENTED

PLAIN, LAST = "--stag=abx --wtag=abx --dtag=abx", "--stag=axb --wtag=abx --dtag=axb"
INT8 = f"--dir=FWD_B --dt=u8:s8:f32 {LAST} --attr-scales=src:common:0.25+wei:per_oc+dst:common:2"
SHAPES = {
    "--conv": (
        "mb2_ic3oc5_iw9ow4kw3sw2dw1pw2",
        "g2mb2_ic4oc6_ih8oh4kh1sh2ph0_iw5ow8kw3pw3",
        "g3mb1_ic3oc6_id4kd2sd1dd1pd1_ih5kh3sh2ph1_iw3kw1",
    ),
    "--deconv": (
        "mb2_ic3oc5_iw4ow10kw3sw2dw1pw1",
        "g2mb2_ic4oc6_ih4oh8kh1sh2ph0_iw8ow5kw3pw3",
        "g3mb1_ic6oc3_id4kd2sd1dd1pd1_ih3kh3sh2ph1_iw3kw1",
    ),
}
OPTIONS = (
    f"--dir=FWD_B {PLAIN} --attr-post-ops=sum:0.5+relu:0.25+mul:f32:per_oc:abx",
    f"--dir=FWD_I {LAST}",
    f"--dir=BWD_D {PLAIN}",
    f"--dir=BWD_WB {LAST}",
    INT8,
    f"{INT8} --attr-zero-points=src:per_dim_1+dst:common:2",
)
LINES = [
    f"{driver} {it} {shape}" for driver in SHAPES for it in OPTIONS for shape in SHAPES[driver]
]


def twin(pd):
    window = pd.strides, pd.dilates, pd.padding_l, pd.padding_r
    descs = their_descs(pd._problem)
    return oracle.convolution(pd.kind, pd.prop_kind, descs, window, pd.attr).last()


@pytest.mark.parametrize("line", LINES)
def test_results_and_exec_line(line, capfd):
    check_results_and_exec_line(line, twin, capfd)


@pytest.mark.parametrize(
    "options",
    [
        "--dir=FWD_B --attr-post-ops=relu+dw:k3s2p1+linear:2:1",
        "--dir=FWD_D --stag=axb --dtag=axb --attr-post-ops=dw:k5s3p2+add:f32:per_oc:abx",
        "--dir=FWD_B --dt=u8:s8:u8 --attr-post-ops=dw:k3s1p0:s8 --attr-scales=wei:per_oc"
        "+dst:common:8+attr_post_op_dw_wei:per_oc+attr_post_op_dw_dst:common:4",
    ],
)
def test_the_depthwise_post_op(options, capfd):
    pd = case_of(f"--conv {options} mb2_ic8oc16_ih7kh1_iw8kw1").describe(ours.CPU)
    inputs = {arg: whole_numbers(pd.arg_desc(arg).dims, -3, 3, arg) for arg in pd._problem.inputs}
    inputs |= {arg: 2.0**it for arg, it in inputs.items() if arg & Arg.ATTR_SCALES}
    inputs[Arg.SRC] = abs(inputs[Arg.SRC])
    with library.verbose():
        expected = twin(pd).results(inputs, [Arg.DST])[Arg.DST]
    assert_same(run(ours.CPU, pd, inputs), expected)
    # oneDNN chooses other layouts.
    lines = (it for it in capfd.readouterr().out.splitlines() if ",exec,cpu,convolution," in it)
    theirs, own = next(lines).split(",")[7:-1], pd.explain().splitlines()[0].split(",")[3:]
    assert re.sub(r"p?:blocked:\w+", "", str(own)) == re.sub(r"p?:blocked:\w+", "", str(theirs))


def request(src, weights, dst, bias=None, window=(1, 0, 0, 0), kind="convolution", **attr):
    """Makes ours, or oneDNN's."""
    tensors = src, weights, bias, dst
    descs = [it and MemoryDesc(map(int, it.split("x")), "f32") for it in tensors]
    window, attr = [[each] * src.count("x", 2) for each in window], PrimitiveAttr(**attr)

    def make(side):
        if side is oracle:
            theirs = [it and their_desc(it) for it in descs]
            return oracle.convolution(kind, "forward_training", theirs, window, attr)
        primitive = getattr(dnnl, f"{kind.title()}Forward")
        return primitive.PrimitiveDesc(ours.CPU, "forward", "direct", *descs, *window, attr=attr)

    return make


DW = Depthwise("f32", None, "f32", 3, 1, 1)


@pytest.mark.parametrize(
    ("outcome", "make"),
    [
        (INVALID, request("2x4x8", "6x4x3", "2x6x7")),
        (INVALID, request("2x4x8", "6x3x3", "2x6x6")),
        (INVALID, request("2x4x8", "6x4x3", "2x5x6")),
        (INVALID, request("2x4x8", "6x4x3", "3x6x6")),
        (INVALID, request("2x4x8", "2x6x2x3", "2x6x6")),
        (INVALID, request("2x4x8", "6x4x3", "2x6x6", "5")),
        (INVALID, request("2x4x8", "6x4x3", "2x6x2", window=(2, 0, 0, -2))),
        (INVALID, request("2x4x8", "6x4x3", "2x6x5", window=(1, 0, -1, 0))),
        (INVALID, request("2x4x8", "6x4x3", "2x6x6", window=(0, 0, 0, 0))),
        (INVALID, request("2x4x8", "6x4x3", "2x6x6", kind="deconvolution")),
        (INVALID, request("2x4x8", "4x6x3", "2x6x10", kind="deconvolution")),
        (UNIMPLEMENTED, request("2x4x8", "6x4x3", "2x6x6", scales_masks={Arg.WEIGHTS: 2})),
        (UNIMPLEMENTED, request("2x4x8x8", "6x4x1x1", "2x6x8x8", post_ops=[DW, DW])),
        (UNIMPLEMENTED, request("2x4x8x8", "6x4x1x1", "2x6x8x8", post_ops=[DW, Sum()])),
        (UNIMPLEMENTED, request("2x4x8", "6x4x1", "2x6x8", post_ops=[DW])),
    ],
)
def test_refused_by_both(outcome, make):
    assert [attempt(make, side) for side in (ours, oracle)] == [outcome] * 2
