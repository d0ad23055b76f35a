// A reduction whose innermost axis is reduced. Each output is one or more contiguous rows, which
// a group of threads sweeps: from one thread to the whole block.
#pragma once
#include "finish.cuh"
#include "sweep.cuh"

template <bool MANY_ROWS, class OutputStart, class RowStart, class Sweeper, class Finisher>
struct alignas(8) ReduceRows {
    Index length;
    u32 group_log2;
    Divisor chunks_per_row;
    OutputStart output_start;
    RowStart row_start;
    Sweeper sweep;
    Finisher finish;

    DEVICE void run() const {
        using R = typename Finisher::Reducer;
        using Total = typename R::Total;
        constexpr int V = Sweeper::SIZE, SLOTS = V < 4 ? V : 4;
        const Share share = finish.share();
        const u32 group = 1u << group_log2, member = threadIdx.x & (group - 1);
        const u32 k = threadIdx.x >> group_log2;
        const bool active = k < share.count;
        const Index origin = output_start(share.first + (active ? k : 0));

        const auto chunk_of = [&](Index item) {
            const Index row = MANY_ROWS ? chunks_per_row.quotient(item) : 0;
            const Index start = origin + row_start(row);
            const Index column = (item - row * chunks_per_row.value) * V - sweep.lead(start);
            return Chunk{start + column, Sweeper::IS_RAGGED ? within<V>(column, length) : ALL<V>};
        };
        const auto partials = sweep.template run<R, SLOTS>(active, share.split, member, group, 0,
                                                           chunk_of, [&](int) { return origin; });

        Total total = partials[0];
        UNROLL for (int e = 1; e < SLOTS; ++e) total = R::Function::of(total, Total(partials[e]));
        // Each warp of the group, or the group if it is smaller, leaves one value.
        const u32 lanes = smaller(group, u32(WARP));
        total = across_lanes<typename R::Function>(total, lanes);
        Total* const totals = shared_at<Total>(0);
        if (member % WARP == 0) totals[k * finish.terms + member / WARP] = total;
        __syncthreads();
        finish.template run<1>(
            share, [&](u32 output, u32 j) { return totals[output * finish.terms + j]; });
    }
};
