// A short reduction. A block stages all that a tile of outputs needs, then folds it there.
#pragma once
#include "finish.cuh"
#include "tiled_map.cuh"

template <class Stages, class Term, class Finisher> struct alignas(8) ReduceTiles {
    Stages stages;
    Term term;
    Finisher finish;

    DEVICE void run() const {
        const Share share = finish.share();
        stages.start(share.tile);
        finish_copies();
        finish.template run<4>(share, [&](u32 k, u32 j) {
            return term.fetch(TileSite<1, false>{{j, 1}, share.tile, k})()[0];
        });
    }
};

// With only a few bytes to a result, storing the results is much of the work. Then the kernel is a
// TiledMap, which stores them a pack at a time, with this node in place of the reduced value. The
// terms of a tile's row lie `rows` rows apart.
template <class M, class R, class Term> struct alignas(8) ReducedRows {
    u32 terms, rows;
    Term term;

    template <class At> DEVICE auto fetch(At at) const {
        auto totals = term.fetch(at)();
        _Pragma("unroll 1") for (u32 j = 1; j < terms; ++j) {
            at.row += rows;
            totals = elementwise<typename R::Function>(totals, term.fetch(at)());
        }
        return Fetched<M, typename R::Partial, At::SIZE>{totals};
    }
};
