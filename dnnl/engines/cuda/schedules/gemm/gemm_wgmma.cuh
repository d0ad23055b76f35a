// A matrix product on Hopper. A block takes tile after tile: one thread of its first warpgroup
// loads their factors by TMA, and the other two warpgroups multiply and store.
#pragma once
#define FEW_WARPS  // for special.cuh
#include "schedules/gemm/epilogue.cuh"
#include "schedules/gemm/tiles.cuh"
#include "schedules/gemm/tma_pipeline.cuh"

// The blocks of a CLUSTER share one of `tiles`: each takes some rows, and loads some of b for all.
// If COOPERATIVE, a block's two consumers have half of its rows each. Else they play ping-pong:
// each has tiles of its own, and multiplies while the other runs its epilogue.
template <int CLUSTER, bool COOPERATIVE, int STAGES, class A, class B, class Tiles, class Epilogue>
struct GemmWgmma {
    using Acc = typename Epilogue::Acc;
    using Ring = Pipeline<STAGES, CLUSTER>;
    static constexpr int ROWS = Tiles::ROWS / CLUSTER, COLUMNS = Tiles::COLUMNS;
    static constexpr int TEAM = COOPERATIVE ? 2 : 1, WARPS = WARPGROUP / WARP;
    static constexpr u32 A_BYTES = ROWS * SWIZZLE_ROW;
    static constexpr u32 STAGE_BYTES = A_BYTES + COLUMNS * SWIZZLE_ROW;

    // A consumer's sums are DOWN by ACROSS results of one wgmma, each 64 by WIDTH.
    static constexpr bool PROMOTES = IS_FP8<typename A::Type>;
    static constexpr int WIDTH = PROMOTES ? 128 : COLUMNS;
    static constexpr int DOWN = ROWS / TEAM / 64, ACROSS = COLUMNS / WIDTH;
    using Sums = Acc[DOWN * ACROSS][WIDTH / 2];

    // Shared memory holds the stages, a patch of sums for each consumer warp, and the mbarriers.
    static constexpr int PATCH_ROWS = 16, PATCH_COLUMNS = 64, PATCH = PATCH_ROWS * PATCH_COLUMNS;
    static DEVICE u8* patch(u32 warp) {
        return first_tile() + STAGES * STAGE_BYTES + warp * PATCH * sizeof(Acc);
    }
    static DEVICE Mbarrier* turns() { return reinterpret_cast<Mbarrier*>(patch(2 * WARPS)); }

    A a;
    B b;
    Tiles tiles;
    Epilogue epilogue;
    u32 clusters, steps;

    DEVICE void run() const {
        // The shuffle tells the compiler that all lanes agree.
        const u32 warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        const Ring ring{turns() + 2};
        if (threadIdx.x == 0) {
            a.map.prefetch();
            b.map.prefetch();
            ring.init(TEAM * WARPS);
            PRAGMA_UNROLL for (int c = 0; c < 2; ++c) turns()[c].init(WARPS);
            fence_proxy_async();
        }
        __syncthreads();
        if constexpr (CLUSTER > 1) {
            Mbarrier::cluster_arrive();
            Mbarrier::cluster_wait();
        }
        // Each thread starts with 168 registers.
        if (warp < WARPS) {
            setmaxnreg_dec<40>();
            if (warp == 0 && elect_one()) produce(ring);
        } else {
            setmaxnreg_inc<232>();
            consume(ring, warp - WARPS);
        }
    }

    DEVICE void produce(Ring ring) const {
        constexpr int SHARE = COLUMNS / CLUSTER;
        const u32 rank = blockIdx.x % CLUSTER, first = blockIdx.x / CLUSTER;
        PRAGMA_NO_UNROLL for (Index n = first; n < tiles.count.value; n += clusters) {
            const Tile tile = tiles.of_block(n);
            const s32 a_place = a.batch_place(tile.batch), row = tile.row + rank * ROWS;
            const s32 b_place = b.batch_place(tile.batch), column = tile.column + rank * SHARE;
            PRAGMA_NO_UNROLL for (u32 step = 0; step < steps; ++step, ring.advance()) {
                u8* const stage = first_tile() + ring.stage * STAGE_BYTES;
                u8* const share = stage + A_BYTES + rank * SHARE * SWIZZLE_ROW;
                const s32 k = step * Tiles::DEPTH;
                ring.wait_until_empty();
                ring.full().arrive_and_expect_tx(STAGE_BYTES);
                a.template load<ROWS, 1>(stage, a_place, row, k, ring.full());
                b.template load<SHARE, CLUSTER>(share, b_place, column, k, ring.full());
            }
        }
        ring.drain();
    }

