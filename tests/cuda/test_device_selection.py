"""An engine works on its own GPU whichever is current, checked against a mock of CuPy."""

import ctypes
import sys
from contextlib import contextmanager
from unittest.mock import MagicMock

import pytest

import dnnl
from dnnl.engines.cuda.driver import cupy_device, platform

OWN, OTHER, STREAM = 1, 0, 0x7000


class TwoGpus:
    """Records which device is current at each call that depends on it."""

    def __init__(self):
        self.current, self.seen = OTHER, []

    @contextmanager
    def device(self, index):
        previous, self.current = self.current, index
        yield
        self.current = previous

    def recording(self, name):
        def call(*args, **kwargs):
            self.seen.append((name, self.current))
            return MagicMock()

        return MagicMock(side_effect=call)


@pytest.fixture
def gpus(monkeypatch):
    gpus, cupy, runtime = TwoGpus(), MagicMock(), MagicMock()
    cupy.cuda.Device, runtime.getDevice = gpus.device, lambda: gpus.current
    runtime.getDeviceProperties.return_value = {
        "name": b"mock",
        "major": 9,
        "minor": 0,
        "multiProcessorCount": 2,
        "l2CacheSize": 1 << 20,
    }
    runtime.driverGetVersion.return_value = 12010
    module, cupy.cuda.alloc = cupy.cuda.Module.return_value, gpus.recording("alloc")
    module.load, driver = gpus.recording("load"), MagicMock(launchKernel=gpus.recording("launch"))
    for name in ("memsetAsync", "memcpyAsync", "deviceSynchronize", "streamWaitEvent"):
        setattr(runtime, name, gpus.recording(name))
    mocks = {"cupy": cupy, "runtime": runtime, "driver": driver, "cubin_for": lambda *_: b""}
    for name in (*mocks, "get_current_stream", "driver_library", "extended_launcher"):
        monkeypatch.setattr(cupy_device, name, mocks.get(name, MagicMock()))
    return gpus


@pytest.mark.parametrize("current", [OWN, OTHER])
def test_every_call_runs_on_the_engines_device_and_restores_the_current_one(gpus, current):
    gpus.current = current
    device = cupy_device.CupyDevice(OWN)
    device.compile("source", "kernel")(1, 32, 0, bytes(8), STREAM)
    device.allocate(64, STREAM, zeroed=True)
    device.transfer(0, 0, 0, STREAM)
    device.order(STREAM, STREAM + 1)
    device.synchronize(None)
    calls = "load launch alloc memsetAsync memcpyAsync streamWaitEvent deviceSynchronize"
    assert gpus.seen == [(name, OWN) for name in calls.split()]
    assert gpus.current == current
    device.current_stream()
    cupy_device.get_current_stream.assert_called_with(OWN)


def test_a_launch_that_fails_is_an_error_and_is_not_repeated(gpus, monkeypatch):
    failure = type("Failure", (Exception,), {"status": 1})
    monkeypatch.setattr(cupy_device, "_CUDA_ERRORS", (failure,))
    gpus.current, cupy_device.driver.launchKernel.side_effect = OWN, [None, failure]
    launch = cupy_device.CupyDevice(OWN).compile("source", "kernel")
    launch(1, 32, 0, bytes(64), STREAM)
    with pytest.raises(dnnl.DeviceError, match="gpu:1: "):
        launch(1, 32, 0, bytes(64), STREAM)
    assert cupy_device.driver.launchKernel.call_count == 2


def test_the_driver_is_given_a_pointer_to_a_pointer_to_the_parameter(gpus):
    parameter, seen = bytes(range(64)), []

    def launch_kernel(function, *numbers):
        *geometry, parameters, extra = numbers
        first = ctypes.c_void_p.from_address(parameters).value
        seen.append((*geometry, ctypes.string_at(first, 64), extra))

    cupy_device.driver.launchKernel = launch_kernel
    cupy_device.CupyDevice(OWN).compile("source", "kernel")(5, 32, 16, parameter, STREAM)
    assert seen == [(5, 1, 1, 32, 1, 1, 16, STREAM, parameter, 0)]


def test_a_kernel_is_allowed_more_shared_memory_once_and_only_when_needed(gpus):
    allow = cupy_device.driver.funcSetAttribute = gpus.recording("allow")
    launch = cupy_device.CupyDevice(OWN).compile("source", "kernel")
    for kilobytes in (48, 49, 200):
        launch(1, 32, kilobytes << 10, bytes(8), STREAM)
    assert gpus.seen == [(name, OWN) for name in ("load", "launch", "allow", "launch", "launch")]
    assert allow.call_args.args[1:] == (8, 232448)


@pytest.mark.parametrize(("reported", "used"), [(16, 8), (7, 4), (0, 1)])
def test_the_cluster_size_is_asked_once_and_only_when_needed(gpus, monkeypatch, reported, used):
    monkeypatch.setattr(cupy_device, "max_cluster_size", query := MagicMock(return_value=reported))
    gpu = cupy_device.CupyDevice(OWN).properties
    assert (query.call_count, gpu.max_cluster, gpu.max_cluster, query.call_count) == (
        0,
        used,
        used,
        1,
    )


@pytest.mark.parametrize(("version", "limit"), [(12000, 4096), (12010, 32764)])
def test_the_size_of_parameters_follows_the_driver(gpus, version, limit):
    cupy_device.runtime.driverGetVersion.return_value = version
    assert cupy_device.CupyDevice(OWN).properties.max_parameter_bytes == limit


@pytest.mark.parametrize(
    ("architecture", "known", "remedy"),
    [(61, (50, 61, 90), "needs sm_70"), (70, (75, 90), "with `cuda12`"), (120, (75, 90), "newer")],
)
def test_a_gpu_that_nothing_compiles_for_is_refused(monkeypatch, architecture, known, remedy):
    monkeypatch.setitem(sys.modules, "cupy", cupy := MagicMock(__version__="14.0.0"))
    cupy.cuda.Device().compute_capability = str(architecture)
    cupy.cuda.nvrtc.getSupportedArchs.return_value = known
    cupy.cuda.nvrtc.getVersion.return_value = 13, 0
    cupy.cuda.runtime.driverGetVersion.return_value = 13000
    for ask in (platform.CudaPlatform().count, lambda: platform.CudaPlatform().open(1)):
        with pytest.raises(dnnl.DeviceError, match=remedy):
            ask()
