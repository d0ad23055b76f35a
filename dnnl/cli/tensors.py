"""A problem's arguments on an engine, filled with test data."""

import numpy as np

import dnnl
from dnnl import Arg
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.mirror import Mirror
from dnnl.cli.checking.types import Array
from dnnl.cli.drivers.problem import Problem
from dnnl.cli.syntax import settings

_NEED_F64 = {"f64", "s64", "s32"}


class Tensors:
    """`memories` is what `execute` and `bind` take; `inputs` is the host's copy of what they read.

    The data depends on the problem alone. Outputs and a user's scratchpad start as poison.
    """

    def __init__(self, problem: Problem, pd: dnnl.PrimitiveDesc, engine: dnnl.Engine) -> None:
        data = problem.inputs(pd)
        wanted = (*data, *problem.outputs, Arg.SCRATCHPAD)
        descs = {arg: desc for arg in wanted if (desc := pd.arg_desc(arg))}
        self.memories: dict[int, dnnl.Memory] = {}
        self.buffers: dict[int, dnnl.Memory] = {}  # the same memory, as flat bytes
        arrays: dict[int, Array] = {}
        peaks: dict[int, float] = {}
        for arg, desc in descs.items():
            if arg in problem.in_place:
                source = problem.in_place[arg]
                self.buffers[arg] = self.buffers[source]
                if arg in data:  # a sum post-op reads it
                    arrays[arg], peaks[arg] = arrays[source], peaks[source]
            else:
                mirror = Mirror(desc)
                if arg in data:
                    random = np.random.default_rng([arg, *desc.dims])
                    array, peaks[arg] = mirror.fill(data[arg], random)
                    arrays[arg] = array.reshape(problem.dims_of(arg, desc))
                    # That takes the reference engine's time, and changes no timing.
                    if (derive := data[arg].derive) and problem[settings.MODE] != "P":
                        with dnnl.verbose("none"):
                            derive(arrays[arg], arrays)
                        mirror.store(array)
                else:
                    mirror.poison()
                self.buffers[arg] = mirror.upload(problem.engine_of(arg, engine))
            buffer = self.buffers[arg]
            self.memories[arg] = dnnl.Memory(desc, buffer.engine, buffer)
        operands = {desc.data_type for arg, desc in descs.items() if not arg & Arg.ATTR_ZERO_POINTS}
        self.inputs = Inputs(arrays, peaks, in_f32=_NEED_F64.isdisjoint(operands))
        self.bytes_moved = problem.bytes_moved(pd)

    def download(self, arg: int) -> Mirror:
        mirror = Mirror(self.memories[arg].desc)
        mirror.download(self.buffers[arg])
        return mirror
