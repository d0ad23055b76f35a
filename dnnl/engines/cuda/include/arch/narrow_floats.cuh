// Conversions between f32 and the float types of 16 bits.
#pragma once
#include "include/base.cuh"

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

// The nearest bf16, as an f32. As the high half of a pair it takes one quick instruction.
DEVICE f32 nearest_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x), "f"(0.0f));
    return bit_cast<f32>(pair);
#else
    return widen(bf16{u16(Format<8, 7, true>::encode(x))});
#endif
}
