// How a block's rows of a dense tensor get into shared memory and back, and where they lie there.
#pragma once
#include "include/dense_tile.cuh"
#include "include/indexing.cuh"

// `count` rows from `first_row` on, which starts at element `first`.
struct BlockRows {
    Index first_row, first;
    u32 count;
};

// Each row is contiguous.
struct alignas(8) AdjoiningRows {
    Index rows;
    u32 length, rows_per_block;

    DEVICE BlockRows own() const {
        const Index row = Index(blockIdx.x) * rows_per_block;
        return {row, row * length, u32(smaller<Index>(rows - row, rows_per_block))};
    }
    DEVICE u32 at(u32 row, u32 column) const { return row * length + column; }

    template <class Tile> DEVICE void start_load(const Tile& tile, BlockRows own) const {
        tile.start_load(own.first, own.count * length);
    }
    template <class Tile> DEVICE void store(const Tile& tile, BlockRows own) const {
        tile.store(own.first, own.count * length);
    }
};

// `stride` rows lie side by side in each plane, so a column of the block's rows is contiguous. In
// shared memory columns are `pitch` apart, which keeps their alignment and lets them share no chunk.
struct alignas(8) StridedRows {
    Index stride, size;
    u32 length, rows_per_block, pitch, threads_log2;  // that copy a column
    FastDivmod blocks_per_plane;

    DEVICE BlockRows own() const {
        const Index plane = blocks_per_plane.quotient(blockIdx.x);
        const Index row = (blockIdx.x - plane * blocks_per_plane.value) * rows_per_block;
        const u32 count = u32(smaller<Index>(stride - row, rows_per_block));
        return {plane * stride + row, plane * stride * length + row, count};
    }
    DEVICE u32 at(u32 row, u32 column) const { return row + column * pitch; }

    template <class Tile> DEVICE void start_load(const Tile& tile, BlockRows own) const {
        constexpr u32 CHUNK = Tile::CHUNK;
        const Index stop = own.first + (length - 1) * stride + own.count;
        if (own.first < CHUNK || size - stop < CHUNK) return copy<true>(tile, own);
        // Away from the tensor's ends, whole chunks can be read, and then nothing is waited for.
        for_columns([&](u32 column, u32 rank, u32 threads) {
            const Index first = own.first + column * stride;
            const u32 skew = u32(tile.alignment_offset + first) % CHUNK;
            auto* const target = tile.in_shared(own.first) + at(0, column) - skew;
            PRAGMA_NO_UNROLL for (u32 n = rank * CHUNK; n < skew + own.count; n += threads * CHUNK)
                cp_async<CHUNK>(target + n, tile.data + (first - skew + n));
        });
    }
    template <class Tile> DEVICE void store(const Tile& tile, BlockRows own) const {
        copy<false>(tile, own);
    }

    template <bool LOADS, class Tile> DEVICE void copy(const Tile& tile, BlockRows own) const {
        for_columns([&](u32 column, u32 rank, u32 threads) {
            auto* const shared = tile.in_shared(own.first) + at(0, column);
            tile.template copy<LOADS>(shared, own.first + column * stride, own.count, rank, threads);
        });
    }

    template <class F> DEVICE void for_columns(F f) const {
        const u32 threads = 1u << threads_log2, step = THREADS >> threads_log2;
        PRAGMA_NO_UNROLL for (u32 n = threadIdx.x >> threads_log2; n < length; n += step)
            f(n, threadIdx.x & (threads - 1), threads);
    }
};
