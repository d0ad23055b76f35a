"""A case, with its checker's data in PyTorch tensors."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

import dnnl
from dnnl.cli.parser import Script
from dnnl.core.data_type import NUMPY_TYPES
from dnnl.runtime.primitive import primitive_of
from dnnl.runtime.primitive_desc import descriptor_of
from dnnl.testing.case import Case
from dnnl.testing.checker import bytes_moved, checkers
from dnnl.testing.values import Tables

Tensors = dict[int, torch.Tensor]

SUITES = Path(__file__).parent / "suites"
_SUM_ERROR = 2e-5  # of an f32 sum in a tree, against the size of its terms or its results


def parse(lines: Iterable[str]) -> list[Case]:
    return list(Script(word for line in lines for word in line.split()))


def suite(path: Path) -> list[Case]:
    return list(Script([f"--batch={path}"]))


def torch_type(desc: dnnl.MemoryDesc) -> torch.dtype:
    return getattr(torch, NUMPY_TYPES[desc.data_type].name)


def elements(desc: dnnl.MemoryDesc, buffer: torch.Tensor) -> torch.Tensor:
    """A view of a flat buffer in logical order, where a blocked dim becomes two."""
    shape, strides = list(desc.dims), list(desc.strides)
    if desc.inner_blks:
        (dim,), (block,) = desc.inner_idxs, desc.inner_blks
        shape[dim : dim + 1] = desc.padded_dims[dim] // block, block
        strides.insert(dim + 1, 1)
    return buffer.as_strided(shape, strides, buffer.storage_offset())


def _picks(tables: Tables, count: int, device: str) -> torch.Tensor:
    """As `Tables.picks`, but on the device: the host would take seconds for a large tensor."""
    common, rare = (torch.from_numpy(it.view(f"i{it.itemsize}")).to(device) for it in tables[:2])
    index = torch.randint(len(common), (count,), dtype=torch.int32, device=device)
    return torch.where(torch.rand(count, device=device) < tables.rate, rare[index], common[index])


class Workload:
    """`sets` of arguments to alternate between, each starting `shift` elements off alignment."""

    def __init__(self, case: Case, sets: int = 2, shift: int = 0) -> None:
        self.case, self.engine = case, case.engine()
        self.pd = case.primitive_desc(self.engine)
        self.problem = problem = self.pd._problem
        self.checker = checkers[type(problem)](problem)
        self.inputs = self.checker.all_data()
        self.bytes_moved = bytes_moved(problem)
        self.buffers = [self._filled(shift) for _ in range(sets)]

    def _filled(self, shift: int) -> Tensors:
        device, buffers = "cuda" if self.engine.kind == "gpu" else "cpu", {}
        for arg, desc in self.problem.arguments.items():
            dtype = torch_type(desc)
            count = desc.size // dtype.itemsize + shift
            if arg in self.inputs:
                tables = self.inputs[arg].tables(desc, np.random.default_rng(arg))
                buffers[arg] = _picks(tables, count, device).view(dtype)[shift:]
            else:
                buffers[arg] = torch.zeros(count, dtype=dtype, device=device)[shift:]
        if forward := self.checker.forward_pass():
            descs, stream = forward.problem.arguments, dnnl.Stream(self.engine)
            args = {
                arg: dnnl.Memory(descs[arg], self.engine, buffers[own])
                for arg, own in forward.args.items()
            }
            primitive_of(descriptor_of(forward.problem, self.engine)).execute(stream, args)
            stream.wait()
        return buffers

    def tensors(self, index: int, args: Iterable[int]) -> list[torch.Tensor]:
        return [elements(self.problem.arguments[arg], self.buffers[index][arg]) for arg in args]

    def by_arg(self, index: int) -> Tensors:
        return dict(zip(self.inputs, self.tensors(index, self.inputs), strict=True))

    def memories(self, index: int) -> dict[int, dnnl.Memory]:
        buffers = self.buffers[index].items()
        return {arg: dnnl.Memory(self.pd.arg_desc(arg), self.engine, each) for arg, each in buffers}

    def calls(self) -> list[Callable[[], None]]:
        """dnnl's bound call for each set, on PyTorch's current stream."""
        primitive = primitive_of(self.pd)
        stream = dnnl.Stream(self.engine, torch.cuda.current_stream())
        return [primitive.bind(stream, self.memories(i)) for i in range(len(self.buffers))]

    def agrees_with(self, results: Sequence[torch.Tensor]) -> bool:
        """Whether a peer's results for the first set are those that dnnl has left in it."""
        pairs = zip(results, self.tensors(0, self.problem.outputs), strict=True)
        return all(got.shape == want.shape and self._is_close(got, want) for got, want in pairs)

    def _is_close(self, got: torch.Tensor, want: torch.Tensor) -> bool:
        if not got.dtype.is_floating_point:
            return torch.equal(got, want)
        info, got, want = torch.finfo(got.dtype), got.double(), want.double()
        if not self.checker.cancels:
            return torch.allclose(got, want, info.eps + _SUM_ERROR, info.eps * info.tiny, True)
        # A peer may round after every step, and an error then has the size of the terms.
        tolerance = info.eps * (4 + math.sqrt(len(self.inputs))) + _SUM_ERROR
        is_same = (got == want) | (got.isnan() & want.isnan())
        error, size = (got - want).masked_fill_(is_same, 0), want.nan_to_num(0, 0, 0)
        norm = torch.linalg.vector_norm
        return all(norm(error, order) <= tolerance * norm(size, order) for order in (2, math.inf))
