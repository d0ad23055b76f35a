// Attention on tensor cores by mma.sync, as in FlashAttention-2.
//
// Warps share out the tile's rows. Where it has few, as in decoding, ACROSS warps instead share out
// each step's keys, and are joined at the end as splits are.
#pragma once
#include "include/arch/grid_dependency.cuh"
#include "schedules/attention/join.cuh"
#include "schedules/attention/mma_tile.cuh"

// HEAD is the head size, rounded up. A step takes KEYS keys. Its values load while its keys are
// multiplied, and the next keys while its values are.
template <int HEAD, int KEYS, int ACROSS, class Scores, class Query, class Key, class Value,
          class Join>
struct alignas(8) AttentionMma {
    using T = typename Query::Type;
    static constexpr int ROWS = Join::ROWS, COLUMNS = Join::COLUMNS;
    // A warp has DOWN strips of 16 rows, and OWN keys of each step.
    static constexpr int DOWN = ROWS * ACROSS / 16 / (THREADS / WARP), OWN = KEYS / ACROSS;
    using Queries = StagedRows<T, ROWS, HEAD>;
    using Keys = StagedRows<T, KEYS, HEAD>;
    using Values = StagedRows<T, KEYS, COLUMNS>;
    Scores scores;
    Query query;
    Key key;
    Value value;
    Join join;

    static DEVICE Queries queries() { return {shared_at<T>(0)}; }
    static DEVICE Keys keys() { return {shared_at<T>(Queries::BYTES)}; }
    static DEVICE Values values() { return {shared_at<T>(Queries::BYTES + Keys::BYTES)}; }

    // Of the warp, within the tile and within a step.
    static DEVICE u32 first_row() { return threadIdx.x / WARP / ACROSS * DOWN * 16; }
    static DEVICE u32 first_key() { return threadIdx.x / WARP % ACROSS * OWN; }
    // A thread has two rows of each strip.
    static DEVICE u32 own_row(int i) { return first_row() + 8 * i + threadIdx.x % WARP / 4; }

    DEVICE void run() const {
        const Tile tile = join.tiles.of_block(blockIdx.x);
        const auto [start, stop] = join.keys_of(tile, scores);
        wait_for_prior_grid();
        queries().copy(query, tile, tile.row, 0);
        if (start < stop) keys().copy(key, tile, start, 0);

        const auto row_of = [&](int i) { return scores.row(tile, tile.row + own_row(i)); };
        const auto rows = generated<2 * DOWN>(row_of);
        const Index all_see = scores.stop(tile.row + first_row());
        const f32 scale = Scores::ADDS_MASK ? 1 : scores.scale;  // that the softmax applies
        OnlineSoftmax softmax[DOWN];
        f32 totals[DOWN][COLUMNS / 2] = {};
        PRAGMA_NO_UNROLL for (Index first = start; first < stop; first += KEYS) {
            const Index own = first + first_key();
            // The mask's loads start first, so that the product hides them.
            typename Scores::Entry entries[DOWN][OWN / 2];
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                PRAGMA_UNROLL for (int e = 0; e < OWN / 2; ++e)
                    entries[i][e] = scores.entry(rows[2 * i + e / 2 % 2],
                                                 own + threadIdx.x % 4 * 2 + e / 4 * 8 + e % 2);
            cp_async_wait();
            __syncthreads();
            values().copy(value, tile, first, tile.column);
            f32 x[DOWN][OWN / 2] = {};
            keys().add_dots(x, queries(), first_row(), first_key());
            cp_async_wait();
            __syncthreads();
            if (first + KEYS < stop) keys().copy(key, tile, first + KEYS, 0);

            u32 weights[DOWN][OWN / 16][4];
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                PRAGMA_UNROLL for (int e = 0; e < OWN / 2; ++e)
                    x[i][e] = Scores::masked(x[i][e] * (Scores::ADDS_MASK ? scores.scale : 1),
                                             entries[i][e]);
                if (own + OWN > all_see) {
                    const auto seen = [&](int r) {
                        return s32(smaller<Index>(larger(rows[2 * i + r].stop, own) - own, OWN));
                    };
                    hide_from(x[i], {seen(0), seen(1)});
                }
                f32 factors[2];
                if (softmax[i].add(x[i], scale, factors)) scale_rows(totals[i], factors);
                to_operand<T>(weights[i], x[i]);
            }
            values().add_weighted(totals, weights, first_key(), 0);
        }

        cp_async_wait();
        __syncthreads();
        PRAGMA_UNROLL for (int i = 0; i < 2 * DOWN; ++i) {
            struct alignas(8) Pair { f32 first, second; };
            const u32 place = threadIdx.x / WARP % ACROSS * ROWS + own_row(i);
            Pair* const row = reinterpret_cast<Pair*>(Join::staged(place));
            const f32* const own = totals[i / 2] + i % 2 * 2;
            PRAGMA_UNROLL for (int e = 0; e < COLUMNS / 2; e += 4)
                row[e + threadIdx.x % 4] = {own[e], own[e + 1]};
            f32 sum = softmax[i / 2].sum[i % 2];
            sum += __shfl_xor_sync(~0u, sum, 1);
            sum += __shfl_xor_sync(~0u, sum, 2);
            if (threadIdx.x % 4 == 0) row[COLUMNS / 2] = {softmax[i / 2].top[i % 2] * scale, sum};
        }
        __syncthreads();
        join.template finish<ACROSS, COLUMNS < 128 ? 8 : 16>(tile);
    }
};
