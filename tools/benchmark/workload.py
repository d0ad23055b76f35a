"""A problem in benchdnn's syntax, with random data in PyTorch tensors."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

import dnnl
from dnnl import Arg
from dnnl.cli.drivers.problem import Problem
from dnnl.cli.parser import Script
from dnnl.core.data_type import NUMPY_TYPES
from tools.benchmark.realistic import realistic_inputs

Tensors = dict[int, torch.Tensor]

SUITES = Path(__file__).parent / "suites"


def parse(lines: Iterable[str]) -> list[Problem]:
    return list(Script(word for line in lines for word in line.split()))


def suite(path: Path) -> list[Problem]:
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


class Workload:
    """`sets` of arguments to alternate between, each starting `shift` elements off alignment."""

    def __init__(self, problem: Problem, sets: int = 2, shift: int = 0) -> None:
        self.problem, self.engine = problem, dnnl.Engine("gpu")
        # Under a sum post-op dst would be an input too; the benchmark uses none.
        self.pd = problem.primitive_desc(self.engine)
        self.inputs = list(problem.inputs(self.pd))
        self.descs = {arg: self.pd.arg_desc(arg) for arg in (*self.inputs, *problem.outputs)}
        self.buffers = [{arg: self._buffer(arg, shift) for arg in self.descs} for _ in range(sets)]
        for index in range(sets):
            views = self.by_arg(index)
            for arg, values in realistic_inputs(self.pd._problem, self.logical(index)):
                views[arg].copy_(values.reshape(views[arg].shape))
        self.bytes_moved = sum(
            math.prod(desc.dims) * torch_type(desc).itemsize for desc in self.descs.values()
        )

    def _buffer(self, arg: int, shift: int) -> torch.Tensor:
        dtype = torch_type(self.descs[arg])
        buffer = torch.empty(
            self.descs[arg].size // dtype.itemsize + shift, dtype=dtype, device="cuda"
        )
        if arg in self.problem.outputs:
            buffer.fill_(math.nan if dtype.is_floating_point else 99)
        elif dtype.is_floating_point:
            buffer.normal_()
        else:
            buffer.random_(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)
        return buffer[shift:]

    def tensors(self, index: int, args: Iterable[int]) -> list[torch.Tensor]:
        return [elements(self.descs[arg], self.buffers[index][arg]) for arg in args]

    def by_arg(self, index: int) -> Tensors:
        return dict(zip(self.inputs, self.tensors(index, self.inputs), strict=True))

    def logical(self, index: int) -> Callable[[int], torch.Tensor]:
        """Gives an input with the problem's dims. Blocked ones are copied, and have no padding."""
        views = self.by_arg(index)
        return lambda arg: views[arg].reshape(self.problem.dims_of(arg, self.descs[arg]))

    def memories(self, index: int) -> dict[Arg, dnnl.Memory]:
        buffers = self.buffers[index].items()
        return {arg: dnnl.Memory(self.descs[arg], self.engine, each) for arg, each in buffers}

    def calls(self) -> list[Callable[[], None]]:
        """dnnl's bound call for each set, on PyTorch's current stream."""
        primitive = self.problem.primitive(self.pd)
        stream = dnnl.Stream(self.engine, torch.cuda.current_stream())
        return [primitive.bind(stream, self.memories(i)) for i in range(len(self.buffers))]
