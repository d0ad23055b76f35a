// Copies of a box of a tensor, to or from a tile of shared memory, from sm_90 on.
//
// One thread starts each. A tile is aligned to 1024 bytes and has rows of 128, in which the 16
// bytes at place c of row r lie at place c ^ r % 8.
#pragma once
#include "include/arch/mbarrier.cuh"

constexpr int SWIZZLE_ROW = 128, SWIZZLE_PERIOD = 8 * SWIZZLE_ROW;

// Comes between a thread's own writes to shared memory and a barrier, if TMA or wgmma reads next.
DEVICE void fence_proxy_async() {
#ifdef __CUDA_ARCH__
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// True in one lane of a whole warp. The compiler then knows that TMA's operands are uniform.
DEVICE bool elect_one() {
#ifdef __CUDA_ARCH__
    u32 is_elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_elected));
    return is_elected;
#else
    __syncwarp();
    return threadIdx.x % WARP == 0;
#endif
}

// The driver's description of a tensor of rank 3. It must stay in the kernel's parameter, and never
// be copied. A corner counts elements, innermost first. Outside the tensor, a load gives zeros and
// a store does nothing.
struct alignas(64) TensorMap {
    u64 opaque[16];
#ifdef __CUDA_ARCH__
    DEVICE void prefetch() const {
        asm volatile("prefetch.tensormap [%0];" :: "l"(this) : "memory");
    }

    // The mbarrier counts the whole box's bytes. With a CLUSTER, each of its blocks gets the box
    // and the count, at these same places.
    template <int CLUSTER = 1>
    DEVICE void load(void* tile, const s32 (&corner)[3], Mbarrier& full) const {
        if constexpr (CLUSTER == 1) {
            asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global"
                         ".mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];"
                         :: "r"(shared_address(tile)), "l"(this), "r"(corner[0]), "r"(corner[1]),
                            "r"(corner[2]), "r"(full.address()) : "memory");
        } else {
            asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global"
                         ".mbarrier::complete_tx::bytes.multicast::cluster"
                         " [%0], [%1, {%2, %3, %4}], [%5], %6;"
                         :: "r"(shared_address(tile)), "l"(this), "r"(corner[0]), "r"(corner[1]),
                            "r"(corner[2]), "r"(full.address()), "h"(u16(ALL<CLUSTER>)) : "memory");
        }
    }

    DEVICE void store(const void* tile, const s32 (&corner)[3]) const {
        asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group"
                     " [%1, {%2, %3, %4}], [%0];"
                     :: "r"(shared_address(tile)), "l"(this), "r"(corner[0]), "r"(corner[1]),
                        "r"(corner[2]) : "memory");
    }

    // Until this thread's stores have read their tiles. It must call this before it ends.
    static DEVICE void wait_for_stores() {
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
#else
    void prefetch() const {}
    template <int CLUSTER = 1> void load(void* tile, const s32 (&corner)[3], Mbarrier& full) const {
        host_tma_load(tile, this, corner, &full, CLUSTER > 1 ? ALL<CLUSTER> : 0);
    }
    void store(const void* tile, const s32 (&corner)[3]) const {
        host_tma_store(tile, this, corner);
    }
    static void wait_for_stores() { host_tma_store_wait(); }
#endif
};

// The first place in shared memory where a tile can start.
DEVICE u8* first_tile() {
    return shared_memory + (0 - shared_address(shared_memory)) % SWIZZLE_PERIOD;
}
