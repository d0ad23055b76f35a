// Cuts each plane of a convolution's results into tiles of 64 pixels.
#pragma once
#include "schedules/implicit_gemm/taps.cuh"

struct PixelTile { s32 x, y, z, image; };  // its first pixel

template <class Taps> struct alignas(8) PixelTiles {
    Taps taps;
    FastDivmod across, down;
    Index count;
    u32 log_width;

    DEVICE PixelTile of(Index number) const {
        const Index strip = across.quotient(number), plane = down.quotient(strip);
        const FastDivmod& deep = taps.dims[2].results;
        return {s32(across.remainder(number) << log_width),
                s32(down.remainder(strip) * (64 >> log_width)), s32(deep.remainder(plane)),
                s32(deep.quotient(plane))};
    }

    // The lowest pixel of the source that it reads.
    DEVICE PixelTile halo_of(PixelTile tile) const {
        const auto &[x, y, z] = taps.dims;
        return {x.lowest + tile.x * x.stride, y.lowest + tile.y * y.stride,
                z.lowest + tile.z * z.stride, tile.image};
    }
};
