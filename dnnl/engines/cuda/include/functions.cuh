// The functions of several values that a functor can call. T is the arithmetic type.
#pragma once
#include "include/arch/math.cuh"
#include "include/convert.cuh"

#define FUNCTION template <class T> DEVICE T

namespace op {

// In s64 these two wrap around.
FUNCTION add(T a, T b) {
    if constexpr (IS_SAME<T, s64>) return s64(u64(a) + u64(b));
    else return a + b;
}
FUNCTION sub(T a, T b) {
    if constexpr (IS_SAME<T, s64>) return s64(u64(a) - u64(b));
    else return a - b;
}
FUNCTION div(T a, T b) { return a / b; }
// a / b for whole numbers, with the same rounding and no branch, given 1 / b.
FUNCTION div_whole(T a, T b, T inverse) { return fma(fma(-b, a * inverse, a), inverse, a * inverse); }
// The same for any a, including an infinite one. Division takes 10 ms longer to compile.
FUNCTION div_by_whole(T a, T b, T inverse) {
    const T quotient = div_whole(a, b, inverse);
    return quotient == quotient ? quotient : a;
}
FUNCTION mul(T a, T b) {
    if constexpr (IS_SAME<T, s64>) {  // saturates, as a product soon leaves 64 bits
        const s64 low = s64(u64(a) * u64(b)), high = __mul64hi(a, b);
        return high == low >> 63 ? low : high < 0 ? LOWEST<s64> : HIGHEST<s64>;
    } else {
        return a * b;
    }
}
FUNCTION max(T a, T b) { return max_nan(a, b); }
FUNCTION min(T a, T b) { return min_nan(a, b); }
FUNCTION ge(T a, T b) { return a >= b; }
FUNCTION gt(T a, T b) { return a > b; }
FUNCTION le(T a, T b) { return a <= b; }
FUNCTION lt(T a, T b) { return a < b; }
FUNCTION eq(T a, T b) { return a == b; }
FUNCTION ne(T a, T b) { return a != b; }

template <class Condition, class T> DEVICE T where(Condition condition, T a, T b) {
    return widen(condition) != 0 ? a : b;
}
// Whether `a` takes a maximum from `b`. The first NaN keeps it.
FUNCTION beats(T a, T b) { return !(a <= b) && b == b; }

FUNCTION prelu(T x, T slope) { return x > 0 ? x : x * slope; }
FUNCTION prelu_diff_src(T dy, T x, T slope) { return x > 0 ? dy : dy * slope; }
FUNCTION prelu_diff_weights(T dy, T x) { return x > 0 ? T(0) : dy * x; }

// A quotient within 2 ulps, which is exactly 1 for the whole, even if that is nothing.
FUNCTION share(T part, T whole) { return part == whole ? T(1) : part * reciprocal(whole); }

// An estimate plus its error. An infinite estimate has no error to speak of.
FUNCTION refined(T value, T error) { return error == error ? value + error : value; }

}  // namespace op
