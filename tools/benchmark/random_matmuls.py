"""Matmuls of random shape, layout, alignment and type, checked and timed beside PyTorch's."""

import multiprocessing
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from dnnl import ops
from tools.benchmark.clocks import device_time
from tools.benchmark.measure import JOBS, Row, each_measured

_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
_COUNT = 1000
_SHARES = 3, 3, 2, 1  # of the types
_MULTIPLES = 1, 1, 8, 8, 64  # that a size is rounded up to
_BATCHES = 1, 1, 1, 1, 4, 32, 256
# A smaller problem would time little but its launch.
_LEAST_BYTES, _MOST_BYTES, _MOST_PRODUCTS = 2 << 20, 1 << 29, 1 << 36
_RING_BYTES, _MOST_SETS = 150 << 20, 8  # of inputs that are taken in turn, to overflow L2


class Storage(NamedTuple):
    is_transposed: bool
    gap: int  # elements after each contiguous line
    shift: int  # elements before the first

    def __str__(self) -> str:
        return "NT"[self.is_transposed] + f"+{self.gap}" * bool(self.gap) + ">" * self.shift

    def filled(self, batch: int, rows: int, columns: int, **kind: object) -> Tensor:
        """With NaN in the gaps."""
        lines, length = (columns, rows) if self.is_transposed else (rows, columns)
        memory = torch.full([self.shift + batch * lines * (length + self.gap)], torch.nan, **kind)
        matrix = memory[self.shift :].view(batch, lines, -1)[..., :length].normal_()
        return (matrix.mT if self.is_transposed else matrix).squeeze(0)


class Matmul(NamedTuple):
    data_type: str
    batch: int
    m: int
    n: int
    k: int
    a: Storage
    b: Storage

    def __str__(self) -> str:
        """T is transposed, +8 a gap of so many elements after each line, and > a shift by one."""
        return f"{self.data_type} {self.batch}x{self.m}x{self.n}x{self.k} {self.a} {self.b}"

    @property
    def bytes_moved(self) -> int:
        elements = (self.m + self.n) * self.k + self.m * self.n
        return self.batch * elements * _TYPES[self.data_type].itemsize

    def factors(self, device: str) -> tuple[Tensor, Tensor]:
        kind = {"dtype": _TYPES[self.data_type], "device": device}
        a = self.a.filled(self.batch, self.m, self.k, **kind)
        return a, self.b.filled(self.batch, self.k, self.n, **kind)


def draw(seed: int, count: int) -> list[Matmul]:
    rng, problems = random.Random(seed), []

    def size() -> int:
        length, multiple = round(2 ** rng.uniform(0, 14)), rng.choice(_MULTIPLES)
        return length + -length % multiple

    def storage() -> Storage:
        return Storage(rng.random() < 0.5, rng.choice([0] * 8 + [1, 8]), int(rng.random() < 0.05))

    while len(problems) < count:
        (data_type,), batch = rng.choices([*_TYPES], _SHARES), rng.choice(_BATCHES)
        each = Matmul(data_type, batch, size(), size(), size(), storage(), storage())
        is_brief = batch * each.m * each.n * each.k <= _MOST_PRODUCTS
        if is_brief and _LEAST_BYTES <= each.bytes_moved <= _MOST_BYTES:
            problems.append(each)
    return problems


def require_right(result: Tensor, a: Tensor, b: Tensor) -> None:
    """Each element may be off by its own rounding, and by that of a sum in any order."""
    eps, tiny = torch.finfo(a.dtype).eps, torch.finfo(a.dtype).tiny
    sum_eps, a, b = min(eps, torch.finfo(torch.float32).eps), a.double(), b.double()
    exact = a @ b
    allowed = eps * (exact.abs() + tiny) + 2 * a.shape[-1] ** 0.5 * sum_eps * (a.abs() @ b.abs())
    if wrong := int(((result - exact).abs() <= allowed).logical_not().sum()):
        raise ArithmeticError(f"{wrong} results differ from the product in f64")


def _row(problem: Matmul) -> Row:
    sets = min(1 + _RING_BYTES // problem.bytes_moved, _MOST_SETS)
    ring = [problem.factors("cuda") for _ in range(sets)]
    require_right(ops.matmul(*ring[0]), *ring[0])
    calls = {"dnnl": ops.matmul, "PyTorch": torch.matmul}
    times = {name: device_time([partial(it, *ab) for ab in ring]) for name, it in calls.items()}
    return {"problem": str(problem), "type": problem.data_type, **times}


def _compile(problem: Matmul) -> None:
    ops.matmul(*problem.factors("cuda"))


def matmul_times(seed: int) -> Iterator[Row]:
    problems = draw(seed, _COUNT)
    # CUDA does not survive a fork. What goes wrong in these shows again when it is timed.
    with ProcessPoolExecutor(JOBS, multiprocessing.get_context("spawn")) as pool:
        for each in problems:
            pool.submit(_compile, each)
    return each_measured(_row, problems)
