// Stores that tell L2 how soon to evict their lines, from sm_80 on.
//
// cp.async takes no policy here: before 13.4, ptxas can make an illegal instruction of that.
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
