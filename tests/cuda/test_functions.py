"""The eltwise functions in f32, some of which are our own approximations."""

import numpy as np
import pytest

from dnnl import Algorithm, Arg
from dnnl.post_ops import Eltwise
from tests.primitives.calls import eltwise, eltwise_backward

from .compare import check

SMOOTH = ["tanh", "elu", "soft_relu", "logistic", "swish", "mish", "gelu_erf", "gelu_tanh"]


@pytest.mark.parametrize(
    ("name", "points"),
    [("gelu_erf", 1 << 14), *(pytest.param(n, 1 << 20, marks=pytest.mark.gpu) for n in SMOOTH)],
)
def test_a_function_is_good_to_eight_roundings_of_its_input_and_result(gpu, cpu, name, points):
    x = np.concatenate([np.linspace(-end, end, points) for end in (2, 20)]).astype(np.float32)
    function = Eltwise(name, 1)
    y, slope = eltwise(cpu, function, x, "f64"), eltwise_backward(cpu, function, x, x**0, "f64")
    # A subnormal gate has a fixed error, which x magnifies.
    sizes = np.abs(y) + np.abs(x * slope) + np.abs(x) * np.finfo(np.float32).smallest_normal
    roundings = np.abs(eltwise(gpu, function, x) - y) / sizes * 2**24
    assert roundings.max() <= 8, x[roundings.argmax()]


@pytest.mark.parametrize("algorithm", [each for each in Algorithm if each.startswith("eltwise")])
def test_every_gradient_matches_the_reference(gpu, algorithm):
    data = np.array([*np.arange(-12, 13) / 4, -0.0, -30, 30, -np.inf, np.inf, np.nan])
    line = f"--eltwise --dir=BWD_D --alg={algorithm} --alpha=0.5 --beta=2 --impl=plain {data.size}"
    check(gpu, line, {Arg.DST if "use_dst" in algorithm else Arg.SRC: data})
