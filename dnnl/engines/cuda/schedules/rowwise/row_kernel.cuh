// What the row kernels share. A row group holds a row in its registers, runs the stages that find
// its statistics, and stores a functor of both.
#pragma once
#include "schedules/rowwise/row_fragment.cuh"
#include "schedules/rowwise/row_group.cuh"

// A vector is WIDTH columns of a row, or with SIDE_BY_SIDE one column of WIDTH rows. The threads of
// a group take vectors in turn. With PEELED, a row's vectors start where the first output is
// aligned, and a thread also takes one element of the head or the tail; that output's pointer lies
// `alignment_offset` elements past alignment.
template <class Values, int SLOT_BYTES, int WIDTH, int VECS, bool SKIPS, bool SIDE_BY_SIDE,
          bool PEELED, int LANES, int BLOCKS, class Cached, class Uniform, class Init, class Stages,
          class Save, class Saved, class Uncached, class Functor, class Outputs>
struct alignas(8) RowKernel {
    static constexpr int VEC = WIDTH, VECS_PER_THREAD = VECS, ROWS = SIDE_BY_SIDE ? VEC : 1;
    static constexpr int CLUSTER = BLOCKS;
    static constexpr bool IS_PEELED = PEELED, HAS_OUTPUTS = !IS_SAME<Outputs, Nothing>;
    using Group = RowGroup<SLOT_BYTES, ROWS, LANES, CLUSTER>;
    using Rows = RowFragment<Values, VEC, ROWS, VECS, SKIPS, PEELED, Cached>;
    Index rows, length;
    u32 span_log2, alignment_offset;
    Cached cached;
    Uniform uniform;  // the inputs that are the same all along a row
    Init init;        // the rows' first values, from those
    Stages stages;
    Save save;  // what to store in `saved` for each row, from its values
    Saved saved;
    Uncached uncached;
    Functor functor;
    Outputs outputs;

    // Every thread must call this, once.
    DEVICE Group join_group() const {
        const Group group{span_log2};
        if (!IS_SAME<Stages, Nothing>) group.init();
        return group;
    }

    DEVICE Index first_row(const Group& group) const {
        return Index(blockIdx.x / CLUSTER) * group.count() * ROWS;
    }

    // The first output, or the first input where only the rows' values are stored.
    DEVICE const auto& lead() const {
        if constexpr (HAS_OUTPUTS) return member<0>(outputs);
        else return member<0>(cached);
    }

    DEVICE void move_to(Rows& own, Index row, const Group& group) const {
        constexpr int COLUMNS = VEC / ROWS;
        const bool exists = row < rows;
        own.start = {{0, exists ? ALL<ROWS> : 0}, row};
        const Index row_start = lead().offset(own.start, 0);
        const u32 peel = PEELED ? (0 - alignment_offset - row_start) % VEC : 0;
        const u32 vecs = exists ? (u32(length) - peel) / COLUMNS : 0;
        PRAGMA_UNROLL for (int k = 0; k < VECS; ++k) {
            const u32 vec = k * group.size() + group.rank();
            own.coords[k] = {{peel + vec * COLUMNS, vec < vecs ? ALL<VEC> : 0}, row};
        }
        if constexpr (PEELED) {
            const u32 column = group.rank() < peel ? group.rank() : group.rank() + vecs * VEC;
            own.peeled = {{column, exists && column < length}, row};
        }
    }

    // Prefetches the first COUNT cached inputs into L2.
    template <int COUNT> DEVICE void prefetch_inputs(const Rows& later) const {
        PRAGMA_UNROLL for (int k = 0; k < VECS; ++k) {
            const RowCoord<VEC>& at = later.coords[k];
            for_each(cached, [&](auto i, const auto& input) {
                if constexpr (COUNT > decltype(i)::VALUE)
                    if (at.valid) prefetch(input.data + Offset(input.offset(at, 0)));
            });
        }
    }

    // Every thread must call this, with what it has loaded of the uniform inputs.
    template <class Loaded>
    DEVICE void run_stages(Rows& own, const Loaded& loaded, Group& group) const {
        own.values = evaluate<ROWS>(init, loaded);
        for_each(stages, [&](auto, const auto& stage) {
            using Op = typename Plain<decltype(stage)>::Op;
            const auto own_totals = own.template thread_reduce<Op>(stage.term);
            const auto totals = group.template all_reduce<Op>(own_totals);
            if constexpr (Plain<decltype(stage)>::REMATERIALIZES) own.rematerialize();
            own.values = elementwise<ROWS>(stage.update, own.values, totals);
        });
        if constexpr (!IS_SAME<Saved, Nothing>) {
            const u32 mask = group.rank() == 0 ? own.start.valid : 0;
            store_all(saved, own.start, elementwise<ROWS>(save, own.values), mask);
        }
    }

    template <int N, class Loaded>
    DEVICE void store(const Outputs& targets, const Rows& own, const RowCoord<N>& at,
                      const Loaded& loaded) const {
        if (!at.valid) return;
        // With a constant mask, an input that is the same all along the vector takes one load.
        const RowCoord<N> whole{{at.index, ALL<N>}, at.row};
        const auto results = own.template apply<N>(functor, loaded, load_all(uncached, whole));
        store_all(targets, at, results, ALL<N>);
    }

    DEVICE void store(const Outputs& targets, const Rows& own) const {
        PRAGMA_UNROLL for (int k = 0; k < VECS; ++k)
            store(targets, own, own.coords[k], own.cached[k]);
        if constexpr (PEELED) store(targets, own, own.peeled, own.cached_peeled);
    }
};
