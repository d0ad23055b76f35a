// convert<To>(value), between any two element types. It rounds once, to nearest even; integers
// saturate, and take NaN as 0.
#pragma once
#include "include/arch/narrow_floats.cuh"

// Exactly, to a type that has arithmetic.
DEVICE f64 widen(f64 value) { return value; }
DEVICE f32 widen(f32 value) { return value; }
DEVICE s64 widen(s64 value) { return value; }
DEVICE s32 widen(s32 value) { return value; }
DEVICE s32 widen(s8 value) { return value; }
DEVICE s32 widen(u8 value) { return value; }
DEVICE s32 widen(s4 value) { return (value.bits ^ 8) - 8; }
DEVICE s32 widen(u4 value) { return value.bits; }

// Truncates, and sets the last bit if that lost anything. Rounding the result to a narrower
// format then equals rounding the original once.
DEVICE f32 round_to_odd(f32 value) { return value; }
DEVICE f32 round_to_odd(f64 value) {
    const f32 nearest = f32(value);
    const u32 truncated = bit_cast<u32>(nearest) - (fabs(f64(nearest)) > fabs(value));
    return bit_cast<f32>(truncated | (f64(nearest) != value));
}
DEVICE f32 round_to_odd(s32 value) { return round_to_odd(f64(value)); }
DEVICE f32 round_to_odd(s64 value) {
    const bool fits_f64 = -(1ll << 53) <= value && value <= 1ll << 53;
    const s64 sticky = (value & ~0x7ffll) | (value & 0x7ff ? 0x800 : 0);
    return round_to_odd(f64(fits_f64 ? value : sticky));
}

template <class T> constexpr s64 HIGHEST = s64(~0ull >> (64 - 8 * sizeof(T) + !IS_SAME<T, u8>));
template <class T> constexpr s64 LOWEST = IS_SAME<T, u8> ? 0 : -HIGHEST<T> - 1;

// The intrinsics saturate, but only the one from f32 to s32 takes NaN as 0.
template <class To, class Wide> DEVICE auto to_integer(Wide value) {
    if constexpr (IS_INTEGER<Wide>) return value;
    else if constexpr (IS_SAME<To, s64>) return value == value ? __double2ll_rn(value) : 0ll;
    else if constexpr (IS_SAME<Wide, f64>) return value == value ? __double2int_rn(value) : 0;
    else return __float2int_rn(value);
}

template <class To, class From> DEVICE To convert(From value) {
    if constexpr (IS_SAME<To, From>) {
        return value;
    } else if constexpr (IS_SAME<To, s4> || IS_SAME<To, u4>) {
        constexpr s32 LOW = IS_SAME<To, s4> ? -8 : 0;
        return To{u8(smaller(larger(convert<s32>(value), LOW), LOW + 15) & 15)};
    } else if constexpr (IS_INTEGER<To>) {
        const auto whole = to_integer<To>(widen(value));
        using Whole = decltype(whole + 0);
        if constexpr (sizeof(To) >= sizeof(Whole)) return whole;
        else return To(smaller<Whole>(larger<Whole>(whole, LOWEST<To>), HIGHEST<To>));
    } else if constexpr (sizeof(To) >= 4) {
        return To(widen(value));
    } else {
        To result;
        if constexpr (sizeof(From) == 1) round_into(result, f32(widen(value)));
        else round_into(result, round_to_odd(widen(value)));
        return result;
    }
}
