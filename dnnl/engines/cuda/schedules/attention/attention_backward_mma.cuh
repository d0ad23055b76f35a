// Attention's gradients by mma.sync. Each has one writer, so the results are deterministic.
//
// A block keeps its own rows of the queries and diff_dst in shared memory, and walks the keys and
// values STEP at a time. With OF_KEYS it is the other way round, and the scores are transposed.
#pragma once
#include "schedules/attention/mma_tile.cuh"
#include "schedules/attention/score_gradients.cuh"

// HEAD and VALUE are the head sizes, rounded up. The outputs are diff_query and the scores'
// gradient, or diff_key and diff_value.
template <bool OF_KEYS, int HEAD, int VALUE, int STEP, class Tiles, class Terms, class First,
          class Second>
struct alignas(8) GradientsMma {
    using T = typename Terms::Input;
    using Row = typename Terms::Row;
    static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS;
    static constexpr bool IS_WHOLE = HEAD <= COLUMNS && (!OF_KEYS || VALUE <= COLUMNS);
    Tiles tiles;
    Terms terms;
    First first_output;
    Second second_output;

    // Queries and diff_dst, or keys and values.
    template <int LINES> struct Pair {
        using Left = StagedRows<T, LINES, HEAD>;
        using Right = StagedRows<T, LINES, VALUE>;
        static constexpr u32 BYTES = Left::BYTES + Right::BYTES;
        Left left;
        Right right;

        DEVICE Pair(u32 byte) : left{shared_at<T>(byte)}, right{shared_at<T>(byte + Left::BYTES)} {}

        template <bool ARE_KEYS>
        DEVICE void copy(const Terms& terms, const Tile& tile, Index first) const {
            if constexpr (ARE_KEYS) {
                left.copy(terms.key, tile, first, 0);
                right.copy(terms.value, tile, first, 0);
            } else {
                left.copy(terms.query, tile, first, 0);
                right.copy(terms.diff_dst, tile, first, 0);
            }
        }
    };

    static DEVICE Pair<STEP> other(u32 stage) {
        return Pair<ROWS>::BYTES + stage * Pair<STEP>::BYTES;
    }
    // With OF_KEYS, the terms of each query of a step.
    static DEVICE Row* rows(u32 stage) {
        return shared_at<Row>(Pair<ROWS>::BYTES + 2 * Pair<STEP>::BYTES) + stage * STEP;
    }
    static DEVICE u32 first_row() { return threadIdx.x / WARP * 16; }
    static DEVICE u32 own_row(int half) { return first_row() + 8 * half + threadIdx.x % WARP / 4; }

    // Neighbouring lanes trade halves, so that each has four columns of one row.
    template <class Tensor>
    static DEVICE void store(const Tensor& tensor, const Tile& tile, const f32 (&sums)[COLUMNS / 2],
                             f32 factor) {
        const bool is_odd = threadIdx.x % 2;
        const Index number = tile.row + own_row(is_odd);
        auto* const row = tensor.row(tile, number);
        PRAGMA_UNROLL for (int i = 0; i < COLUMNS / 2; i += 4) {
            Vec<f32, 4> quad;
            PRAGMA_UNROLL for (int e = 0; e < 2; ++e) {
                const f32 upper = sums[i + e] * factor, lower = sums[i + 2 + e] * factor;
                const f32 traded = __shfl_xor_sync(~0u, is_odd ? upper : lower, 1);
                quad[e] = is_odd ? traded : upper, quad[2 + e] = is_odd ? lower : traded;
            }
            if (number < tensor.rows)
                tensor.store(row, tile.column + 2 * i + (threadIdx.x & 2) * 2, quad);
        }
    }

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        const Pair<ROWS> own(0);
        const u32 column = IS_WHOLE ? 0 : tile.column;
        const Index start = OF_KEYS ? terms.scores.first_row(tile.row) : 0;
        const Index stop =
            OF_KEYS ? terms.scores.rows : terms.template stop<Second>(tile.row + ROWS);
        const bool fetches_rows = OF_KEYS && threadIdx.x < STEP;
        Vec<Row, 2> own_rows;
        if (start < stop) {
            own.template copy<OF_KEYS>(terms, tile, tile.row);
            other(0).template copy<!OF_KEYS>(terms, tile, start);
            if (fetches_rows) rows(0)[threadIdx.x] = terms.row(tile, start + threadIdx.x);
            PRAGMA_UNROLL for (int i = 0; i < 2 && !OF_KEYS; ++i)
                own_rows[i] = terms.row(tile, tile.row + own_row(i));
        }

        f32 of_left[1][COLUMNS / 2] = {}, of_right[1][COLUMNS / 2] = {};
        u32 stage = 0;
        PRAGMA_NO_UNROLL for (Index first = start; first < stop; first += STEP, stage ^= 1) {
            cp_async_wait();
            __syncthreads();
            if (first + STEP < stop)
                other(stage ^ 1).template copy<!OF_KEYS>(terms, tile, first + STEP);
            Row next;
            if (fetches_rows) next = terms.row(tile, first + STEP + threadIdx.x);

            f32 p[1][STEP / 2] = {}, ds[1][STEP / 2] = {};
            other(stage).left.add_dots(p, own.left, first_row(), 0);
            other(stage).right.add_dots(ds, own.right, first_row(), 0);
            PRAGMA_UNROLL for (int e = 0; e < STEP / 2; ++e) {
                const u32 line = e / 4 * 8 + threadIdx.x % 4 * 2 + e % 2;
                const Index number = tile.row + own_row(e / 2 % 2);
                if constexpr (OF_KEYS) {
                    terms.finish(p[0][e], ds[0][e], rows(stage)[line], number);
                } else {
                    terms.finish(p[0][e], ds[0][e], own_rows[e / 2 % 2], first + line);
                    terms.keep(second_output, tile, number, first + line, ds[0][e]);
                }
            }
            u32 weights[1][STEP / 16][4];
            to_operand<T>(weights[0], ds[0]);
            other(stage).left.add_weighted(of_left, weights, 0, column);
            if constexpr (OF_KEYS) {
                to_operand<T>(weights[0], p[0]);
                other(stage).right.add_weighted(of_right, weights, 0, column);
            }
            if (fetches_rows) rows(stage ^ 1)[threadIdx.x] = next;
        }
        store(first_output, tile, of_left[0], terms.scores.scale);
        if constexpr (OF_KEYS) store(second_output, tile, of_right[0], 1);
    }
};
