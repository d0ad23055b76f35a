"""How many kernels the first dims 1 to 1000 of a problem need. Planning is all host work."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import attrs

import dnnl
from dnnl.testing.case import Case


def batch_sizes(problems: Sequence[Case]) -> Iterator[dict[str, Any]]:
    batched = [each for each in problems if len(each.shapes[0]) > 1]
    # CUDA does not survive a fork.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for problem, kernels in zip(batched, pool.map(_kernels, batched), strict=True):
            yield {"problem": str(problem), "kernels": kernels}


def _kernels(problem: Case) -> int:
    engine, sources = dnnl.Engine("gpu"), set()
    for batch in range(1, 1001):
        shapes = tuple((batch if shape[0] > 1 else 1, *shape[1:]) for shape in problem.shapes)
        sources.update(attrs.evolve(problem, shapes=shapes).describe(engine)._plan.sources())
    return len(sources)
