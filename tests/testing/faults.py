"""Runs a case on the reference engine as mode C does, with a fault put in."""

import dnnl
from dnnl.runtime.primitive import primitive_of
from dnnl.testing.comparer import Comparer

from ..cuda.compare import case_of

CPU = dnnl.Engine("cpu")


def described(line):
    return case_of(line).primitive_desc(CPU)


def prepared(line, shift=0):
    """Its comparer, and its arguments."""
    pd = described(line)
    comparer = Comparer.of(case_of(line), pd._problem, shift)
    return comparer, comparer.upload(pd)


def execute(line, args):
    primitive_of(described(line)).execute(dnnl.Stream(CPU), args)


def errors(line, before=None, after=None, run_instead=None):
    """`before` changes inputs for the run alone, and `after` changes its outputs."""
    comparer, args = prepared(line)
    inputs = {arg: args[arg].numpy() for arg in comparer.checker.inputs} if before else {}
    if before:
        before(args)
    execute(run_instead or line, args)
    for arg in inputs.keys() - {*comparer.problem.outputs}:
        args[arg].copy_from(inputs[arg])
    if after:
        after(args)
    return comparer.compare().errors


def editing(arg, edit):
    def fault(memories):
        array = memories[arg].numpy()
        edit(array)
        memories[arg].copy_from(array)

    return fault


def changing(arg, change):
    return editing(arg, lambda array: change(array.reshape(-1)))
