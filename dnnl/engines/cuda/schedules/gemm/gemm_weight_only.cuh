// A few rows of 16-bit floats, by narrower weights that are decompressed in registers.
//
// The weights are mma's A, so that eight rows fill its B. In each step a warp takes 32 columns, and
// 64 bytes of their K. With few columns in a tile, the warps lie along K.
#pragma once
#define FEW_WARPS  // for special.cuh
#include "include/arch/grid_dependency.cuh"
#include "schedules/gemm/decompress.cuh"
#include "schedules/gemm/epilogue.cuh"
#include "schedules/gemm/groups.cuh"
#include "schedules/gemm/matrix.cuh"
#include "schedules/gemm/tiles.cuh"

// `coefficients` are the weights' scale and zero point. Scales multiply a group's f32 sums, so no
// weight is rounded by them.
template <int STAGES, bool SCALED, bool SHIFTED, bool FOLDS, class Tiles, class A, class B,
          class Coefficients, class Epilogue>
struct alignas(8) GemmWeightOnly {
    using T = typename A::Type;
    using Weights = Decompress<T, typename B::Type, FOLDS>;
    static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS, DEPTH = Tiles::DEPTH;
    static constexpr int WARPS = THREADS / WARP, ACROSS = COLUMNS / WARP, ALONG = WARPS / ACROSS;
    static constexpr int GROUP = Coefficients::GROUP, GROUPS = Coefficients::GROUPS;
    static constexpr int PAIRS = Weights::PAIRS, OCTETS = ROWS / 8;
    using StagedA = typename A::template Staged<ROWS, DEPTH>;
    using StagedB = typename B::template Staged<COLUMNS, DEPTH>;
    using Sums = Vec<f32, 4>[OCTETS][2];

    // Coefficients come from DRAM too, so a warp loads those of several steps at once, as many
    // steps ahead. They wait in a table of its own, where a lane's four columns lie together.
    static constexpr int TABLE_STEPS = 4 / GROUPS + (GROUPS == 4);
    struct alignas(16) Entry { f32 scales[WARP]; u32 shifts[WARP]; };
    using Table = Entry[TABLE_STEPS][GROUPS];

    Tiles tiles;
    A a;
    B b;
    Coefficients coefficients;
    Epilogue epilogue;
    u32 stage_bytes, prefetched;  // a stage has room for only the rows that there are

    // The row of an octet that is mma's column `n`. Neighbours then read different banks.
    static DEVICE u32 row_of(u32 n) { return n % 2 * 4 + (n & 2) + n / 4; }

    DEVICE StagedB staged_b(u32 stage) const {
        return {shared_at<u8>(WARPS * sizeof(Table) + stage * stage_bytes)};
    }
    DEVICE StagedA staged_a(u32 stage) const { return {staged_b(stage).first + StagedB::BYTES}; }

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        const u32 warp = threadIdx.x / WARP, column = warp % ACROSS * WARP, slice = warp / ACROSS;
        const u32 rows = smaller<Index>(a.extent - tile.row, ROWS), own_k = slice * DEPTH / ALONG;
        const auto load = [&](Index k) {
            return generated<TABLE_STEPS>([&](int step) {
                return coefficients.load(tile.batch, tile.column + column, k + step * DEPTH + own_k);
            });
        };
        if (blockIdx.x < prefetched)
            b.template prefetch<COLUMNS, (STAGES - 1) * DEPTH>(tile.batch, tile.column, tile.k,
                                                               tile.k_stop);
        wait_for_prior_grid();
        Table& table = shared_at<Table>(0)[warp];
        auto next = load(tile.k);
        Sums sums = {};

