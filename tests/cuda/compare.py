"""Runs a case on every CUDA implementation that accepts it, and compares with the reference."""

import itertools

import pytest

import dnnl
from dnnl.cli.parser import Script
from dnnl.core.layout import dims_text
from dnnl.runtime.engine import device_of
from dnnl.runtime.primitive import primitive_of
from dnnl.testing.checker import DyadicChecker
from dnnl.testing.comparer import Comparer


def case_of(line):
    """From benchdnn's arguments."""
    (case,) = Script(str(line).split())
    return case


def cases(*lines):
    """Parameters that try each shape and value of a line. The sweep has their product."""
    for groups in (Script(line.split()).groups for line in lines):
        lists = groups[0].lists
        turns = range(max(map(len, [groups, *lists.values()])))
        picks = [{name: it[turn % len(it)] for name, it in lists.items()} for turn in turns]
        for index, case in ((i, case) for i, group in enumerate(groups) for case in group.cases(0)):
            is_picked = any(it.items() <= case.texts.items() for it in picks[index :: len(groups)])
            yield pytest.param(case, id=str(case), marks=[pytest.mark.sweep] * (not is_picked))


def broadcasts(*dims):
    """`dims` with each shape that broadcasts to it."""
    shapes = itertools.product(*((1, extent) for extent in dims))
    return " ".join(f"{dims_text(dims)}:{dims_text(shape)}" for shape in shapes)


def check(gpu, line, data=None, shifts=0, in_place=None, **changes):
    """Returns the descriptors that were run: those that `--impl` and `--skip-impl` let through.

    The data is dyadic, so most results must be exact. `shifts` may be one number for all arguments.
    """
    case = case_of(line)
    chosen = case.describe(gpu, **changes)
    problem = chosen._problem
    shifts = shifts if isinstance(shifts, dict) else dict.fromkeys(problem.tensors, shifts)
    in_place = in_place or case.in_place(problem)
    comparer = Comparer(DyadicChecker(problem), data or {}, in_place, shifts)
    accepted = [pd for pd in chosen.implementations() if case.passes_filters(pd.impl_info_str())]
    assert accepted, chosen.explain()
    for pd in accepted:
        for backwards in (False, True):  # a second run also finds counters that were not reset
            args = comparer.upload(pd)
            device_of(gpu).backwards = backwards
            primitive_of(pd).execute(dnnl.Stream(gpu), args)
            found = comparer.compare()
            assert not found.errors, "\n".join([str(case), *found.details, pd.explain()])
    return accepted
