// Copies of a box of a tensor, to or from a tile of shared memory, from sm_90 on.
//
// One thread starts each. A tile is aligned to 1024 bytes and has rows of 128, in which the 16
// bytes at place c of row r lie at place c ^ r % 8. With rows of 64 or 32 bytes, r still counts
// 128 bytes, but modulo 4 or 2.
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

// A thread commits a group of its stores, and then waits until all groups but the latest PENDING
// have read their tiles.
#ifdef __CUDA_ARCH__
DEVICE void bulk_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
template <int PENDING = 0> DEVICE void bulk_wait_read() {
    asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory");
}
#else
DEVICE void bulk_commit() { host_bulk_commit(); }
template <int PENDING = 0> DEVICE void bulk_wait_read() { host_bulk_wait(PENDING); }
#endif

// Issues the copy for a tensor's RANK. Its operands are the tile, the tensor map, the mbarrier, the
// blocks of a multicast, five coordinates and three offsets.
#define TMA_OF_RANK(rank, text, ...)                                                             \
    if constexpr (RANK == rank)                                                                  \
        asm volatile("cp.async.bulk.tensor." #rank "d" text ";"                                  \
                     :: "r"(shared_address(tile)), "l"(this), __VA_ARGS__, "r"(corner[0]),       \
                        "r"(corner[1]), "r"(corner[2 % RANK]), "r"(corner[3 % RANK]),            \
                        "r"(corner[4 % RANK]), "h"(tap[0]), "h"(tap[1]), "h"(tap[2]) : "memory")
#define TMA_LOAD(rank, mode, at, offsets)                                                        \
    if (ranks == 0) {                                                                            \
        TMA_OF_RANK(rank, ".shared::cluster.global" mode ".mbarrier::complete_tx::bytes"         \
                    " [%0], [%1, {" at "}], [%2]" offsets, "r"(full.address()), "n"(0));         \
    } else {                                                                                     \
        TMA_OF_RANK(rank, ".shared::cluster.global" mode ".mbarrier::complete_tx::bytes"         \
                    ".multicast::cluster [%0], [%1, {" at "}], [%2]" offsets ", %3",             \
                    "r"(full.address()), "h"(u16(ranks)));                                       \
    }
#define TMA_STORE(rank, mode, at) \
    TMA_OF_RANK(rank, ".global.shared::cta" mode ".bulk_group [%1, {" at "}], [%0]", "n"(0), "n"(0))

// The driver's description of a tensor of rank 2 to 5. It must stay in the kernel's parameter, and
// never be copied. A corner counts elements, innermost first. Outside the tensor, a load gives
// zeros and a store does nothing.
struct alignas(64) TensorMap {
    u64 opaque[16];
#ifdef __CUDA_ARCH__
    DEVICE void prefetch() const {
        asm volatile("prefetch.tensormap [%0];" :: "l"(this) : "memory");
    }

    // Asks for a box of a tensor of rank 4 to be in L2 by the time that it is loaded.
    DEVICE void prefetch_box(const s32 (&corner)[4]) const {
        asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];"
                     :: "l"(this), "r"(corner[0]), "r"(corner[1]), "r"(corner[2]), "r"(corner[3]));
    }

    // The mbarrier counts the whole box's bytes. If `ranks` has bits for some of the cluster's
    // blocks, each of those gets the box and the count, at these same places.
    template <int RANK>
    DEVICE void load(void* tile, const s32 (&corner)[RANK], Mbarrier& full, u32 ranks = 0) const {
        const u16 tap[3] = {};
        TMA_LOAD(2, "", "%4, %5", "");
        TMA_LOAD(3, "", "%4, %5, %6", "");
        TMA_LOAD(4, "", "%4, %5, %6, %7", "");
        TMA_LOAD(5, "", "%4, %5, %6, %7, %8", "");
    }

    // The same for an im2col map, whose rows are pixels from the corner on. The corner must lie in
    // the bounding box. Each pixel is moved by `tap`, and the spatial dims share 16 bits for that.
    template <int RANK>
    DEVICE void load(void* tile, const s32 (&corner)[RANK], const u16 (&tap)[3], Mbarrier& full,
                     u32 ranks = 0) const {
        TMA_LOAD(3, ".im2col", "%4, %5, %6", ", {%9}");
        TMA_LOAD(4, ".im2col", "%4, %5, %6, %7", ", {%9, %10}");
        TMA_LOAD(5, ".im2col", "%4, %5, %6, %7, %8", ", {%9, %10, %11}");
    }

    template <int RANK> DEVICE void store(const void* tile, const s32 (&corner)[RANK]) const {
        const u16 tap[3] = {};
        TMA_STORE(2, "", "%4, %5");
        TMA_STORE(3, "", "%4, %5, %6");
        TMA_STORE(4, "", "%4, %5, %6, %7");
        TMA_STORE(5, "", "%4, %5, %6, %7, %8");
    }

    template <int RANK>
    DEVICE void store_im2col(const void* tile, const s32 (&corner)[RANK]) const {
        const u16 tap[3] = {};
        TMA_STORE(3, ".im2col_no_offs", "%4, %5, %6");
        TMA_STORE(4, ".im2col_no_offs", "%4, %5, %6, %7");
        TMA_STORE(5, ".im2col_no_offs", "%4, %5, %6, %7, %8");
    }
