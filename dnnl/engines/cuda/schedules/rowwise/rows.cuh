// Softmax and normalization, where each row group takes one row.
#pragma once
#include "include/dense_tile.cuh"
#include "schedules/rowwise/row_kernel.cuh"

// The first PREFETCHED cached inputs are also asked for `prefetch_distance` rows ahead, on behalf
// of a later block. That keeps DRAM busy while the blocks that fill a multiprocessor compute.
//
// Short rows that end inside sectors would be stored a part of a sector at a time, which is slow.
// With a `tile`, a block's rows adjoin in its one output, and go there by way of shared memory.
template <int PREFETCHED, class Tile, class Kernel> struct alignas(8) RowsOnChip {
    using Rows = typename Kernel::Rows;
    Index prefetch_distance;
    Tile tile;
    Kernel kernel;

    DEVICE void run() const {
        auto group = kernel.join_group();
        const Index first = kernel.first_row(group), row = first + group.number() * Kernel::ROWS;
        Rows own, later;
        kernel.move_to(own, row, group);
        own.load(kernel.cached);
        const auto uniform = load_all(kernel.uniform, own.start);

        kernel.move_to(later, row + prefetch_distance, group);
        kernel.template prefetch_inputs<PREFETCHED>(later);

        kernel.run_stages(own, uniform, group);
        if constexpr (!IS_SAME<Tile, Nothing>) store_staged(own, first, group.count());
        else if constexpr (Kernel::HAS_OUTPUTS) kernel.store(kernel.outputs, own);
    }

    DEVICE void store_staged(const Rows& own, Index first_row, Index groups) const {
        auto targets = kernel.outputs;
        const Index first = member<0>(targets).offset(RowCoord<1>{{}, first_row}, 0);
        member<0>(targets).data = tile.in_shared(first) - first;
        kernel.store(targets, own);
        __syncthreads();
        tile.store(first, u32(smaller(kernel.rows - first_row, groups) * kernel.length));
    }
};
