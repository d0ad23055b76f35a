// A convolution on Hopper that loads a tile's pixels once, with their halo. Each tap multiplies
// them from an address of its own.
#pragma once
#include "include/arch/grid_dependency.cuh"
#include "include/arch/wgmma_operands.cuh"
#include "schedules/gemm/epilogue.cuh"
#include "schedules/implicit_gemm/pixel_tiles.cuh"
#include "schedules/implicit_gemm/staged_weights.cuh"

// A tile is 64 results by some COLUMNS. A step takes ROW_BYTES of the channels for one plane of
// taps, in a box for each phase of the STRIDE along a row. Each of some CONSUMERS warpgroups has
// its own tiles, ring and producer.
template <class T, int ROW_BYTES, int COLUMNS, int STRIDE, int CONSUMERS, int STAGES, class Tiles,
          class Weights, class Epilogue>
struct ConvHalo {
    using Ring = Pipeline<STAGES>;
    using WeightsRing = Pipeline<Weights::STAGES>;
    using Shared = SharedMatrix<T, true>;
    using Sums = f32[COLUMNS / 2];
    static constexpr bool STREAMS = Weights::STAGES > 0;
    static constexpr u32 WARPS = WARPGROUP / WARP, CHANNELS = ROW_BYTES / sizeof(T);
    static constexpr u32 PART_BYTES = COLUMNS * ROW_BYTES;  // the weights for a tap of a step
    TensorMap map;
    Tiles tiles;
    Weights weights;
    Epilogue epilogue;
    FastDivmod across;  // tiles of columns, each of which has so many `blocks`
    u32 blocks, slices;  // of a pixel's channels
    // Shared memory holds the weights, the stages, and the mbarriers. All these count bytes.
    u32 stages_start, box_pitch, box_bytes, line_bytes, eight_rows_pitch;

    DEVICE u32 first_column() const { return across.remainder(blockIdx.x) * COLUMNS; }
    DEVICE Index first_tile_of(u32 consumer) const {
        return across.quotient(blockIdx.x) + consumer * blocks;
    }

    DEVICE u8* stage_of(u32 consumer, u32 stage) const {
        return first_tile() + stages_start + (consumer * STAGES + stage) * STRIDE * box_pitch;
    }

    DEVICE Mbarrier* barriers_of(u32 consumer) const {
        return reinterpret_cast<Mbarrier*>(stage_of(CONSUMERS, 0)) + consumer * 2 * STAGES;
    }

    DEVICE WeightsRing weights_ring() const { return {barriers_of(CONSUMERS)}; }

    DEVICE void run() const {
        // The shuffle tells the compiler that all lanes agree.
        const u32 warp = __shfl_sync(~0u, threadIdx.x / WARP, 0);
        if (threadIdx.x % WARP == 0) {
            if (warp < CONSUMERS) Ring{barriers_of(warp)}.init(WARPS);
            if (warp == CONSUMERS) map.prefetch();
            if constexpr (STREAMS) {
                if (warp == CONSUMERS) weights.map.prefetch();
                if (warp == CONSUMERS + 1) weights_ring().init(CONSUMERS * WARPS);
            }
            fence_proxy_async();
        }
        __syncthreads();
        wait_for_prior_grid();
        if (warp < CONSUMERS * WARPS) {
            if constexpr (!STREAMS)
                weights.template stage<COLUMNS, ROW_BYTES, CONSUMERS>(first_column(), slices);
            consume(warp / WARPS);
        } else if (elect_one()) {
            produce(warp - CONSUMERS * WARPS);
        }
    }

    // The first also loads the weights, if they stream.
    DEVICE void produce(u32 consumer) const {
        const auto &[w, h, d] = tiles.taps.dims;
        const u32 plane_taps = w.length.value * h.length.value;
        Ring ring{barriers_of(consumer)};
        [[maybe_unused]] WeightsRing parts = weights_ring();
        const Index first = first_tile_of(consumer);
        PRAGMA_NO_UNROLL for (Index n = first; n < tiles.count; n += blocks * CONSUMERS) {
            const Pixel halo = tiles.halo_of(n);
            PRAGMA_NO_UNROLL for (u32 plane = 0; plane < d.length.value; ++plane) {
                PRAGMA_NO_UNROLL for (u32 c = 0; c < slices * CHANNELS; c += CHANNELS) {
                    ring.wait_until_empty();
                    ring.full().arrive_and_expect_tx(STRIDE * box_bytes);
                    PRAGMA_UNROLL for (int i = 0; i < STRIDE; ++i) {
                        tiles.load(map, stage_of(consumer, ring.stage) + i * box_pitch,
                                   {halo.x + i, halo.y, halo.z, halo.image}, c,
                                   d.first + plane * d.step, ring.full());
                    }
                    ring.advance();
                    if constexpr (STREAMS) {
                        if (consumer == 0)
                            weights.load(parts, PART_BYTES, first_column(), plane, plane_taps, c);
                    }
                }
            }
        }
    }

