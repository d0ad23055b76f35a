// Softmax and normalization, where each row group takes one row.
#pragma once
#include "schedules/rowwise/row_kernel.cuh"

// The first PREFETCHED cached inputs are also asked for `prefetch_distance` rows ahead, on behalf
// of a later block. That keeps DRAM busy while the blocks that fill a multiprocessor compute.
//
// Short rows that end inside sectors would be stored a part of a sector at a time, which is slow.
// With STAGED, a block's rows adjoin in its one output, and go there by way of shared memory.
template <int PREFETCHED, bool STAGED, class Kernel> struct alignas(8) RowsOnChip {
    using Rows = typename Kernel::Rows;
    Index prefetch_distance;
    u32 tile_byte;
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
        if constexpr (STAGED) store_staged(own, first, group.count());
        else kernel.store(kernel.outputs, own);
    }

    DEVICE void store_staged(const Rows& own, Index first, Index groups) const {
        auto tiles = kernel.outputs;
        auto output = member<0>(tiles);
        using T = typename decltype(output)::Element;
        constexpr u32 CHUNK = 16 / sizeof(T);
        const Index rows = smaller(kernel.rows - first, groups);
        const Index origin = output.offset(RowCoord<1>{{}, first}, 0);
        // The tile lies as far past a chunk's boundary as its place in the output does.
        const u32 skew = (origin + kernel.alignment_offset) % CHUNK;
        const u32 stop = skew + u32(rows * kernel.length);
        T* const source = shared_at<T>(tile_byte);
        T* const target = output.data + origin - skew;
        member<0>(tiles).data = source + skew - origin;
        kernel.store(tiles, own);
        __syncthreads();
        PRAGMA_NO_UNROLL for (u32 at = threadIdx.x * CHUNK; at < stop; at += THREADS * CHUNK) {
            if (skew <= at && at + CHUNK <= stop) {
                *reinterpret_cast<uint4*>(target + at) = load_word<CHUNK>(source + at);
            } else {
                const u32 end = smaller(at + CHUNK, stop);
                PRAGMA_NO_UNROLL for (u32 e = larger(at, skew); e < end; ++e) target[e] = source[e];
            }
        }
    }
};
