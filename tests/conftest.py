import gc
import os
from contextlib import contextmanager

import attrs
import pytest

import dnnl
from dnnl.runtime.engine import register

from .host_device import SMALL_GPU, DevicePlatform, HostDevice

# The tests are of our own kernels, whatever is installed. Those of a vendor library undo this.
os.environ["DNNL_VENDOR"] = "0"
# DNNL_TEST_DEVICE=host tests on the host device even where there is a GPU.
HAS_GPU = os.environ.get("DNNL_TEST_DEVICE") != "host" and dnnl.Engine.count("gpu") > 0
# The marks of cases that are quick on a GPU, and too many to compile for the host device each time.
GPU_OR_SWEEP = [] if HAS_GPU else [pytest.mark.sweep]


def pytest_addoption(parser):
    parser.addoption(
        "--exact-allocations",
        action="store_true",
        help="bypass CuPy's memory pool, whose rounding hides overruns from compute-sanitizer",
    )


def pytest_configure(config):
    if config.getoption("exact_allocations"):
        import cupy

        def allocate(size):
            # memcheck counts 16 bytes for a cp.async that reads fewer. The host device is exact.
            return cupy.cuda.MemoryPointer(cupy.cuda.Memory(-(-size // 16) * 16), 0)

        cupy.cuda.set_allocator(allocate)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Without a GPU, slow tests run only if `-m` chooses the tests, or `-k` does."""
    if not HAS_GPU and "not sweep" in config.option.markexpr and not config.option.keyword:
        config.hook.pytest_deselected(items=[it for it in items if it.get_closest_marker("slow")])
        items[:] = [it for it in items if not it.get_closest_marker("slow")]


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every test and imported module again


def pytest_report_header():
    return f"CUDA engine: {'the GPU' if HAS_GPU else 'the host device, as there is no GPU'}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a real GPU")
    if item.get_closest_marker("clusters") and new_device().properties.max_cluster == 1:
        pytest.skip("needs a GPU with thread block clusters")


@contextmanager
def serving(*devices):
    """Makes these devices the "gpu" engines during a block."""
    previous = register("gpu", DevicePlatform(*devices))
    try:
        yield dnnl.Engine("gpu")
    finally:
        register("gpu", previous)


def new_device(**changes):
    """The GPU, or else the host device, described to the planners as a small one."""
    if not HAS_GPU:
        return HostDevice(attrs.evolve(SMALL_GPU, **changes))
    from dnnl.engines.cuda.driver.cupy_device import CupyDevice

    device = CupyDevice(0)
    own = {
        "architecture": device.properties.architecture,
        "max_cluster": device.properties.max_cluster,
    }
    device.properties = attrs.evolve(SMALL_GPU, **own | changes)
    return device


@pytest.fixture
def cpu():
    return dnnl.Engine("cpu")


@pytest.fixture
def small_gpu():
    """A CUDA engine on which small inputs reach the paths that large ones take."""
    with serving(new_device()) as engine:
        yield engine


@pytest.fixture
def gpu(request):
    """The CUDA engine: on the GPU if there is one, else on the host device."""
    return dnnl.Engine("gpu") if HAS_GPU else request.getfixturevalue("small_gpu")


@pytest.fixture(params=["cpu", "gpu"])
def engine(request):
    return request.getfixturevalue(request.param)
