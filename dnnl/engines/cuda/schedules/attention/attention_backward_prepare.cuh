// Starts a tile of GradientTiles: finds its queries' terms, and may clear its sums.
#pragma once
#include "include/convert.cuh"
#include "schedules/attention/gradient_tiles.cuh"

template <bool CLEARS, class Tiles, class Rows, class DiffRows>
struct alignas(8) AttentionBackwardPrepare {
    using T = typename Rows::Type;
    static constexpr int LANES = 8, ROWS = THREADS / LANES, EACH = Tiles::HEIGHT / ROWS;
    static constexpr u32 TURNS = Tiles::HEIGHT / 16;
    Tiles tiles;
    Rows dst;
    DiffRows diff_dst;
    const f32* lse;
    FastDivmod heads;
    f32 lse_scale;
    u32 queries, size;

    static DEVICE Vec<T, 8> eight(const T* at) { return bit_cast<Vec<T, 8>>(load_word<8>(at)); }

    DEVICE void run() const {
        const Index tile = blockIdx.x, all_heads = tiles.per_head.quotient(tile);
        const Index batch = heads.quotient(all_heads), head = heads.remainder(all_heads);
        const u32 own = threadIdx.x / LANES, first = tiles.per_head.remainder(tile) * Tiles::HEIGHT;
        f32 dots[EACH] = {}, logs[EACH];
        PRAGMA_UNROLL for (int r = 0; r < EACH; ++r)
            logs[r] = lse[all_heads * queries + smaller(first + own + r * ROWS, queries - 1)];
        PRAGMA_NO_UNROLL for (u32 column = threadIdx.x % LANES * 8; column < size; column += 64) {
            PRAGMA_UNROLL for (int r = 0; r < EACH; ++r) {
                const u32 query = smaller(first + own + r * ROWS, queries - 1);
                const auto y = eight(dst.at(batch, head, query, column));
                const auto dy = eight(diff_dst.at(batch, head, query, column));
                PRAGMA_UNROLL for (int e = 0; e < 8; ++e) dots[r] += widen(y[e]) * widen(dy[e]);
            }
        }
        if constexpr (CLEARS) {
            PRAGMA_UNROLL for (u32 i = 0; i < Tiles::HEIGHT * Tiles::WIDTH; i += 4 * THREADS)
                store_vec(tiles.sums_of(tile, 0) + i + 4 * threadIdx.x, Vec<f32, 4>{});
            if (threadIdx.x < TURNS) tiles.turns[tile * TURNS + threadIdx.x] = 0;
        }
        PRAGMA_UNROLL for (int r = 0; r < EACH; ++r) {
            PRAGMA_UNROLL for (int lanes = 1; lanes < LANES; lanes *= 2)
                dots[r] += __shfl_xor_sync(~0u, dots[r], lanes);
            if (threadIdx.x % LANES) continue;
            // A row past the end, or one that saw nothing, gets weights of zero.
            const u32 row = own + r * ROWS;
            const bool is_seen = first + row < queries && logs[r] != minus_infinity();
            tiles.terms[tile].lse[row] = is_seen ? logs[r] * lse_scale : -minus_infinity();
            tiles.terms[tile].dots[row] = is_seen ? dots[r] : 0;
        }
    }
};
