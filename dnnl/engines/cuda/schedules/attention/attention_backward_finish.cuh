// Scales and rounds a tile of GradientTiles' sums into the queries' gradient.
#pragma once
#include "schedules/attention/gradient_tiles.cuh"

template <class Tiles, class Rows> struct alignas(8) AttentionBackwardFinish {
    using T = typename Rows::Type;
    static constexpr u32 ACROSS = Tiles::WIDTH / 8;
    Tiles tiles;
    Rows diff_query;
    FastDivmod heads;
    f32 scale;
    u32 queries, size;

    // A thread takes what four neighbouring lanes had: eight columns of two rows.
    DEVICE void run() const {
        const Index tile = blockIdx.x, all_heads = tiles.per_head.quotient(tile);
        const Index batch = heads.quotient(all_heads), head = heads.remainder(all_heads);
        const u32 first = tiles.per_head.remainder(tile) * Tiles::HEIGHT;
        for (u32 i = threadIdx.x; i < Tiles::HEIGHT / 2 * ACROSS; i += THREADS) {
            const u32 column = i % ACROSS * 8, g = i / ACROSS % 8, row = i / ACROSS / 8 * 16;
            const f32* const from = tiles.sums_of(tile, row) + 16 * (column + g);
            Vec<u32, 4> rounded[2];
            PRAGMA_UNROLL for (int t = 0; t < 4; ++t) {
                const auto sums = bit_cast<Vec<f32, 4>>(load_word<4>(from + 4 * t));
                PRAGMA_UNROLL for (int r = 0; r < 2; ++r)
                    rounded[r][t] = rounded_pair<T>(sums[2 * r] * scale, sums[2 * r + 1] * scale);
            }
            PRAGMA_UNROLL for (int r = 0; r < 2; ++r) {
                const u32 query = first + row + g + 8 * r;
                if (query < queries && column < size)
                    store_vec(diff_query.at(batch, head, query, column),
                              bit_cast<Vec<T, 8>>(rounded[r]));
            }
        }
    }
};
