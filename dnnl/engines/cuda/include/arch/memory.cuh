// Loads, stores and copies of up to 16 bytes in one instruction.
#pragma once
#include "include/base.cuh"

template <int BYTES> struct WordOf;
template <> struct WordOf<1> { using Type = u8; };
template <> struct WordOf<2> { using Type = u16; };
template <> struct WordOf<4> { using Type = u32; };
template <> struct WordOf<8> { using Type = uint2; };
template <> struct WordOf<16> { using Type = uint4; };
template <class T, int N> using Word = typename WordOf<sizeof(T) * N>::Type;

// An address must be aligned to the size of the access.
template <int N, class T> DEVICE Word<T, N> load_word(const T* address) {
    return *reinterpret_cast<const Word<T, N>*>(address);
}

// Of global memory. It also brings the rest of its line into L2, for whoever reads on from there.
DEVICE uint2 load_with_line(const uint2* global) {
#if __CUDA_ARCH__ >= 800
    uint2 word;
    asm volatile("ld.global.L2::128B.v2.b32 {%0, %1}, [%2];"
                 : "=r"(word.x), "=r"(word.y) : "l"(global));
    return word;
#else
    return load_word<1>(global);
#endif
}

template <int N, class T> DEVICE void store_vec(T* address, const Vec<T, N>& vec) {
    *reinterpret_cast<Word<T, N>*>(address) = bit_cast<Word<T, N>>(vec);
}

// Adds each element atomically, and waits for nothing. The address must be aligned to 16 bytes.
DEVICE void red_add(f32* global, const Vec<f32, 4>& vec) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
                 :: "l"(global), "f"(vec[0]), "f"(vec[1]), "f"(vec[2]), "f"(vec[3]) : "memory");
#else
    PRAGMA_UNROLL for (int e = 0; e < 4; ++e) atomicAdd(global + e, vec[e]);
#endif
}

// What PTX takes for a pointer into shared memory.
DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

DEVICE u8* shared_pointer(u32 address) {
    return static_cast<u8*>(__cvta_shared_to_generic(address));
}

// Asks for an address's sector to be in L2 by the time that some thread loads it.
DEVICE void prefetch(const void* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" :: "l"(address));
#endif
}

// The same for a run whose address and size are multiples of 16 bytes, from sm_90 on.
DEVICE void bulk_prefetch(const void* address, u32 bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(address), "r"(bytes));
#endif
}

// Starts a copy from global to shared memory. Those of 4 bytes or more bypass the registers, so a
// thread can have any number in flight. One of 16 brings its FETCHED aligned bytes into L2.
template <int N, int FETCHED = 128, class T> DEVICE void cp_async(T* shared, const T* global) {
#if __CUDA_ARCH__ >= 800
    [[maybe_unused]] const u32 target = shared_address(shared);
    if constexpr (sizeof(T) * N == 4 || sizeof(T) * N == 8) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                     :: "r"(target), "l"(global), "n"(sizeof(T) * N));
        return;
    } else if constexpr (sizeof(T) * N == 16) {
        // Fetching whole lines into L2 serves the neighbouring tile where a row cuts one.
        asm volatile("cp.async.cg.shared.global.L2::%2B [%0], [%1], 16;"
                     :: "r"(target), "l"(global), "n"(FETCHED));
        return;
    }
#elif !defined(__CUDA_ARCH__)
    if constexpr (sizeof(T) * N >= 4)
        return host_cp_async(shared, global, sizeof(T) * N, sizeof(T) * N);
#endif
    *reinterpret_cast<Word<T, N>*>(shared) = load_word<N>(global);
}

// Starts a copy of 16 bytes: the first `bytes` from `global`, and then zeros. Both addresses must
// be aligned to 16, even if nothing is read.
DEVICE void cp_async_zfill(void* shared, const void* global, u32 bytes, bool via_l1 = false) {
#if __CUDA_ARCH__ >= 800
    if (via_l1)
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 16, %2;"
                     :: "r"(shared_address(shared)), "l"(global), "r"(bytes));
    else
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                     :: "r"(shared_address(shared)), "l"(global), "r"(bytes));
#elif defined(__CUDA_ARCH__)
    if (bytes == 16) *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
    else for (u32 b = 0; b < 16; ++b)
        static_cast<u8*>(shared)[b] = b < bytes ? static_cast<const u8*>(global)[b] : 0;
#else
    host_cp_async(shared, global, 16, bytes);
#endif
}

// The same for a WORD of 4 or 8 bytes.
template <int WORD> DEVICE void cp_async_word_zfill(void* shared, const void* global, u32 bytes) {
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;"
                 :: "r"(shared_address(shared)), "l"(global), "n"(WORD), "r"(bytes));
#else
    host_cp_async(shared, global, WORD, bytes);
#endif
}

// Keeps this thread's earlier reads of shared memory before the copies that will overwrite it.
DEVICE void compiler_fence() { asm volatile("" ::: "memory"); }

// Waits for this thread's copies. Other threads can read them after a barrier.
DEVICE void cp_async_wait() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#elif !defined(__CUDA_ARCH__)
    host_cp_async_commit();
    host_cp_async_wait_group(0);
#endif
}

// Makes a group, which may be empty, of this thread's copies since the last.
DEVICE void cp_async_commit() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#elif !defined(__CUDA_ARCH__)
    host_cp_async_commit();
#endif
}

// Waits for all of this thread's groups but the latest PENDING.
template <int PENDING> DEVICE void cp_async_wait_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
#elif !defined(__CUDA_ARCH__)
    host_cp_async_wait_group(PENDING);
#endif
}
