// A reduction whose innermost axis is reduced. Each result is one or more contiguous rows, which
// a group of threads reads: from one thread to the whole block.
#pragma once
#include "schedules/reduce/epilogue.cuh"
#include "schedules/reduce/mainloop.cuh"

template <bool MANY_ROWS, class ResultStart, class RowStart, class Loop, class Finish>
struct alignas(8) ReduceRows {
    Index length;
    u32 group_log2;
    FastDivmod chunks_per_row;
    ResultStart result_start;
    RowStart row_start;
    Loop mainloop;
    Finish epilogue;

    DEVICE void run() const {
        using Op = typename Finish::Op;
        using Acc = typename Op::Acc;
        constexpr int VEC = Loop::SIZE, SLOTS = VEC < 4 ? VEC : 4;
        const BlockTile own = epilogue.block_tile();
        const u32 group = 1u << group_log2, rank = threadIdx.x & (group - 1);
        const u32 k = threadIdx.x >> group_log2;
        const bool active = k < own.count;
        const Index origin = result_start(own.first + (active ? k : 0));

        const auto chunk_of = [&](Index item) {
            const Index row = MANY_ROWS ? chunks_per_row.quotient(item) : 0;
            const Index start = origin + row_start(row);
            const Index column = (item - row * chunks_per_row.value) * VEC - mainloop.skew(start);
            const u32 mask = Loop::IS_RAGGED ? within<VEC>(column, length) : ALL<VEC>;
            return MaskedChunk{start + column, mask};
        };
        const auto partials = mainloop.template run<SLOTS>(active, own.split, rank, group, 0,
                                                           chunk_of, [&](int) { return origin; });

        Acc total = partials[0];
        PRAGMA_UNROLL for (int e = 1; e < SLOTS; ++e) total = Op::combine(total, partials[e]);
        // Each warp of the group, or the group if it is smaller, leaves one value.
        total = warp_reduce<Op>(total, smaller(group, u32(WARP)));
        Acc* const totals = shared_at<Acc>(0);
        if (rank % WARP == 0) totals[k * epilogue.terms + rank / WARP] = total;
        __syncthreads();
        epilogue.template run<1>(
            own, [&](u32 result, u32 j) { return totals[result * epilogue.terms + j]; });
    }
};
