"""Seeded random shapes, layouts, types, alignments and attributes."""

import random

import pytest

from dnnl import MemoryDesc
from dnnl.testing.random_cases import random_case

from ..testing.test_every_op import every_op
from .compare import check

SEEDS = [pytest.param(seed, marks=[pytest.mark.sweep] * (seed >= 2)) for seed in range(400)]


@pytest.mark.slow
@every_op
@pytest.mark.parametrize("seed", SEEDS)
def test_every_implementation_matches_the_reference(request, op, seed):
    gpu = request.getfixturevalue("small_gpu" if seed % 3 else "gpu")
    case = random_case(op, seed)
    draw, args = random.Random(str(case)), case.describe(gpu)._problem.tensors
    shifts = draw.choice([0, 0, draw.randrange(16), {arg: draw.randrange(4) for arg in args}])
    check(gpu, case, shifts=shifts)


@pytest.mark.parametrize(("direction", "data_type"), [("FWD_D", "bf16"), ("BWD_DW", "f64")])
def test_lnorm_with_statistics_that_benchdnn_cannot_describe(gpu, direction, data_type):
    stat = MemoryDesc((3, 7), data_type, strides=(-2, 8))
    check(gpu, f"--lnorm --dir={direction} --flags=C 3x7x40", stat_desc=stat, epsilon=0)