#else
    void prefetch() const {}
    void prefetch_box(const s32 (&)[4]) const {}
    template <int RANK>
    void load(void* tile, const s32 (&corner)[RANK], Mbarrier& full, u32 ranks = 0) const {
        load(tile, corner, nullptr, full, ranks);
    }
    template <int RANK>
    void load(void* tile, const s32 (&corner)[RANK], const u16* tap, Mbarrier& full,
              u32 ranks = 0) const {
        host_tma_load(tile, this, RANK, corner, tap, &full, ranks);
    }
    template <int RANK> void store(const void* tile, const s32 (&corner)[RANK]) const {
        host_tma_store(tile, this, RANK, corner, false);
    }
    template <int RANK> void store_im2col(const void* tile, const s32 (&corner)[RANK]) const {
        host_tma_store(tile, this, RANK, corner, true);
    }
#endif

    // Until this thread's stores have read their tiles. That must happen before it ends.
    static DEVICE void wait_for_stores() { bulk_commit(), bulk_wait_read(); }
};

// Where a load starts.
template <int RANK, bool IS_IM2COL = false> struct Box {
    s32 corner[RANK];
    u16 tap[3];

    DEVICE void load(const TensorMap& map, u8* tile, Mbarrier& full, u32 ranks = 0) const {
        if constexpr (IS_IM2COL) map.load(tile, corner, tap, full, ranks);
        else map.load(tile, corner, full, ranks);
    }

    // Has the compiler work it out by now, and not after a wait that follows.
    DEVICE void pin() const {
#ifdef __CUDA_ARCH__
        PRAGMA_UNROLL for (const s32 each : corner) asm volatile("" :: "r"(each));
        if constexpr (IS_IM2COL) asm volatile("" :: "h"(tap[0]), "h"(tap[1]), "h"(tap[2]));
#endif
    }
};

// These need no tensor map. Addresses and sizes are multiples of 16 bytes.
DEVICE void bulk_load(void* shared, const void* global, u32 bytes, Mbarrier& full) {
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :: "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(full.address())
                 : "memory");
#else
    host_bulk_load(shared, global, bytes, &full);
#endif
}

// Adds each element atomically. It counts among a thread's stores.
DEVICE void bulk_add(f32* global, const f32* shared, u32 bytes) {
#ifdef __CUDA_ARCH__
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;"
                 :: "l"(global), "r"(shared_address(shared)), "r"(bytes) : "memory");
#else
    host_bulk_add(global, shared, bytes);
#endif
}

// The first place in shared memory where a tile can start.
#ifdef __CUDA_ARCH__
extern __shared__ __align__(SWIZZLE_PERIOD) u8 shared_tiles[];
DEVICE u8* first_tile() { return shared_tiles; }
#else
DEVICE u8* first_tile() {
    return shared_memory + (0 - shared_address(shared_memory)) % SWIZZLE_PERIOD;
}
#endif
