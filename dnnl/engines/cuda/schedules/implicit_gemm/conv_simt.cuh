// A convolution on gemm_simt's mainloop.
#pragma once
#include "schedules/gemm/gemm_simt.cuh"
#include "schedules/implicit_gemm/gather.cuh"

// The input of a SimtFactor, which looks each vector up in a Source of gather.cuh.
template <class T, class Source> struct alignas(8) GatheredInput {
    Source source;

    template <int VEC> DEVICE auto load(const FactorCoord<VEC>& at) const {
        const SourceChunk chunk = source.chunk(at.batch, at.line, at.k);
        const T* const first = reinterpret_cast<const T*>(chunk.address);
        Vec<T, VEC> vec = {};
        if (chunk.bytes == sizeof vec) {
            vec = bit_cast<Vec<T, VEC>>(load_word<VEC>(first));
        } else if (chunk.bytes) {
            PRAGMA_UNROLL for (int e = 0; e < VEC - 1; ++e)
                if (e * sizeof(T) < chunk.bytes) vec[e] = first[e];
        }
        return vec;
    }
};
