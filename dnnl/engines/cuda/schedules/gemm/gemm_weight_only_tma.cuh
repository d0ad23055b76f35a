// A product for wgmma_mainloop.cuh, of many rows by narrow weights.
//
// Only wgmma's A can be in registers, where weights are decompressed. So a consumer multiplies 64
// columns by all of the tile's rows, and transposes its sums for the epilogue. Scales multiply the
// weights, which that rounds, as no registers are left for a group's own sums.
#pragma once
#include "include/arch/wgmma_accumulator.cuh"
#include "schedules/gemm/decompress.cuh"
#include "schedules/gemm/weight_coefficients.cuh"
#include "schedules/gemm/wgmma_mainloop.cuh"

// A stage has a step's weights as they are stored, which TMA takes for bytes, and then a table.
template <class T, bool FOLDS, u32 STEP, u32 LINES, class Pieces, class Coefficients>
struct TmaWeights : Pieces {
    using Decompressed = Decompress<T, typename Pieces::Type, FOLDS>;
    using Table = Coefficients;
    static constexpr u32 DEPTH = STEP, LINE_BYTES = Pieces::BYTES / LINES;
    static constexpr int GROUPS = Table::GROUPS;
    static constexpr bool HAS_COEFFICIENTS = Table::SCALED || Table::SHIFTED;
    static constexpr u32 BYTES =
        Pieces::BYTES + HAS_COEFFICIENTS * GROUPS * LINES / WARP * sizeof(GroupEntry);
    static constexpr u32 PRODUCERS = HAS_COEFFICIENTS ? 4 : Pieces::PRODUCERS;
    Coefficients coefficients;

    DEVICE auto boxes(const typename Pieces::Lines& own, s32 k) const {
        return Pieces::boxes(own, u32(k) / (DEPTH / LINE_BYTES));
    }

    // A whole warp writes the table, with as many loads at once as its few registers hold. The
    // first are in flight while `take_stage` waits for it to be empty.
    template <class Take>
    DEVICE void fill(u8* tile, Index batch, Index line, Index k, Take take_stage) const {
        constexpr u32 COUNT = GROUPS * LINES, APART = WARP * Table::VEC;
        constexpr int TOGETHER = COUNT > APART ? 2 : 1;
        GroupEntry* const table = reinterpret_cast<GroupEntry*>(tile + LINES * LINE_BYTES);
        const auto k_of = [&](u32 i) { return k + i / LINES * (DEPTH / GROUPS); };
        PRAGMA_NO_UNROLL for (u32 done = 0; done < COUNT; done += TOGETHER * APART) {
            const u32 first = done + threadIdx.x % WARP * Table::VEC;
            const auto loaded = generated<TOGETHER>([&](u32 n) {
                const u32 i = first + n * APART;
                return coefficients.load(batch, line + i % LINES, k_of(i));
            });
            if (done == 0) take_stage();
            PRAGMA_UNROLL for (u32 n = 0, i = first; n < TOGETHER; ++n, i += APART)
                coefficients.template write<Decompressed>(table[i / WARP], loaded[n], i % WARP,
                                                          k_of(i));
        }
    }
};

