// One instruction on the bytes or the halves of a word.
#pragma once
#include "include/base.cuh"

// `total`, plus the products of the bytes of `a`, which are A, and those of `b`, which are B.
template <class A, class B = u8> DEVICE s32 dp4a(u32 a, u32 b, s32 total) {
    static_assert(IS_SAME<A, s8> || IS_SAME<B, u8>);
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<B, s8>)
        asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(a), "r"(b));
    else if constexpr (IS_SAME<A, s8>)
        asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"(a), "r"(b));
    else
        asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"(a), "r"(b));
#else
    for (int e = 0; e < 4; ++e) total += A(a >> 8 * e) * B(b >> 8 * e);
#endif
    return total;
}

DEVICE u32 max_u16x2(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 900
    asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    return larger(a & 0xffff, b & 0xffff) | larger(a >> 16, b >> 16) << 16;
#endif
}
