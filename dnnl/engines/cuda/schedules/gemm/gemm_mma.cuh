// A matrix product on tensor cores, by mma.sync, fed by a pipeline of asynchronous copies.
#pragma once
#include "schedules/gemm/epilogue.cuh"
#include "schedules/gemm/shifted_matrix.cuh"
#include "schedules/gemm/tiles.cuh"
#include "schedules/gemm/word_matrix.cuh"

// What a warp does with a step's tiles, where they hold what mma takes. Its sums are fragments of
// 16 x 8, row by row.
struct alignas(8) DirectProduct {
    static constexpr int SLICES = 4;  // of 32 bytes of K, in a step of the usual depth
    template <class Acc> using Running = Acc;  // the type of the sums, until the mainloop ends
    struct State {};

    // What `step` is told of a warp's first row or column.
    template <class T, class Staged> static DEVICE u32 place_of(u32 line) { return line; }
    // What else the step at `k` needs from global memory.
    DEVICE State load(const Tile&, u32 row, u32 column, Index k) const { return {}; }

    template <class A, class B, int DOWN, int ACROSS, class Sums, class StagedA, class StagedB>
    static DEVICE void multiply(Sums& sums, StagedA a, StagedB b, u32 row, u32 column, int slice) {
        u32 x[DOWN][4];
        PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i)
            a.template read<false>(x[i], row + 16 * i, slice);
        PRAGMA_UNROLL for (int j = 0; j < ACROSS; j += 2) {
            u32 y[4];
            b.template read<true>(y, column + 8 * j, slice);
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                mma<A, B>(sums[i * ACROSS + j].data, x[i], {y[0], y[1]});
                mma<A, B>(sums[i * ACROSS + j + 1].data, x[i], {y[2], y[3]});
            }
        }
    }

    template <class A, class B, int DOWN, int ACROSS, class Sums, class StagedA, class StagedB>
    DEVICE void step(Sums& sums, State, StagedA a, StagedB b, u32 row, u32 column, Index) const {
        PRAGMA_UNROLL for (int slice = 0; slice < StagedA::DEPTH * sizeof(A) / 32; ++slice)
            multiply<A, B, DOWN, ACROSS>(sums, a, b, row, column, slice);
    }
};

// The warps are WARPS_DOWN by the rest. While they multiply one step, STAGES - 1 are in flight.
template <int WARPS_DOWN, int STAGES, class Tiles, class A, class B, class Product, class Epilogue>
struct alignas(8) GemmMma {
    using Acc = typename Epilogue::Acc;
    static constexpr int ROWS = Tiles::ROWS, COLUMNS = Tiles::COLUMNS, DEPTH = Tiles::DEPTH;
    static constexpr int WARPS_ACROSS = THREADS / WARP / WARPS_DOWN;
    static constexpr int DOWN = ROWS / WARPS_DOWN / 16, ACROSS = COLUMNS / WARPS_ACROSS / 8;
    using StagedA = typename A::template Staged<ROWS, DEPTH>;
    using StagedB = typename B::template Staged<COLUMNS, DEPTH>;
    Tiles tiles;
    A a;
    B b;
    Product product;
    Epilogue epilogue;

    static DEVICE u8* start_of(u32 stage) {
        return shared_at<u8>(stage * (StagedA::BYTES + StagedB::BYTES));
    }
    DEVICE StagedA staged_a(u32 stage, Index batch) const {
        return a.template staged<StagedA>(start_of(stage), batch);
    }
    DEVICE StagedB staged_b(u32 stage, Index batch) const {
        return b.template staged<StagedB>(start_of(stage) + StagedA::BYTES, batch);
    }

    DEVICE void run() const {
        const Tile tile = tiles.of_block(blockIdx.x);
        const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        const u32 row = warp / WARPS_ACROSS * DOWN * 16, column = warp % WARPS_ACROSS * ACROSS * 8;
        Vec<typename Product::template Running<Acc>, 4> running[DOWN * ACROSS] = {};
        auto next = product.load(tile, row, column, tile.k);
        const u32 in_a = Product::template place_of<typename A::Type, StagedA>(row);
        const u32 in_b = Product::template place_of<typename B::Type, StagedB>(column);

        // The first turns only copy. Each turn's copies replace what the last one multiplied.
        constexpr Index AHEAD = (STAGES - 1) * DEPTH;
        u32 filled = 0;
        PRAGMA_NO_UNROLL for (Index k = tile.k; k < tile.k_stop + AHEAD; k += DEPTH) {
            const bool multiplies = k >= tile.k + AHEAD;
            if (multiplies) {
                cp_async_wait_group<STAGES - 2>();
                __syncthreads();
            }
            if (k < tile.k_stop) {
                a.copy(staged_a(filled, tile.batch), tile.batch, tile.row, k, tile.k_stop);
                b.copy(staged_b(filled, tile.batch), tile.batch, tile.column, k, tile.k_stop);
            }
            cp_async_commit();
            filled = filled == STAGES - 1 ? 0 : filled + 1;
            if (multiplies) {
                const auto state = next;
                next = product.load(tile, row, column, k - AHEAD + DEPTH);
                product.template step<typename A::Type, typename B::Type, DOWN, ACROSS>(
                    running, state, staged_a(filled, tile.batch), staged_b(filled, tile.batch),
                    in_a, in_b, k - AHEAD);
            }
        }
        Vec<Acc, 4> sums[DOWN * ACROSS];
        PRAGMA_UNROLL for (int i = 0; i < 4 * DOWN * ACROSS; ++i)
            sums[i / 4][i % 4] = Acc(running[i / 4][i % 4]);
        if (!tiles.join(tile, sums)) return;

        constexpr int PITCH = Epilogue::template PITCH<COLUMNS>;
        const u32 own_row = row + lane / 4, own_column = column + lane % 4 * 2;
        struct alignas(8) Pair { Acc first, second; };
        Pair* const own = shared_at<Pair>((own_row * PITCH + own_column) * sizeof(Acc));
        PRAGMA_UNROLL for (int i = 0; i < DOWN * ACROSS; ++i) {
            Pair* const top = own + i / ACROSS * 8 * PITCH + i % ACROSS * 4;
            top[0] = {sums[i][0], sums[i][1]};
            top[4 * PITCH] = {sums[i][2], sums[i][3]};
        }
        __syncthreads();
        epilogue.template store_tile<ROWS, COLUMNS, THREADS>(shared_at<Acc>(0), threadIdx.x,
                                                             tile.batch, tile.row, tile.column);
    }
};
