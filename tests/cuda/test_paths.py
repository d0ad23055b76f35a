"""Every path through the kernels: split, tail, ragged, padded and 64-bit, aligned and not."""

import pytest

from .compare import check
from .paths import PATHS


@pytest.mark.parametrize("name", PATHS)
def test_the_case_reaches_its_path(small_gpu, name):
    case, *words = PATHS[name]
    lines = case.describe(small_gpu).explain().splitlines()
    assert any(all(word in line for word in words) for line in lines), "\n".join(lines)


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("name", PATHS)
def test_every_implementation_matches_the_reference(small_gpu, name, shift):
    check(small_gpu, PATHS[name][0], shift)


def test_the_atomic_implementation_is_reached_split(small_gpu):
    plans = [
        pd._plan.describe()
        for case, *_ in PATHS.values()
        for pd in case.describe(small_gpu).implementations()
    ]
    for family in ("reduce_rows", "reduce_columns"):
        assert any(family in plan and "merged by atomics" in plan for plan in plans)
