// The weights' gradient for few channels on Hopper. A block keeps sums for all the weights in
// registers. It loads each tile of pixels once, with its halo, for every tap to multiply.
#pragma once
#include "include/arch/grid_dependency.cuh"
#include "include/arch/wgmma_operands.cuh"
#include "schedules/gemm/tma_pipeline.cuh"
#include "schedules/implicit_gemm/pixel_tiles.cuh"

// A tile's 8 x 8 pixels are K. A wgmma's rows are the channels of the next few taps along a dim,
// which are `tap_pitch` apart, and its columns are the results' channels. Each warpgroup but the
// last has DOWN such products.
template <class T, int ROW_BYTES, int COLUMNS, int DOWN, int STAGES, class Tiles>
struct ConvHaloWeights {
    using Ring = Pipeline<STAGES>;
    using Shared = SharedMatrix<T, false>;
    static constexpr u32 WARPS = THREADS / WARP - 1, CHANNELS = ROW_BYTES / sizeof(T);
    static constexpr u32 GRADIENT_BYTES = 64 * SWIZZLE_ROW;
    TensorMap data, gradient;
    Tiles tiles;
    f32* partials;  // [block][output][tap][channel]
    // Where its first tap lies in the halo; and which of an output's weights it finds.
    struct alignas(8) Product { u32 offset, first, count; } products[THREADS / WARPGROUP * DOWN];
    u32 blocks, outputs, weights_per_output;
    u32 stage_pitch, box_bytes, eight_rows_pitch, tap_pitch;

    DEVICE u8* stage_of(u32 stage) const { return first_tile() + stage * stage_pitch; }

    DEVICE void run() const {
        const u32 warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        const Ring ring{reinterpret_cast<Mbarrier*>(stage_of(STAGES))};
        if (threadIdx.x == 0) {
            data.prefetch();
            gradient.prefetch();
            ring.init(WARPS);
            fence_proxy_async();
        }
        __syncthreads();
        wait_for_prior_grid();
        if (warp < WARPS) consume(ring, products + warp / 4 * DOWN);
        else if (elect_one()) produce(ring);
    }

    DEVICE void produce(Ring ring) const {
        PRAGMA_NO_UNROLL for (Index n = blockIdx.x; n < tiles.count; n += blocks, ring.advance()) {
            const Pixel tile = tiles.pixel_of(n, 0);
            u8* const stage = stage_of(ring.stage);
            ring.wait_until_empty();
            ring.full().arrive_and_expect_tx(GRADIENT_BYTES + box_bytes);
            gradient.load(stage, {0, tile.x, tile.y, tile.z, tile.image}, ring.full());
            tiles.load(data, stage + GRADIENT_BYTES, tiles.halo_of(n), 0, 0, ring.full());
        }
    }

    DEVICE void consume(Ring ring, const Product* own) const {
        f32 sums[DOWN][COLUMNS / 2];
        Ring last = ring;
        Index n = blockIdx.x;
        PRAGMA_NO_UNROLL do {
            const u8* const stage = stage_of(ring.stage);
            const Shared b = Shared::at(stage);
            const Shared halo =
                Shared::template at<ROW_BYTES>(stage + GRADIENT_BYTES, eight_rows_pitch, tap_pitch);
            ring.wait_until_full();
            wgmma_fence();
            PRAGMA_UNROLL for (int k = 0; k < 4; ++k) {
                PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
                    const Shared a = halo + (own[i].offset + 2 * k * eight_rows_pitch);
                    wgmma(sums[i], a, b.part(k), k > 0 || n != blockIdx.x);
                }
            }
            wgmma_commit();
            wgmma_wait<1>();
            if (n != blockIdx.x) last.release();
            last = ring;
            ring.advance();
        } while ((n += blocks) < tiles.count);
        wgmma_wait<0>();
        wgmma_pin(sums);

        const u32 lane = threadIdx.x % WARP, top = threadIdx.x / WARP % 4 * 16 + lane / 4;
        f32* const first = partials + blockIdx.x * outputs * weights_per_output;
        PRAGMA_UNROLL for (int i = 0; i < DOWN; ++i) {
            PRAGMA_UNROLL for (int e = 0; e < COLUMNS / 2; ++e) {
                const u32 row = top + e / 2 % 2 * 8, output = e / 4 * 8 + lane % 4 * 2 + e % 2;
                if (row < own[i].count && output < outputs)
                    first[output * weights_per_output + own[i].first + row] = sums[i][e];
            }
        }
    }
};
