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

// The standard normal distribution, at a distance from its mean.
template <class T> struct Normal {
    static constexpr int END = 40;  // from here on, the density rounds to 0 even in f64
    T distance;

    DEVICE T density() const {
        return quick_exp(distance * distance, -0.5) * T(0.39894228040143268);
    }

    // The probability of lying further out on one side, up to the END.
    DEVICE T tail() const {
        if constexpr (IS_SAME<T, f64>) {
            return erfc(distance * 0.70710678118654752) / 2;
        } else {
            // A rational minimax fit of log2(2 tail) / distance. It needs no branch, which a
            // product's epilogue has too few warps to hide. It is halved, as in quick_exp.
            const f32 x = distance, line = -0.0535141639f / 2 + x * (-0.72088474f / 2);
            const f32 above = -99.004715f / 2 + x * (-30.3662872f / 2 + x * (-4.70825624f / 2));
            const f32 below = 90.2023392f + x * (49.1669426f + x * (11.7111702f + x));
            const f32 root = ex2(x * (line + above * reciprocal(below)) - 0.5f);
            return root * root;
        }
    }
};
