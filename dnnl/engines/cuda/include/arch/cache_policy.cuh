// Accesses that tell L2 how soon to evict their lines, from sm_80 on.
#pragma once
#include "include/arch/memory.cuh"

DEVICE u64 cache_policy(bool evict_first) {
    u64 normal = 0, first = 0;
#if __CUDA_ARCH__ >= 800
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
#endif
    return evict_first ? first : normal;
}

// Copies of 4 and 8 bytes bypass the registers too.
template <int N, class T> DEVICE void cp_async(T* shared, const T* global, u64 policy) {
#if __CUDA_ARCH__ >= 800
    constexpr int BYTES = sizeof(T) * N;
    // Before 13.4, ptxas can make an illegal instruction of a copy with a policy. It seems to need
    // a target that is a sum with a uniform term, and the minimum, which changes nothing, is none.
    const u32 target = smaller(u32(__cvta_generic_to_shared(shared)), 0x7fffffffu);
    if constexpr (BYTES == 16) {
        asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2;"
                     :: "r"(target), "l"(global), "l"(policy) : "memory");
    } else if constexpr (BYTES >= 4) {
        asm volatile("cp.async.ca.shared.global.L2::cache_hint [%0], [%1], %3, %2;"
                     :: "r"(target), "l"(global), "l"(policy), "n"(BYTES) : "memory");
    } else
#endif
    {
        cp_async<N>(shared, global);
    }
}

template <int N, class T> DEVICE void store_vec(T* address, const Vec<T, N>& vec, u64 policy) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof vec == 16) {
        const uint4 word = bit_cast<uint4>(vec);
        asm volatile("st.global.L2::cache_hint.v4.b32 [%0], {%1, %2, %3, %4}, %5;"
                     :: "l"(address), "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w),
                        "l"(policy));
    } else if constexpr (sizeof vec == 8) {
        const uint2 word = bit_cast<uint2>(vec);
        asm volatile("st.global.L2::cache_hint.v2.b32 [%0], {%1, %2}, %3;"
                     :: "l"(address), "r"(word.x), "r"(word.y), "l"(policy));
    } else
#endif
    {
        store_vec(address, vec);
    }
}
