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

    // Every thread must call these two.
    DEVICE void start_load(Index first, u32 count) const {
        copy<true>(in_shared(first), first, count, threadIdx.x, THREADS);
    }
    DEVICE void store(Index first, u32 count) const {
        copy<false>(in_shared(first), first, count, threadIdx.x, THREADS);
    }

    // By so many threads. Whole chunks move at once, and the head and the tail an element a thread.
    template <bool LOADS>
    DEVICE void copy(T* shared, Index first, u32 count, u32 rank, u32 threads) const {
        T* const target = LOADS ? shared : data + first;
        const T* const source = LOADS ? data + first : shared;
        const u32 peel = smaller(u32(0 - alignment_offset - first) % CHUNK, count);
        const u32 whole = (count - peel) / CHUNK * CHUNK;
        PRAGMA_NO_UNROLL
        for (u32 at = peel + rank * CHUNK; at < peel + whole; at += threads * CHUNK) {
            if constexpr (LOADS) cp_async<CHUNK>(target + at, source + at);
            else *reinterpret_cast<uint4*>(target + at) = load_word<CHUNK>(source + at);
        }
        PRAGMA_NO_UNROLL for (u32 single = rank; single < count - whole; single += threads) {
            const u32 at = single < peel ? single : single + whole;
            target[at] = source[at];
        }
    }
};
