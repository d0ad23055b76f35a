// A convolution on gemm_wgmma's mainloop. Its factors stand for a TmaMatrix each.
#pragma once
#include "schedules/gemm/gemm_wgmma.cuh"
#include "schedules/implicit_gemm/taps.cuh"

struct Place { s32 group, k; };

// The batches are the groups, for each part of K.
struct alignas(8) Batches {
    FastDivmod groups;
    u32 depth;

    DEVICE Place operator()(Index batch) const {
        return {s32(groups.remainder(batch)), s32(groups.quotient(batch) * depth)};
    }
};

// The im2col matrix, which TMA gathers. If K_MAJOR its rows are the lines, and else they are K.
template <class T, bool K_MAJOR, class Taps> struct TmaPatches {
    using Type = T;
    using Shared = SharedMatrix<T, K_MAJOR>;
    static constexpr u32 PRODUCERS = 4;
    TensorMap map;
    Batches batch_place;
    Taps taps;
    u32 group_pitch;

    DEVICE auto box(Place place, s32 line, s32 k) const {
        Box<Taps::RANK + 2, true> at = {};
        at.corner[0] = place.group * group_pitch + taps.tap_of(K_MAJOR ? k : line, at.tap);
        at.corner[Taps::RANK + 1] = taps.window_of(K_MAJOR ? line : place.k + k, at.corner + 1);
        return at;
    }

    // With one tap, it is also how the epilogue reaches the results of a phase.
    DEVICE void store(const u8* tile, Place, s32 line, s32 channel) const {
        s32 corner[Taps::RANK + 2] = {channel};
        corner[Taps::RANK + 1] = taps.window_of(line, corner + 1);
        map.store_im2col(tile, corner);
    }
};

// A Matrix for each group and tap, which takes `tap_pitch` of K.
template <class Matrix> struct TmaTapMatrices : Matrix {
    Batches batch_place;
    FastDivmod tap_pitch;
    u32 taps;

    DEVICE auto box(Place place, s32 line, s32 k) const {
        const s32 own = Matrix::batch_place(place.group * taps + tap_pitch.quotient(place.k + k));
        return Matrix::box(own, line, tap_pitch.remainder(place.k + k));
    }
};
