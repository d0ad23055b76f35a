// Some neighbouring rows of a dense tensor, in shared memory.
#pragma once
#include "include/arch/memory.cuh"

// The tile starts at `byte` of shared memory, plus as much as it lies past a 16-byte boundary in
// the tensor, whose `data` lies `alignment_offset` elements past one.
template <class T> struct alignas(8) DenseTile {
    using Element = T;
    static constexpr u32 CHUNK = 16 / sizeof(T);
    T* data;
    u32 byte, alignment_offset;

    // Where element `first` of the tensor is, in a tile that starts with it.
    DEVICE T* in_shared(Index first) const {
        return shared_at<T>(byte) + (alignment_offset + first) % CHUNK;
    }

    // Every thread must call these two. Whole chunks move at once, and the head and the tail an
    // element a thread.
    DEVICE void start_load(Index first, u32 count) const { copy<true>(first, count); }
    DEVICE void store(Index first, u32 count) const { copy<false>(first, count); }

    template <bool LOADS> DEVICE void copy(Index first, u32 count) const {
        T* const target = LOADS ? in_shared(first) : data + first;
        const T* const source = LOADS ? data + first : in_shared(first);
        const u32 peel = smaller(u32(0 - alignment_offset - first) % CHUNK, count);
        const u32 whole = (count - peel) / CHUNK * CHUNK;
        PRAGMA_NO_UNROLL
        for (u32 at = peel + threadIdx.x * CHUNK; at < peel + whole; at += THREADS * CHUNK) {
            if constexpr (LOADS) cp_async<CHUNK>(target + at, source + at);
            else *reinterpret_cast<uint4*>(target + at) = load_word<CHUNK>(source + at);
        }
        const u32 single = threadIdx.x < peel ? threadIdx.x : threadIdx.x + whole;
        if (single < count) target[single] = source[single];
    }
};
