"""The benchmark's data and its check of a peer, on the reference engine."""

import pytest

import dnnl
from dnnl.runtime.primitive import primitive_of

from .faults import CPU, case_of


@pytest.mark.parametrize(
    "line",
    [
        "--reorder --ddt=bf16 --dtag=aBx4b 3x8x5",
        "--softmax --dir=BWD_D --sdt=bf16 --ddt=bf16 9x400",
        "--lnorm --dir=BWD_DW --dt=bf16 --flags=CH 9x400",
    ],
)
def test_a_peer_agrees_unless_it_is_wrong(line):
    pytest.importorskip("torch")
    from tools.benchmark.peers.pytorch import eager
    from tools.benchmark.workload import Workload

    workload = Workload(case_of(f"--engine=cpu {line}"), sets=1, shift=1)
    primitive_of(workload.pd).execute(dnnl.Stream(CPU), workload.memories(0))
    function, arguments = eager(workload)
    first, *others = function(*arguments(workload.by_arg(0)))
    assert workload.agrees_with([first, *others])
    assert not workload.agrees_with([first * 1.1, *others])
