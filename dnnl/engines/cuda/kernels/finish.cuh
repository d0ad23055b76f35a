// The end of every reduction kernel: fold the block's values, merge blocks, apply the epilogue.
#pragma once
#include "expression.cuh"
#include "merge.cuh"

template <class Total> struct ResultSite : Site<1, false> { Total total; };

// The epilogue's leaf that stands for the combined value.
template <class M> struct alignas(8) Reduced {
    template <class At> DEVICE auto fetch(const At& at) const {
        return Fetched<M, decltype(at.total), 1>{{{at.total}}};
    }
};

// The outputs are numbered in the source's order and form lines of `line_length`. A line is cut
// into tiles of `tile_length`. Neighbouring blocks take neighbouring tiles of one split.
template <class R, class Merge, class Epilogue, class Out, class Real> struct alignas(8) Finish {
    using Reducer = R;
    Divisor tiles, tiles_per_line;
    Index line_length, tile_length;
    u32 terms, lanes_log2;
    Merge merge;
    Epilogue epilogue;
    Out output;
    Real real;

    DEVICE Share share() const {
        const Index tile = tiles.remainder(blockIdx.x);
        const Index start = tiles_per_line.remainder(tile) * tile_length;
        return {tile, tiles.quotient(blockIdx.x),
                tiles_per_line.quotient(tile) * line_length + start,
                u32(smaller(tile_length, line_length - start))};
    }

    // Every thread must call this. Output k of the tile combines read(k, j) over j < terms.
    template <int U, class Read> DEVICE void run(const Share& share, Read read) const {
        using Total = typename R::Total;
        const auto fold_own = [&](auto emit) {
            fold<R, U, (U > 1)>(share.count, terms, lanes_log2, read, emit);
        };
        merge.template run<R>(share, fold_own, [&](u32 k, Total total) {
            const ResultSite<Total> at{{share.first + k, 1}, total};
            if (within_bounds(real, at)) output.store(at, epilogue.fetch(at)(), 1);
        });
    }
};
