"""Random graphs give what NumPy does: unfused, as partitions in NumPy, and as kernels."""

import pytest

from ..conftest import GPU_OR_SWEEP
from .random_graphs import RandomGraph
from .running import H100, executable_of, launched
from .simulator import simulated


def test_the_reference_engine(cpu):
    for graph in map(RandomGraph, range(60)):
        graph.check(*launched(executable_of(cpu, graph.formula, *graph.inputs), graph.inputs))


@pytest.mark.parametrize("first", [0, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_partitions_compute_the_same_and_each_has_a_schedule(first):
    for seed in range(first, first + (400 if first else 50)):
        graph = RandomGraph(seed, length=24)
        executable = executable_of(H100, graph.formula, *graph.inputs)
        graph.check(*simulated(executable.plan, graph.inputs))
        assert all(each.kernels and each.reason for each in executable.partitions())


@pytest.mark.parametrize(
    "seed",
    [
        *(pytest.param(each, marks=pytest.mark.slow) for each in range(16)),
        *(pytest.param(each, marks=GPU_OR_SWEEP) for each in range(16, 150)),
    ],
)
def test_the_kernels(small_gpu, seed):
    graph = RandomGraph(seed, length=20)
    executable = executable_of(small_gpu, graph.formula, *graph.inputs)
    graph.check(*launched(executable, graph.inputs, misalignment=int(seed % 4 == 3)))
