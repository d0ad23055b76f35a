// Normalization backward. A row group takes one row after another, and its threads also add up
// terms down their own columns. Each block then leaves its sums in a row of partial sums.
#pragma once
#include "schedules/rowwise/row_kernel.cuh"

// A group's rows are `stride` apart. The first PER_ROW cached inputs change with the row, and a
// thread prefetches its next ones: before the stages, or after them if L2 would not keep them that
// long. `terms` gives a member for each of the `partials`.
//
// Peeled rows that are `stride` apart start alike, so a thread keeps its columns. Those of two
// groups differ, so then each group leaves a row of its own.
template <class Acc, int SUMS, int PER_ROW, bool PREFETCHES_LATE, class Kernel, class Terms,
          class Partials>
struct alignas(8) SummingRows {
    using Group = typename Kernel::Group;
    using Rows = typename Kernel::Rows;
    static constexpr int VEC = Kernel::VEC, VECS_PER_THREAD = Kernel::VECS_PER_THREAD;
    static constexpr bool PEELED = Kernel::IS_PEELED;
    Index stride;
    Kernel kernel;
    Terms terms;
    Partials partials;

    // Loads the cached inputs that change with the row, or else the others.
    template <bool CHANGING> DEVICE void load(Rows& own, const Rows& where) const {
        for_each(kernel.cached, [&](auto i, const auto& input) {
            if constexpr ((i.VALUE < PER_ROW) == CHANGING) {
                PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k)
                    member<i.VALUE>(own.cached[k]) = input.load(where.coords[k]);
                if constexpr (PEELED) member<i.VALUE>(own.cached_peeled) = input.load(where.peeled);
            }
        });
    }

    // Adds the terms at a coordinate to its sums, and stores its results.
    template <int N, class Loaded>
    DEVICE void finish(const Rows& own, const RowCoord<N>& at, const Loaded& loaded,
                       Vec<Acc, N> (&totals)[SUMS]) const {
        if (!at.valid) return;
        const auto added = own.template apply<N>(terms, loaded, Nothing{});
        for_each(partials, [&](auto i, const auto&) {
            PRAGMA_UNROLL for (int e = 0; e < N; ++e) totals[i.VALUE][e] += get<i.VALUE>(added[e]);
        });
        kernel.store(kernel.outputs, own, at, loaded);
    }

    DEVICE void run() const {
        Group group = kernel.join_group();
        const Index first = kernel.first_row(group);
        Rows own, next;
        kernel.move_to(next, first + group.number(), group);
        load<false>(own, next);
        auto next_uniform = load_all(kernel.uniform, next.start);

        Vec<Acc, VEC> totals[VECS_PER_THREAD][SUMS] = {};
        Vec<Acc, 1> peeled_totals[SUMS] = {};
        PRAGMA_NO_UNROLL for (Index top = first; top < kernel.rows; top += stride) {
            kernel.move_to(own, top + group.number(), group);
            load<true>(own, own);
            const auto uniform = next_uniform;
            kernel.move_to(next, top + group.number() + stride, group);
            next_uniform = load_all(kernel.uniform, next.start);

            if (!PREFETCHES_LATE) kernel.template prefetch_inputs<PER_ROW>(next);
            kernel.run_stages(own, uniform, group);
            if (PREFETCHES_LATE) kernel.template prefetch_inputs<PER_ROW>(next);

            PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k)
                finish(own, own.coords[k], own.cached[k], totals[k]);
            if constexpr (PEELED) finish(own, own.peeled, own.cached_peeled, peeled_totals);
        }
        kernel.move_to(own, first + group.number(), group);
        for_each(partials, [&](auto i, const auto& output) {
            PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k) {
                const auto& total = totals[k][i.VALUE];
                if constexpr (!PEELED) store_partial(output, total, k, group);
                else output.template store<0>(own.coords[k], total, own.coords[k].valid);
            }
            if constexpr (PEELED)
                output.template store<0>(own.peeled, peeled_totals[i.VALUE], own.peeled.valid);
        });
    }

    // Adds up the groups' sums of their k-th vectors, in order.
    template <class Out>
    DEVICE void store_partial(const Out& output, Vec<Acc, VEC> total, int k,
                              const Group& group) const {
        if (group.count() > 1) {
            Acc* const slots = shared_at<Acc>(0) + threadIdx.x;
            __syncthreads();
            PRAGMA_UNROLL for (int e = 0; e < VEC; ++e) slots[e * THREADS] = total[e];
            __syncthreads();
            const u32 others = group.number() == 0 ? group.count() : 0;
            PRAGMA_NO_UNROLL for (u32 other = 1; other < others; ++other)
                PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                    total[e] += slots[e * THREADS + other * group.size()];
        }
        const Index column = (k * group.size() + group.rank()) * VEC;
        const RowCoord<VEC> at{{column, ALL<VEC>}, blockIdx.x / Kernel::CLUSTER};
        if (group.number() == 0 && column < kernel.length)
            output.template store<0>(at, total, ALL<VEC>);
    }
};
