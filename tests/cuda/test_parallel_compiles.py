"""Which threads compile which kernels. The device here only takes note."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dnnl
from dnnl.engines.cuda.diagnostics import kernel_sources
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.runtime.primitive import primitive_of

from ..conftest import serving
from .compare import case_of

SEVERAL_KERNELS = [
    "--softmax --impl=rows_in_passes 8x100",
    "--concat --impl=by_reorders --sdt=f16:s8 8x3:8x5",  # a child for each input
]


class Device(OfflineDevice):
    def __init__(self, while_compiling):
        super().__init__(TYPICAL_GPUS[90])
        self.sources, self._while_compiling = [], while_compiling

    def compile(self, source, entry_point):
        self.sources.append(source)
        self._while_compiling()
        return lambda *launch: None


@pytest.mark.parametrize("line", SEVERAL_KERNELS)
def test_a_primitives_kernels_compile_at_the_same_time(line):
    with serving(device := Device(lambda: all_have_started.wait())) as engine:
        pd = case_of(line).primitive_desc(engine)
        all_have_started = threading.Barrier(len(kernel_sources(pd)), timeout=20)
        primitive_of(pd)
        assert all_have_started.parties > 1
        assert sorted(device.sources) == sorted(kernel_sources(pd))


@pytest.mark.parametrize("line", ["--eltwise 64", *SEVERAL_KERNELS])
def test_threads_that_need_one_kernel_compile_it_once(line):
    with serving(device := Device(lambda: time.sleep(0.05))) as engine:
        pd = case_of(line).primitive_desc(engine)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(primitive_of, [pd] * 4))
        assert sorted(device.sources) == sorted(kernel_sources(pd))


@pytest.mark.parametrize("line", SEVERAL_KERNELS)
def test_a_failure_reaches_the_caller_and_is_not_remembered(line):
    def fail_at_first():
        if is_broken:
            raise dnnl.DeviceError("NVRTC cannot compile")

    with serving(Device(fail_at_first)) as engine:
        pd, is_broken = case_of(line).primitive_desc(engine), True
        with pytest.raises(dnnl.DeviceError, match="NVRTC cannot compile"):
            primitive_of(pd)
        is_broken = False
        primitive_of(pd)
