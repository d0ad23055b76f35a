"""What the driver is handed where CuPy has no binding, read back as cuda.h lays it out."""

import ctypes
from unittest.mock import MagicMock

import pytest

from dnnl.engines.cuda.driver import libcuda

bindings = pytest.importorskip("cuda.bindings.driver")
IDS = bindings.CUlaunchAttributeID


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr(libcuda, "driver_library", library := MagicMock())
    return library.return_value


@pytest.mark.parametrize("starts_early", [False, True])
@pytest.mark.parametrize("cluster", [0, 2, 8])
def test_a_launch_has_the_attributes_that_it_was_asked_for(driver, starts_early, cluster):
    libcuda.extended_launcher(1, starts_early)(120, 384, 1000, 7, None, cluster)
    packed = ctypes.create_string_buffer(driver.cuLaunchKernelEx.call_args.args[0])
    config = bindings.CUlaunchConfig(ctypes.addressof(packed))
    assert (config.gridDimX, config.blockDimX, config.sharedMemBytes) == (120, 384, 1000)
    first = libcuda._LaunchConfig.from_buffer(packed).attributes
    given = [bindings.CUlaunchAttribute(first + 72 * i) for i in range(config.numAttrs)]
    values = {each.id: each.value for each in given}
    assert len(values) == starts_early + bool(cluster)
    if starts_early:
        early = values[IDS.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION]
        assert early.programmaticStreamSerializationAllowed == 1
    if cluster:
        dims = values[IDS.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION].clusterDim
        assert (dims.x, dims.y, dims.z) == (cluster, 1, 1)


@pytest.mark.parametrize(("statuses", "count"), [((0, 0), 120), ((801, 0), 0), ((0, 915), 0)])
def test_only_whole_groups_of_multiprocessors_take_large_clusters(driver, statuses, count):
    def split(result, groups, resource, rest, flags, least):
        groups._obj.value = 125 // least
        return statuses[1]

    driver.cuDeviceGetDevResource.return_value = statuses[0]
    driver.cuDevSmResourceSplitByCount.side_effect = split
    assert libcuda.clustered_multiprocessors(0) == count
