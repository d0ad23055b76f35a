"""Mode C's verdict on a problem that has run."""

from typing import NamedTuple

import numpy as np

import dnnl
from dnnl.cli.drivers.problem import Problem
from dnnl.cli.tensors import Tensors

_SHOWN = 10


class Comparison(NamedTuple):
    errors: int
    total: int
    details: list[str]  # the first few errors


def compare(problem: Problem, tensors: Tensors) -> Comparison:
    errors, details, outputs = 0, [], {}
    for arg in problem.outputs:
        mirror = tensors.download(arg)
        outputs[arg] = mirror.elements()
        if spoiled := mirror.spoiled_holes(outputs[arg]):
            errors += spoiled
            is_padded = tensors.memories[arg].desc.inner_blks
            fault = "of padding are not zero" if is_padded else "in gaps were written"
            details.append(f"[{dnnl.Arg(arg).name}] {spoiled} places {fault}")
    # The reference's own calls are no part of what a verbose log is asked about.
    with dnnl.verbose("none"), np.errstate(all="ignore"):
        for expected in problem.expected(tensors.inputs):
            desc = tensors.memories[expected.arg].desc
            got = outputs[expected.arg].reshape(problem.dims_of(expected.arg, desc))[expected.box]
            wrong = expected.wrong(got, desc.data_type)
            if not wrong.any():
                continue
            errors += int(np.count_nonzero(wrong))
            for index in map(tuple, np.argwhere(wrong)[: _SHOWN - len(details)]):
                pairs = zip(expected.box, index, strict=True)
                place = ":".join(str(side.start + offset) for side, offset in pairs)
                details.append(
                    f"[{dnnl.Arg(expected.arg).name}][{place}]"
                    f" expected: {expected.describe(index)} got: {got[index].item()}"
                )
    return Comparison(errors, sum(output.size for output in outputs.values()), details)
