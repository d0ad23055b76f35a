// Combines values across the lanes of a warp and the threads of a block, in a fixed order.
#pragma once
#include "functions.cuh"

// How a reduction combines. A thread's running value is a Partial; whatever joins threads is a
// Total, which may be wider.
template <class F, class P, class T> struct Reducer {
    using Function = F;
    using Partial = P;
    using Total = T;
    template <class M> static DEVICE M identity() { return F::template identity<M>(); }
};

// Every lane of the warp must call this. Each aligned group of `lanes`, a power of two up to
// WARP, gets its own result in every lane.
template <class F, class M> DEVICE M across_lanes(M value, u32 lanes) {
    for (u32 distance = lanes / 2; distance > 0; distance /= 2)
        value = F::of(value, __shfl_xor_sync(~0u, value, distance));
    return value;
}

// Every thread must call this. For each k < count it combines read(k, j) over j < terms, with
// 2^lanes_log2 lanes, one of which then calls emit(k, total). A lane has U reads in flight. Only
// a HOT fold is worth the time that it takes to compile a second loop, without bounds.
template <class R, int U, bool HOT, class Read, class Emit>
DEVICE void fold(u32 count, u32 terms, u32 lanes_log2, Read read, Emit emit) {
    using Total = typename R::Total;
    using F = typename R::Function;
    const u32 lanes = 1u << lanes_log2, lane = threadIdx.x & (lanes - 1);
    _Pragma("unroll 1") for (u32 first = 0; first < count; first += THREADS >> lanes_log2) {
        const u32 k = first + (threadIdx.x >> lanes_log2);
        Total total = R::template identity<Total>();
        // U reads at a time. In a short batch, those past the end stand for the identity.
        const auto take = [&](u32 j, bool is_whole) {
            Total values[U];
            UNROLL for (int u = 0; u < U; ++u) {
                values[u] = R::template identity<Total>();
                if (is_whole || u == 0 || j + u * lanes < terms) values[u] = read(k, j + u * lanes);
            }
            UNROLL for (int u = 0; u < U; ++u) total = F::of(total, values[u]);
        };
        u32 j = k < count ? lane : terms;
        if constexpr (HOT) {
            _Pragma("unroll 1") for (; j + (U - 1) * lanes < terms; j += U * lanes) take(j, true);
        }
        _Pragma("unroll 1") for (; j < terms; j += U * lanes) take(j, false);
        total = across_lanes<F>(total, lanes);
        if (k < count && lane == 0) emit(k, total);
    }
}
