// Stores an expression whose inputs run along other axes than the output does. A block stages a
// tile of each input, then writes the tile along the output's contiguous rows.
#pragma once
#include "staging.cuh"

// With RAGGED, rows start and end anywhere in the output's aligned packs of V; `phase` is how
// far past such a pack the output's pointer is. `stored` also bounds the tiles at the edges.
template <int V, bool RAGGED, class Stages, class Expression, class Out, class Real, class Stored>
struct alignas(8) TiledMap {
    u32 length, packs, phase;
    Divisor packs_per_row;
    Stages stages;
    Expression expression;
    Out output;
    Real real;
    Stored stored;

    DEVICE void run() const {
        stages.start(blockIdx.x);
        finish_copies();

        _Pragma("unroll 1") for (u32 pack = threadIdx.x; pack < packs; pack += THREADS) {
            TileSite<V, RAGGED> at = {};
            at.tile = blockIdx.x;
            at.row = packs_per_row.quotient(pack);
            const Index lead = RAGGED ? (output.locate(at, 0) + phase) % V : 0;
            at.index = (pack - at.row * packs_per_row.value) * V - lead;
            at.real = RAGGED ? within<V>(at.index, length) : ALL<V>;
            if (const u32 mask = at.real & within_bounds(stored, at))
                output.store(at, or_else(expression.fetch(at)(), within_bounds(real, at)), mask);
        }
    }
};
