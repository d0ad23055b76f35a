// Attention on tensor cores by mma.sync, as in FlashAttention-2.
//
// Warps share out the tile's rows. Where it has few, as in decoding, ACROSS warps instead share out
// each step's keys, and are joined at the end as splits are.
#pragma once
#include "schedules/attention/join.cuh"
#include "schedules/attention/mma_tile.cuh"

// HEAD is the head size, rounded up. A step takes KEYS keys. Keys and values each have STAGES
// buffers, of which all are in flight but the one in use.
template <int HEAD, int KEYS, int ACROSS, int STAGES, class Scores, class Query, class Key,
          class Value, class Join>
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
    static DEVICE Keys keys(u32 stage) {
        return {shared_at<T>(Queries::BYTES + stage * (Keys::BYTES + Values::BYTES))};
    }
    static DEVICE Values values(u32 stage) { return {keys(stage).data + KEYS * Keys::PITCH}; }

    // Of the warp, within the tile and within a step.
    static DEVICE u32 first_row() { return threadIdx.x / WARP / ACROSS * DOWN * 16; }
    static DEVICE u32 first_key() { return threadIdx.x / WARP % ACROSS * OWN; }
    // A thread has two rows of each strip.
    static DEVICE u32 own_row(int i) { return first_row() + 8 * i + threadIdx.x % WARP / 4; }

    DEVICE void run() const {
        const Tile tile = join.tiles.of_block(blockIdx.x);
        const auto [start, stop] = join.keys_of(tile, scores);
        const auto copy = [&, stop = stop](auto staged, const auto& tensor, Index first, Index at) {
            if (first < stop) staged.copy(tensor, tile, first, at);
            cp_async_commit();
        };
        queries().copy(query, tile, tile.row, 0);
        PRAGMA_NO_UNROLL for (u32 stage = 0; stage < STAGES; ++stage) {
            copy(keys(stage), key, start + stage * KEYS, 0);
            if (stage + 1 < STAGES) copy(values(stage), value, start + stage * KEYS, tile.column);
        }

        const auto row_of = [&](int i) { return scores.row(tile, tile.row + own_row(i)); };
        const auto rows = generated<2 * DOWN>(row_of);
        const Index all_see = scores.stop(tile.row + first_row());
        const f32 scale = Scores::ADDS_MASK ? 1 : scores.scale;  // that the softmax applies
        OnlineSoftmax softmax[DOWN];
        f32 totals[DOWN][COLUMNS / 2] = {};
        u32 stage = 0, last_stage = STAGES - 1;
        PRAGMA_NO_UNROLL for (Index first = start; first < stop; first += KEYS) {
            const Index own = first + first_key();
            // The mask's loads start first, so that the product hides them.
            typename Scores::Entry entries[DOWN][OWN / 2];
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                PRAGMA_UNROLL for (int e = 0; e < OWN / 2; ++e)
                    entries[i][e] = scores.entry(rows[2 * i + e / 2 % 2],
                                                 own + threadIdx.x % 4 * 2 + e / 4 * 8 + e % 2);
            cp_async_wait_group<2 * STAGES - 2>();
            __syncthreads();
            copy(values(last_stage), value, first + (STAGES - 1) * KEYS, tile.column);
            f32 x[DOWN][OWN / 2] = {};
            keys(stage).add_dots(x, queries(), first_row(), first_key());
            cp_async_wait_group<2 * STAGES - 2>();
            __syncthreads();
            copy(keys(stage), key, first + STAGES * KEYS, 0);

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
            values(stage).add_weighted(totals, weights, first_key(), 0);
            last_stage = stage;
            stage = stage == STAGES - 1 ? 0 : stage + 1;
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
        join.template finish<ACROSS>(tile);
    }
};
