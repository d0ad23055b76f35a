"""The checker of sums of products: what it catches, and what it lets through."""

import numpy as np
import pytest

from dnnl import Arg
from dnnl.cli.benchdnn.run import run
from dnnl.testing.checker import checkers
from dnnl.testing.comparer import Comparer
from dnnl.testing.values import Values

from .faults import case_of, described, editing, errors, prepared

K = 2048
SHAPES = f"8x{K}:{K}x40"
PROBLEMS = [
    f"--matmul {options} {SHAPES}"
    for options in (
        "--dt=f32",
        "--dt=f32 --attr-fpmath=bf16 --attr-post-ops=gelu_erf",
        "--dt=bf16 --bia-dt=f32",
        "--dt=f8_e4m3",
        "--dt=u8:u8:u8 --attr-scales=wei:per_oc",
        "--dt=u8:s8:s8 --attr-zero-points=src:common:4+wei:per_oc:s8",
        "--dt=f16:u4:f16 --attr-fpmath=f16:true --attr-scales=wei:3:f16:32x1"
        " --attr-zero-points=wei:3:u4:32x1",
        "--dt=s8:s4:bf16 --attr-scales=src:3:f16:1x64+wei:3:bf16:128x1",
        "--dt=f4_e2m1:f4_e2m1:f8_e4m3"
        " --attr-scales=src:3:e8m0:1x32+wei:3:e8m0:32x1+dst:mx:e8m0:1x32",
    )
]


@pytest.mark.parametrize("line", PROBLEMS)
def test_one_term_of_thousands_that_is_dropped_or_misplaced(line):
    comparer, _ = prepared(line)
    zero = comparer.checker.read(Arg.ATTR_ZERO_POINTS | Arg.SRC, (range(8), range(1)))
    assert errors(line) == 0
    for k in (0, 777, K - 1):

        def drop(src, k=k):
            src[:, k : k + 1] = zero

        def swap(weights, k=k):
            weights[[k, k ^ 1]] = weights[[k ^ 1, k]]

        assert errors(line, before=editing(Arg.SRC, drop))
        assert errors(line, before=editing(Arg.WEIGHTS, swap))


@pytest.mark.parametrize("line", PROBLEMS)
def test_its_data_has_the_same_sum_in_any_order_in_f32(line):
    checker = prepared(line)[0].checker
    src = checker.factor(Arg.SRC, (range(8), range(K)))
    weights = checker.factor(Arg.WEIGHTS, (range(K), range(40)))
    terms = (src[:, :, None] * weights).astype(np.float32)
    for ordered in (terms, np.sort(terms, axis=1)):  # the second has the largest partial sums
        np.testing.assert_array_equal(np.cumsum(ordered, axis=1)[:, -1], src @ weights)


def test_operands_rounded_to_tf32_are_wrong_unless_the_mode_allows_it():
    def to_tf32(weights):
        weights.view(np.uint32)[...] &= 0xFFFFE000

    fault = editing(Arg.WEIGHTS, to_tf32)
    assert errors("--matmul 3x64:64x200", before=fault)
    assert errors("--matmul --attr-fpmath=tf32 3x64:64x200", before=fault) == 0


@pytest.mark.parametrize("direction", ["FWD_B", "BWD_D", "BWD_WB"])
def test_a_term_that_an_inner_product_drops(direction):
    def drop(array):
        array[(..., -1, -1) if direction == "FWD_B" else -1] = 0

    line = f"--ip --dir={direction} --dt=bf16 mb70ic9iw8oc70"
    arg = Arg.WEIGHTS if direction == "BWD_D" else Arg.SRC
    assert errors(line) == 0
    assert errors(line, before=editing(arg, drop))


@pytest.mark.parametrize(("mode", "rounded_to"), [("strict", "f4"), ("f16", "f2")])
def test_other_data_gets_a_bound_for_sums_that_truncate(mode, rounded_to):
    pd = described(f"--matmul --attr-fpmath={mode} 4x300:300x5")
    positive = Values(lambda random, count: random.random(count))
    data = dict.fromkeys((Arg.SRC, Arg.WEIGHTS), positive)
    comparer = Comparer(checkers[type(pd._problem)](pd._problem), data)
    args = comparer.upload(pd)
    src, weights = (args[arg].numpy().astype(rounded_to).astype("f8") for arg in data)
    total = np.zeros((4, 5))
    for term in src.T[:, :, None] * weights[:, None]:
        total = ((total + term).view(np.int64) >> 29 << 29).view(np.float64)
    args[Arg.DST].copy_from(total)
    assert comparer.compare().errors == 0
    args[Arg.DST].copy_from(total - 1)
    assert comparer.compare().errors == total.size


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--encoding=csr+0.99::", "not offered: sparse and grouped operands"),
        (
            "--stag=ab --wtag=ab --dtag=ab --runtime_dims_masks=2:0",
            "invalid: run-time masks that disagree",
        ),
        ("--stag=ab --runtime_dims_masks=1:0", "invalid: run-time dims with the tag any"),
    ],
)
def test_what_benchdnn_skips(options, reason):
    assert run(case_of(f"--engine=cpu --matmul {options} 2x3:3x4"))[:2] == ("SKIPPED", reason)


@pytest.mark.parametrize(
    ("line", "mask"),
    [
        ("--matmul --attr-scales=wei:per_oc 2x2x3:2x3x4", 4),
        ("--matmul --attr-scales=wei:per_ocic 2x2x3:2x3x4", 6),
        ("--matmul --attr-scales=wei:per_tensor 2x2x3:2x3x4", 7),
        ("--ip --attr-scales=wei:per_oc ic3iw2oc4", 1),
    ],
)
def test_a_policy_follows_the_weights_own_dims(line, mask):
    assert described(line).attr.scales_masks == {Arg.WEIGHTS: mask}


CONVOLUTIONS = [
    "--conv --dir=FWD_B --dt=bf16 mb2_ic256oc24_ih6kh3ph1",
    "--conv --dir=BWD_D --attr-fpmath=tf32 g2mb2_ic24oc256_ih7kh3sh2ph1",
    "--conv --dir=BWD_WB --dt=f16 g8mb16_ic8oc8_ih16kh3ph1",
    "--deconv --dir=FWD_I --dt=u8:s8:s8 --attr-scales=wei:per_oc mb2_ic256oc24_ih4kh4sh2ph1",
    "--conv --dt=bf16 --attr-post-ops=tanh+dw:k3s2p1:bf16+relu mb2_ic64oc24_ih7kh1",
]


@pytest.mark.parametrize("line", CONVOLUTIONS)
def test_one_channel_or_point_that_a_convolution_drops(line):
    def drop(source):
        source[(0, ..., 5, 5) if "BWD_W" in line else (slice(None), 17)] = 0

    assert errors(line) == 0
    assert errors(line, before=editing(described(line)._problem.factors[0], drop))
