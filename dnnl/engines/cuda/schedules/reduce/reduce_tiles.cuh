// A short reduction. A block stages all that a tile of results needs, then reduces it there.
#pragma once
#include "schedules/reduce/epilogue.cuh"
#include "schedules/transpose/tiled_map.cuh"

template <class Copies, class Inputs, class Term, class Finish> struct alignas(8) ReduceTiles {
    Copies copies;
    Inputs inputs;
    Term term;
    Finish epilogue;

    DEVICE void run() const {
        const BlockTile own = epilogue.block_tile();
        copies.stage(own.tile);
        epilogue.template run<4>(own, [&](u32 k, u32 j) {
            return evaluate<1>(term, load_all(inputs, TileCoord<1, false>{{j, 1}, own.tile, k}))[0];
        });
    }
};

// With only a few bytes to a result, storing the results is much of the work. Then the kernel is a
// TiledMap, which stores them a vector at a time, with this for one of its inputs. The terms of a
// tile's row lie `rows` rows apart.
template <class Op, class Inputs, class Term> struct alignas(8) StagedReduce {
    u32 terms, rows;
    Inputs inputs;
    Term term;

    template <class At> DEVICE auto load(At at) const {
        constexpr int N = At::SIZE;
        auto totals = evaluate<N>(term, load_all(inputs, at));
        PRAGMA_NO_UNROLL for (u32 j = 1; j < terms; ++j) {
            at.row += rows;
            const auto next = evaluate<N>(term, load_all(inputs, at));
            PRAGMA_UNROLL for (int e = 0; e < N; ++e) totals[e] = Op::combine(totals[e], next[e]);
        }
        return totals;
    }
};
