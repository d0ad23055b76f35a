// Cuts a convolution's results into tiles of 64 pixels, and loads the halo that each reads.
#pragma once
#include "include/arch/tma.cuh"
#include "schedules/implicit_gemm/taps.cuh"

struct Pixel { s32 x, y, z, image; };

// A tile is 8 x 8, of which a plane has `across` by `down`. Or if IS_RASTER, a plane is that many
// pixels, some of them padding, and a tile is the next 64 from row to row and plane to plane.
template <bool IS_RASTER, int RANK, class Taps> struct alignas(8) PixelTiles {
    Taps taps;
    FastDivmod across, down;
    Index count;

    // It may lie outside the results.
    DEVICE Pixel pixel_of(Index tile, u32 number) const {
        const Index cell = IS_RASTER ? tile * 64 + number : tile;
        const Index line = across.quotient(cell), plane = down.quotient(line);
        const u32 x = across.remainder(cell), y = down.remainder(line);
        const FastDivmod& deep = taps.dims[2].results;
        return {s32(IS_RASTER ? x : 8 * x + number % 8), s32(IS_RASTER ? y : 8 * y + number / 8),
                s32(deep.remainder(plane)), s32(deep.quotient(plane))};
    }

    // The lowest pixel of the source that a tile reads.
    DEVICE Pixel halo_of(Index tile) const {
        const Pixel first = pixel_of(tile, 0);
        const auto &[x, y, z] = taps.dims;
        return {x.lowest + first.x * x.stride, y.lowest + first.y * y.stride,
                z.lowest + first.z * z.stride, first.image};
    }

    // From so many planes further on.
    DEVICE void load(const TensorMap& map, u8* box, Pixel halo, s32 channel, s32 planes,
                     Mbarrier& full) const {
        const auto [x, y, z, image] = halo;
        const u16 tap[3] = {0, 0, u16(planes)};
        if constexpr (!IS_RASTER) map.load(box, {channel, x, y, z + planes, image}, full);
        else if constexpr (RANK == 1) map.load(box, {channel, x, image}, tap, full);
        else if constexpr (RANK == 2) map.load(box, {channel, x, y, image}, tap, full);
        else map.load(box, {channel, x, y, z, image}, tap, full);
    }
};
