// Normalization backward. A crew takes one row after another, and its threads also add up terms
// down their own columns. Each block then leaves its sums in a row of partial sums.
#pragma once
#include "row_program.cuh"

// A list of sums down the columns.
template <class Term, class Out, class Rest> struct alignas(8) ColumnSum {
    Term term;
    Out partials;
    Rest rest;
};

// Calls visit(i, sum) for each.
template <int I = 0, class List, class Visit> DEVICE void for_each_sum(const List& list, Visit visit) {
    if constexpr (!IS_SAME<List, Nothing>) {
        visit(I, list);
        for_each_sum<I + 1>(list.rest, visit);
    }
}

// A crew's rows are `stride` apart. The first PER_ROW holds change with the row. The first QUEUED
// of those are copied STAGES rows ahead, into slots of shared memory that only this thread uses.
template <int SUMS, int PER_ROW, int QUEUED, int STAGES, class Program, class Sums>
struct alignas(8) SummingRows {
    using M = typename Program::Arithmetic;
    using Team = typename Program::Team;
    using Share = typename Program::Share;
    static constexpr int V = Program::V, K = Program::K;
    Index stride;
    u32 queue_byte;
    Program program;
    Sums sums;

    template <class T> DEVICE T* slot(u32 stage, int hold, int k) const {
        return shared_at<T>(queue_byte + (((stage * QUEUED + hold) * K + k) * THREADS + threadIdx.x) * 16);
    }

    DEVICE void enqueue(u32 stage, Index row, const Team& crew) const {
        Share later;
        program.place(later, row, crew);
        UNROLL for (int k = 0; k < K; ++k) {
            for_each_hold<0, QUEUED>(program.holds, later.held[k], [&](int i, auto& input, auto&) {
                using T = decltype(element_of(input.data));
                if (later.places[k].real) start_copy<V>(slot<T>(stage, i, k), input.address(later.places[k]));
            });
        }
        end_batch();
    }

    DEVICE void dequeue(u32 stage, Share& share) const {
        await_batches<STAGES - 1>();
        UNROLL for (int k = 0; k < K; ++k) {
            for_each_hold<0, QUEUED>(program.holds, share.held[k], [&](int i, auto&, auto& held) {
                if (share.places[k].real) held.words[0] = *slot<uint4>(stage, i, k);
            });
            load_held<QUEUED, PER_ROW>(program.holds, share.held[k], share.places[k]);
        }
        asm volatile("" ::: "memory");  // the slots are read before the next copy starts
    }

    DEVICE void run() const {
        Team crew = program.assemble();
        const Index first = program.first_row(crew);
        UNROLL for (int s = 0; s < STAGES; ++s) enqueue(s, first + crew.number() + s * stride, crew);
        Share share = {}, next;
        program.place(next, first + crew.number(), crew);
        UNROLL for (int k = 0; k < K; ++k)
            load_held<PER_ROW>(program.holds, share.held[k], next.places[k]);
        load_held(program.row_holds, next.held_first, next.first);

        Pack<M, V> totals[SUMS][K] = {};
        u32 stage = 0;
        _Pragma("unroll 1") for (Index top = first; top < program.rows; top += stride) {
            const Index row = top + crew.number();
            program.place(share, row, crew);
            dequeue(stage, share);
            enqueue(stage, row + STAGES * stride, crew);
            stage = (stage + 1) % STAGES;
            share.held_first = next.held_first;
            program.place(next, row + stride, crew);
            load_held(program.row_holds, next.held_first, next.first);

            program.steps.run(share, crew);
            UNROLL for (int k = 0; k < K; ++k) {
                const auto at = share.pack(k);
                if (!at.real) continue;
                for_each_sum(sums, [&](int i, const auto& sum) {
                    totals[i][k] = elementwise<Add>(totals[i][k], sum.term.fetch(at)());
                });
                program.store(program.output, at);
            }
        }
        for_each_sum(sums, [&](int i, const auto& sum) {
            UNROLL for (int k = 0; k < K; ++k) leave(sum.partials, totals[i][k], k, crew);
        });
    }

    // Adds up the crews' sums of their k-th packs, in order.
    template <class Partials>
    DEVICE void leave(const Partials& partials, Pack<M, V> total, int k, const Team& crew) const {
        if (crew.count() > 1) {
            M* const slots = shared_at<M>(queue_byte) + threadIdx.x;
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
