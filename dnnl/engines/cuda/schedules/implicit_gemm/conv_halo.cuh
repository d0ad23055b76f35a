// A convolution of few channels on Hopper. A block keeps all the weights in shared memory. A tile's
// pixels are loaded once, with their halo, and each tap multiplies them from an address of its own.
#pragma once
#define FEW_WARPS  // for special.cuh
#include "include/arch/grid_dependency.cuh"
#include "schedules/gemm/epilogue.cuh"
#include "schedules/gemm/tma_pipeline.cuh"
#include "schedules/implicit_gemm/gather.cuh"
#include "schedules/implicit_gemm/pixel_tiles.cuh"

// A tile is 64 results of a plane, 8 or 64 wide, by all COLUMNS. A step takes ROW_BYTES of the
// channels of one plane. Each of some CONSUMERS warpgroups has its own tiles, ring and producer.
template <class T, int ROW_BYTES, int COLUMNS, int CONSUMERS, int STAGES, class Tiles,
          class Weights, class Epilogue>
struct ConvHalo {
    using Ring = Pipeline<STAGES, 1>;
    using Shared = SharedMatrix<T, true>;
    using Sums = f32[COLUMNS / 2];
    static constexpr u32 WARPS = WARPGROUP / WARP, CHANNELS = ROW_BYTES / sizeof(T);
    static constexpr u32 WEIGHTS_BYTES = COLUMNS * ROW_BYTES;  // for a tap of a step
    TensorMap map;
    Tiles tiles;
    Weights weights;
    Epilogue epilogue;
    u32 blocks, slices;  // of a pixel's channels
    // Shared memory holds the weights, the stages, and the mbarriers. All these count bytes.
    u32 stages_start, stage_pitch, box_bytes, box_pitch, eight_rows_pitch;

    DEVICE u8* stage_of(u32 consumer, u32 stage) const {
        return first_tile() + stages_start + (consumer * STAGES + stage) * stage_pitch;
    }

    DEVICE Ring ring_of(u32 consumer) const {
        return {reinterpret_cast<Mbarrier*>(stage_of(CONSUMERS, 0)) + consumer * 2 * STAGES};
    }

    DEVICE void run() const {
        // The shuffle tells the compiler that all lanes agree.
        const u32 warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        if (threadIdx.x < CONSUMERS) {
            map.prefetch();
            ring_of(threadIdx.x).init(WARPS);
            fence_proxy_async();
        }
        __syncthreads();
        wait_for_prior_grid();
        if (warp < CONSUMERS * WARPS) {
            stage_weights();
            consume(warp / WARPS);
        } else if (elect_one()) {
            produce(warp - CONSUMERS * WARPS);
        }
    }

    // A lane's sums are every fourth pair of columns. So the weights are dealt out in such a way
    // that these are eight neighbours in the results, and can be stored from where they are.
    DEVICE void stage_weights() const {
        constexpr u32 CHUNKS = ROW_BYTES / 16, TEAM = CONSUMERS * WARPGROUP;
        const u32 count = weights.taps * slices * WEIGHTS_BYTES / 16;
        _Pragma("unroll 2") for (u32 i = threadIdx.x; i < count; i += TEAM) {
            const u32 row = i / CHUNKS % COLUMNS, k = i / CHUNKS / COLUMNS * CHUNKS + i % CHUNKS;
            const u32 column = row / 32 * 32 + row / 2 % 4 * 8 + row / 8 % 4 * 2 + row % 2;
            const SourceChunk chunk = weights.chunk(0, column, k * (16 / sizeof(T)));
            cp_async_zfill(first_tile() + (i ^ i / 8 % CHUNKS) * 16, chunk.address, chunk.bytes);
        }
        cp_async_wait();
        fence_proxy_async();
        named_barrier(1, TEAM);
    }

