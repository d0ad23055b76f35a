// A warp's tensor core product, from sm_80 on. Every lane must make each call.
//
// Lane 4g + t holds these parts of the matrices. A word is 4 bytes of K, lowest first.
//   a[i], of 16 x K: row g + 8 (i % 2), word t + 4 (i / 2)
//   b[i], of K x 8: column g, word t + 4 i
//   d[i], of 16 x 8: row g + 8 (i / 2), column 2t + i % 2
#pragma once
#include "include/arch/memory.cuh"
#include "include/convert.cuh"

// Loads COUNT matrices of 8 x 8 16-bit elements. Lane 8i + j points at row j of matrix i: 16
// aligned bytes of shared memory. In r[i], lane 4g + t gets elements 2t and 2t + 1 of row g, or
// with TRANSPOSE of column g.
template <int COUNT, bool TRANSPOSE> DEVICE void ldmatrix(u32 (&r)[COUNT], const void* row) {
    static_assert(COUNT == 1 || COUNT == 2 || COUNT == 4);
#ifdef __CUDA_ARCH__
#define LDMATRIX(shape, operands, ...)                                              \
    if constexpr (TRANSPOSE)                                                        \
        asm volatile("ldmatrix.sync.aligned.m8n8." shape ".trans.shared.b16 " operands \
                     : __VA_ARGS__ : "r"(shared_address(row)) : "memory");          \
    else                                                                            \
        asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " operands    \
                     : __VA_ARGS__ : "r"(shared_address(row)) : "memory")
    if constexpr (COUNT == 1) {
        LDMATRIX("x1", "{%0}, [%1];", "=r"(r[0]));
    } else if constexpr (COUNT == 2) {
        LDMATRIX("x2", "{%0, %1}, [%2];", "=r"(r[0]), "=r"(r[1]));
    } else {
        LDMATRIX("x4", "{%0, %1, %2, %3}, [%4];", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
    }
#undef LDMATRIX
#else
    host_ldmatrix(r, row, COUNT, TRANSPOSE);
#endif
}

// The inverse of ldmatrix<4, false>, from sm_90 on.
DEVICE void stmatrix(void* row, const u32 (&r)[4]) {
#if __CUDA_ARCH__ >= 900
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(shared_address(row)), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3])
                 : "memory");
#elif !defined(__CUDA_ARCH__)
    host_stmatrix(row, r);
#endif
}

// Rounds to 10 bits of mantissa, with ties away from zero. Given a plain f32, mma() truncates.
DEVICE u32 to_tf32(f32 value) {
    u32 bits = bit_cast<u32>(value);
#if __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits;
#else
    return value == value ? (bits + 0x1000) & ~0x1fffu : 0x7fffe000;
#endif
}

// d += a b, over 32 bytes of K. A and B are both f16, bf16 or f32 (as tf32), with f32 sums; s8 or
// u8, with s32 sums that wrap around; or f8_e4m3 or f8_e5m2, from sm_89 and CUDA 12.4 on.
template <class A, class B, class Acc>
DEVICE void mma(Acc (&d)[4], const u32 (&a)[4], const u32 (&b)[2]) {
    static_assert(sizeof(A) == 1 ? sizeof(B) == 1 : IS_SAME<A, B>);
    static_assert(IS_INTEGER<A> == IS_INTEGER<B> && IS_SAME<Acc, decltype(widen(A{}))>);
#ifdef __CUDA_ARCH__
#define MMA(TypeA, TypeB, k, types, sum)                                                      \
    if constexpr (IS_SAME<A, TypeA> && IS_SAME<B, TypeB>)                                     \
        asm volatile("mma.sync.aligned.m16n8" k ".row.col." types                             \
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                \
            : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3])                                      \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    MMA(f32, f32, "k8", "f32.tf32.tf32.f32", "+f");
    MMA(f16, f16, "k16", "f32.f16.f16.f32", "+f");
    MMA(bf16, bf16, "k16", "f32.bf16.bf16.f32", "+f");
    MMA(s8, s8, "k32", "s32.s8.s8.s32", "+r");
    MMA(s8, u8, "k32", "s32.s8.u8.s32", "+r");
    MMA(u8, s8, "k32", "s32.u8.s8.s32", "+r");
    MMA(u8, u8, "k32", "s32.u8.u8.s32", "+r");
    MMA(f8_e4m3, f8_e4m3, "k32", "f32.e4m3.e4m3.f32", "+f");
    MMA(f8_e4m3, f8_e5m2, "k32", "f32.e4m3.e5m2.f32", "+f");
    MMA(f8_e5m2, f8_e4m3, "k32", "f32.e5m2.e4m3.f32", "+f");
    MMA(f8_e5m2, f8_e5m2, "k32", "f32.e5m2.e5m2.f32", "+f");
#undef MMA
#else
    host_mma(d, a, b, HOST_TYPE<A>, HOST_TYPE<B>);
#endif
}
