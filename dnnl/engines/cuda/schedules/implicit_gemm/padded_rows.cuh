// Copies images into channels-last rows, with zeros around each row and after each pixel.
#pragma once
#include "include/tensors.cuh"

// A thread stores 16 bytes. A pixel takes PITCH elements, and a row starts with its pixel `first`.
template <class T, int PITCH, class Inputs, class Functor> struct alignas(8) PaddedRows {
    T* rows;
    FastDivmod per_row;
    Index vecs, first, width, channels;
    Inputs inputs;
    Functor functor;

    DEVICE void run() const {
        constexpr int VEC = 16 / sizeof(T);
        const Index vec = Index(blockIdx.x) * THREADS + threadIdx.x;
        if (vec >= vecs) return;
        const Index row = per_row.quotient(vec), start = per_row.remainder(vec) * VEC;
        decltype(load_all(inputs, Coord<1, true>{})) loaded[VEC];
        u32 valid = 0;
        PRAGMA_UNROLL for (int e = 0; e < VEC; ++e) {
            const Index x = first + (start + e) / PITCH, channel = (start + e) % PITCH;
            const bool is_inside = x < width && channel < channels;
            const Index position = (row * width + x) * channels + channel;
            loaded[e] = load_all(inputs, Coord<1, true>{position, is_inside});
            valid |= is_inside << e;
        }
        const auto element = [&](int e) { return convert<T>(evaluate<1>(functor, loaded[e])[0]); };
        store_vec(rows + vec * VEC, or_else(generated<VEC>(element), valid));
    }
};
