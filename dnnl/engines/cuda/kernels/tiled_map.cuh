// Stores an expression whose inputs run along other axes than the output does. A block stages a
// tile of each input, then writes the tile along the output's contiguous rows.
#pragma once
#include "staging.cuh"

// The output's rows may start anywhere. With SHIFTED, each row's packs begin at column `start`,
// moved back to the output's last boundary of `boundary_mask` + 1 elements; `phase` is how far past
// one the output's pointer is. Then either the tile has a halo of `start` columns, so that blocks
// never share a sector, or it is RAGGED and its packs are clipped to its `length` columns.
// `stored` also bounds the tiles at the edges.
template <int V, bool SHIFTED, bool RAGGED, class Stages, class Expression, class Out, class Real,
          class Stored>
struct alignas(8) TiledMap {
    u32 length, packs, start, phase, boundary_mask;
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
            if (SHIFTED)
                at.index = start - ((output.locate(at, 0) + start + phase) & boundary_mask);
            at.index += (pack - at.row * packs_per_row.value) * V;
            at.real = RAGGED ? within<V>(at.index, length) : ALL<V>;
            if (const u32 mask = at.real & within_bounds(stored, at))
                output.store(at, or_else(expression.fetch(at)(), within_bounds(real, at)), mask);
        }
    }
};
