// The threads that share a row: some lanes of a warp, some warps, or the blocks of a cluster.
#pragma once
#include "cluster.cuh"
#include "functions.cuh"

// LANES neighbouring threads belong to as many crews, for rows that lie side by side. Together,
// those crews have 2^span_log2 threads in each of CLUSTER blocks. A fold combines S values.
template <class M, int S, int LANES, int CLUSTER, class Box = Mailbox> struct Crew {
    using Values = Pack<M, S>;
    static constexpr u32 WARP_SLOTS = THREADS / WARP * LANES, BLOCK_SLOTS = CLUSTER * LANES;
    u32 span_log2, turn = 0;

    DEVICE u32 span() const { return CLUSTER > 1 ? THREADS : 1u << span_log2; }
    DEVICE u32 size() const { return span() / LANES * CLUSTER; }
    DEVICE u32 member() const {
        return (blockIdx.x % CLUSTER * THREADS + (threadIdx.x & (span() - 1))) / LANES;
    }
    // This crew's number in its block, and how many there are.
    DEVICE u32 number() const { return (threadIdx.x >> span_log2) * LANES + threadIdx.x % LANES; }
    DEVICE u32 count() const { return (THREADS >> span_log2) * LANES; }

    // Folds take turns with two sets of slots and mailboxes, so one barrier to a fold is enough.
    static constexpr u32 SET_BYTES = S * (WARP_SLOTS + BLOCK_SLOTS) * sizeof(M);
    DEVICE M* warp_slots() const { return shared_at<M>(turn % 2 * SET_BYTES); }
    DEVICE M* block_slots() const { return warp_slots() + S * WARP_SLOTS; }
    static DEVICE Box& mailbox(u32 set) { return shared_at<Box>(2 * SET_BYTES)[set]; }

    // Every thread must call this once, if there will be any fold.
    DEVICE void assemble() const {
        if constexpr (CLUSTER > 1) {
            if (threadIdx.x < 2) mailbox(threadIdx.x).open();
            Box::announce();
        }
    }

    // Every thread must call this. Each gets its crew's result, with the same bits.
    template <class F> DEVICE Values fold(Values values) {
        values = in_warp<F>(values, span());
        if (span() > WARP) {
            if (threadIdx.x % WARP < LANES) {
                const u32 slot = threadIdx.x / WARP * LANES + threadIdx.x % WARP;
                UNROLL for (int s = 0; s < S; ++s) warp_slots()[s * WARP_SLOTS + slot] = values[s];
            }
            __syncthreads();
            const u32 first = (threadIdx.x & ~(span() - 1)) / WARP * LANES;
            values = gathered<F, WARP_SLOTS>(warp_slots() + first, span() / WARP * LANES);
        }
        if constexpr (CLUSTER > 1) {
            if (turn == 0) Box::await_announcements();
            Box& box = mailbox(turn % 2);
            if (threadIdx.x == 0) box.expect(S * BLOCK_SLOTS * sizeof(M));
            M* const own = block_slots() + blockIdx.x % CLUSTER * LANES + threadIdx.x % LANES;
            if (threadIdx.x < BLOCK_SLOTS) {
                UNROLL for (int s = 0; s < S; ++s)
                    box.send(threadIdx.x / LANES, own + s * BLOCK_SLOTS, values[s]);
            }
            box.wait(turn / 2);
            values = gathered<F, BLOCK_SLOTS>(block_slots(), BLOCK_SLOTS);
        }
        ++turn;
        return values;
    }

    // Combines the lanes of a crew within each aligned run of `lanes`.
    template <class F> static DEVICE Values in_warp(Values values, u32 lanes) {
        UNROLL for (u32 distance = LANES; distance < WARP; distance *= 2) {
            if (distance >= lanes) break;
            UNROLL for (int s = 0; s < S; ++s)
                values[s] = F::of(values[s], __shfl_xor_sync(~0u, values[s], distance));
        }
        return values;
    }

    // Combines this crew's among `count` slots, a power of two.
    template <class F, int PITCH> static DEVICE Values gathered(const M* slots, u32 count) {
        const u32 lane = threadIdx.x % WARP & (count - 1);
        Values values;
        UNROLL for (int s = 0; s < S; ++s) values[s] = slots[s * PITCH + lane];
        if constexpr (PITCH > WARP) {
            _Pragma("unroll 1") for (u32 slot = lane + WARP; slot < count; slot += WARP)
                UNROLL for (int s = 0; s < S; ++s)
                    values[s] = F::of(values[s], slots[s * PITCH + slot]);
        }
        return in_warp<F>(values, count);
    }
};
