// Attention on ordinary cores, with an online softmax.
#pragma once
#include "schedules/attention/join.cuh"
#include "schedules/attention/simt_tile.cuh"

template <class Scores, class Query, class Key, class Value, class Join>
struct alignas(8) AttentionSimt {
    using Acc = typename Scores::Acc;
    using Simt = SimtTile<Acc, Join::ROWS>;
    static constexpr int DOWN = Simt::DOWN, PARTS = Join::COLUMNS / Simt::SIDE;
    Scores scores;
    Query query;
    Key key;
    Value value;
    Join join;

    DEVICE void run() const {
        const Tile tile = join.tiles.of_block(blockIdx.x);
        const auto [start, stop] = join.keys_of(tile, scores);
        typename Simt::Fragment totals[PARTS] = {};
        Vec<Acc, DOWN> max = splat<DOWN>(hidden<Acc>()), sum = {};  // the sums are this thread's

        PRAGMA_NO_UNROLL for (Index first = start; first < stop; first += Simt::SIDE) {
            auto x = Simt::dots(query, key, tile, first);
            Vec<Acc, DOWN> keep;
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                const auto row = scores.row(tile, tile.row + Simt::own_row(i));
                Acc top = max[i];
                PRAGMA_UNROLL for (int e = 0; e < 4; ++e) {
                    x[i][e] = scores(x[i][e], row, first + Simt::other_row(e));
                    top = larger(top, x[i][e]);
                }
                top = Simt::along_row(top, [](Acc a, Acc b) { return larger(a, b); });
                keep[i] = quick_exp(max[i] - offset_of(top));
                max[i] = top;
                PRAGMA_UNROLL for (int e = 0; e < 4; ++e)
                    x[i][e] = quick_exp(x[i][e] - offset_of(top));
                sum[i] = fma(sum[i], keep[i], (x[i][0] + x[i][1]) + (x[i][2] + x[i][3]));
            }
            Simt::accumulate(totals, keep, x, value, tile, first);
        }

        __syncthreads();
        PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
            Acc* const row = Join::staged(Simt::own_row(i));
            PRAGMA_UNROLL for (int part = 0; part < PARTS; ++part)
                *reinterpret_cast<Quad<Acc>*>(row + part * Simt::SIDE + Simt::own_column()) = {
                    totals[part][i]};
            const Acc whole = Simt::along_row(sum[i], [](Acc a, Acc b) { return a + b; });
            if (Simt::own_column() == 0)
                row[Join::COLUMNS] = max[i], row[Join::COLUMNS + 1] = whole;
        }
        __syncthreads();
        join.template finish<1, 8>(tile);
    }
};
