// An Input whose vectors of 16 bytes are contiguous, but may start at any element.
#pragma once
#include "include/realign.cuh"
#include "include/tensors.cuh"

template <class T> struct RealignedFragment {
    static constexpr int N = 16 / sizeof(T);
    Vec<uint2, 3> words;
    u32 skipped;

    DEVICE Chunk packed() const { return realigned(bit_cast<Vec<u32, 6>>(words), skipped); }
    DEVICE Vec<T, N> unpack() const { return bit_cast<Fragment<T, N, N>>(packed()).unpack(); }
};

// It loads the aligned 8-byte words that cover a vector, so its caller must take the elements near
// the tensor's end one by one. What lies before the first element is in the same allocation.
template <class T, class Elements> struct alignas(8) RealignedInput {
    Elements elements;  // an Input

    template <class At> DEVICE auto load(const At& at) const {
        if constexpr (At::SIZE == 1) {
            return elements.load(at);
        } else {
            static_assert(At::SIZE == RealignedFragment<T>::N);
            const T* const first = elements.data + Offset(elements.offset(at, 0));
            const u32 skipped = reinterpret_cast<u64>(first) % 8;
            const u8* const bytes = reinterpret_cast<const u8*>(first) - skipped;
            const uint2* const words = reinterpret_cast<const uint2*>(bytes);
            const auto word = [&](int i) { return load_with_line(words + i); };
            return RealignedFragment<T>{generated<3>(word), skipped};
        }
    }
};
