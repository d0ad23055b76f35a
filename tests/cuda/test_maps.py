"""Reorder, sum, PReLU forward and the elementwise functions against the reference engine."""

import numpy as np
import pytest

from dnnl import Arg
from dnnl.testing.options import algorithms
from dnnl.testing.values import Values
from tests.helpers import DTYPES

from .compare import broadcasts, cases, check

SCALES = "--scales=-1.25:-0.25:0.75"
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 1.5, 2.5, -2.5, 1e-30, 30, -30, 200, -200]
MIXED_TYPES = [":".join(([*DTYPES] * 2)[i + 1 : i + 4]) for i in range(len(DTYPES))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    list(
        cases(
            "--reorder --sdt=f16 --stag=ABcd4b16a4b,nChw8c,nchw"
            " --dtag=nchw,nhwc,chwn,nChw8c,nChw16c,ABcd4b16a4b,Acdb24a 18x35x3x5",
            "--reorder --sdt=u8 --ddt=s8 --dtag=abc,acb --attr-post-ops=sum:0.5:3"
            " --attr-scales=src:0+dst:7,src:5+dst:2 --attr-zero-points=src:2+dst:5,src:7+dst:0"
            " 5x24x13",
            "--reorder --sdt=s8 --ddt=bf16 --dtag=ljhfdbacegik 2x3x1x2x2x3x2x2x1x3x2x2",
            "--reorder --strides=0x1:,1x0:,0x0:,1x1:,-2x-200: 70x45",
            *(
                f"--sum --sdt={srcs} --ddt={dst} --dtag=ab {SCALES} --impl=vector_map 3x211"
                for srcs, dst in zip(MIXED_TYPES, DTYPES, strict=True)
            ),
            f"--prelu --sdt=bf16:f32 --stag=abc:abc,aBc8b:abc {broadcasts(3, 20, 36)}",
        )
    ),
)
def test_layouts_types_and_attributes(gpu, case):
    check(gpu, case)


def test_zero_points_stay_exact_beyond_f32(gpu):
    large = np.random.default_rng(0).integers(2**60, 2**61, 99)
    check(gpu, "--reorder --sdt=s64 --ddt=s64 --attr-zero-points=src:1+dst:0 99", {Arg.SRC: large})


@pytest.mark.parametrize(
    "case", list(cases("--sum --sdt=f32 --inputs=1,8,9,16,65 --stag=ab --scales=0.75 19x40"))
)
def test_sum_of_many_inputs_in_place(gpu, case):
    count = case["inputs"]
    for layouts in ("ab", "ab:ba:ab")[: 1 + (count > 8)]:
        line = str(case).replace("--stag=ab", f"--stag={layouts}")
        for index in {0, (count - 1) // 3 * 3}:
            check(gpu, line, in_place={Arg.DST: Arg.MULTIPLE_SRC + index})


@pytest.mark.parametrize(("count", "impl"), [(512, "cuda:single_pass"), (513, "ref:sum_many")])
def test_the_sum_chain_takes_over_where_the_parameters_end(gpu, count, impl):
    first, *_ = check(gpu, f"--sum --sdt=f64 --inputs={count} {SCALES} 21")
    assert first.impl_info_str().startswith(impl)


def test_an_unscaled_sum_of_integers_is_exact(gpu):
    large = Values(lambda random, count: random.uniform(-(2**59), 2**59, count))
    data = dict.fromkeys(range(Arg.MULTIPLE_SRC, Arg.MULTIPLE_SRC + 11), large)
    check(gpu, "--sum --sdt=s64 --inputs=11 --scales=1 301", data)


def test_a_sum_of_inputs_that_are_each_aligned_differently(gpu):
    shifts = {Arg.MULTIPLE_SRC + i: i for i in range(10)} | {Arg.DST: 3}
    check(gpu, f"--sum --sdt=bf16 --inputs=10 {SCALES} 1001", shifts=shifts)


@pytest.mark.parametrize("data_type", DTYPES)
def test_prelu_in_place_in_every_type(gpu, data_type):
    line = f"--prelu --sdt={data_type}:f16 --stag=acb:abc --impl=vector_map 3x17x11:1x17x1"
    check(gpu, line, in_place={Arg.DST: Arg.SRC})


@pytest.mark.parametrize("data_type", ["f32", "f64"])
@pytest.mark.parametrize("name", [it for it in algorithms("eltwise") if not it.endswith("_dst")])
def test_every_eltwise_function_on_special_values(gpu, name, data_type):
    x = np.array([*SPECIAL, *np.arange(-24, 25) / 8])
    for alpha, beta in ((0.25, 1.5), (0 if name == "relu" else 1.25, 2)):
        function = f"--alg={name} --alpha={alpha} --beta={beta}"
        check(gpu, f"--eltwise --dt={data_type} {function} --impl=plain {x.size}", {Arg.SRC: x})


@pytest.mark.parametrize("name", [it for it in algorithms("binary") if it != "select"])
def test_every_binary_post_op_on_special_values(gpu, name):
    x = np.array([*SPECIAL, 1, 3])
    line = f"--reduction --alg=max --attr-post-ops={name}:bf16:2 --impl=plain 16x16:16x16"
    check(gpu, line, {Arg.SRC: x[:, None], Arg.post_op(0) | Arg.SRC_1: x})


def test_empty_tensors_launch_nothing(gpu):
    for line in ("--reorder --ddt=s8 --dtag=aBc8b 4x0x3", "--sum --inputs=20 4x0x3"):
        assert all("threads" not in pd.explain() for pd in check(gpu, line))
    (pd,) = check(gpu, "--prelu 4x0x3:4x1x3")
    assert "nothing to write" in pd.explain()


def test_subnormals_survive_a_sum(gpu):
    check(gpu, "--sum --sdt=f32 --scales=2 1", {Arg.MULTIPLE_SRC: np.array(1e-40)})
