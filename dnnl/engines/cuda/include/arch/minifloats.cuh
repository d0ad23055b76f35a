// Conversions between f32 and the float types of 8 bits or fewer.
#pragma once
#include "include/arch/narrow_floats.cuh"

DEVICE f32 widen(f8_e5m2 value) { return widen(f16{u16(value.bits << 8)}); }
DEVICE f32 widen(f8_e4m3 value) { return Format<4, 3, false>::decode(value.bits); }

// In fewer instructions, but a NaN may lose its sign.
DEVICE f32 fast_widen(f8_e5m2 value) { return widen(value); }
DEVICE f32 fast_widen(f8_e4m3 value) {
#if __CUDA_ARCH__ >= 890
    u32 pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16(value.bits)));
    return widen(f16{u16(pair)});
#else
    return widen(value);
#endif
}

DEVICE void round_into(f8_e5m2& result, f32 x) { result.bits = Format<5, 2, true>::encode(x); }
DEVICE void round_into(f8_e4m3& result, f32 x) {
#if __CUDA_ARCH__ >= 890
    // The instruction saturates what should round past the largest value, to the NaN after it.
    u16 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
    result.bits = u8(fabs(x) > 464 ? pair | 1 : pair);
#else
    result.bits = Format<4, 3, false>::encode(x);
#endif
}

// f4_e2m1 has neither inf nor NaN. Its top code is 6, which overflow gives, and NaN becomes 0.
DEVICE f32 widen(f4_e2m1 value) {
    return bit_cast<f32>(u32(value.bits & 7) << 22 | u32(value.bits & 8) << 28) * 0x1p126f;
}
DEVICE void round_into(f4_e2m1& result, f32 x) {
    result.bits = x == x ? Format<2, 1, false>::encode(x) : 0;
}

// e8m0 is the exponent of an f32, but 0 is 2^-127 and 255 is NaN.
DEVICE f32 widen(e8m0 value) {
    return bit_cast<f32>(u32(value.bits) << 23 | u32(value.bits == 0 || value.bits == 255) << 22);
}
DEVICE void round_into(e8m0& result, f32 x) { result.bits = u8(bit_cast<u32>(x) >> 23); }
