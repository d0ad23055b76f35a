// The elementwise functions. M is the arithmetic type. Eltwise ones take (x, alpha, beta).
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

struct Prelu { FUNCTION of(M x, M slope) { return x > 0 ? x : x * slope; } };
struct PreluDiffSrc { FUNCTION of(M x, M dy, M slope) { return x > 0 ? dy : dy * slope; } };
struct PreluDiffWeights { FUNCTION of(M x, M dy, M) { return x > 0 ? M(0) : dy * x; } };

// x * gate, where a closed gate gives zero even for an infinite x.
template <class M> DEVICE M gated(M x, M gate) { return gate == 0 ? copysign(M(0), x) : x * gate; }

// log(1 + exp(x)), without overflow.
template <class M> DEVICE M softplus(M x) { return Max::of(x, M(0)) + log1p(exp(-fabs(x))); }

template <class M> DEVICE M logistic(M x) {
    const M small = exp(-fabs(x));
    return (x >= 0 ? M(1) : small) / (1 + small);
}

struct Relu {
    FUNCTION of(M x, M alpha, M) { return alpha == 0 ? Max::of(x, M(0)) : Prelu::of(x, alpha); }
};
struct Tanh { FUNCTION of(M x, M, M) { return tanh(x); } };
struct Elu { FUNCTION of(M x, M alpha, M) { return x > 0 ? x : alpha * expm1(x); } };
struct Square { FUNCTION of(M x, M, M) { return x * x; } };
struct Abs { FUNCTION of(M x, M, M) { return fabs(x); } };
struct Sqrt { FUNCTION of(M x, M, M) { return sqrt(x); } };
struct Linear { FUNCTION of(M x, M alpha, M beta) { return alpha * x + beta; } };
struct SoftRelu { FUNCTION of(M x, M alpha, M) { return softplus(alpha * x) / alpha; } };
struct Logistic { FUNCTION of(M x, M, M) { return logistic(x); } };
struct Exp { FUNCTION of(M x, M, M) { return exp(x); } };
struct Swish { FUNCTION of(M x, M alpha, M) { return gated(x, logistic(alpha * x)); } };
struct Log { FUNCTION of(M x, M, M) { return log(x); } };
struct Clip { FUNCTION of(M x, M alpha, M beta) { return Min::of(Max::of(x, alpha), beta); } };
using ClipV2 = Clip;  // they differ only in the gradient
struct Pow { FUNCTION of(M x, M alpha, M beta) { return alpha * pow(x, beta); } };
struct Round { FUNCTION of(M x, M, M) { return rint(x); } };
struct Mish { FUNCTION of(M x, M, M) { return gated(x, tanh(softplus(x))); } };
struct Hardsigmoid {
    FUNCTION of(M x, M alpha, M beta) { return Clip::of(alpha * x + beta, M(0), M(1)); }
};
struct Hardswish {
    FUNCTION of(M x, M alpha, M beta) { return gated(x, Hardsigmoid::of(x, alpha, beta)); }
};
struct GeluErf {
    // erfc keeps the digits that 1 + erf loses for negative x.
    FUNCTION of(M x, M, M) { return gated(x, erfc(x * M(-0.70710678118654752)) * M(0.5)); }
};
struct GeluTanh {
    // Likewise logistic(2u) for (1 + tanh(u)) / 2.
    FUNCTION of(M x, M, M) {
        return gated(x, logistic(M(1.5957691216057307) * x * (1 + M(0.044715) * x * x)));
    }
};
