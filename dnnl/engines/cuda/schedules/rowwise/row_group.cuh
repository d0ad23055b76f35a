// The threads that share a row: some lanes of a warp, some warps, or the blocks of a cluster.
#pragma once
#include "include/arch/mbarrier.cuh"
#include "include/warp_reduce.cuh"

// LANES neighbouring threads belong to as many groups, for rows that lie side by side. Together,
// those groups have 2^span_log2 threads in each of CLUSTER blocks. A thread brings N accumulators
// of at most SLOT_BYTES to a reduction.
template <int SLOT_BYTES, int N, int LANES, int CLUSTER, class Barrier = Mbarrier> struct RowGroup {
    static constexpr u32 WARP_SLOTS = THREADS / WARP * LANES, BLOCK_SLOTS = CLUSTER * LANES;
    u32 span_log2, turn = 0;

    DEVICE u32 span() const { return CLUSTER > 1 ? THREADS : 1u << span_log2; }
    DEVICE u32 size() const { return span() / LANES * CLUSTER; }
    DEVICE u32 rank() const {
        return (blockIdx.x % CLUSTER * THREADS + (threadIdx.x & (span() - 1))) / LANES;
    }
    // This group's number in its block, and how many there are.
    DEVICE u32 number() const { return (threadIdx.x >> span_log2) * LANES + threadIdx.x % LANES; }
    DEVICE u32 count() const { return (THREADS >> span_log2) * LANES; }

    // Reductions take turns with two sets of slots and mbarriers, so each needs only one barrier.
    static constexpr u32 SET_BYTES = N * (WARP_SLOTS + BLOCK_SLOTS) * SLOT_BYTES;
    static DEVICE Barrier& mbarrier(u32 set) { return shared_at<Barrier>(2 * SET_BYTES)[set]; }

    // Every thread must call this once, if there will be any reduction.
    DEVICE void init() const {
        if constexpr (CLUSTER > 1) {
            if (threadIdx.x < 2) mbarrier(threadIdx.x).init();
            Barrier::cluster_arrive();
        }
    }

    // Every thread must call this. Each gets its group's result, with the same bits.
    template <class Op, class Acc> DEVICE Vec<Acc, N> all_reduce(Vec<Acc, N> values) {
        Acc* const warp_slots = shared_at<Acc>(turn % 2 * SET_BYTES);
        values = in_warp<Op>(values, span());
        if (span() > WARP) {
            if (threadIdx.x % WARP < LANES) {
                const u32 slot = threadIdx.x / WARP * LANES + threadIdx.x % WARP;
                PRAGMA_UNROLL for (int n = 0; n < N; ++n)
                    warp_slots[n * WARP_SLOTS + slot] = values[n];
            }
            __syncthreads();
            const u32 first = (threadIdx.x & ~(span() - 1)) / WARP * LANES;
            values = gathered<Op, WARP_SLOTS>(warp_slots + first, span() / WARP * LANES);
        }
        if constexpr (CLUSTER > 1) {
            if (turn == 0) Barrier::cluster_wait();
            Barrier& barrier = mbarrier(turn % 2);
            if (threadIdx.x == 0) barrier.arrive_and_expect_tx(N * BLOCK_SLOTS * sizeof(Acc));
            Acc* const block_slots = warp_slots + N * WARP_SLOTS;
            Acc* const own = block_slots + blockIdx.x % CLUSTER * LANES + threadIdx.x % LANES;
            if (threadIdx.x < BLOCK_SLOTS) {
                PRAGMA_UNROLL for (int n = 0; n < N; ++n)
                    barrier.store_async(threadIdx.x / LANES, own + n * BLOCK_SLOTS, values[n]);
            }
            barrier.wait(turn / 2);
            values = gathered<Op, BLOCK_SLOTS>(block_slots, BLOCK_SLOTS);
        }
        ++turn;
        return values;
    }

    // Combines the lanes of a group within each aligned run of `lanes`.
    template <class Op, class Acc>
    static DEVICE Vec<Acc, N> in_warp(Vec<Acc, N> values, u32 lanes) {
        PRAGMA_UNROLL for (u32 distance = LANES; distance < WARP; distance *= 2) {
            if (distance >= lanes) break;
            PRAGMA_UNROLL for (int n = 0; n < N; ++n)
                values[n] = Op::combine(values[n], shuffle_xor(values[n], distance));
        }
        return values;
    }

    // Combines this group's among `count` slots, a power of two.
    template <class Op, int PITCH, class Acc>
    static DEVICE Vec<Acc, N> gathered(const Acc* slots, u32 count) {
        const u32 lane = threadIdx.x % WARP & (count - 1);
        Vec<Acc, N> values;
        PRAGMA_UNROLL for (int n = 0; n < N; ++n) values[n] = slots[n * PITCH + lane];
        if constexpr (PITCH > WARP) {
            PRAGMA_NO_UNROLL for (u32 slot = lane + WARP; slot < count; slot += WARP)
                PRAGMA_UNROLL for (int n = 0; n < N; ++n)
                    values[n] = Op::combine(values[n], slots[n * PITCH + slot]);
        }
        return in_warp<Op>(values, count);
    }
};
