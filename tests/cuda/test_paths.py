"""Every path through the kernels: split, tail, ragged, padded and 64-bit, aligned and not."""

import pytest

from ..conftest import GPU_OR_SWEEP
from .compare import check
from .paths import CLUSTER_PATHS, PATHS


def marks_of(name):
    if name not in CLUSTER_PATHS:
        return []
    return [pytest.mark.clusters, *GPU_OR_SWEEP * (name != "softmax in a cluster")]


EVERY_PATH = [
    pytest.param(path, id=f"{path[0].driver}: {name}", marks=marks_of(name))
    for name, path in (PATHS | CLUSTER_PATHS).items()
]


@pytest.mark.parametrize("path", EVERY_PATH)
def test_the_case_reaches_its_path(small_gpu, path):
    case, *words = path
    lines = case.describe(small_gpu).explain().splitlines()
    assert any(all(word in line for word in words) for line in lines), "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("path", EVERY_PATH)
def test_every_implementation_matches_the_reference(small_gpu, path, shift):
    check(small_gpu, path[0], shifts=shift)


def test_the_atomic_implementation_is_reached_split(small_gpu):
    plans = [
        pd._plan.describe()
        for case, *_ in PATHS.values()
        for pd in case.describe(small_gpu).implementations()
    ]
    for family in ("reduce_rows", "reduce_columns"):
        assert any(family in plan and "merged by atomics" in plan for plan in plans)