    DEVICE void consume(u32 consumer) const {
        const auto &[w, h, d] = tiles.taps.dims;
        const u32 planes = d.length.value, plane_parts = w.length.value * h.length.value * slices;
        Ring ring{barriers_of(consumer)};
        WeightsRing parts = weights_ring();
        Index n = first_tile_of(consumer);
        PRAGMA_NO_UNROLL for (; n < tiles.count; n += blocks * CONSUMERS) {
            Sums sums;
            u32 plane = 0, slice = 0;
            PRAGMA_NO_UNROLL do {
                ring.wait_until_full();
                multiply(sums, stage_of(consumer, ring.stage), plane * plane_parts + slice, parts);
                ring.release();
                ring.advance();
                if (++slice == slices) slice = 0, ++plane;
            } while (plane < planes);
            store(sums, n);
        }
        if constexpr (STREAMS) {
            // The first consumer may have one more tile, whose weights all must let pass.
            const u32 left = n - consumer * blocks < tiles.count ? planes * plane_parts : 0;
            PRAGMA_NO_UNROLL for (u32 i = 0; i < left; ++i, parts.advance()) {
                parts.wait_until_full();
                __syncwarp();
                parts.release();
            }
        }
    }

    // `part` is the number of the step's first weights, among all of them.
    DEVICE void multiply(Sums& sums, const u8* boxes, u32 part, WeightsRing& ring) const {
        const auto &[w, h, d] = tiles.taps.dims;
        const Shared pixels = Shared::template at<ROW_BYTES>(boxes, eight_rows_pitch);
        const Shared parts = Shared::template at<ROW_BYTES>(first_tile(), 8 * ROW_BYTES);
        [[maybe_unused]] WeightsRing last = ring;
        u32 line = h.first * line_bytes, y = 0;
        PRAGMA_NO_UNROLL do {
            u32 tap = w.first, x = 0;
            PRAGMA_NO_UNROLL do {
                const u32 offset = line + tap % STRIDE * box_pitch + tap / STRIDE * ROW_BYTES;
                const Shared a = pixels + offset;
                const Shared b = parts + (STREAMS ? ring.stage : part) * PART_BYTES;
                if constexpr (STREAMS) ring.wait_until_full();
                wgmma_fence();
                PRAGMA_UNROLL for (int k = 0; k < ROW_BYTES / 32; ++k)
                    wgmma(sums, a.part(k), b.part(k), k > 0 || part > 0);
                wgmma_commit();
                if constexpr (STREAMS) {
                    wgmma_wait<1>();
                    if (x || y) last.release();
                    last = ring;
                    ring.advance();
                }
                tap += w.step, part += slices;
            } while (++x < w.length.value);
            line += h.step * line_bytes;
        } while (++y < h.length.value);
        wgmma_wait<0>();
        wgmma_pin(sums);
        if constexpr (STREAMS) last.release();
    }

    DEVICE void store(const Sums& sums, Index tile) const {
        constexpr int VEC = Epilogue::VEC, VECS = COLUMNS / 4 / VEC;
        // Vectors whose inputs are loaded together, as registers allow.
        constexpr int RUNS = COLUMNS % 64 || CONSUMERS > 3 ? 1 : 2;
        constexpr int AT_ONCE = COLUMNS > 96 ? 8 / VEC * RUNS : VECS;
        const auto &[w, h, d] = tiles.taps.dims;
        const u32 lane = threadIdx.x % WARP, top = threadIdx.x / WARP % WARPS * 16 + lane / 4;
        const u32 left = first_column() + lane % 4 * 8;
        PRAGMA_UNROLL for (u32 half = 0; half < 2; ++half) {
            const auto [x, y, z, image] = tiles.pixel_of(tile, top + 8 * half);
            const bool is_inside = x < w.results.value && y < h.results.value;
            const Index plane = image * d.results.value + z;
            const Index row = (plane * h.results.value + y) * w.results.value + x;
            PRAGMA_UNROLL for (int first = 0; first < VECS; first += AT_ONCE) {
                Coord<VEC, false> coords[AT_ONCE];
                decltype(load_all(epilogue.inputs, coords[0])) loaded[AT_ONCE];
                PRAGMA_UNROLL for (int v = 0; v < AT_ONCE; ++v) {
                    const u32 i = (first + v) * VEC, column = left + i / 8 * 32 + i % 8;
                    coords[v] = epilogue.coord(0, is_inside ? row : epilogue.rows, column);
                    loaded[v] = load_all(epilogue.inputs, coords[v]);
                }
                PRAGMA_UNROLL for (int v = 0; v < AT_ONCE; ++v) {
                    epilogue.store(coords[v], loaded[v], generated<VEC>([&](int e) {
                        const u32 i = (first + v) * VEC + e;
                        return sums[i / 2 * 4 + half * 2 + i % 2];
                    }));
                }
            }
        }
    }
};
