"""Matmul and inner product against oneDNN's: results, verbose lines and refusals.

oneDNN runs on the bytes that benchdnn would give an engine, and is judged as an engine is.
"""

import ctypes as ct

import pytest

import dnnl
from dnnl import Arg
from dnnl.core.memory_desc import follows_its_tag, layout_of
from dnnl.runtime.primitive import primitive_of
from dnnl.testing.comparer import Comparer
from tests.cuda.compare import case_of
from tests.helpers import logged
from tests.onednn import library, oracle, ours
from tests.onednn.test_layouts import attempt
from tests.onednn.test_refusals import ACCEPTED, INVALID, TRAINING, UNIMPLEMENTED, outcomes, request
from tests.onednn.test_verbose import comparable

PLAIN = "--matmul --stag=abx --wtag=abx --dtag=abx"
LINES = f"""
--matmul 2x3x5x20:1x3x20x7
--matmul --stag=acb --wtag=cab --dtag=abc --bia-dt=f32 --bia_mask=5 1x5x20:3x20x7
{PLAIN} --strides=32x1:1x24:9x1 --bia-dt=f32 --bia_mask=0 5x20:20x7
{PLAIN} --attr-post-ops=sum:0.5+swish:0.5+mul:f32:per_oc:abx+linear:2:1 2x5x20:2x20x7
{PLAIN} --runtime_dims_masks=1:0 --bia-dt=f32 5x20:20x7
{PLAIN} --runtime_dims_masks=7:7 2x5x20:2x20x7
{PLAIN} --dt=u8:s8:s32 5x300:300x7
{PLAIN} --dt=u8:s8:s8 --bia-dt=f32 --attr-scales=src:common:0.25+wei:per_oc+dst:common:2 \
--attr-zero-points=src:common:3+wei:common:-1+dst:common:2 --attr-post-ops=relu:0.5 5x20:20x7
{PLAIN} --dt=s8:s8:f32 --attr-zero-points=dst:common:2 --attr-scales=src:1 5x20:20x7
{PLAIN} --dt=u8:s8:f32 --attr-scales=src:3:f32:1x32+wei:3:f32:64x1 \
--attr-zero-points=src:3:u8:1x32+wei:3:s8:64x1 5x128:128x6
{PLAIN} --dt=s8:u8:f32 --attr-zero-points=wei:3:u8:32x1 \
--attr-precomputed-reductions=src:3:s32:1x32 5x64:64x6
{PLAIN} --dt=s8:s4:f32 --attr-scales=wei:per_oc 5x64:64x6
{PLAIN} --dt=f32:u4:f32 --wtag=ba --attr-fpmath=strict:true --attr-scales=wei:3:f32:32x1 \
--attr-zero-points=wei:3:u4:32x1 5x64:64x6
{PLAIN} --dt=f32:s8:f32 --attr-fpmath=strict:true --attr-scales=wei:per_ocic:f32:32x1 2x5x64:2x64x6
{PLAIN} --dt=f8_e4m3:f8_e4m3:f32 --attr-scales=src:3:e8m0:1x32+wei:3:e8m0:32x1 5x64:64x6
{PLAIN} --dt=f8_e4m3:f8_e4m3:f8_e4m3 --attr-scales=dst:mx:e8m0:1x32 4x64:64x64
{PLAIN} --dt=f8_e4m3:f8_e4m3:f4_e2m1 --attr-scales=dst:dynamic_fp:f8_e4m3:1x16 4x64:64x32
{PLAIN} --bia-dt=f32 --attr-dropout=0.25:77:abx:5 --attr-post-ops=linear:1:3 5x20:20x7
--ip --dir=FWD_B --stag=abx --wtag=abx --dtag=abx --attr-post-ops=sum+relu mb3ic20oc7
--ip --dir=FWD_I --stag=axb --wtag=abx --dtag=abx mb3ic4ih3iw2oc7
--ip --dir=FWD_D --stag=abx --wtag=xba --dtag=abx mb3ic4id2ih3iw2oc7
--ip --dir=FWD_B --dt=u8:s8:s8 --stag=abx --wtag=abx --dtag=abx \
--attr-scales=src:common:0.25+wei:per_oc+dst:common:2 mb3ic8iw3oc7
--ip --dir=BWD_D --stag=axb --wtag=abx --dtag=abx mb3ic4ih3iw2oc7
--ip --dir=BWD_W --stag=abx --wtag=ba --dtag=abx mb9ic4oc7
--ip --dir=BWD_WB --stag=abx --wtag=axb --dtag=abx mb9ic4iw3oc7
""".strip().splitlines()


