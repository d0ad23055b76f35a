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
            // A minimax fit to tail / bell on [0, 15], with a relative error of 1e-7.
            constexpr f32 FIT[] = {-0.0655691996f, 0.218004122f,  -0.15747802f,  0.189465567f,
                                   0.0307964738f,  0.0990338773f, 0.0921752006f, 0.0935719088f};
            const f32 t = reciprocal(1 + 0.234375f * distance);
            f32 ratio = FIT[0];
            UNROLL for (int i = 1; i < 8; ++i) ratio = ratio * t + FIT[i];
            return ratio * t * bell;
        }
    }
};
