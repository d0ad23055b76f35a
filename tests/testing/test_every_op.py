"""What holds for every op in the registry. `-k` with its kind or its driver picks one."""

import numpy as np
import pytest

from dnnl.cli.benchdnn.run import run
from dnnl.cli.parser import Script
from dnnl.cli.report.repro import repro
from dnnl.core.op import OPS
from dnnl.engines.reference import tensor
from dnnl.testing.case import drivers
from dnnl.testing.logged import LoggedProblem
from dnnl.testing.random_cases import random_case

from .faults import CPU, case_of, changing, errors

every_op = pytest.mark.parametrize(
    "op", OPS, ids=lambda op: f"{op.kind}-{drivers[op].driver}-{op.__name__}"
)


def examples_of(op):
    lines = (f"--{drivers[op].driver} {each}" for each in drivers[op].examples)
    found = [case for line in lines for case in Script(line.split()) if case.op is op]
    assert found, f"{op.__name__} has no example"
    return found


def logged(pd):
    return LoggedProblem(*pd.explain().partition("\n")[0].split(","))


@pytest.mark.slow
@every_op
@pytest.mark.parametrize("count", [30, pytest.param(1000, marks=pytest.mark.sweep)])
def test_a_problem_comes_back_from_its_verbose_line(op, count):
    for case in [*examples_of(op), *(random_case(op, seed, [40, 400]) for seed in range(count))]:
        pd = case.describe(CPU)
        line = repro(logged(pd))
        assert line.note == "", case
        again = case_of(line.command.removeprefix("dnnl benchdnn "))
        # Tensors are compared themselves, since a tag may put a dim of 1 anywhere.
        first, second = (
            (each._problem.own_tensors, logged(each)._replace(descriptors=""))
            for each in (pd, again.describe(CPU))
        )
        assert first == second, case
        assert run(again)[:2] == ("EXECUTED", ""), case


@every_op
def test_its_examples_pass_on_the_cuda_engine(op, gpu):
    for case in examples_of(op):
        assert run(case)[:3] == ("PASSED", "", ()), case


@every_op
def test_its_examples_pass_on_the_reference_with_every_chunk_checked(op, monkeypatch):
    def spoil_ends(flat):
        flat[[0, -1]] = np.where(np.abs(flat[[0, -1]].astype(float)) < 5, 9, 0)

    monkeypatch.setattr(tensor, "CHUNK_ELEMENTS", 6)
    for case in examples_of(op):
        assert errors(case) == 0, case
        for output in case.describe(CPU)._problem.outputs:
            assert errors(case, after=changing(output, spoil_ends)) == 2, case
