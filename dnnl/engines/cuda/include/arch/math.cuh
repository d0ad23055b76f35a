// Arithmetic that the hardware has one instruction for, and C++ has no name for.
#pragma once
#include "include/base.cuh"

// The value, with the compiler kept from reasoning about it. That also saves it 15 ms on a loop
// that counts to a constant and compares its counter with something else.
DEVICE u32 opaque(u32 value) {
    asm("" : "+r"(value));
    return value;
}

// The same for ptxas too, which costs an instruction.
DEVICE u32 copied(u32 value) {
#ifdef __CUDA_ARCH__
    asm volatile("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(value));
#endif
    return value;
}

// The value, in a register that the compiler keeps: it would rather work it out again in each turn
// of a loop. Every lane must call this.
DEVICE u32 kept(u32 value) { return __shfl_sync(~0u, value, threadIdx.x % WARP); }

// As one predicated instruction, where the compiler would select and then add.
template <class T> DEVICE void add_if(T& total, T term, s32 condition) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<T, f32>) {
        asm("{ .reg .pred p; setp.ne.s32 p, %2, 0; @p add.f32 %0, %0, %1; }"
            : "+f"(total) : "f"(term), "r"(condition));
        return;
    }
#endif
    if (condition) total += term;
}

// These two propagate NaN.
template <class T> DEVICE T max_nan(T a, T b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (IS_SAME<T, f32>) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        return a;
    }
#endif
    return a > b || a != a ? a : b;
}

template <class T> DEVICE T min_nan(T a, T b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (IS_SAME<T, f32>) {
        asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        return a;
    }
#endif
    return a < b || a != a ? a : b;
}

// Within an ulp, where neither x nor the result is subnormal.
template <class T> DEVICE T reciprocal(T x) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<T, f32>) {
        asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
#endif
    return 1 / x;
}

// Within an ulp, where x is not subnormal.
template <class T> DEVICE T quick_sqrt(T x) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<T, f32>) {
        asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
#endif
    return sqrt(x);
}

// Within 2^-22, or as many parts of a result above 1.
template <class T> DEVICE T quick_log2(T x) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<T, f32>) {
        asm("lg2.approx.f32 %0, %0;" : "+f"(x));
        return x;
    }
#endif
    return log2(x);
}

// 2^x within two ulps, or zero where that is subnormal.
DEVICE f32 ex2(f32 x) {
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return x < -126 ? 0 : __builtin_exp2f(x);
#endif
}

// exp(x * factor), within about 5 + |x * factor| ulps. The hardware's power of 2 flushes
// subnormals, so it takes half the exponent, and squaring brings them back.
template <class T> DEVICE T quick_exp(T x, f64 factor = 1) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<T, f32>) {
        const f32 root = ex2(x * f32(factor * 0.72134752044448170));
        return root * root;
    }
#endif
    return exp(x * T(factor));
}