def their_desc(desc):
    layout = layout_of(desc)
    if dnnl.RUNTIME_DIM_VAL in desc.dims or follows_its_tag(layout):
        return oracle.MemoryDesc(desc.dims, desc.data_type, str(layout.tag))
    return oracle.MemoryDesc(desc.dims, desc.data_type, strides=desc.strides)


def their_descs(problem):
    """The constructor's, with any `any`."""
    given = (problem.given[each.parameter] for each in problem.tensor_fields if each.parameter)
    return [
        it and (their_desc(it) if it.strides else oracle.MemoryDesc(it.dims, it.data_type, "any"))
        for it in given
    ]


def twin(pd):
    """oneDNN's reference implementation for one of our descriptors."""
    descs = their_descs(pd._problem)
    if pd.kind == "matmul":
        return oracle.matmul(*descs, attr=pd.attr).last()
    if pd.prop_kind.startswith("forward"):
        return oracle.inner_product_forward(pd.prop_kind, *descs, attr=pd.attr).last()
    return oracle.inner_product_backward(pd.prop_kind, *descs).last()


@pytest.mark.parametrize("line", LINES)
def test_results_and_exec_line(line, capfd):
    check_results_and_exec_line(line, twin, capfd)


def check_results_and_exec_line(line, twin, capfd):
    case = case_of(line)
    pd = case.describe(ours.CPU)
    executed = case.executed(pd)
    comparer = Comparer.of(case, executed._problem)
    with logged("profile_exec") as events:
        primitive_of(pd).execute(dnnl.Stream(ours.CPU), comparer.upload(executed))

    args = {}
    for arg, memory in comparer.upload(executed).items():
        desc, pointer = their_desc(memory.desc), ct.c_void_p(memory.map_data().ctypes.data)
        args[arg] = library.Handle("memory", "memory_create", desc, library.engine(), pointer)
    if (theirs := attempt(twin, pd)) == UNIMPLEMENTED and "--dt=f8" in line:
        pytest.skip("oneDNN takes 8-bit floats only on some processors")
    with library.verbose():
        theirs.execute(args)
    assert comparer.compare().details == []
    assert comparable(events[-1]) == comparable(
        capfd.readouterr().out.splitlines()[-1].split(",")[3:]
    )


@pytest.mark.parametrize(
    "make",
    [
        request("matmul", "3", "3", None, "1"),
        request("matmul", "2x2x3", "3x4", None, "2x2x4"),
        request("matmul", "2x3", "4x4", None, "2x4"),
        request("matmul", "2x3", "3x4", None, "2x5"),
        request("matmul", "2x2x3", "5x3x4", None, "5x2x4"),
        request("matmul", "1x2x3", "1x3x4", None, "5x2x4"),
        request("matmul", "2x3", "3x4", "4", "2x4"),
        request("matmul", "2x3", "3x4", "1x2", "2x4"),
        request("inner_product_forward", TRAINING, "2x3", "3x4", None, "2x4"),
        request("inner_product_forward", TRAINING, "2x3x5", "4x15", None, "2x4"),
        request("inner_product_forward", TRAINING, "2x3", "4x3", "1x4", "2x4"),
        request("inner_product_forward", TRAINING, "2x3", "4x3", None, "3x4"),
    ],
)
def test_malformed_for_both(make):
    assert outcomes(make) == (INVALID, INVALID)


@pytest.mark.parametrize(
    "make",
    [
        request(
            "inner_product_forward",
            TRAINING,
            "2x3:s8",
            "4x3:s8",
            None,
            "2x4",
            scales_masks={Arg.WEIGHTS: 2},
        ),
        request(
            "inner_product_forward",
            TRAINING,
            "2x3:s8",
            "4x3:s8",
            None,
            "2x4",
            zero_points_masks={Arg.SRC: 0},
        ),
    ],
)
def test_unimplemented_in_both(make):
    assert outcomes(make) == (UNIMPLEMENTED, UNIMPLEMENTED)


@pytest.mark.parametrize(
    "make",
    [
        request("matmul", "2x3", "3x4:s8", None, "2x4"),
        request(
            "inner_product_forward", TRAINING, "2x3", "4x3", None, "2x4", scales_masks={Arg.SRC: 0}
        ),
    ],
)
def test_accepted_by_us_alone(make):
    assert outcomes(make) in [(ACCEPTED, INVALID), (ACCEPTED, UNIMPLEMENTED)]
