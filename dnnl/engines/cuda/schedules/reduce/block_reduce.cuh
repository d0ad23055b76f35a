// Several reductions at once across the threads of a block, in a fixed order.
#pragma once
#include "include/warp_reduce.cuh"

// Every thread must call this. For each k < count it combines read(k, j) over j < terms, with
// 2^lanes_log2 lanes, one of which then calls emit(k, total). A lane has UNROLL reads in flight.
// Only a HOT one is worth the time that it takes to compile a second loop, without bounds.
template <class Op, int UNROLL, bool HOT, class Read, class Emit>
DEVICE void block_reduce(u32 count, u32 terms, u32 lanes_log2, Read read, Emit emit) {
    using Acc = typename Op::Acc;
    const u32 lanes = 1u << lanes_log2, lane = threadIdx.x & (lanes - 1);
    PRAGMA_NO_UNROLL for (u32 first = 0; first < count; first += blockDim.x >> lanes_log2) {
        const u32 k = first + (threadIdx.x >> lanes_log2);
        Acc total = Op::identity();
        // In a short batch, the reads past the end stand for the identity.
        const auto take = [&](u32 j, bool is_whole) {
            Acc values[UNROLL];
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) {
                values[u] = Op::identity();
                if (is_whole || u == 0 || j + u * lanes < terms) values[u] = read(k, j + u * lanes);
            }
            PRAGMA_UNROLL for (int u = 0; u < UNROLL; ++u) total = Op::combine(total, values[u]);
        };
        u32 j = k < count ? lane : terms;
        if constexpr (HOT) {
            PRAGMA_NO_UNROLL for (; j + (UNROLL - 1) * lanes < terms; j += UNROLL * lanes)
                take(j, true);
        }
        PRAGMA_NO_UNROLL for (; j < terms; j += UNROLL * lanes) take(j, false);
        total = warp_reduce<Op>(total, lanes);
        if (k < count && lane == 0) emit(k, total);
    }
}
