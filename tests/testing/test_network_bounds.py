"""Mode C on the steps of a network: f32 arithmetic passes, and faults do not."""

import numpy as np
import pytest

from dnnl import Arg
from dnnl.cli.main import main
from dnnl.testing.options import algorithms

from .faults import changing, errors

ELTWISE, BINARY = algorithms("eltwise"), algorithms("binary")


def computing(kernel, *args, **options):
    """A fault that overwrites outputs with what `kernel` makes of the inputs `args`."""

    def fault(memories):
        with np.errstate(all="ignore"):
            outputs = kernel(*(memories[arg].numpy() for arg in args), **options)
        for arg, values in outputs.items():
            memories[arg].copy_from(values.reshape(memories[arg].desc.dims))

    return fault


def total(terms, length=None, dtype=np.float32, axis=-1):
    """A running sum, whose error is greater than a tree's."""
    sums = np.cumsum(terms, axis, dtype).astype(np.float32)
    return np.take(sums, [(length or 0) - 1], axis)


def softmax(x, takes_off_maximum=True, **summing):
    exps = np.exp(x - x.max(-1, keepdims=True) * takes_off_maximum)
    return {Arg.DST: exps * (1 / total(exps, **summing))}


def softmax_backward(y, dy, **summing):
    return {Arg.DIFF_SRC: y * dy - y * total(y * dy, **summing)}


def normalize(x, scale, shift, epsilon=1 / 16, lost=0, **summing):
    mean = total(x, **summing) / x.shape[-1]
    variance = total((x - mean) ** 2) / (x.shape[-1] - lost)
    y = (x - mean) * (1 / np.sqrt(variance + epsilon)) * scale + shift
    return {Arg.DST: y}


def normalize_backward(x, mean, variance, scale, dy, rows=None, **summing):
    rstd = 1 / np.sqrt(variance[:, None] + 1 / 16)
    z, g = (x - mean[:, None]) * rstd, dy * scale
    dx = (g - (total(g, **summing) + z * total(g * z, **summing)) / x.shape[-1]) * rstd
    return {Arg.DIFF_SRC: dx, Arg.DIFF_SCALE: total(dy * z, rows, axis=0)}


ROW_KERNELS = {
    "softmax": ("--softmax 8x1000", softmax, Arg.SRC),
    "softmax'": ("--softmax --dir=BWD_D 8x1000", softmax_backward, Arg.DST, Arg.DIFF_DST),
    "lnorm": ("--lnorm --dir=FWD_I --flags=CH 8x1000", normalize, Arg.SRC, Arg.SCALE, Arg.SHIFT),
    "lnorm'": (
        "--lnorm --dir=BWD_DW --flags=C 40x1000",
        normalize_backward,
        *(Arg.SRC, Arg.MEAN, Arg.VARIANCE, Arg.SCALE, Arg.DIFF_DST),
    ),
}


@pytest.mark.parametrize("name", ROW_KERNELS)
def test_rows_in_f32_pass_but_not_with_a_short_or_coarse_sum(name):
    text, *kernel = ROW_KERNELS[name]
    assert errors(text, after=computing(*kernel)) == 0
    assert errors(text, after=computing(*kernel, length=999)) > 1000
    assert errors(text, after=computing(*kernel, dtype=np.float16)) > 1000


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("softmax", {"takes_off_maximum": False}),
        ("lnorm", {"epsilon": 0.05}),
        ("lnorm", {"lost": 1}),
        ("lnorm'", {"rows": 39}),
    ],
)
def test_a_wrong_formula_is_caught(name, fault):
    text, *kernel = ROW_KERNELS[name]
    assert errors(text, after=computing(*kernel, **fault)) > 900


def test_a_gradient_may_cancel_near_its_zero():
    def swish_backward(x, dy):
        gate = 1 / (1 + np.exp(-x))
        return {Arg.DIFF_SRC: dy * (gate + x * gate / (1 + np.exp(x)))}

    text = "--eltwise --dir=BWD_D --alg=swish --alpha=1 50000"
    assert errors(text, after=computing(swish_backward, Arg.SRC, Arg.DIFF_DST)) == 0


def scaling(factor):
    def change(flat):
        flat *= factor

    return change


@pytest.mark.parametrize("alg", sorted(set(ELTWISE) - {"round"}))
def test_an_error_of_fifty_parts_in_a_million_is_caught(alg):
    for direction, arg in (("FWD_D", Arg.DST), ("BWD_D", Arg.DIFF_SRC)):
        text = f"--eltwise --dir={direction} --alg={alg} --alpha=0.25 --beta=0.75 200"
        assert errors(text, after=changing(arg, scaling(1 + 5e-5))) > 15


@pytest.mark.parametrize(
    ("text", "arg"),
    [
        ("--lnorm 9x1000", Arg.MEAN),
        ("--lnorm --flags=M 9x1000", Arg.VARIANCE),
        ("--lnorm --dir=BWD_DW --flags=H 4x9", Arg.DIFF_SHIFT),
        ("--concat --attr-scales=msrc0:0+msrc1:0 1x4:1x5", Arg.DST),
        ("--softmax --alg=logsoftmax --sdt=s8 1x9", Arg.DST),
    ],
)
def test_each_element_of_a_small_output_is_held_to_its_bounds(text, arg):
    assert errors(text, after=changing(arg, scaling(1 + 1e-4))) == 9


@pytest.mark.sweep
@pytest.mark.parametrize(
    "problems",
    [
        f"--eltwise --dir=FWD_D,BWD_D --dt=f32,bf16,f64 --alg={','.join(ELTWISE)}"
        " --alpha=0.25 --beta=1.5 60000",
        f"--binary --sdt=f32:f32,bf16:s8 --alg={','.join(BINARY)}"
        " --attr-scales=,src:common:0.3+src1:common:0.7 70x33:1x33",
        "--softmax --dir=FWD_D,BWD_D --alg=softmax,logsoftmax --sdt=f32,bf16"
        " 500x1 500x3 50x1000 2x50000 9x19x13",
        "--lnorm --dir=FWD_D,BWD_DW --dt=f32,bf16 --flags=,CH,GCH,CM 500x1 500x3 50x1000 2x50000",
    ],
    ids=["eltwise", "binary", "softmax", "lnorm"],
)
def test_the_gpus_kernels_stay_within_the_bounds(capsys, gpu, problems):
    assert main(["benchdnn", "--engine=gpu", *problems.split()]) == 0
    assert "skipped:0" in capsys.readouterr().out
