"""The wrappers of TMA and mbarriers, and the tensor maps that the driver encodes. No wgmma runs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dnnl
from dnnl.engines.cuda.codegen.params import (
    Im2col,
    ParamBuffer,
    Pointer,
    Struct,
    TensorLayout,
    TensorMap,
)
from dnnl.engines.cuda.driver import compiler

from ..conftest import new_device
from .raw import launch, source_of

KERNEL = """
struct Parameters { u8* tiles; TensorMap map; s32 corner[3]; u32 stores, bytes; };
constexpr u32 BYTES = 16 * SWIZZLE_ROW;

extern "C" __global__ void ATTRIBUTE kernel(const __grid_constant__ Parameters p) {
    u8 *const tile = first_tile(), *const own = p.tiles + blockIdx.x * BYTES;
    Mbarrier& full = *reinterpret_cast<Mbarrier*>(tile + BYTES);
    if (threadIdx.x == 0) full.init();
    if (p.stores) for (u32 b = threadIdx.x; b < BYTES; b += 64) tile[b] = own[b];
    fence_proxy_async();
    named_barrier(1, 64);
    if (CLUSTER > 1) Mbarrier::cluster_arrive(), Mbarrier::cluster_wait();
    if (threadIdx.x < WARP && elect_one()) {
        p.map.prefetch();
        if (p.stores) {
            p.map.store(tile, p.corner);
            TensorMap::wait_for_stores();
        } else {
            full.arrive_and_expect_tx(p.bytes);
            if (blockIdx.x == 0) p.map.load(tile, p.corner, full, CLUSTER > 1 ? 3 : 0);
        }
    }
    if (p.stores) return;
    full.wait_or_trap(0);
    for (u32 b = threadIdx.x; b < BYTES; b += 64) own[b] = tile[b];
    if (CLUSTER > 1) Mbarrier::cluster_arrive(), Mbarrier::cluster_wait();
}
"""
ROW, BYTE = np.indices((16, 128))
SWIZZLE = ROW, BYTE ^ ROW % 8 * 16
DIMS = 2, 21, 166  # the last in bytes


def source(cluster):
    code = KERNEL.replace("ATTRIBUTE", f"__cluster_dims__({cluster})" * (cluster > 1))
    return source_of("include/arch/wgmma.cuh", code.replace("CLUSTER", str(cluster)))


@pytest.fixture(scope="module")
def device():
    if (device := new_device()).properties.architecture != 90:
        pytest.skip("needs sm_90a")
    return device


def copied(device, size, corner, stores=False, cluster=1, pitch=176, start=16, width=128):
    """What the tiles and the tensor's whole buffer hold afterwards, and what they should."""
    random = np.random.default_rng(0)
    tiles, memory = (random.integers(1, 255, it, "u1") for it in [(cluster, 16, 128), (2, 24, 176)])
    dims = DIMS[2] // size, DIMS[1], DIMS[0]
    layout = TensorLayout(size, dims, (pitch, 24 * 176), (width // size, 16, 1), swizzle=128)
    x, y, z = corner
    members = (
        Pointer(0),
        TensorMap(Pointer(1, start), layout),
        x // size,
        y,
        z,
        int(stores),
        16 * width,
    )
    pack = ParamBuffer(Struct("", (), *members), 32).packer([(0, 0), (1, 0)], device.tensor_map)
    got = launch(device, source(cluster), [tiles, memory], cluster, 64, 4096, pack)
    is_inside = (y + ROW < DIMS[1]) & (x + BYTE < DIMS[2]) & (width > BYTE)
    places = (start + (z * 24 + y + ROW) * 176 + x + BYTE)[is_inside]
    if stores:
        memory.flat[places] = tiles[0][SWIZZLE][is_inside]
    else:
        box = np.zeros((16, 128), "u1")
        box[is_inside] = memory.flat[places]
        tiles[:] = box[SWIZZLE]
    return got, (tiles, memory)


@pytest.mark.parametrize("corner", [(0, 0, 0), (32, 3, 1), (128, 16, 1), (0, 32, 0)], ids=str)
@pytest.mark.parametrize("size", [1, 2])
def test_a_load_swizzles_its_box_and_has_zeros_outside_the_tensor(device, size, corner):
    np.testing.assert_equal(*copied(device, size, corner))


@pytest.mark.parametrize("width", [16, 48, 112])
def test_a_narrow_box_keeps_the_rows_of_its_swizzle(device, width):
    (got, _), (wanted, _) = copied(device, 2, (32, 3, 1), width=width)
    np.testing.assert_equal(*(each[0][SWIZZLE][:, :width] for each in (got, wanted)))


@pytest.mark.clusters
def test_a_multicast_reaches_both_blocks(device):
    np.testing.assert_equal(*copied(device, 2, (128, 16, 1), cluster=2))


@pytest.mark.parametrize("corner", [(32, 3, 1), (0, 16, 0)], ids=str)
def test_a_store_writes_what_lies_in_the_tensor(device, corner):
    np.testing.assert_equal(*copied(device, 2, corner, stores=True))


PIXELS = """
struct Parameters { u8* tile; TensorMap map; s32 corner[4]; u32 tap[2], bytes; };

extern "C" __global__ void kernel(const __grid_constant__ Parameters p) {
    Mbarrier& full = *reinterpret_cast<Mbarrier*>(first_tile() + p.bytes);
    if (threadIdx.x == 0) {
        full.init();
        fence_proxy_async();
        full.arrive_and_expect_tx(p.bytes);
        const u16 tap[3] = {u16(p.tap[0]), u16(p.tap[1])};
        p.map.load(first_tile(), p.corner, tap, full);
    }
    __syncthreads();
    full.wait_or_trap(0);
    for (u32 b = threadIdx.x; b < p.bytes; b += WARP) p.tile[b] = first_tile()[b];
}
"""


@pytest.mark.parametrize("row", [32, 64, 128])
def test_im2col_walks_the_bounding_box_from_image_to_image(device, row):
    images = np.random.default_rng(0).integers(1, 255, (3, 5, 6, 112), "u1")
    walk = Im2col(lower=(-1, -2), upper=(0, -1))
    layout = TensorLayout(1, images.shape[::-1], images.strides[-2::-1], (row, 24), walk, (2, 3))
    corner, tap = (16, 1, -2 % 2**32, 1), (2, 1)
    members = Pointer(0), TensorMap(Pointer(1), layout), *corner, *tap, 24 * row
    pack = ParamBuffer(Struct("", (), *members), 32).packer([(0, 0), (1, 0)], device.tensor_map)
    code = source_of("include/arch/tma.cuh", PIXELS)
    got, _ = launch(device, code, [np.zeros(24 * row, "u1"), images], 1, 32, 8192, pack)
    padded = np.pad(images, [(0, 2), (2, 2), (1, 2), (0, 128)])
    pixels = padded[1:, 1:5:3, 2:9:2, 16 : 16 + row].ravel()[row : 25 * row]
    byte = np.arange(24 * row)
    np.testing.assert_equal(got, pixels[byte ^ byte >> 3 & row - 16])


def test_a_load_rounds_to_tf32_when_asked(device):
    values = np.float32([1 + 3 * 2**-12, -1 - 2**-12, 1 + 2**-11, np.inf, np.nan, 2**-130, 0, 3])
    layout = TensorLayout(4, (8, 1, 1, 1), (32,) * 3, (8, 1), Im2col((0, 0), (0, 0)), is_tf32=True)
    members = Pointer(0), TensorMap(Pointer(1), layout), *[0] * 6, 32
    pack = ParamBuffer(Struct("", (), *members), 32).packer([(0, 0), (1, 0)], device.tensor_map)
    code = source_of("include/arch/tma.cuh", PIXELS)
    got, _ = launch(device, code, [np.zeros(8, "f4"), values], 1, 32, 8192, pack)
    np.testing.assert_equal(got, [1 + 2**-10, -1, 1, *values[3:]])


@pytest.mark.parametrize("change", [{"pitch": 168}, {"start": 8}], ids=str)
def test_a_misaligned_tensor_is_an_error(device, change):
    with pytest.raises(dnnl.DeviceError, match="TMA cannot take"):
        copied(device, 2, (0, 0, 0), **change)


def test_a_thread_that_has_not_used_the_gpu_can_encode(device, monkeypatch):
    def in_a_new_thread(*arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(device.encode_tensor_map, *arguments).result()

    monkeypatch.setattr(device, "tensor_map", in_a_new_thread)
    np.testing.assert_equal(*copied(device, 1, (0, 0, 0)))


def test_the_wrappers_compile_without_a_warning():
    assert not compiler.compile_source(source(2), 90)[1].strip("\0\n ")
