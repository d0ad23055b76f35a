// A convolution's factors in global memory, as chunks of 16 bytes for cp.async to gather.
#pragma once
#include "include/arch/memory.cuh"
#include "schedules/implicit_gemm/taps.cuh"

// Only its first `bytes` lie in the tensor, and the rest count as zeros.
struct SourceChunk {
    const u8* address;
    u32 bytes;

    template <class T> static DEVICE SourceChunk of(const u8* data, Index offset, Offset elements) {
        const u32 inside = smaller<Offset>(larger<Offset>(elements, 0), 16 / sizeof(T));
        return {data + Offset(offset), u32(inside * sizeof(T))};
    }
};

// The im2col matrix of channels-last images, for each group. If K_MAJOR its rows are the lines, and
// else they are K. Strides are in bytes.
template <class T, bool K_MAJOR, class Taps> struct alignas(8) Patches {
    const u8* data;
    Taps taps;
    Index images, channels, image_stride, group_stride, strides[Taps::RANK];

    DEVICE SourceChunk chunk(Index group, Index line, Index k) const {
        s32 corner[Taps::RANK], offsets[Taps::RANK];
        const Index image = taps.window_of(K_MAJOR ? line : k, corner);
        const u32 channel = taps.tap_of(K_MAJOR ? k : line, offsets);
        // Apart, so that the one that does not vary along K is worked out once.
        Index of_window = image * image_stride + group * group_stride, of_tap = channel * sizeof(T);
        bool is_inside = image < images;
        PRAGMA_UNROLL for (int d = 0; d < Taps::RANK; ++d) {
            is_inside &= u32(corner[d] + offsets[d]) < u32(taps.dims[d].source);
            of_window += corner[d] * strides[d];
            of_tap += offsets[d] * strides[d];
        }
        SourceChunk chunk = SourceChunk::of<T>(data, of_window + of_tap, channels - channel);
        if (!is_inside) chunk.bytes = 0;
        return chunk;
    }
};

// For each group and tap, `extent` lines of `depth`, which take `tap_pitch` of K. In memory they
// lie as a Matrix does.
template <class T, bool K_MAJOR, class TapOffset> struct alignas(8) TapMatrices {
    const u8* data;
    FastDivmod tap_pitch;
    Index taps, extent, depth, pitch;
    TapOffset tap_offset;

    DEVICE SourceChunk chunk(Index group, Index line, Index k) const {
        const Index tap = tap_pitch.quotient(k), own = tap_pitch.remainder(k);
        const Index run = K_MAJOR ? line : own, element = K_MAJOR ? own : line;
        const Index offset = tap_offset(group * taps + tap) + run * pitch;
        const Offset left = (K_MAJOR ? depth : extent) - element;
        SourceChunk chunk = SourceChunk::of<T>(data, offset + element * sizeof(T), left);
        if (tap >= taps || run >= (K_MAJOR ? extent : depth)) chunk.bytes = 0;
        return chunk;
    }
};
