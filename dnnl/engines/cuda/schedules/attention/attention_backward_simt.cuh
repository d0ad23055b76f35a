// Attention's gradients on ordinary cores. Each has one writer, so the results are deterministic.
#pragma once
#include "schedules/attention/score_gradients.cuh"
#include "schedules/attention/simt_tile.cuh"

template <class Simt, int PARTS, class Tensor, class Acc>
DEVICE void store_tile(const Tensor& tensor, const Tile& tile,
                       const typename Simt::Fragment (&totals)[PARTS], Acc factor) {
    PRAGMA_UNROLL for (int i = 0; i < Simt::DOWN; ++i) {
        if (tile.row + Simt::own_row(i) >= tensor.rows) break;
        auto* const row = tensor.row(tile, tile.row + Simt::own_row(i));
        PRAGMA_UNROLL for (int part = 0; part < PARTS; ++part)
            tensor.store(row, tile.column + part * Simt::SIDE + Simt::own_column(),
                         elementwise<4>([&](Acc x) { return x * factor; }, totals[part][i]));
    }
}

// A block takes some queries, and walks their keys.
template <class Tiles, class Terms, class DiffQuery, class DiffScores>
struct alignas(8) QueryGradients {
    using Acc = typename Terms::Acc;
    using Simt = SimtTile<Acc, Tiles::ROWS>;
    Tiles tiles;
    Terms terms;
    DiffQuery diff_query;
    DiffScores diff_scores;

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        const Index stop = terms.template stop<DiffScores>(tile.row + Tiles::ROWS);
        typename Simt::Fragment totals[Tiles::COLUMNS / Simt::SIDE] = {};
        PRAGMA_NO_UNROLL for (Index first = 0; first < stop; first += Simt::SIDE) {
            auto p = Simt::dots(terms.query, terms.key, tile, first);
            auto ds = Simt::dots(terms.diff_dst, terms.value, tile, first);
            PRAGMA_UNROLL for (int i = 0; i < Simt::DOWN; ++i) {
                const Index number = tile.row + Simt::own_row(i);
                const auto row = terms.row(tile, number);
                PRAGMA_UNROLL for (int e = 0; e < 4; ++e) {
                    const Index key = first + Simt::other_row(e);
                    terms.finish(p[i][e], ds[i][e], row, key);
                    terms.keep(diff_scores, tile, number, key, ds[i][e]);
                }
            }
            Simt::accumulate(totals, splat<Simt::DOWN>(Acc(1)), ds, terms.key, tile, first);
        }
        store_tile<Simt>(diff_query, tile, totals, terms.scores.scale);
    }
};

// A block takes some keys, and walks the queries of every head that uses them.
template <class Tiles, class Terms, class DiffKey, class DiffValue> struct alignas(8) KeyGradients {
    using Acc = typename Terms::Acc;
    using Simt = SimtTile<Acc, Tiles::ROWS>;
    static constexpr int PARTS = Tiles::COLUMNS / Simt::SIDE;
    Tiles tiles;
    Terms terms;
    DiffKey diff_key;
    DiffValue diff_value;

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        typename Simt::Fragment of_keys[PARTS] = {}, of_values[PARTS] = {};
        const auto ones = splat<Simt::DOWN>(Acc(1));
        Index first = terms.scores.first_row(tile.row);
        PRAGMA_NO_UNROLL for (; first < terms.query.rows; first += Simt::SIDE) {
            auto p = Simt::dots(terms.key, terms.query, tile, first);
            auto ds = Simt::dots(terms.value, terms.diff_dst, tile, first);
            PRAGMA_UNROLL for (int e = 0; e < 4; ++e) {
                const auto row = terms.row(tile, first + Simt::other_row(e));
                PRAGMA_UNROLL for (int i = 0; i < Simt::DOWN; ++i)
                    terms.finish(p[i][e], ds[i][e], row, tile.row + Simt::own_row(i));
            }
            Simt::accumulate(of_values, ones, p, terms.diff_dst, tile, first);
            Simt::accumulate(of_keys, ones, ds, terms.query, tile, first);
        }
        store_tile<Simt>(diff_key, tile, of_keys, terms.scores.scale);
        store_tile<Simt>(diff_value, tile, of_values, Acc(1));
    }
};