    DEVICE void consume(Ring ring, u32 warp) const {
        const u32 consumer = warp / WARPS, top = COOPERATIVE ? consumer * DOWN * 64 : 0;
        Index n = blockIdx.x / CLUSTER;
        if (!COOPERATIVE && consumer) n += clusters, ring.skip(steps);
        PRAGMA_NO_UNROLL for (u32 turn = 1 - consumer; n < tiles.count.value; ++turn) {
            // Turns also keep a consumer from looking at a stage a lap early, which parity hides.
            if constexpr (!COOPERATIVE) turns()[consumer].wait_or_trap(turn);
            Sums sums;
            const auto pass_turn = [&] {
                if (!COOPERATIVE && threadIdx.x % WARP == 0) turns()[1 - consumer].arrive();
            };
            if constexpr (PROMOTES) multiply_and_promote(sums, ring, top, pass_turn);
            else multiply(sums, ring, top, pass_turn);
            const Tile tile = tiles.of_block(n);
            const Index row = tile.row + blockIdx.x % CLUSTER * ROWS + top + warp % WARPS * 16;
            store(sums, patch(warp), tile.batch, row, tile.column);
            n += COOPERATIVE ? clusters : 2 * clusters;
            if constexpr (!COOPERATIVE) ring.skip(steps);
        }
    }

    // Starts a step's products for the i-th of a consumer's results, with its rows from `top`.
    static DEVICE void start(Acc (&d)[WIDTH / 2], int i, u32 stage, u32 top, bool adds) {
        const u32 row = top + i / ACROSS * 64, column = i % ACROSS * WIDTH;
        const auto x = A::Shared::at(first_tile()) + stage * STAGE_BYTES + row * SWIZZLE_ROW;
        const auto y = B::Shared::at(first_tile() + A_BYTES) + stage * STAGE_BYTES;
        PRAGMA_UNROLL for (int k = 0; k < 4; ++k)
            wgmma(d, x.part(k), (y + column * SWIZZLE_ROW).part(k), adds || k > 0);
    }

    // A step is started before the last has ended, so the tensor cores never rest.
    template <class Then> DEVICE void multiply(Sums& sums, Ring& ring, u32 top, Then then) const {
        Ring last = ring;
        u32 step = 0;
        PRAGMA_NO_UNROLL do {
            ring.wait_until_full();
            wgmma_fence();
            PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) start(sums[i], i, ring.stage, top, step);
            wgmma_commit();
            wgmma_wait<1>();
            if (step) last.release();
            last = ring;
            ring.advance();
        } while (++step < steps);
        then();
        wgmma_wait<0>();
        PRAGMA_UNROLL for (auto& each : sums) wgmma_pin(each);
        last.release();
    }

    // Tensor cores keep too few bits of a sum of fp8, so ordinary cores add up the steps' sums.
    template <class Then>
    DEVICE void multiply_and_promote(Sums& sums, Ring& ring, u32 top, Then then) const {
        PRAGMA_UNROLL for (auto& each : sums)
            PRAGMA_UNROLL for (Acc& sum : each) sum = 0;
        PRAGMA_NO_UNROLL for (u32 step = 0; step < steps; ++step, ring.advance()) {
            ring.wait_until_full();
            PRAGMA_UNROLL for (int i = 0; i < DOWN * ACROSS; ++i) {
                Acc part[WIDTH / 2];
                wgmma_fence();
                start(part, i, ring.stage, top, false);
                wgmma_commit();
                wgmma_wait<0>();
                wgmma_pin(part);
                if (i == DOWN * ACROSS - 1) ring.release();
                PRAGMA_UNROLL for (int e = 0; e < WIDTH / 2; ++e) sums[i][e] += part[e];
            }
        }
        then();
    }

    // In a patch. Swizzled, so that neither four rows of pairs nor one row of vectors share a bank.
    static DEVICE u32 byte_of(u32 row, u32 column) {
        return (row * PATCH_COLUMNS + (column ^ column / 32 * 4 ^ row % 4 * 8)) * sizeof(Acc);
    }

    // A warp's sums pass through shared memory a patch at a time, which makes whole vectors of
    // them and lets the functor be a loop. No warp waits for another.
    DEVICE void store(const Sums& sums, u8* patch, Index batch, Index row, Index column) const {
        constexpr u32 PER_ROW = COLUMNS / PATCH_COLUMNS, EACH = PATCH / WARP;
        const u32 lane = threadIdx.x % WARP, first = opaque(byte_of(lane / 4, lane % 4 * 2));
        const auto place = [&](u32 r, u32 c) {
            return reinterpret_cast<const Acc*>(patch + byte_of(r, c));
        };
        struct alignas(8) Pair { Acc left, right; };
        Pair* pairs[PATCH_COLUMNS / 8];
        PRAGMA_UNROLL for (u32 j = 0; j < PATCH_COLUMNS / 8; ++j)
            pairs[j] = reinterpret_cast<Pair*>(patch + (first ^ byte_of(0, 8 * j)));
        PRAGMA_NO_UNROLL for (u32 number = 0; number < DOWN * PER_ROW; ++number) {
            PRAGMA_UNROLL for (u32 p = 0; p < DOWN * PER_ROW; ++p) {
                if (p != number) continue;
                const Acc* const own = &sums[p * EACH / (WIDTH / 2)][p * EACH % (WIDTH / 2)];
                PRAGMA_UNROLL for (u32 i = 0; i < EACH; i += 2)
                    pairs[i / 4][i / 2 % 2 * 8 * PATCH_COLUMNS / 2] = {own[i], own[i + 1]};
            }
            __syncwarp();
            epilogue.template store_from<PATCH_ROWS, PATCH_COLUMNS, WARP>(
                place, lane, batch, row + number / PER_ROW * 64,
                column + number % PER_ROW * PATCH_COLUMNS);
            __syncwarp();
        }
    }
};
