// Special functions in few instructions. At full bandwidth, an H100 has time for about 40 on each
// 16-bit element, and the library's erfc alone takes more.
#pragma once
#include "base.cuh"

// Within an ulp, where neither x nor the result is subnormal.
template <class M> DEVICE M reciprocal(M x) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<M, f32>) {
        asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
#endif
    return 1 / x;
}

// exp(x * factor), within about 5 + |x * factor| ulps. The hardware's power of 2 flushes
// subnormals, so it takes half the exponent, and squaring brings them back.
template <class M> DEVICE M quick_exp(M x, f64 factor = 1) {
#ifdef __CUDA_ARCH__
    if constexpr (IS_SAME<M, f32>) {
        f32 root = x * f32(factor * 0.72134752044448170);
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(root));
        return root * root;
    }
#endif
    return exp(x * M(factor));
}

// 1 / (1 + exp(-x)), without overflow.
template <class M> struct Sigmoid {
    M x, small, share;
    DEVICE Sigmoid(M x) : x(x), small(exp(-fabs(x))), share(reciprocal(1 + small)) {}
    DEVICE M value() const { return x >= 0 ? share : small * share; }
    DEVICE M slope() const { return small * share * share; }
};

// The coefficients start with the constant.
template <class... Higher> DEVICE f32 polynomial(f32 x, f32 lowest, Higher... higher) {
    if constexpr (sizeof...(higher) == 0) return lowest;
    else return lowest + x * polynomial(x, higher...);
}

// The standard normal distribution, at a distance from its mean.
template <class M> struct Normal {
    static constexpr int END = 40;  // from here on, the density rounds to 0 even in f64
    M distance, bell;
    DEVICE Normal(M distance) : distance(distance), bell(quick_exp(distance * distance, -0.5)) {}

    DEVICE M density() const { return bell * M(0.39894228040143268); }

    // The probability of lying further out on one side.
    DEVICE M tail() const {
        if constexpr (IS_SAME<M, f64>) {
            return erfc(distance * 0.70710678118654752) / 2;
        } else {
            // Minimax fits: of (1/2 - tail) / distance up to 1.5, then of tail / bell up to 15.
            const f32 square = distance * distance, t = reciprocal(1 + 0.53125f * distance);
            const f32 near = polynomial(square, 0.398942053f, -0.0664877966f, 0.00996473245f,
                                        -0.00117406819f, 0.000105460371f, -5.64016591e-06f);
            const f32 far = polynomial(t, 0.211880714f, 0.213421911f, 0.136880711f, 0.112231903f,
                                       -0.317309409f, 0.146227092f);
            return distance < 1.5f ? 0.5f - distance * near : far * t * bell;
        }
    }
};
