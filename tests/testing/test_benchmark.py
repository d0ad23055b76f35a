"""The benchmark's data and its check of a peer, on the reference engine."""

import pytest

import dnnl
import dnnl.ops
from dnnl.runtime.primitive import primitive_of
from dnnl.testing.checker import bytes_moved
from tools.benchmark.random_problems import draw

from .faults import CPU, case_of


@pytest.mark.parametrize(
    "line",
    [
        "--reorder --ddt=bf16 --dtag=aBx4b 3x8x5",
        "--reduction --alg=norm_lp_sum --p=2 --sdt=u8 --ddt=f32 9x400:9x1",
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


@pytest.mark.slow
def test_every_layer_takes_its_arguments():
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("cupy")
    from tools.benchmark import compiled, layers

    with torch.device("meta"):
        for layer in (each for suite in layers.SUITES.values() for each in suite()):
            inputs = compiled.arguments_of(layer, "meta")
            result, *_ = compiled.step_of(layer, layer.function, inputs)()
            assert len(result) == len(inputs[0]), layer
            assert result.requires_grad == ("train" in layer.arguments), layer


def test_drawn_problems_are_valid_and_large_and_follow_from_their_seed():
    lines = draw(5, 200)
    assert lines == draw(5, 200) != draw(6, 200)
    cases = [case_of(f"--engine=cpu {line}") for line in lines]
    assert {case.driver for case in cases} == {"prelu", "reduction", "sum", "reorder"}
    for case in cases:
        assert 3e8 < bytes_moved(case.describe(CPU)._problem) < 1.5e9, case


def test_a_model_has_each_compilers_first_result_and_peak_memory():
    from tools.benchmark import report

    row = {"suite": "Models", "problem": "A", "dnnl": 1e-3, "PyTorch": 4e-3, "torch.compile": 2e-3}
    row |= {"dnnl first": 5.2, "torch.compile first": 20}
    peaks = {"dnnl peak": 3e8, "torch.compile peak": 4e8}
    text = report.layer_tables({"models": [row, row | peaks]})
    assert "| 2.00 | 5, 20 |  |\n" in text
    assert text.endswith("| 2.00 | 5, 20 | 300, 400 |")


def test_a_layer_is_compared_with_its_fastest_peer():
    from tools.benchmark import report

    row = {"suite": "Norms", "problem": "A", "dnnl": 2e-5, "PyTorch": 4e-4, "torch.compile": 3e-5}
    failed = {"suite": "Norms", "problem": "B", "failure": "it is wrong"}
    text = report.markdown({"machine": "", "copy_bandwidth": 1, "layers": [row, failed]})
    assert "| A | 20.0 | 400 | 30.0 | 1.50 |" in text
    assert "| dnnl | layers | `B` | it is wrong |" in text


@pytest.mark.parametrize("data_type", ["f16", "bf16", "f32", "f64"])
def test_a_random_matmul_is_wrong_if_it_loses_one_term(data_type):
    pytest.importorskip("torch"), pytest.importorskip("cupy")
    from tools.benchmark.random_matmuls import Matmul, Storage, require_right

    problem = Matmul(data_type, 2, 9, 7, 3000, Storage(True, 1, 0), Storage(False, 8, 1))
    a, b = problem.factors("cpu")
    assert (a.stride(), b.stride(), b.storage_offset()) == ((30000, 1, 10), (45000, 15, 1), 1)
    require_right(dnnl.ops.matmul(a, b), a, b)
    with pytest.raises(ArithmeticError, match="results differ"):
        require_right(dnnl.ops.matmul(a[..., 1:], b[:, 1:]), a, b)


def test_the_slowest_random_matmul_of_each_type_is_named():
    from tools.benchmark import report

    times = [("f16", "A", 4), ("f32", "B", 3), ("f16", "C", 1)]
    rows = [{"type": it, "problem": name, "dnnl": 2, "PyTorch": peer} for it, name, peer in times]
    text = report.markdown({"machine": "", "copy_bandwidth": 1, "matmuls": rows})
    assert "of f16, speed against PyTorch | geometric mean 1.000x, lowest 0.500x on `C` |" in text
