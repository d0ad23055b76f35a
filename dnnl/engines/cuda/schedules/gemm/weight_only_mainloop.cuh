// A few rows of 16-bit floats, by narrower weights that a Product decompresses in registers.
//
// The weights are the tensor cores' A, so that few rows fill their B. In each step a warp takes 32
// columns, and 64 bytes of their K. With few columns in a tile, the warps lie along K.
#pragma once
#include "include/arch/grid_dependency.cuh"
#include "include/arch/named_barrier.cuh"
#include "schedules/gemm/decompress.cuh"
#include "schedules/gemm/epilogue.cuh"
#include "schedules/gemm/line_copier.cuh"
#include "schedules/gemm/tiles.cuh"
#include "schedules/gemm/weight_coefficients.cuh"

// Shared memory holds a table of coefficients for each warp, and then the stages.
template <template <class> class Product, int STAGES, int TEAM_WARPS, bool FOLDS, class Tiles,
          class A, class B, class Coefficients, class Epilogue>
struct alignas(8) WeightOnlyMainloop {
    static constexpr int WARPS = THREADS / WARP, ALONG = WARPS * WARP / Tiles::COLUMNS;
    struct Shape {
        using Values = A;
        using Weights = Decompress<typename A::Type, typename B::Type, FOLDS>;
        static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS, DEPTH = Tiles::DEPTH;
        static constexpr int GROUPS = Coefficients::GROUPS;
        static constexpr bool SCALED = Coefficients::SCALED, SHIFTED = Coefficients::SHIFTED;
        using Reader = TableReader<4, Coefficients, Weights>;
        using StagedWeights = typename B::template Staged<COLUMNS, DEPTH>;
        // For each eight rows and 16 columns, as mma() lays them out.
        using Sums = Vec<f32, 4>[ROWS / 8][2];
    };
    using Own = Product<Shape>;
    static constexpr int ROWS = Shape::ROWS, COLUMNS = Shape::COLUMNS, DEPTH = Shape::DEPTH;
    static constexpr int GROUPS = Shape::GROUPS, SLICE = DEPTH / ALONG;

    // Where all the warps lie along K, a TEAM of them can copy what it multiplies by itself.
    static constexpr int TEAM = TEAM_WARPS * WARP;
    static_assert(TEAM == THREADS || ALONG == WARPS);
    template <class Matrix, class Staged> using Copier = LineCopier<Matrix, Staged, TEAM>;

    // Coefficients come from DRAM too, so a warp loads a table's worth a table's steps ahead.
    static constexpr int TABLE_STEPS = GROUPS > 1 ? 2 : 4, ENTRIES = TABLE_STEPS * GROUPS;
    static constexpr int PER_ENTRY = WARP / Coefficients::VEC, LOADS = ENTRIES * PER_ENTRY / WARP;

    Tiles tiles;
    A a;
    B b;
    Coefficients coefficients;
    Epilogue epilogue;
    u32 stage_bytes;  // a stage may have room for only the rows that there are
    u32 early_depth;  // of the weights that L2 is asked for while the kernel before this one ends

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
        const u32 column = warp * WARP % COLUMNS, slice = warp * WARP / COLUMNS;
        GroupEntry* const tables = reinterpret_cast<GroupEntry*>(Own::first_byte());
        GroupEntry* const table = tables + warp * ENTRIES;
        u8* const stages = reinterpret_cast<u8*>(tables + WARPS * ENTRIES);
        const typename Shape::StagedWeights staged_b{stages};
        const typename Own::StagedValues staged_a{stages + staged_b.BYTES};
        Copier<B, typename Shape::StagedWeights> weights(b, staged_b, tile.batch, tile.column,
                                                         tile.k, tile.k_stop);
        Copier<A, typename Own::StagedValues> values(a, staged_a, tile.batch, tile.row, tile.k,
                                                     tile.k_stop);
        const Own product(staged_a, staged_b, table, column, slice,
                          smaller<Index>(a.extent - tile.row, ROWS));
        if (threadIdx.x < smaller<Index>(b.extent - tile.column, COLUMNS)) {
            const u32 depth = smaller<Index>(tile.k_stop - tile.k, early_depth);
            if (const u32 bytes = depth * B::ITEM_BITS / 128 * 16)
                bulk_prefetch(b.chunk_at(tile.batch, tile.column + threadIdx.x, tile.k), bytes);
        }
        wait_for_prior_grid();