        // The first turns only copy. Each turn's copies replace what the last one multiplied.
        constexpr Index AHEAD = (STAGES - 1) * DEPTH;
        u32 filled = 0, step = 0;
        PRAGMA_NO_UNROLL for (Index k = tile.k; k < tile.k_stop + AHEAD; k += DEPTH) {
            const bool multiplies = k >= tile.k + AHEAD;
            if (multiplies) {
                if ((SCALED || SHIFTED) && step == 0) {
                    fill(table, next, k - AHEAD + own_k);
                    if (k + TABLE_STEPS * DEPTH < tile.k_stop + AHEAD)
                        next = load(k - AHEAD + TABLE_STEPS * DEPTH);
                }
                cp_async_wait_group<STAGES - 2>();
                __syncthreads();
            }
            if (k < tile.k_stop) {
                b.copy(staged_b(filled), tile.batch, tile.column, k, tile.k_stop);
                a.copy(staged_a(filled), tile.batch, tile.row, k, tile.k_stop);
            }
            cp_async_commit();
            filled = filled == STAGES - 1 ? 0 : filled + 1;
            if (multiplies) {
                multiply(sums, table[step], filled, column, slice, rows);
                step = (step + 1) % TABLE_STEPS;
            }
        }
        finish(sums, tile, column, slice);
    }

    // A scale past the end must not be used, as it may be infinite.
    template <class Loaded> DEVICE void fill(Table& table, const Loaded& loaded, Index k) const {
        const u32 lane = threadIdx.x % WARP, place = lane % 8 * 4 + lane / 8;
        __syncwarp();
        PRAGMA_UNROLL for (int i = 0; i < TABLE_STEPS * GROUPS; ++i) {
            const int step = i / GROUPS, group = i % GROUPS;
            const auto own = coefficients.own(loaded[step], group);
            const bool is_inside = k + step * DEPTH + group * GROUP < coefficients.depth;
            if (SCALED) table[step][group].scales[place] = is_inside ? get<0>(own) : 0;
            if (SHIFTED) table[step][group].shifts[place] = Weights::shift_of(get<1>(own));
        }
    }

    DEVICE void multiply(Sums& sums, const Entry (&entries)[GROUPS], u32 stage, u32 column,
                         u32 slice, u32 rows) const {
        constexpr int CHUNKS = 4 / GROUPS, TOGETHER = OCTETS > 1 ? 2 : 1;
        const u32 lane = threadIdx.x % WARP, row = smaller(row_of(lane / 4), rows - 1);
        PRAGMA_UNROLL for (int group = 0; group < GROUPS; ++group) {
            const u32 first = 4 * slice + group * CHUNKS;
            auto shifts = splat<4>(Weights::shift_of(0));
            if constexpr (SHIFTED)
                shifts = bit_cast<Vec<u32, 4>>(load_word<4>(entries[group].shifts + lane / 4 * 4));
            Vec<u32, PAIRS> w[CHUNKS][4];
            PRAGMA_UNROLL for (int c = 0; c < CHUNKS; ++c) {
                u32 words[4];
                ldmatrix<4, false>(words, staged_b(stage).chunk(column, lane, first + c));
                PRAGMA_UNROLL for (int j = 0; j < 4; ++j)
                    w[c][j] = Weights::pairs(words[j], shifts[j]);
            }
            PRAGMA_UNROLL for (int top = 0; top < OCTETS; top += TOGETHER) {
                if (top && 8 * top >= rows) break;
                Vec<f32, 4> unscaled[TOGETHER][2] = {};
                const auto totals = SCALED ? unscaled : sums + top;
                PRAGMA_UNROLL for (int i = 0; i < CHUNKS * TOGETHER; ++i) {
                    const int c = i / TOGETHER, octet = i % TOGETHER;
                    const u32 byte = ((first + c) * 4 + lane % 4) * 4 * PAIRS;
                    const u8* const chunk = staged_a(stage).chunk(8 * (top + octet), row, byte / 16);
                    const auto x = Weights::paired(chunk + byte % 16);
                    PRAGMA_UNROLL for (int p = 0; p < PAIRS; p += 2) {
                        PRAGMA_UNROLL for (int half = 0; half < 2; ++half) {
                            const auto &low = w[c][2 * half], &high = w[c][2 * half + 1];
                            mma<T, T>(totals[octet][half].data,
                                      {low[p], high[p], low[p + 1], high[p + 1]}, {x[p], x[p + 1]});
                        }
                    }
                }
                if constexpr (SCALED) {
                    const auto scales =
                        bit_cast<Vec<f32, 4>>(load_word<4>(entries[group].scales + lane / 4 * 4));
                    PRAGMA_UNROLL for (int i = 0; i < TOGETHER * 8; ++i)
                        sums[top + i / 8][i / 4 % 2][i % 4] +=
                            unscaled[i / 8][i / 4 % 2][i % 4] * scales[i / 2 % 4];
                }
            }
        }
    }

    // Adds up the slices of K in shared memory, where the epilogue then finds the tile.
    DEVICE void finish(const Sums& sums, const Tile& tile, u32 column, u32 slice) const {
        constexpr int PITCH = Epilogue::template PITCH<COLUMNS>, EACH = ROWS * COLUMNS / THREADS;
        constexpr int WIDTH = EACH < 4 ? EACH : 4;
        f32* const staged = shared_at<f32>(0);
        const u32 lane = threadIdx.x % WARP;
        __syncthreads();
        PRAGMA_UNROLL for (int i = 0; i < OCTETS * 8; ++i) {
            const u32 row = slice * ROWS + i / 8 * 8 + row_of(lane % 4 * 2 + i % 2);
            staged[row * PITCH + column + i / 2 % 4 * 8 + lane / 4] = sums[i / 8][i / 4 % 2][i % 4];
        }
        __syncthreads();
        const auto place = [&](int i) {
            const u32 element = (i * THREADS + threadIdx.x) * WIDTH;
            return staged + element / COLUMNS * PITCH + element % COLUMNS;
        };
        Vec<f32, WIDTH> totals[EACH / WIDTH] = {};
        PRAGMA_UNROLL for (int i = 0; i < EACH / WIDTH; ++i) {
            PRAGMA_UNROLL for (int s = 0; s < ALONG; ++s) {
                const auto part = load_word<WIDTH>(place(i) + s * ROWS * PITCH);
                PRAGMA_UNROLL for (int e = 0; e < WIDTH; ++e)
                    totals[i][e] += bit_cast<Vec<f32, WIDTH>>(part)[e];
            }
        }
        if (!tiles.join(tile, totals)) return;
        PRAGMA_UNROLL for (int i = 0; i < EACH / WIDTH; ++i) store_vec(place(i), totals[i]);
        __syncthreads();
        epilogue.template store_tile<ROWS, COLUMNS, THREADS>(staged, threadIdx.x, tile.batch,
                                                             tile.row, tile.column);
    }
};
