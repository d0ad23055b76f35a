// Loads and stores of up to 16 bytes in one instruction.
#pragma once
#include "base.cuh"

template <int BYTES> struct WordOf;
template <> struct WordOf<1> { using Type = u8; };
template <> struct WordOf<2> { using Type = u16; };
template <> struct WordOf<4> { using Type = u32; };
template <> struct WordOf<8> { using Type = uint2; };
template <> struct WordOf<16> { using Type = uint4; };
template <class T, int N> using Word = typename WordOf<sizeof(T) * N>::Type;

template <class T> T element_of(const T*);  // only for its type

// An address must be aligned to the size of the access.
template <int N, class T> DEVICE Word<T, N> load_word(const T* address) {
    return *reinterpret_cast<const Word<T, N>*>(address);
}

template <int N, class T> DEVICE void store_pack(T* address, const Pack<T, N>& pack) {
    *reinterpret_cast<Word<T, N>*>(address) = bit_cast<Word<T, N>>(pack);
}

// Asks for an address's sector to be in L2 by the time that some thread loads it.
DEVICE void prefetch(const void* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" :: "l"(address));
#endif
}

// Starts a copy from global to shared memory. Those of 16 bytes bypass the registers, so a
// thread can have any number in flight.
template <int N, class T> DEVICE void start_copy(T* shared, const T* global) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) * N == 16) {
        const u32 target = u32(__cvta_generic_to_shared(shared));
        // Fetching whole lines into L2 serves the neighbouring tile where a row cuts one.
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;"
                     :: "r"(target), "l"(global));
        return;
    }
#endif
    *reinterpret_cast<Word<T, N>*>(shared) = load_word<N>(global);
}

// Every thread must call this. After it, all can read what any of them copied.
DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}
