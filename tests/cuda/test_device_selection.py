"""An engine works on its own GPU whichever is current, checked against a mock of CuPy."""

from contextlib import contextmanager
from unittest.mock import MagicMock

import pytest

from dnnl.engines.cuda.driver import cupy_device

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
            return MagicMock(get_function=lambda _: MagicMock(kernel=self.recording("launch")))

        return call


@pytest.fixture
def gpus(monkeypatch):
    gpus, cupy, runtime = TwoGpus(), MagicMock(), MagicMock()
    cupy.cuda.Device, runtime.getDevice = gpus.device, lambda: gpus.current
    runtime.getDeviceProperties.return_value = {
        "name": b"mock",
        "major": 9,
        "minor": 0,
        "multiProcessorCount": 2,
    }
    cupy.RawModule, cupy.cuda.alloc = gpus.recording("load"), gpus.recording("alloc")
    for name in ("memsetAsync", "memcpyAsync", "deviceSynchronize", "streamWaitEvent"):
        setattr(runtime, name, gpus.recording(name))
    mocks = {"cupy": cupy, "runtime": runtime, "cubin_for": lambda *_: b""}
    for name in ("cupy", "runtime", "cubin_for", "get_current_stream", "driver_library"):
        monkeypatch.setattr(cupy_device, name, mocks.get(name, MagicMock()))
    return gpus


@pytest.mark.parametrize("current", [OWN, OTHER])
def test_every_call_runs_on_the_engines_device_and_restores_the_current_one(gpus, current):
    gpus.current = current
    device = cupy_device.CupyDevice(OWN)
    device.compile("source", "kernel")(1, 32, 0, bytearray(8))(STREAM)
    device.allocate(64, STREAM, zeroed=True)
    device.transfer(0, 0, 0, STREAM)
    device.order(STREAM, STREAM + 1)
    device.synchronize(None)
    calls = "load launch alloc memsetAsync memcpyAsync streamWaitEvent deviceSynchronize"
    assert gpus.seen == [(name, OWN) for name in calls.split()]
    assert gpus.current == current
    device.current_stream()
    cupy_device.get_current_stream.assert_called_with(OWN)
