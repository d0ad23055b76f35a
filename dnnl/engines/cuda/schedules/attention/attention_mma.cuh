// Attention on tensor cores by mma.sync, as in FlashAttention-2.
//
// Warps share out the tile's rows. Where it has few, as in decoding, ACROSS warps instead share out
// each step's keys, and are joined at the end as splits are.
#pragma once
#include "include/arch/mma.cuh"
#include "schedules/attention/join.cuh"
#include "schedules/attention/online_softmax.cuh"

// LINES rows of WIDTH elements in shared memory. The padding spreads them over the banks.
template <class T, int LINES, int WIDTH> struct StagedRows {
    static constexpr u32 PITCH = WIDTH + 8, BYTES = LINES * PITCH * sizeof(T);
    T* data;

    // Starts the copies from row `first` on, which give zeros outside the tensor.
    template <class Tensor>
    DEVICE void copy(const Tensor& tensor, const Tile& tile, Index first, Index column) const {
        constexpr u32 APART = THREADS / 8;  // eight lanes take a cache line
        const u32 line = threadIdx.x / 8, start = threadIdx.x % 8 * 8;
        T* const target = data + line * PITCH + start;
        if (LINES < APART && line >= LINES) return;
        if (first + LINES <= tensor.rows && column + WIDTH <= tensor.columns) {
            PRAGMA_UNROLL for (u32 i = 0; i < LINES; i += APART) {
                const T* const source = tensor.row(tile, first + line + i) + column + start;
                PRAGMA_UNROLL for (u32 j = 0; j < WIDTH; j += 64)
                    if (j + 64 <= WIDTH || j + start < WIDTH)
                        cp_async<8>(target + i * PITCH + j, source + j);
            }
            return;
        }
        PRAGMA_NO_UNROLL for (u32 i = 0; i < LINES; i += APART) {
            const T* const source = tensor.row(tile, first + line + i) + column + start;
            const Offset left = first + line + i < tensor.rows ? tensor.columns - column - start : 0;
            PRAGMA_UNROLL for (s32 j = 0; j < WIDTH; j += 64)
                if (j + 64 <= WIDTH || j + start < WIDTH)
                    cp_async_zfill(target + i * PITCH + j, source + j,
                                   smaller<Offset>(larger<Offset>(left - j, 0), 8) * sizeof(T));
        }
    }

    // 16 x 16 elements, as four matrices that go down first, or with ALONG across first.
    template <bool ALONG, bool TRANSPOSE>
    DEVICE void read(u32 (&fragment)[4], u32 line, u32 column) const {
        const u32 lane = threadIdx.x % WARP, low = lane / 8 % 2 * 8, high = lane / 16 * 8;
        const u32 own = (lane % 8 + (ALONG ? high : low)) * PITCH + (ALONG ? low : high);
        ldmatrix<4, TRANSPOSE>(fragment, data + own + line * PITCH + column);
    }
};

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

    // Adds 16 x 16 products to sums that lie as OnlineSoftmax has them.
    static DEVICE void multiply(f32* sums, const u32 (&a)[4], const u32 (&b)[4]) {
        mma<T, T>(*reinterpret_cast<f32(*)[4]>(sums), a, {b[0], b[1]});
        mma<T, T>(*reinterpret_cast<f32(*)[4]>(sums + 4), a, {b[2], b[3]});
    }

    static DEVICE void multiply_keys(f32 (&x)[DOWN][OWN / 2], u32 stage) {
        PRAGMA_UNROLL for (int column = 0; column < HEAD; column += 16) {
            u32 a[DOWN][4], b[4];
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                queries().template read<false, false>(a[i], first_row() + 16 * i, column);
            PRAGMA_UNROLL for (int j = 0; j < OWN; j += 16) {
                keys(stage).template read<true, false>(b, first_key() + j, column);
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) multiply(x[i] + j / 2, a[i], b);
            }
        }
    }

    static DEVICE void multiply_values(f32 (&totals)[DOWN][COLUMNS / 2],
                                       const u32 (&weights)[DOWN][OWN / 16][4], u32 stage) {
        PRAGMA_UNROLL for (int j = 0; j < OWN; j += 16)
            PRAGMA_UNROLL for (int column = 0; column < COLUMNS; column += 16) {
                u32 b[4];
                values(stage).template read<false, true>(b, first_key() + j, column);
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
                    multiply(totals[i] + column / 2, weights[i][j / 16], b);
            }
    }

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
            multiply_keys(x, stage);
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
            multiply_values(totals, weights, stage);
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
