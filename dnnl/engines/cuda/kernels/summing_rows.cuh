// Normalization backward. A crew takes one row after another, and its threads also add up terms
// down their own columns. Each block then leaves its sums in a row of partial sums.
#pragma once
#include "row_program.cuh"

// A crew's rows are `stride` apart. The first PER_ROW holds change with the row, and a thread
// prefetches its next ones: before the steps, or after them if L2 would not keep them that long.
template <int SUMS, int PER_ROW, bool PREFETCHES_LATE, class Program, class Sums>
struct alignas(8) SummingRows {
    using M = typename Program::Arithmetic;
    using Team = typename Program::Team;
    static constexpr int V = Program::V, K = Program::K;
    Index stride;
    Program program;
    Sums sums;

    DEVICE void run() const {
        Team crew = program.assemble();
        const Index first = program.first_row(crew);
        typename Program::Share share, next;
        program.place(next, first + crew.number(), crew);
        UNROLL for (int k = 0; k < K; ++k)
            load_held<PER_ROW>(program.holds, share.held[k], next.places[k]);
        load_held(program.row_holds, next.held_first, next.first);

        Pack<M, V> totals[SUMS][K] = {};
        _Pragma("unroll 1") for (Index top = first; top < program.rows; top += stride) {
            program.place(share, top + crew.number(), crew);
            UNROLL for (int k = 0; k < K; ++k)
                load_held<0, PER_ROW>(program.holds, share.held[k], share.places[k]);
            share.held_first = next.held_first;
            program.place(next, top + crew.number() + stride, crew);
            load_held(program.row_holds, next.held_first, next.first);

            if (!PREFETCHES_LATE) program.template prefetch_first<PER_ROW>(next);
            program.steps.run(share, crew);
            if (PREFETCHES_LATE) program.template prefetch_first<PER_ROW>(next);

            UNROLL for (int k = 0; k < K; ++k) {
                const auto at = share.pack(k);
                if (!at.real) continue;
                for_each_sum(sums, [&](int i, auto& sum) {
                    totals[i][k] = elementwise<Add>(totals[i][k], sum.term.fetch(at)());
                });
                program.store(program.output, at);
            }
        }
        for_each_sum(sums, [&](int i, auto& sum) {
            UNROLL for (int k = 0; k < K; ++k) leave(sum.output, totals[i][k], k, crew);
        });
    }

    // Adds up the crews' sums of their k-th packs, in order.
    template <class Partials>
    DEVICE void leave(const Partials& partials, Pack<M, V> total, int k, const Team& crew) const {
        if (crew.count() > 1) {
            M* const slots = shared_at<M>(0) + threadIdx.x;
            __syncthreads();
            UNROLL for (int e = 0; e < V; ++e) slots[e * THREADS] = total[e];
            __syncthreads();
            const u32 others = crew.number() == 0 ? crew.count() : 0;
            _Pragma("unroll 1") for (u32 other = 1; other < others; ++other)
                UNROLL for (int e = 0; e < V; ++e)
                    total[e] += slots[e * THREADS + other * crew.size()];
        }
        const Index column = (k * crew.size() + crew.member()) * V;
        const RowPlace<V> at{{column, ALL<V>}, blockIdx.x / Program::CLUSTER};
        if (crew.number() == 0 && column < program.length) partials.store(at, total, ALL<V>);
    }
};
