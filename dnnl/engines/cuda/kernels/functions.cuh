// The functions of several operands. M is the arithmetic type.
#pragma once
#include "convert.cuh"

#define FUNCTION template <class M> static DEVICE M

template <class M> DEVICE M infinity() { return M(bit_cast<f32>(0x7f800000u)); }

// A function with an identity can also reduce.
struct Add {
    FUNCTION identity() { return 0; }
    FUNCTION of(M a, M b) { return a + b; }
};

struct Mul {
    FUNCTION identity() { return 1; }
    FUNCTION of(M a, M b) {
        if constexpr (IS_SAME<M, s64>) {  // saturates, as a product soon leaves 64 bits
            const s64 low = s64(u64(a) * u64(b)), high = __mul64hi(a, b);
            return high == low >> 63 ? low : high < 0 ? LOWEST<s64> : HIGHEST<s64>;
        } else {
            return a * b;
        }
    }
};

// Max and Min propagate NaN.
struct Max {
    FUNCTION identity() {
        if constexpr (IS_INTEGER<M>) return M(LOWEST<M>);
        else return -infinity<M>();
    }
    FUNCTION of(M a, M b) {
#if __CUDA_ARCH__ >= 800
        if constexpr (IS_SAME<M, f32>) {
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        }
#endif
        return a > b || a != a ? a : b;
    }
};

struct Min {
    FUNCTION identity() {
        if constexpr (IS_INTEGER<M>) return M(HIGHEST<M>);
        else return infinity<M>();
    }
    FUNCTION of(M a, M b) {
#if __CUDA_ARCH__ >= 800
        if constexpr (IS_SAME<M, f32>) {
            asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        }
#endif
        return a < b || a != a ? a : b;
    }
};

struct Sub { FUNCTION of(M a, M b) { return a - b; } };
struct Div { FUNCTION of(M a, M b) { return a / b; } };
struct Ge { FUNCTION of(M a, M b) { return a >= b; } };
struct Gt { FUNCTION of(M a, M b) { return a > b; } };
struct Le { FUNCTION of(M a, M b) { return a <= b; } };
struct Lt { FUNCTION of(M a, M b) { return a < b; } };
struct Eq { FUNCTION of(M a, M b) { return a == b; } };
struct Ne { FUNCTION of(M a, M b) { return a != b; } };

struct Select { FUNCTION of(M a, M b, M condition) { return condition != 0 ? a : b; } };

struct Prelu { FUNCTION of(M x, M slope) { return x > 0 ? x : x * slope; } };
struct PreluDiffSrc { FUNCTION of(M x, M dy, M slope) { return x > 0 ? dy : dy * slope; } };
struct PreluDiffWeights { FUNCTION of(M x, M dy, M) { return x > 0 ? M(0) : dy * x; } };

// An estimate plus its error. An infinite estimate has no error to speak of.
struct Refined { FUNCTION of(M value, M error) { return error == error ? value + error : value; } };
