// Normalization backward. A row group takes one row after another, and its threads also add up
// terms down their own columns. Each block then leaves its sums in a row of partial sums.
#pragma once
#include "schedules/rowwise/row_kernel.cuh"

// A group's rows are `stride` apart. The first PER_ROW cached inputs change with the row, and a
// thread prefetches its next ones: before the stages, or after them if L2 would not keep them that
// long. `terms` gives a member for each of the `partials`.
template <class Acc, int SUMS, int PER_ROW, bool PREFETCHES_LATE, class Kernel, class Terms,
          class Partials>
struct alignas(8) SummingRows {
    using Group = typename Kernel::Group;
    using Rows = typename Kernel::Rows;
    static constexpr int VEC = Kernel::VEC, VECS_PER_THREAD = Kernel::VECS_PER_THREAD;
    Index stride;
    Kernel kernel;
    Terms terms;
    Partials partials;

    // Loads the cached inputs that change with the row, or else the others.
    template <bool CHANGING> DEVICE void load(Rows& own, const Rows& where) const {
        PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k) {
            for_each(kernel.cached, [&](auto i, const auto& input) {
                if constexpr ((i.VALUE < PER_ROW) == CHANGING)
                    member<i.VALUE>(own.cached[k]) = input.load(where.coords[k]);
            });
        }
    }

    DEVICE void run() const {
        Group group = kernel.join_group();
        const Index first = kernel.first_row(group);
        Rows own, next;
        kernel.move_to(next, first + group.number(), group);
        load<false>(own, next);
        auto next_uniform = load_all(kernel.uniform, next.start);

        Vec<Acc, VEC> totals[SUMS][VECS_PER_THREAD] = {};
        PRAGMA_NO_UNROLL for (Index top = first; top < kernel.rows; top += stride) {
            kernel.move_to(own, top + group.number(), group);
            load<true>(own, own);
            const auto uniform = next_uniform;
            kernel.move_to(next, top + group.number() + stride, group);
            next_uniform = load_all(kernel.uniform, next.start);

            if (!PREFETCHES_LATE) kernel.template prefetch_inputs<PER_ROW>(next);
            kernel.run_stages(own, uniform, group);
            if (PREFETCHES_LATE) kernel.template prefetch_inputs<PER_ROW>(next);

            PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k) {
                if (!own.coords[k].valid) continue;
                const auto added = own.template apply<VEC>(terms, own.cached[k], Nothing{});
                for_each(partials, [&](auto i, const auto&) {
                    PRAGMA_UNROLL for (int e = 0; e < VEC; ++e)
                        totals[i.VALUE][k][e] += get<i.VALUE>(added[e]);
                });
                kernel.store(kernel.outputs, own, own.coords[k], own.cached[k]);
            }
        }
        for_each(partials, [&](auto i, const auto& output) {
            PRAGMA_UNROLL for (int k = 0; k < VECS_PER_THREAD; ++k)
                store_partial(output, totals[i.VALUE][k], k, group);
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
