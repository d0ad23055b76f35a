// The functions that only graphs call. A source includes this if it names one.
#pragma once
#include "include/eltwise.cuh"

namespace op::array {

// These take integers, and wrap around.
template <class To, class From> DEVICE To wrapped(From x) { return To(x); }
FUNCTION add(T a, T b) { return T(u64(a) + u64(b)); }
FUNCTION sub(T a, T b) { return T(u64(a) - u64(b)); }
FUNCTION mul(T a, T b) { return T(u64(a) * u64(b)); }
FUNCTION square(T x) { return mul(x, x); }
FUNCTION bit_and(T a, T b) { return a & b; }
FUNCTION bit_or(T a, T b) { return a | b; }
FUNCTION bit_xor(T a, T b) { return a ^ b; }

FUNCTION neg(T x) {
    if constexpr (IS_INTEGER<T>) return sub(T(0), x);
    else return -x;
}
FUNCTION abs(T x) { return x < 0 ? neg(x) : x; }

// An integer over 0 is 0, and leaves nothing.
FUNCTION div(T a, T b) { return b == 0 ? T(0) : b == -1 ? neg(a) : a / b; }
FUNCTION remainder(T a, T b) {
    if constexpr (IS_INTEGER<T>) return b == 0 || b == -1 ? T(0) : a % b;
    else return fmod(a, b);
}
FUNCTION floor_div(T a, T b) {
    const T rest = remainder(a, b);
    const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
    if constexpr (IS_INTEGER<T>) return div(a, b) - rounded_up;
    else return b == 0 ? a / b : rint((a - rest) / b) - rounded_up;
}

// Within 2 ulps. The divisor's part of the work is shared by the quotients that share it.
FUNCTION quick_div(T a, T b) {
    if constexpr (IS_SAME<T, f32>) {
        const f32 size = fabs(b), scale = size > 0x1p126f ? 0.25f : size < 0x1p-126f ? 0x1p24f : 1;
        return a * scale * reciprocal(b * scale);
    } else {
        return a / b;
    }
}

// For a result of 16 bits or fewer, in half the instructions.
FUNCTION quick_logistic(T x) { return reciprocal(1 + quick_exp(x, -1)); }
FUNCTION quick_swish(T x, T alpha) { return gated(x, quick_logistic(alpha * x)); }
FUNCTION quick_swish_diff(T dy, T x, T alpha) {
    const T gate = quick_logistic(alpha * x);
    return dy * (gate + gated(alpha * x, gate * (1 - gate)));
}

using ::ceil;
using ::cos;
using ::erf;
using ::expm1;
using ::floor;
using ::log1p;
using ::nearest_bf16;
using ::sin;
using ::trunc;

// An index from either end of `extent`, and whether it lies inside.
DEVICE s64 from_start(s64 index, s64 extent) { return index < 0 ? index + extent : index; }
DEVICE u8 is_inside(s64 index, s64 extent) { return u64(index) < u64(extent); }

template <class T> DEVICE T element(s64 address, s64 offset, u8 is_inside, T otherwise) {
    return is_inside ? reinterpret_cast<const T*>(address)[offset] : otherwise;
}

}  // namespace op::array
