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
#include "schedules/gemm/line_copier.cuh"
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
    static constexpr int PAIRS = Weights::PAIRS, OCTETS = ROWS / 8, OCTET_BYTES = 16 * DEPTH;
    static constexpr int TOGETHER = OCTETS > 1 ? 2 : 1;  // octets, whose products interleave
    using StagedA = typename A::template Staged<ROWS, DEPTH>;
    using StagedB = typename B::template Staged<COLUMNS, DEPTH>;
    using Sums = Vec<f32, 4>[OCTETS][2];

    // Coefficients come from DRAM too, so a warp loads those of several steps at once, as many
    // steps ahead. They wait in a table of its own, where a lane's four columns lie together.
    static constexpr int TABLE_STEPS = GROUPS > 1 ? 2 : 4;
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

    // Where a lane reads in shared memory: its first chunks in the first stage, and its columns in
    // the table.
    struct Reader { u32 weights, values, entry; };

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        const u32 warp = threadIdx.x / WARP, column = warp % ACROSS * WARP, slice = warp / ACROSS;
        const u32 lane = threadIdx.x % WARP, rows = smaller<Index>(a.extent - tile.row, ROWS);
        Table& table = shared_at<Table>(0)[warp];
        const StagedB staged_b{shared_at<u8>(WARPS * sizeof(Table))};
        const StagedA staged_a{staged_b.first + StagedB::BYTES};
        LineCopier<B, StagedB> weights(b, staged_b, tile.batch, tile.column, tile.k, tile.k_stop);
        LineCopier<A, StagedA> values(a, staged_a, tile.batch, tile.row, tile.k, tile.k_stop);
        if (blockIdx.x < prefetched) weights.prefetch(STAGES - 1);
        const u32 byte = (16 * slice + lane % 4) * 4 * PAIRS;
        const u8* const own = staged_a.chunk(0, smaller(row_of(lane / 4), rows - 1), byte / 16);
        const Reader reader{kept(shared_address(staged_b.chunk(column, lane, 4 * slice))),
                            kept(shared_address(own + byte % 16)),
                            kept(shared_address(table[0][0].scales + lane / 4 * 4))};
        wait_for_prior_grid();

        // The first turns only copy, and load coefficients. Each turn's copies replace what the
        // last one multiplied.
        const s32 steps = (tile.k_stop - tile.k + DEPTH - 1) / DEPTH;
        Vec<typename Coefficients::Loaded, TABLE_STEPS> next;
        Sums sums = {};
        u32 stage = 0;
        PRAGMA_NO_UNROLL for (s32 step = -larger(+TABLE_STEPS, STAGES - 1); step < steps; ++step) {
            if ((SCALED || SHIFTED) && step % TABLE_STEPS == 0) {
                const Index k = tile.k + step * DEPTH + slice * (DEPTH / ALONG);
                if (step >= 0) fill(table, next, k);
                if (u32(step + TABLE_STEPS) < steps) {
                    next = generated<TABLE_STEPS>([&](int i) {
                        const Index own_k = k + (TABLE_STEPS + i) * DEPTH;
                        return coefficients.load(tile.batch, tile.column + column, own_k);
                    });
                }
            }
            if (step < 1 - STAGES) continue;
            if (step >= 0) {
                cp_async_wait_group<STAGES - 2>();
                __syncthreads();
            }
            if (step + STAGES - 1 < steps) weights.copy(stage), values.copy(stage);
            cp_async_commit();
            stage = stage == (STAGES - 1) * stage_bytes ? 0 : stage + stage_bytes;
            if (step >= 0) multiply(sums, reader, stage, u32(step) % TABLE_STEPS, rows);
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

    // Within 128 bytes, the swizzle makes an XOR of the step from one chunk to the next.
    static DEVICE u8* advanced(u32 address, u32 bytes) {
        return shared_pointer((address ^ bytes % 128) + bytes / 128 * 128);
    }

    // A span is a group, or the chunk of two groups, which lie in the halves of a quad.
    DEVICE void multiply(Sums& sums, Reader reader, u32 stage, u32 step, u32 rows) const {
        constexpr int PARTS = GROUPS > 4 ? 2 : 1, CHUNKS = 4 * PARTS / GROUPS;
        const u32 own_part = threadIdx.x % 4 / 2 % PARTS;
        PRAGMA_UNROLL for (int span = 0; span < GROUPS / PARTS; ++span) {
            const auto entry = [&](u32 part, u32 byte) {
                const u32 group = step * GROUPS + span * PARTS + part;
                return load_word<16>(shared_pointer(reader.entry + group * sizeof(Entry) + byte));
            };
            auto shifts = splat<4>(Weights::shift_of(0));
            if constexpr (SHIFTED) shifts = bit_cast<Vec<u32, 4>>(entry(own_part, 4 * WARP));
            Vec<u32, PAIRS> w[CHUNKS][4];
            PRAGMA_UNROLL for (int c = 0; c < CHUNKS; ++c) {
                u32 words[4];
                ldmatrix<4, false>(words, advanced(reader.weights + stage, (span * CHUNKS + c) * 16));
                PRAGMA_UNROLL for (int j = 0; j < 4; ++j)
                    w[c][j] = Weights::pairs(words[j], shifts[j]);
            }
            PRAGMA_UNROLL for (int top = 0; top < OCTETS; top += TOGETHER) {
                if (top && 8 * top >= rows) break;
                const u32 values = reader.values + stage + top * OCTET_BYTES;
                if constexpr (!SCALED) add_products(sums + top, w, values, span * CHUNKS, true);
                PRAGMA_UNROLL for (int part = 0; part < SCALED * PARTS; ++part) {
                    Vec<f32, 4> unscaled[TOGETHER][2] = {};
                    add_products(unscaled, w, values, span * CHUNKS, part == own_part);
                    const auto scales = bit_cast<Vec<f32, 4>>(entry(part, 0));
                    PRAGMA_UNROLL for (int i = 0; i < TOGETHER * 8; ++i)
                        sums[top + i / 8][i / 4 % 2][i % 4] +=
                            unscaled[i / 8][i / 4 % 2][i % 4] * scales[i / 2 % 4];
                }
            }
        }
    }

    // Of some chunks of weights from the `first` on, and of the lanes where it `counts`.
    template <int CHUNKS>
    static DEVICE void add_products(Vec<f32, 4> (*sums)[2], const Vec<u32, PAIRS> (&w)[CHUNKS][4],
                                    u32 values, int first, bool counts) {
        PRAGMA_UNROLL for (int i = 0; i < CHUNKS * TOGETHER; ++i) {
            const int c = i / TOGETHER, octet = i % TOGETHER;
            const u8* const own = advanced(values, (first + c) * 16 * PAIRS + octet * OCTET_BYTES);
            const auto x = or_else(Weights::paired(own), counts ? ALL<PAIRS> : 0);
            PRAGMA_UNROLL for (int p = 0; p < PAIRS; p += 2) {
                PRAGMA_UNROLL for (int half = 0; half < 2; ++half) {
                    const auto &low = w[c][2 * half], &high = w[c][2 * half + 1];
                    mma<T, T>(sums[octet][half].data, {low[p], high[p], low[p + 1], high[p + 1]},
                              {x[p], x[p + 1]});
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
