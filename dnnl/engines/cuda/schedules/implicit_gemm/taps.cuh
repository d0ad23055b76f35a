// From a row and a column of the im2col matrix to a pixel of the source.
#pragma once
#include "include/indexing.cuh"

// Along each dim, from the innermost, tap j of result q is at `lowest + q * stride` plus an offset
// of `first + j * step`, which is never negative.
template <int SPATIAL_RANK> struct alignas(8) Taps {
    static constexpr int RANK = SPATIAL_RANK;
    FastDivmod pitch;  // columns for each tap: its channels, and then some padding
    struct alignas(8) {
        FastDivmod results, length;
        s32 source, stride, step, lowest, first;
    } dims[RANK];

    // Gives the row's image.
    DEVICE Index window_of(Index row, s32* corner) const {
        PRAGMA_UNROLL for (int d = 0; d < RANK; ++d) {
            corner[d] = dims[d].lowest + s32(dims[d].results.remainder(row)) * dims[d].stride;
            row = dims[d].results.quotient(row);
        }
        return row;
    }

    // Gives the column's channel. After the last tap comes the first again.
    template <class T> DEVICE u32 tap_of(Index column, T* offsets) const {
        Index tap = pitch.quotient(column);
        PRAGMA_UNROLL for (int d = 0; d < RANK; ++d) {
            offsets[d] = dims[d].first + s32(dims[d].length.remainder(tap)) * dims[d].step;
            tap = dims[d].length.quotient(tap);
        }
        return pitch.remainder(column);
    }
};
