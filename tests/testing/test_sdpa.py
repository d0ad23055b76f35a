"""The driver of attention: oneDNN's spellings, and what its checker catches."""

import pytest

from dnnl import Arg, MemoryDesc
from dnnl.cli.report.repro import repro
from dnnl.testing.logged import LoggedProblem

from .faults import described, editing, errors

SHAPES = "1x4x48x64:1x2x64x600:1x2x600x32"


def test_the_keys_are_written_transposed_and_a_buffer_is_a_mask():
    pd = described(f"--sdpa --dt=f16 --mask=buffer_1d --scale=div {SHAPES}")
    assert pd.src_desc(1) == MemoryDesc((1, 2, 600, 64), "f16", "abdc")
    assert (pd.arg_desc(Arg.ATTN_MASK), pd.scale) == (MemoryDesc((1, 1, 1, 600), "f32"), 0.125)
    assert " key:f16::blocked:abcd::f0 " in pd.explain()


@pytest.mark.parametrize("mask", ["buffer_2d", "causal_bottom_right"])
def test_a_line_that_onednn_logged_is_repeated(mask):
    labels = ["query", "key", "val", *["msk"] * (mask == "buffer_2d"), "dst"]
    tensors = " ".join(f"{label}:f16::blocked:abcd::f0" for label in labels)
    auxiliary = f"alg:softmax_accurate_inf_as_zero msk:{mask} scl:mul:f32:host"
    line = repro(
        LoggedProblem("gpu", "sdpa", "ocl", "forward_inference", tensors, "", auxiliary, SHAPES)
    )
    expected = described(f"--sdpa --dt=f16 --mdt=f16 --mask={mask} {SHAPES}")
    assert described(line.command.removeprefix("dnnl benchdnn ")) == expected


@pytest.mark.parametrize("direction", ["FWD_I", "BWD_D"])
@pytest.mark.parametrize("data_type", ["f32", "bf16"])
def test_one_wrong_key_of_hundreds_or_a_scale_that_is_a_little_off(direction, data_type):
    line = f"--sdpa --dir={direction} --dt={data_type} --causal=bottom_right {SHAPES}"
    assert errors(line) == 0
    assert errors(line, run_instead=line.replace("--dt", "--scale=0.127 --dt"))

    def repeat_a_row(array):
        array[:, :, 300] = array[:, :, 301]

    for arg in (Arg.KEYS, Arg.VALUES):
        assert errors(line, before=editing(arg, repeat_a_row))
