// The end of a reduction kernel: reduce across the block, then across the grid, and store a
// functor of the totals.
#pragma once
#include "include/tensors.cuh"
#include "schedules/reduce/grid_reduce.cuh"

// The results are numbered in the source's order and form lines of `line_length`. A line is cut
// into tiles of `tile_length`. Neighbouring blocks take neighbouring tiles of one split.
template <class TotalOp, class GridReduce, class Inputs, class Functor, class Outputs, class Valid>
struct alignas(8) Epilogue {
    using Op = TotalOp;
    FastDivmod tiles, tiles_per_line;
    Index line_length, tile_length;
    u32 terms, lanes_log2;
    GridReduce grid_reduce;
    Inputs inputs;
    Functor functor;
    Outputs outputs;
    Valid valid;

    DEVICE BlockTile block_tile() const {
        return block_tile(tiles.remainder(blockIdx.x), tiles.quotient(blockIdx.x));
    }

    DEVICE BlockTile block_tile(Index tile, Index split) const {
        const Index start = tiles_per_line.remainder(tile) * tile_length;
        return {tile, split, tiles_per_line.quotient(tile) * line_length + start,
                u32(smaller(tile_length, line_length - start))};
    }

    // Every thread must call this. Result k of the tile combines read(k, j) over j < terms.
    // It says whether this block stored the results.
    template <int UNROLL, class Read> DEVICE bool run(const BlockTile& own, Read read) const {
        using Acc = typename Op::Acc;
        const auto reduce_own = [&](auto emit) {
            block_reduce<Op, UNROLL, (UNROLL > 1)>(own.count, terms, lanes_log2, read, emit);
        };
        return grid_reduce.template run<Op>(own, reduce_own, [&](u32 k, Acc total) {
            const Coord<1, false> at{own.first + k, 1};
            if (!within_bounds(valid, at)) return;
            const auto loaded = load_all(inputs, at);
            store_all(outputs, at, evaluate<1>(functor, loaded, Nothing{}, Vec<Acc, 1>{total}), 1);
        });
    }
};
