"""A device that runs the CUDA engine's kernels, unchanged, on the host.

It catches stray and misaligned accesses, missing barriers and waits, deadlocks, and dependence on
the order of threads or blocks. Inline PTX, memory ordering, the GPU's maths library and speed are
beyond it.
"""

import ctypes
import math
import re
import threading
import weakref
from functools import partial

import numpy as np

import dnnl
from dnnl.engines.cuda.driver.device import CudaDevice
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.driver.tensor_map import tensor_map_bytes
from dnnl.engines.cuda.schedules.gemm.tuning import SimtTuning, WgmmaTuning
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.pointwise.tuning import PointwiseTuning
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.window.tuning import WindowTuning
from dnnl.runtime.device import Allocation, Platform
from dnnl.runtime.verbose import compilation

from . import build

MEMORY_SIZE = 4 << 30
PARAMETER_ALIGNMENT = 64
# Small, so that small inputs reach the split, multi-level, overhanging and 64-bit paths.
SMALL_GPU = DeviceProperties(
    "host",
    architecture=90,
    multiprocessors=3,
    l2_bytes=1 << 19,
    index_limit=40_000,
    tunings=(
        ReduceTuning(max_fan_in=4, min_steps_per_split=2, min_gain=math.inf),
        PointwiseTuning(max_cached_bytes=1 << 14),
        WindowTuning(min_items_per_sm=64, prefetch_bytes=1 << 10),
        SimtTuning(min_realigned_reuse=64, min_realigned_products=1 << 16),
        WgmmaTuning(min_lines=2**31),  # tests/cuda/test_wgmma.py has a device of its own
    ),
)

_lock = threading.RLock()  # the runtime's state is global
_kernels = {}


class _Block:
    def __init__(self, size):
        with _lock:
            self.address = build.runtime().host_allocate(size) if size <= MEMORY_SIZE else None
        if not self.address:
            raise dnnl.OutOfMemoryError(f"gpu:0 cannot allocate {size} bytes")
        weakref.finalize(self, build.runtime().host_free, self.address, size).atexit = False


class HostDevice(CudaDevice):
    """Work is done when a launch returns, so streams mean nothing.

    Each launch runs its threads in the opposite order to the last, and its blocks shuffled.
    """

    def __init__(self, properties=SMALL_GPU):
        super().__init__(properties)
        self.backwards = False
        self._random = np.random.default_rng(0)

    def compile(self, source, entry_point):
        with _lock:
            if source not in _kernels:
                with compilation():
                    _kernels[source] = build.kernel(source, entry_point)
        cluster = re.search(r"__cluster_dims__\((\d+)\)|$", source)[1] or 1
        return partial(self._launch, _kernels[source], entry_point, int(cluster))

    def encode_tensor_map(self, layout, address):
        return tensor_map_bytes(build.runtime(), layout, address)

    def _launch(
        self, library, name, own, blocks, threads, shared_bytes, parameter, stream, cluster=0
    ):
        cluster = cluster or own
        if (
            not 0 < blocks <= self.properties.max_blocks
            or blocks % cluster
            or shared_bytes > self.properties.max_shared_bytes
        ):
            raise dnnl.DeviceError(f"{name}: {blocks} blocks with {shared_bytes} bytes shared")
        parameters = ctypes.create_string_buffer(len(parameter) + PARAMETER_ALIGNMENT)
        start = round_up(ctypes.addressof(parameters), PARAMETER_ALIGNMENT)
        ctypes.memmove(start, parameter, len(parameter))
        with _lock:
            order = self._random.permutation(blocks // cluster).astype(np.uint32)
            self.backwards = not self.backwards
            failure = build.runtime().host_launch(
                build.loaded(library),
                start,
                order.ctypes.data,
                order.size,
                cluster,
                threads,
                shared_bytes,
                self.backwards,
            )
        if failure:
            raise dnnl.DeviceError(f"{name}: {failure.decode()}")

    def transfer(self, dst, src, size, stream):
        ctypes.memmove(dst, src, size)

    def allocate(self, size, stream, *, zeroed=False):
        block = _Block(size)
        ctypes.memset(block.address, 0 if zeroed else 0xFF, size)
        return Allocation(block.address, block)

    def export(self, view):
        return view.logical_array()


class FaultyDevice(HostDevice):
    """Compiles its kernels with a fault in place of one line, if their names hold `only`."""

    def __init__(self, line, fault, properties=SMALL_GPU, only=""):
        super().__init__(properties)
        self._line, self._fault, self._only = line, fault, only

    def compile(self, source, entry_point):
        if self._only in entry_point and self._line not in source:
            raise LookupError(self._line)
        return super().compile(source.replace(self._line, self._fault), entry_point)


class DevicePlatform(Platform):
    """Serves `dnnl.Engine("gpu", i)` with the i-th of some devices."""

    def __init__(self, *devices):
        self._devices = devices

    def count(self):
        return len(self._devices)

    def open(self, index):
        return self._devices[index]
