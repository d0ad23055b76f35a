// Special functions in few instructions. At full bandwidth, an H100 has time for about 40 on each
// 16-bit element, and the library's erfc alone takes more.
#pragma once
#include "include/arch/math.cuh"

// 1 / (1 + exp(-x)), without overflow.
template <class T, bool QUICK = false> struct Sigmoid {
    T x, small, share;
    DEVICE Sigmoid(T x)
        : x(x), small(QUICK ? quick_exp(-fabs(x)) : exp(-fabs(x))), share(reciprocal(1 + small)) {}
    DEVICE T value() const { return x >= 0 ? share : small * share; }
    DEVICE T slope() const { return small * share * share; }
};

// The coefficients start with the constant.
template <class... Higher> DEVICE f32 polynomial(f32 x, f32 lowest, Higher... higher) {
    if constexpr (sizeof...(higher) == 0) return lowest;
    else return lowest + x * polynomial(x, higher...);
}

// The standard normal distribution, at a distance from its mean.
template <class T> struct Normal {
    static constexpr int END = 40;  // from here on, the density rounds to 0 even in f64
    T distance, bell;
    DEVICE Normal(T distance) : distance(distance), bell(quick_exp(distance * distance, -0.5)) {}

    DEVICE T density() const { return bell * T(0.39894228040143268); }

    // The probability of lying further out on one side.
    DEVICE T tail() const {
        if constexpr (IS_SAME<T, f64>) {
            return erfc(distance * 0.70710678118654752) / 2;
        } else {
            // Minimax fits: of (1/2 - tail) / distance up to 1.5, then of tail / bell up to 15.
            const f32 square = distance * distance, t = reciprocal(1 + 0.53125f * distance);
            const f32 near = polynomial(square, 0.398942053f, -0.0664877966f, 0.00996473245f,
                                        -0.00117406819f, 0.000105460371f, -5.64016591e-06f);
            const f32 far = polynomial(t, 0.211880714f, 0.213421911f, 0.136880711f, 0.112231903f,
                                       -0.317309409f, 0.146227092f);
#ifdef FEW_WARPS  // too few to hide a branch, so the work on several elements must interleave
            return selp(distance < 1.5f, 0.5f - distance * near, far * t * bell);
#else
            return distance < 1.5f ? 0.5f - distance * near : far * t * bell;
#endif
        }
    }
};