    DEVICE void produce(u32 consumer) const {
        const auto& d = tiles.taps.dims[2];
        Ring ring = ring_of(consumer);
        const Index first = blockIdx.x + consumer * blocks;
        PRAGMA_NO_UNROLL for (Index n = first; n < tiles.count; n += blocks * CONSUMERS) {
            const PixelTile halo = tiles.halo_of(tiles.of(n));
            s32 z = halo.z + d.first;
            PRAGMA_NO_UNROLL for (u32 k = 0; k < d.length.value; ++k, z += d.step) {
                PRAGMA_NO_UNROLL for (u32 slice = 0; slice < slices; ++slice, ring.advance()) {
                    ring.wait_until_empty();
                    ring.full().arrive_and_expect_tx(box_bytes);
                    map.load(stage_of(consumer, ring.stage),
                             {s32(slice * CHANNELS), halo.x, halo.y, z, halo.image}, ring.full());
                }
            }
        }
    }

    DEVICE void consume(u32 consumer) const {
        Ring ring = ring_of(consumer);
        const auto &[w, h, d] = tiles.taps.dims;
        const u32 planes = d.length.value, plane_taps = w.length.value * h.length.value;
        const Index first = blockIdx.x + consumer * blocks;
        PRAGMA_NO_UNROLL for (Index n = first; n < tiles.count; n += blocks * CONSUMERS) {
            Sums sums;
            u32 plane = 0, slice = 0;
            PRAGMA_NO_UNROLL do {
                ring.wait_until_full();
                multiply(sums, stage_of(consumer, ring.stage), plane * plane_taps * slices + slice);
                ring.release();
                ring.advance();
                if (++slice == slices) slice = 0, ++plane;
            } while (plane < planes);
            store(sums, tiles.of(n));
        }
    }

    // `part` is the number of the step's first tile of weights.
    DEVICE void multiply(Sums& sums, const u8* box, u32 part) const {
        const auto &[w, h, d] = tiles.taps.dims;
        const Shared pixels = Shared::template at<ROW_BYTES>(box, eight_rows_pitch);
        const Shared all_weights = Shared::template at<ROW_BYTES>(first_tile(), 8 * ROW_BYTES);
        u32 row = h.first * box_pitch + w.first * ROW_BYTES, y = 0;
        PRAGMA_NO_UNROLL do {
            u32 tap = row, x = 0;
            PRAGMA_NO_UNROLL do {
                const Shared a = pixels + tap, b = all_weights + part * WEIGHTS_BYTES;
                wgmma_fence();
                PRAGMA_UNROLL for (int k = 0; k < ROW_BYTES / 32; ++k)
                    wgmma(sums, a.part(k), b.part(k), k > 0 || part > 0);
                wgmma_commit();
                tap += w.step * ROW_BYTES, part += slices;
            } while (++x < w.length.value);
            row += h.step * box_pitch;
        } while (++y < h.length.value);
        wgmma_wait<0>();
        wgmma_pin(sums);
    }

    DEVICE void store(const Sums& sums, PixelTile tile) const {
        constexpr int VEC = Epilogue::VEC, VECS = COLUMNS / 4 / VEC;
        const auto &[w, h, d] = tiles.taps.dims;
        const u32 lane = threadIdx.x % WARP, top = threadIdx.x / WARP % WARPS * 16 + lane / 4;
        const Index plane = Index(tile.image) * d.results.value + tile.z;
        PRAGMA_UNROLL for (u32 half = 0; half < 2; ++half) {
            const u32 own = top + 8 * half;
            const u32 x = tile.x + own % (1 << tiles.log_width);
            const u32 y = tile.y + (own >> tiles.log_width);
            const bool is_inside = x < w.results.value && y < h.results.value;
            const Index row = (plane * h.results.value + y) * w.results.value + x;
            Coord<VEC, false> coords[VECS];
            decltype(load_all(epilogue.inputs, coords[0])) loaded[VECS];
            PRAGMA_UNROLL for (int v = 0; v < VECS; ++v) {
                const u32 column = v * VEC / 8 * 32 + lane % 4 * 8 + v * VEC % 8;
                coords[v] = epilogue.coord(0, is_inside ? row : epilogue.rows, column);
                loaded[v] = load_all(epilogue.inputs, coords[v]);
            }
            PRAGMA_UNROLL for (int v = 0; v < VECS; ++v) {
                epilogue.store(coords[v], loaded[v], generated<VEC>([&](int e) {
                    return sums[(v * VEC + e) / 2 * 4 + half * 2 + (v * VEC + e) % 2];
                }));
            }
        }
    }
};