template <class Shape> struct DecompressingProduct {
    using T = typename Shape::Values::Type;
    using Weights = typename Shape::Weights;
    using Decompressed = typename Weights::Decompressed;
    using Table = typename Weights::Table;
    static constexpr int DOWN = Shape::ROWS / STRIP_PITCH, PAIRS = Decompressed::PAIRS;
    static constexpr u32 LINE_BYTES = Weights::LINE_BYTES;
    static constexpr bool PROMOTES = false;
    static_assert(Shape::TEAM == 2 && Shape::COLUMNS == 2 * PATCH_COLUMNS);
    using Running = Accumulator<f32, 1, Shape::ROWS / 2>;
    using Sums = typename Running::Fragments;

    // For each warp, the upper or the lower eight rows of a patch.
    using HalfPatch = AlignedVec<f32, 2>[PATCH_FRAGMENTS][WARP];
    static constexpr u32 BYTES = 2 * WARPGROUP / WARP * sizeof(HalfPatch);

    static constexpr u32 top = 0;
    u32 warp, left;
    u32 weights;  // where the lane reads the first stage
    TableReader<2, Table, Decompressed> table;
    HalfPatch* patches;  // the consumer's
    u32 held[2][2][4];   // two parts of K, in each of two buffers

    DEVICE DecompressingProduct(u32 warp, u8* bytes)
        : warp(warp), left(warp / 4 * PATCH_COLUMNS), table(first_table() + warp / 2, warp % 2 * 2),
          patches(reinterpret_cast<HalfPatch*>(bytes) + warp / 4 * 4) {
        const u32 quad = threadIdx.x % WARP / 4, byte = (16 * warp + quad) * LINE_BYTES;
        const u32 first = shared_address(first_tile() + Shape::A_BYTES);
        weights = kept(first + byte + byte / SWIZZLE_ROW * 16 % LINE_BYTES);
    }

    static DEVICE const GroupEntry* first_table() {
        const u8* const bytes = first_tile() + Shape::A_BYTES + Shape::COLUMNS * LINE_BYTES;
        return reinterpret_cast<const GroupEntry*>(bytes);
    }

    static DEVICE void begin() {}
    static DEVICE void end() {}
    // Else ptxas would keep the last tile's sums beside their transposes.
    static DEVICE void begin_tile(Running& running) { running.clear(); }

    // Two parts of K are decompressed while the last two are multiplied.
    DEVICE void multiply(Running& running, u32 stage, bool) {
        constexpr u32 TILES = Weights::DEPTH / 64, GROUPS = (Weights::GROUPS + TILES - 1) / TILES;
        const u32 start = stage * Shape::STAGE_BYTES;
        PRAGMA_UNROLL for (u32 tile = 0; tile < TILES; ++tile) {
            const auto values =
                Shape::Values::Shared::at(first_tile()) + start + tile * Shape::ROWS * SWIZZLE_ROW;
            const auto entries = generated<GROUPS>(
                [&](u32 i) { return entry(start, tile * Weights::GROUPS / TILES + i); });
            PRAGMA_UNROLL for (u32 half = 0; half < 2; ++half) {
                // A lane has two columns, 8 apart. It reads whole chunks, and picks its weights.
                const auto chunks = generated<8 / PAIRS>([&](u32 i) {
                    const u32 number = (2 * tile + half) * 4 / PAIRS + i / 2;
                    const u32 address = ((weights + start) ^ number * 16) + i % 2 * 8 * LINE_BYTES;
                    return bit_cast<Chunk>(load_word<16>(shared_pointer(address)));
                });
                wgmma_wait<1>();  // for the last products that read this half of `held`
                PRAGMA_UNROLL for (u32 i = 0; i < 8; ++i) {
                    const u32 octet = i / 2, j = i % 2, rank = threadIdx.x % 4;
                    const Entry own = entries[(2 * half + i / 4) * GROUPS / 4];
                    const u32 pair = Decompressed::neighbours(chunks[octet / PAIRS * 2 + j],
                                                              octet % PAIRS, rank, own.shifts[j]);
                    held[half][i / 4][i % 4] = scaled(pair, own.scales[j]);
                }
                wgmma_pin(held[half]);
                wgmma_fence();
                PRAGMA_UNROLL for (u32 k = 0; k < 2; ++k)
                    running.multiply(held[half][k], values.part(2 * half + k));
                wgmma_commit();
            }
        }
    }

    struct Entry {
        Vec<f32, 2> scales;
        Vec<u32, 2> shifts;
    };

    DEVICE Entry entry(u32 start, u32 group) const {
        const u32 number = group * Shape::COLUMNS / WARP;
        return {table.scales(number, start), table.shifts(number, start)};
    }

    static DEVICE u32 scaled(u32 pair, f32 scale) {
        if constexpr (!Table::SCALED) return pair;
        if constexpr (IS_SAME<typename Table::Scale, T>)
            return pair_mul<T>(pair, rounded_pair<T>(scale, scale));
        return rounded_pair<T>(pair_element<T>(pair, 0) * scale, pair_element<T>(pair, 1) * scale);
    }

    // Each warp has 16 columns of all rows, and needs 16 rows of each strip. The last four of
    // eight rows are swapped in pairs, so that the writes share no bank.
    DEVICE void read(const Running& running, Sums& sums) const {
        Sums transposed;
        running.read(transposed);
        const u32 lane = threadIdx.x % WARP, barrier = 1 + warp / 4;
        const auto first_lane = [](u32 row) { return 4 * (row ^ row / 4); };
        PRAGMA_UNROLL for (u32 turn = 0; turn < 2 * DOWN; ++turn) {
            const u32 first = turn / 2 * PATCH_FRAGMENTS, half = turn % 2;
            named_barrier(barrier, WARPGROUP);
            PRAGMA_UNROLL for (u32 i = 0; i < 16; ++i) {
                const u32 owner = i / 4, e = i % 4, place = first_lane(lane % 4 * 2 + e % 2);
                patches[owner][warp % 4 * 2 + e / 2][place + lane / 8].vec[lane / 4 % 2] =
                    transposed[first + 2 * owner + half][e];
            }
            named_barrier(barrier, WARPGROUP);
            PRAGMA_UNROLL for (u32 j = 0; j < PATCH_FRAGMENTS; ++j) {
                const auto pair = patches[warp % 4][j][first_lane(lane / 4) + lane % 4];
                PRAGMA_UNROLL for (u32 e = 0; e < 2; ++e)
                    sums[first + j][2 * half + e] = pair.vec[e];
            }
        }
    }
};