        // The first turns only load. Each turn's copies replace what the last one multiplied.
        const s32 steps = (tile.k_stop - tile.k + DEPTH - 1) / DEPTH;
        typename Coefficients::Loaded next[LOADS];
        typename Shape::Sums sums = {};
        u32 stage = 0;
        PRAGMA_NO_UNROLL for (s32 step = -larger(+TABLE_STEPS, STAGES - 1); step < steps; ++step) {
            if ((Shape::SCALED || Shape::SHIFTED) && step % TABLE_STEPS == 0) {
                __syncwarp();
                PRAGMA_UNROLL for (int i = 0; i < LOADS; ++i) {
                    const u32 entry = (i * WARP + lane) / PER_ENTRY;
                    const u32 own = lane % PER_ENTRY * Coefficients::VEC;
                    const Index k = tile.k + Index(step + s32(entry / GROUPS)) * DEPTH +
                                    slice * SLICE + entry % GROUPS * (SLICE / GROUPS);
                    if (step >= 0)
                        coefficients.template write<typename Shape::Weights>(table[entry], next[i],
                                                                             own, k);
                    next[i] = coefficients.load(tile.batch, tile.column + column + own,
                                                k + TABLE_STEPS * DEPTH);
                }
            }
            if (step < 1 - STAGES) continue;
            if (step >= 0) {
                cp_async_wait_group<STAGES - 2>();
                Own::publish();
                if constexpr (TEAM == WARP) __syncwarp();
                else named_barrier(TEAM == THREADS ? 0 : 1 + warp / TEAM_WARPS, TEAM);
            }
            const u32 emptied = stage;
            const auto refill = [&] {
                if (step + STAGES - 1 < steps) weights.copy(emptied), values.copy(emptied);
                cp_async_commit();
            };
            stage = stage == (STAGES - 1) * stage_bytes ? 0 : stage + stage_bytes;
            if (step < 0) refill();
            else product.multiply(sums, stage, u32(step) % TABLE_STEPS * GROUPS, refill);
        }
        finish(sums, tile, column, slice);
    }

    // Adds up the slices of K in shared memory, where the epilogue then finds the tile.
    DEVICE void finish(const typename Shape::Sums& sums, const Tile& tile, u32 column,
                       u32 slice) const {
        constexpr int PITCH = Epilogue::template PITCH<COLUMNS>, AREA = ROWS * COLUMNS;
        constexpr int EACH = (AREA + THREADS - 1) / THREADS, WIDTH = EACH < 4 ? EACH : 4;
        f32* const staged = shared_at<f32>(16);  // after the word that a ticket overwrites
        const u32 lane = threadIdx.x % WARP;
        __syncthreads();
        PRAGMA_UNROLL for (int e = 0; e < 2; ++e) {
            const u32 row = slice * ROWS + Own::row_of(lane % 4 * 2 + e);
            f32* const first = staged + (row * PITCH + column + lane / 4);
            PRAGMA_UNROLL for (int octet = 0; octet < ROWS / 8; ++octet)
                PRAGMA_UNROLL for (int j = 0; j < 4; ++j)
                    first[8 * (octet * PITCH + j)] = sums[octet][j / 2][j % 2 * 2 + e];
        }
        __syncthreads();
        using Vector = AlignedVec<f32, WIDTH>;
        const auto place = [&](u32 i) {
            const u32 first = i * WIDTH;
            return reinterpret_cast<Vector*>(staged + first / COLUMNS * PITCH + first % COLUMNS);
        };
        if constexpr (ALONG > 1) {
            each_of<AREA / WIDTH>([&](u32 i) {
                Vector total = *place(i);
                PRAGMA_UNROLL for (int s = 1; s < ALONG; ++s)
                    total += place(i)[s * ROWS * PITCH / WIDTH];
                *place(i) = total;
            });
        }
        if (!tiles.template join_staged<WIDTH, AREA / WIDTH>(tile, place)) return;
        epilogue.template store_tile<ROWS, COLUMNS, THREADS>(staged, threadIdx.x, tile.batch,
                                                             tile.row, tile.column);
    }
};

// Within 128 bytes, a swizzle makes an XOR of the step from one chunk to the next.
DEVICE u8* swizzled_sum(u32 address, u32 bytes) {
    return shared_pointer((address ^ bytes % 128) + bytes / 128 * 128);
}
