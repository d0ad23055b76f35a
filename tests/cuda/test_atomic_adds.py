"""The wrappers with which blocks add to global memory, and those that stage what they add."""

import numpy as np
import pytest

from ..conftest import new_device
from .raw import launch, source_of

SOURCE = source_of(
    "schedules/attention/gradient_adders.cuh",
    """
struct Parameters { const f32* given; f32 *bulk, *direct; u32 *dealt, *turn, *order, *stored; };

extern "C" __global__ void kernel(const Parameters p) {
    f32* const staged = shared_at<f32>(0);
    Mbarrier& full = *shared_at<Mbarrier>(1024);
    const u32 lane = threadIdx.x % WARP;
    if (threadIdx.x == 0) full.init(), fence_proxy_async();
    if (threadIdx.x < WARP) return named_barrier_arrive(1, 64);
    named_barrier(1, 64);
    if (elect_one()) {
        full.arrive_and_expect_tx(512);
        bulk_load(staged, p.given, 512, full);
    }
    full.wait_or_trap(0);
    red_add(p.direct + 4 * lane, bit_cast<Vec<f32, 4>>(load_word<4>(staged + 4 * lane)));
    if (elect_one()) {
        bulk_add(p.bulk, staged, 512), bulk_commit(), bulk_wait_read();
        const u32 number = atomicAdd(p.dealt, 1u);
        wait_for_count(p.turn, number);
        *p.order = 3 * *p.order + number;
        count_up(p.turn);
    }
    __syncwarp();
    stmatrix(staged + 128 + lane * 5 % 32 * 4, {lane, lane + 32, lane + 64, lane + 96});
    __syncwarp();
    for (u32 i = lane; i < 128; i += WARP) p.stored[i] = shared_at<u32>(512)[i];
}
""",
)
BLOCKS, GIVEN = 12, np.arange(128, dtype="f4")


@pytest.fixture(scope="module")
def results():
    if (device := new_device()).properties.architecture != 90:
        pytest.skip("needs sm_90a")
    arrays = [GIVEN, np.ones(128, "f4"), np.ones(128, "f4"), *np.zeros((3, 1), "u4")]
    names = "given", "bulk", "direct", "dealt", "turn", "order", "stored"
    got = launch(device, SOURCE, [*arrays, np.zeros((32, 4), "u4")], BLOCKS, 64, 1032)
    return dict(zip(names, got, strict=True))


@pytest.mark.parametrize("name", ["bulk", "direct"])
def test_every_block_adds(results, name):
    assert np.array_equal(results[name], 1 + BLOCKS * GIVEN)


def test_a_count_gives_blocks_their_turns(results):
    assert results["order"] == sum(n * 3 ** (BLOCKS - 1 - n) for n in range(BLOCKS))


def test_stmatrix_gathers_each_row_from_four_lanes(results):
    assert np.array_equal(results["stored"][np.arange(32) * 5 % 32].ravel(), np.arange(128))
