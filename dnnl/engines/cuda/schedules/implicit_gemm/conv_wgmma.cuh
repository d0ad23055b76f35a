// A convolution on gemm_wgmma's mainloop. Its factors stand for a TmaMatrix each.
#pragma once
#include "schedules/gemm/gemm_wgmma.cuh"
#include "schedules/implicit_gemm/taps.cuh"

// The im2col matrix, which TMA gathers. If K_MAJOR its rows are the lines, and else they are K.
template <class T, bool K_MAJOR, class Taps> struct TmaPatches {
    using Type = T;
    using Shared = SharedMatrix<T, K_MAJOR>;
    TensorMap map;
    Taps taps;
    u32 group_channels;

    DEVICE s32 batch_place(Index group) const { return group * group_channels; }

    template <int LINES, int CLUSTER>
    DEVICE void load(u8* tiles, s32 place, s32 line, s32 k, Mbarrier& full) const {
        PRAGMA_UNROLL for (int i = 0; i < LINES; i += K_MAJOR ? LINES : 64) {
            s32 corner[Taps::RANK + 2];
            u16 offsets[3] = {};
            corner[0] = place + taps.tap_of(K_MAJOR ? k : line + i, offsets);
            corner[Taps::RANK + 1] = taps.window_of(K_MAJOR ? line : k, corner + 1);
            map.load<CLUSTER>(tiles + i * SWIZZLE_ROW, corner, offsets, full);
        }
    }
};

// A Matrix for each group and tap, which takes `tap_pitch` of K.
template <class Matrix> struct TmaTapMatrices : Matrix {
    FastDivmod tap_pitch;
    u32 taps;

    DEVICE s32 batch_place(Index group) const { return group * taps; }

    template <int LINES, int CLUSTER>
    DEVICE void load(u8* tiles, s32 first_tap, s32 line, s32 k, Mbarrier& full) const {
        const s32 place = Matrix::batch_place(first_tap + tap_pitch.quotient(k));
        Matrix::template load<LINES, CLUSTER>(tiles, place, line, tap_pitch.remainder(k), full);
    }
};
