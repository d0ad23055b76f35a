// The eltwise algorithms, for the primitive and the post-op, each beside its gradient.
//
// `name` takes x, and those of alpha and beta that it uses. `name_diff` takes dy before them, and
// `name_from_dst` the same with y for x. Where a function is constant, its gradient is 0 whatever
// dy holds.
#pragma once
#include "include/functions.cuh"
#include "include/special.cuh"

namespace op {

// x * gate, where a closed gate gives zero even for an infinite x.
FUNCTION gated(T x, T gate) { return gate == 0 ? copysign(T(0), x) : x * gate; }

FUNCTION relu(T x, T alpha) { return alpha == 0 ? max_nan(x, T(0)) : prelu(x, alpha); }
FUNCTION relu_diff(T dy, T x, T alpha) { return x > 0 ? dy : alpha == 0 ? T(0) : dy * alpha; }
FUNCTION relu_from_dst(T dy, T y, T alpha) { return relu_diff(dy, y, alpha); }

using ::tanh;
FUNCTION tanh_diff(T dy, T x) { return dy * (4 * Sigmoid<T>(2 * x).slope()); }
FUNCTION tanh_from_dst(T dy, T y) { return dy * ((1 - y) * (1 + y)); }

using ::exp;
using ::quick_exp;
FUNCTION exp_diff(T dy, T x) { return dy * exp(x); }
FUNCTION exp_from_dst(T dy, T y) { return dy * y; }

FUNCTION elu(T x, T alpha) { return x > 0 ? x : alpha * expm1(x); }
FUNCTION elu_diff(T dy, T x, T alpha) { return x > 0 ? dy : dy * (alpha * exp(x)); }
FUNCTION elu_from_dst(T dy, T y, T alpha) { return y > 0 ? dy : dy * (y + alpha); }

FUNCTION square(T x) { return x * x; }
FUNCTION square_diff(T dy, T x) { return dy * (2 * x); }

FUNCTION abs(T x) { return fabs(x); }
FUNCTION abs_diff(T dy, T x) { return x > 0 ? dy : x < 0 ? -dy : fabs(x); }

using ::quick_sqrt;
using ::reciprocal;
using ::sqrt;
FUNCTION sqrt_diff(T dy, T x) { return dy / (2 * sqrt(x)); }
FUNCTION sqrt_from_dst(T dy, T y) { return dy / (2 * y); }
FUNCTION quick_rsqrt(T x) { return ::rsqrt(x); }  // within 2 ulps
FUNCTION rsqrt(T x) {
    if constexpr (IS_SAME<T, f32>) return __frsqrt_rn(x);
    else return 1 / sqrt(x);
}

FUNCTION linear(T x, T alpha, T beta) { return alpha * x + beta; }
FUNCTION linear_diff(T dy, T, T alpha, T) { return dy * alpha; }

FUNCTION soft_relu(T x, T alpha) {
    return (max_nan(alpha * x, T(0)) + log1p(exp(-fabs(alpha * x)))) * (1 / alpha);
}
FUNCTION soft_relu_diff(T dy, T x, T alpha) { return dy * Sigmoid<T>(alpha * x).value(); }

FUNCTION logistic(T x) { return Sigmoid<T>(x).value(); }
FUNCTION logistic_diff(T dy, T x) { return dy * Sigmoid<T>(x).slope(); }
FUNCTION logistic_from_dst(T dy, T y) { return dy * (y * (1 - y)); }

FUNCTION swish(T x, T alpha) { return gated(x, Sigmoid<T>(alpha * x).value()); }
FUNCTION quick_swish(T x, T alpha) { return gated(x, Sigmoid<T, true>(alpha * x).value()); }
FUNCTION swish_diff(T dy, T x, T alpha) {
    const Sigmoid<T> gate(alpha * x);
    return dy * (gate.value() + gated(alpha * x, gate.slope()));
}

using ::log;
FUNCTION log_diff(T dy, T x) { return dy / x; }

FUNCTION clip(T x, T alpha, T beta) { return min_nan(max_nan(x, alpha), beta); }
FUNCTION clip_diff(T dy, T x, T alpha, T beta) { return alpha < x && x <= beta ? dy : T(0); }
FUNCTION clip_v2(T x, T alpha, T beta) { return clip(x, alpha, beta); }
FUNCTION clip_v2_diff(T dy, T x, T alpha, T beta) { return alpha < x && x < beta ? dy : T(0); }
FUNCTION clip_v2_from_dst(T dy, T y, T alpha, T beta) { return clip_v2_diff(dy, y, alpha, beta); }

FUNCTION pow(T x, T alpha, T beta) { return alpha * ::pow(x, beta); }
FUNCTION pow_diff(T dy, T x, T alpha, T beta) {
    return beta == 0 ? T(0) : dy * (alpha * beta * ::pow(x, beta - 1));
}

// For a finite beta, and a result of 16 bits or fewer. Its error grows with beta.
FUNCTION quick_pow(T x, T alpha, T beta) {
    const bool is_whole = beta == rint(beta), is_odd = is_whole && beta / 2 != rint(beta / 2);
    const T base = is_whole || x - x != 0 ? fabs(x) : x;  // else a negative one gives NaN
    const T size = beta == 0 ? T(1) : quick_exp(beta * quick_log2(base), 0.69314718055994531);
    return alpha * copysign(size, is_odd ? x : T(1));
}

FUNCTION round(T x) { return rint(x); }
FUNCTION round_diff(T, T) { return 0; }

// With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) is n / (n + 2).
template <class T> struct MishGate {
    static constexpr int OPEN = 24;  // from here on, the gate rounds to 1 even in f64
    T e, n, share;
    DEVICE MishGate(T x) : e(exp(min_nan(x, T(OPEN)))), n(e * (e + 2)), share(reciprocal(n + 2)) {}
    DEVICE T value() const { return n > 1 ? 1 - 2 * share : n * share; }
    DEVICE T slope() const { return 4 * (e * share) * ((e + 1) * share); }
};
FUNCTION mish(T x) { return gated(x, MishGate<T>(x).value()); }
FUNCTION mish_diff(T dy, T x) {
    const MishGate<T> gate(x);
    return dy * (gate.value() + gated(min_nan(x, T(gate.OPEN)), gate.slope()));
}

FUNCTION hardsigmoid(T x, T alpha, T beta) { return clip(alpha * x + beta, T(0), T(1)); }
FUNCTION hardsigmoid_diff(T dy, T x, T alpha, T beta) {
    const T gate = alpha * x + beta;
    return gate <= 0 || gate >= 1 ? T(0) : dy * alpha;
}

FUNCTION hardswish(T x, T alpha, T beta) { return gated(x, hardsigmoid(x, alpha, beta)); }
FUNCTION hardswish_diff(T dy, T x, T alpha, T beta) {
    const T gate = alpha * x + beta;
    return gate <= 0 ? T(0) : gate >= 1 ? dy : dy * (gate + alpha * x);
}

FUNCTION gelu_erf(T x) {
    const T distance = min_nan(fabs(x), T(Normal<T>::END));
    return max_nan(T(-0.0), x) - distance * Normal<T>{distance}.tail();
}
FUNCTION gelu_erf_diff(T dy, T x) {
    const T distance = min_nan(fabs(x), T(Normal<T>::END));
    const Normal<T> normal{distance};
    const T below = normal.tail() - distance * normal.density();
    return dy * (x > 0 ? 1 - below : below);
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u, which keeps its digits for negative u. With `cubes` of 3
// this is not 2u but x times its derivative.
FUNCTION gelu_logit(T x, int cubes = 1) {
    return x * (T(1.5957691216057307) + T(cubes * 1.5957691216057307 * 0.044715) * (x * x));
}
FUNCTION gelu_tanh(T x) { return gated(x, Sigmoid<T>(gelu_logit(x)).value()); }
FUNCTION gelu_tanh_diff(T dy, T x) {
    const Sigmoid<T> gate(gelu_logit(x));
    return dy * (gate.value() + gated(gelu_logit(x, 3), gate.slope()));
}

}  // namespace op
