// convert<To>(value), between any two element types. It rounds once, to nearest even; integers
// saturate, and take NaN as 0.
#pragma once
#include "base.cuh"

// A float format narrower than f32. Without infinities, the top code is NaN and overflow gives it.
template <int EXPONENT, int MANTISSA, bool HAS_INFINITY> struct Format {
    static constexpr int SIGN = EXPONENT + MANTISSA, DROPPED = 23 - MANTISSA;
    static constexpr u32 REBIAS = (127u - ((1u << (EXPONENT - 1)) - 1)) << 23;
    static constexpr u32 TOO_LARGE = HAS_INFINITY ? ALL<EXPONENT> << MANTISSA : ALL<SIGN>;
    static constexpr u32 NOT_A_NUMBER = TOO_LARGE | 1u << (MANTISSA - 1);

    static DEVICE f32 decode(u32 code) {
        const u32 magnitude = code & ALL<SIGN>;
        const f32 finite = bit_cast<f32>(magnitude << DROPPED) * bit_cast<f32>(REBIAS + 0x3f800000);
        const u32 special = HAS_INFINITY && magnitude == TOO_LARGE ? 0x7f800000 : 0x7fc00000;
        const u32 bits = magnitude < TOO_LARGE ? bit_cast<u32>(finite) : special;
        return bit_cast<f32>(bits | code >> SIGN << 31);
    }

    static DEVICE u32 encode(f32 value) {
        const u32 bits = bit_cast<u32>(value), magnitude = bits & 0x7fffffff;
        const u32 half_or_less = ALL<DROPPED - 1> + (magnitude >> DROPPED & 1);
        u32 code = smaller((magnitude - REBIAS + half_or_less) >> DROPPED, u32(TOO_LARGE));
        if (REBIAS != 0 && magnitude < REBIAS + (1u << 23)) {
            // Adding a float whose last place is the subnormals' unit rounds to that unit.
            constexpr u32 ALIGNER = REBIAS + ((DROPPED + 1u) << 23);
            code = bit_cast<u32>(bit_cast<f32>(magnitude) + bit_cast<f32>(ALIGNER)) - ALIGNER;
        }
        return (magnitude > 0x7f800000 ? u32(NOT_A_NUMBER) : code) | bits >> 31 << SIGN;
    }
};

// Exactly, to a type that has arithmetic.
DEVICE f64 widen(f64 value) { return value; }
DEVICE f32 widen(f32 value) { return value; }
DEVICE s64 widen(s64 value) { return value; }
DEVICE s32 widen(s32 value) { return value; }
DEVICE s32 widen(s8 value) { return value; }
DEVICE s32 widen(u8 value) { return value; }
DEVICE f32 widen(bf16 value) { return bit_cast<f32>(u32(value.bits) << 16); }
DEVICE f32 widen(f16 value) {
#ifdef __CUDA_ARCH__
    f32 result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
    return result;
#else
    return Format<5, 10, true>::decode(value.bits);
#endif
}
DEVICE f32 widen(f8_e5m2 value) { return widen(f16{u16(value.bits << 8)}); }
DEVICE f32 widen(f8_e4m3 value) { return Format<4, 3, false>::decode(value.bits); }

DEVICE void round_into(f16& result, f32 value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
    result.bits = Format<5, 10, true>::encode(value);
#endif
}
DEVICE void round_into(bf16& result, f32 value) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
    result.bits = Format<8, 7, true>::encode(value);
#endif
}
DEVICE void round_into(f8_e5m2& result, f32 x) { result.bits = Format<5, 2, true>::encode(x); }
DEVICE void round_into(f8_e4m3& result, f32 x) { result.bits = Format<4, 3, false>::encode(x); }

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
