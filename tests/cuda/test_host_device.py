"""The host device catches the faults that it is there for."""

import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import dnnl

from ..host_device import HostDevice, build

MAPS = Path("/proc/self/maps")
KERNEL = """
extern unsigned char shared_memory[];
struct Parameters { int* data; };
extern "C" __global__ void kernel(const Parameters p) {
    int* const data = p.data;
    int* const shared = (int*)shared_memory;
    const unsigned t = threadIdx.x;
    BODY
}
"""


def run(body, blocks=1, backwards=False, first=0):
    """The 257 integers that the kernel was given, afterwards."""
    device, result = HostDevice(), np.empty(257, np.int32)
    device.backwards = not backwards
    data = device.allocate(result.nbytes, 0, zeroed=True)
    device.transfer(data.address, (word := np.int32([first])).ctypes.data, word.nbytes, 0)
    kernel = device.compile(KERNEL.replace("BODY", body), "kernel")
    kernel(blocks, 256, 1024, struct.pack("Q", data.address), 0)
    device.transfer(result.ctypes.data, data.address, result.nbytes, 0)
    return result


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("data[t] = *(volatile int*)(data - 1);", "outside an allocation"),
        ("data[t + 1024] = 1;", "outside an allocation"),
        ("*(uint2*)(data + 3) = *(uint2*)data;", "misaligned"),
        ("if (t < 128) __syncthreads();", "some warps miss"),
        ("if (t % 2) data[t] = __shfl_xor_sync(~0u, t, 1);", "some lanes miss"),
        ("unsigned word; host_ldmatrix(&word, shared + 2, 1, false);", "misaligned"),
        ("unsigned word; host_ldmatrix(&word, data, 1, false);", "outside an allocation"),
    ],
)
def test_a_fault_is_an_error_and_python_survives(body, complaint):
    with pytest.raises(dnnl.DeviceError, match=complaint):
        run(body)


@pytest.mark.skipif(not build.checks_every_byte(), reason="needs GCC's sanitizer")
@pytest.mark.parametrize("body", ["data[t] = data[t + 2];", "shared[t + 1] = 1;"])
def test_one_element_too_far_is_an_error(body):
    with pytest.raises(dnnl.DeviceError, match="outside an allocation"):
        run(body)


@pytest.mark.parametrize("reader", ["t < 224 ? t + 32 : t", "t >= 32 ? t - 32 : t"])
def test_a_missing_barrier_shows_in_one_of_the_thread_orders(reader):
    def wrong(barrier):
        body = f"shared[t] = 7; {barrier} data[t] = shared[{reader}];"
        return [(run(body, backwards=each)[:256] != 7).any() for each in (False, True)]

    assert wrong("__syncthreads();") == [False, False]
    assert sorted(wrong("")) == [False, True]


def test_blocks_run_in_a_shuffled_order():
    order = run("if (t == 0) data[atomicAdd(data + 256, 1)] = blockIdx.x;", blocks=256)[:256]
    assert sorted(order) == list(range(256)) != list(order)


@pytest.mark.parametrize(("pending", "landed"), [(0, [7, 7, -1]), (1, [7, -1, -1]), (2, [-1] * 3)])
def test_a_copy_lands_only_at_the_wait_that_covers_it(pending, landed):
    body = f"""if (t) return;
    data[3] = 7;
    for (int i = 0; i < 3; ++i) {{
        host_cp_async(shared + i, data + 3, 4, 4);
        if (i < 2) host_cp_async_commit();
    }}
    host_cp_async_wait_group({pending});
    for (int i = 0; i < 3; ++i) data[i] = shared[i];"""
    assert list(run(body)[:3]) == landed


# The faults share a kernel, since each kernel takes time to compile.
MBARRIER = """
    const int fault = data[0];
    if (t == 0 && fault != 1) host_mbarrier_init(shared, 1 + (fault == 2));
    __syncthreads();
    if (t == 0) {
        const int value = 7;
        host_mbarrier_arrive(shared, HOST_OWN_RANK, fault == 3 ? 8 : 4);
        if (fault == 4) host_mbarrier_arrive(shared, HOST_OWN_RANK, 0);
        host_store_async(shared, fault == 5, shared + 2, &value, 4);
        data[1] = shared[2];
    }
    if (fault != 6) host_mbarrier_wait(shared, 0);
    data[2] = shared[2];
"""


def test_a_message_lands_only_when_its_mbarrier_is_waited_for():
    assert list(run(MBARRIER)[1:3]) == [-1, 7]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (1, "not initialised"),
        (2, "deadlock: an mbarrier"),
        (3, "deadlock: an mbarrier"),
        (4, "more arrivals"),
        (5, "outside the cluster"),
        (6, "ends with copies on their way"),
    ],
)
def test_a_misused_mbarrier_is_an_error(fault, complaint):
    with pytest.raises(dnnl.DeviceError, match=complaint):
        run(MBARRIER, first=fault)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's list of memory maps")
def test_a_kernel_that_left_the_cache_is_unloaded_and_can_run_again():
    body = "data[t] = 7;"
    library = build.kernel(KERNEL.replace("BODY", body), "kernel")
    for _ in range(2):
        assert run(body)[0] == 7
        assert library in MAPS.read_text()
        build.loaded.cache_clear()
        assert library not in MAPS.read_text()
