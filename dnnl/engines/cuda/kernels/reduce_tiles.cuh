// A short reduction. A block stages all that a tile of outputs needs, then folds it there.
#pragma once
#include "finish.cuh"
#include "staging.cuh"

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
